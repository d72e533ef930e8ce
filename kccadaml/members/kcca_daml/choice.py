"""Choose one of several hyperparameter settings, and calibrate it, by cross-validation."""

from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array, row_blocks
from kccadaml.core.groups import group_sums
from kccadaml.core.problem import Labels, Split
from kccadaml.core.responses import Response

MIN_STANDARD_ERRORS = 1.0  # by which a setting must beat the fallback
MIN_GAIN = 0.001  # in loss, on top of those, so that rounding decides nothing


@dataclass(frozen=True)
class Choice:
    index: int  # of the chosen setting
    inverse_temperature: float  # multiplies its scores
    loss: Array  # each setting's held-out Brier score, or squared error in scores
    error: Array  # each setting's held-out error in percent, or RMSE in the label's units
    held_out: Array  # (outputs, held-out rows): nested out-of-fold predictions


def choose_setting(scores: Array, split: Split, response: Response, fallback: int) -> Choice:
    """Choose by the out-of-fold `scores`, (settings, scores, held-out rows).

    Settings are ranked by squared loss, since error counts on a few labels are coarse and noisy.
    The choice itself is cross-validated: each fold is predicted with the setting and temperature
    that its training rows choose.
    """
    validation = split.validation
    labels = validation.labels
    held_out = np.zeros((response.n_outputs, len(labels)))
    if not len(labels):
        unknown = np.full(len(scores), np.nan)
        return Choice(fallback, 1.0, unknown, unknown, held_out)
    best, factors, loss = _best_setting(scores, labels, response, fallback, warm_start=None)
    for fold, train in enumerate(validation.train_masks[:-1]):
        fold_best, fold_factors = fallback, np.ones(len(scores))
        if train.any():
            fold_best, fold_factors, _ = _best_setting(
                scores[..., train], labels[train], response, fallback, warm_start=factors
            )
        test = validation.fold == fold
        calibrated = fold_factors[fold_best] * scores[fold_best][:, test]
        held_out[:, test] = response.predictions(calibrated)
    error = response.error(scores, labels.y, _normalised_weights(labels))
    return Choice(best, float(factors[best]), loss, error, held_out)


def _best_setting(
    scores: Array, labels: Labels, response: Response, fallback: int, warm_start: Array | None
) -> tuple[int, Array, Array]:
    """The best setting on these rows, and each setting's inverse temperature and mean loss.

    The best has the lowest upper confidence bound on its loss minus the fallback's.
    """
    weights = _normalised_weights(labels)
    # An entity's rows share their weight, so the weights' sum counts the independent labels.
    count = len(labels) if labels.groups is None else float(labels.weights.sum())
    factors, losses = np.ones(len(scores)), np.zeros((len(scores), len(labels)))
    for block in row_blocks(len(scores), scores[0].size, elements=100_000):
        start = None if warm_start is None else warm_start[block]
        factors[block] = response.fit_inverse_temperature(
            scores[block], labels.y, weights, count, start
        )
        predictions = response.predictions(factors[block, None, None] * scores[block])
        losses[block] = response.squared_losses(predictions, labels.y)
    differences = losses - losses[fallback]
    mean = differences @ weights
    deviations = group_sums((differences - mean[:, None]) * weights, labels.groups)
    standard_error = np.linalg.norm(deviations, axis=1)  # cluster-robust, if there are groups
    upper_bound = mean + MIN_STANDARD_ERRORS * standard_error
    best = int(upper_bound.argmin()) if upper_bound.min() < -MIN_GAIN else fallback
    return best, factors, losses @ weights


def _normalised_weights(labels: Labels) -> Array:
    """The rows' weights, scaled to sum to one."""
    return np.asarray(labels.weights / (labels.weights.sum() or 1))
