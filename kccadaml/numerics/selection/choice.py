"""Choose among settings from their held-out scores, and judge that choice fairly."""

from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array, one_hot, winners
from kccadaml.numerics.base.layout import Split
from kccadaml.numerics.selection.calibration import class_probabilities, fit_sharpness

CAUTION = 1.0  # standard errors by which a setting must beat the fallback
LEAST_GAIN = 0.001  # in Brier score, on top of those


@dataclass(frozen=True)
class Choice:
    index: int
    sharpness: float  # multiplies the chosen setting's scores
    error: Array  # each setting's held-out error, in percent
    brier: Array  # and its Brier score
    honest: Array  # each held-out row's class under the setting that the other folds choose


@dataclass(frozen=True)
class Fitted:
    """A model of one split: the chosen setting, refitted on all its labelled rows."""

    weights: Array  # (scores, basis), calibrated
    choice: Choice


def choose(scores: Array, split: Split, fallback: int) -> Choice:
    """`scores` is (settings, scores, held-out rows).

    A few labels make error counts coarse and noisy, so settings are ranked by a smooth score.
    """
    y, fold = split.validation.labels.y, split.validation.fold
    if not len(y):
        unknown = np.full(len(scores), np.nan)
        return Choice(fallback, 1.0, unknown, unknown, y)
    sharpness = fit_sharpness(scores, y)
    p = class_probabilities(sharpness[:, None, None] * scores)
    losses = ((p - one_hot(y, p.shape[1])) ** 2).sum(axis=1)
    predicted, honest = winners(scores), np.zeros_like(y)
    for held in (fold == number for number in range(split.n_folds)):
        honest[held] = predicted[_best(losses[:, ~held], fallback), held]
    index, error = _best(losses, fallback), 100 * (predicted != y).mean(axis=1)
    return Choice(index, float(sharpness[index]), error, losses.mean(axis=1), honest)


def _best(losses: Array, fallback: int) -> int:
    excess = losses - losses[fallback]
    bound = excess.mean(axis=1) + CAUTION * excess.std(axis=1) / np.sqrt(losses.shape[1])
    return int(bound.argmin()) if bound.min() < -LEAST_GAIN else fallback
