"""Choose a setting and a temperature from held-out scores, and judge that choice fairly."""

from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array, one_hot, per_class, row_blocks, softmax, winners
from kccadaml.groups import group_sums
from kccadaml.problem import Labels, Split
from kccadaml.responses import Classes, Response

CAUTION = 1.0  # standard errors by which a setting must beat the fallback
LEAST_GAIN = 0.001  # in loss, on top of those, so that rounding decides nothing


@dataclass(frozen=True)
class Choice:
    index: int
    sharpness: float  # multiplies the chosen setting's scores
    loss: Array  # each setting's held-out Brier score, or squared error in scores
    error: Array  # and its error: in percent, or the RMSE in the label's units
    held_out: Array  # (outputs, rows), under the setting and sharpness that the other folds choose


def choose(scores: Array, split: Split, response: Response, fallback: int) -> Choice:
    """`scores` is (settings, scores, held-out rows).

    A few labels make error counts coarse and noisy, so settings are ranked by a smooth loss.
    """
    labels, fold = split.validation.labels, split.validation.fold
    held_out = np.zeros((response.n_outputs, len(labels)))
    if not len(labels):
        unknown = np.full(len(scores), np.nan)
        return Choice(fallback, 1.0, unknown, unknown, held_out)
    index, sharpness, loss = _rank(scores, labels, response, fallback, None)
    for number, seen in enumerate(split.validation.seen[:-1]):
        own, factors, held = fallback, np.ones(len(scores)), fold == number
        if seen.any():
            own, factors, _ = _rank(scores[..., seen], labels[seen], response, fallback, sharpness)
        held_out[:, held] = response.predictions(factors[own] * scores[own][:, held])
    if isinstance(response, Classes):
        error = 100 * (winners(scores) != labels.y) @ _shares(labels)
    else:
        error = response.scale * np.sqrt(loss)
    return Choice(index, float(sharpness[index]), loss, error, held_out)


def _rank(
    scores: Array, labels: Labels, response: Response, fallback: int, start: Array | None
) -> tuple[int, Array, Array]:
    """The best setting on these rows, and each setting's sharpness and mean loss."""
    sharpness, losses = np.ones(len(scores)), np.zeros((len(scores), len(labels)))
    for some in row_blocks(len(scores), scores[0].size, elements=100_000):
        if isinstance(response, Classes):
            own = None if start is None else start[some]
            sharpness[some] = fit_sharpness(scores[some], labels, own)
        predictions = response.predictions(sharpness[some, None, None] * scores[some])
        losses[some] = response.losses(predictions, labels.y)
    shares, excess = _shares(labels), losses - losses[fallback]
    mean = excess @ shares
    deviations = group_sums((excess - mean[:, None]) * shares, labels.groups)
    bound = mean + CAUTION * np.linalg.norm(deviations, axis=1)
    return (
        int(bound.argmin()) if bound.min() < -LEAST_GAIN else fallback,
        sharpness,
        losses @ shares,
    )


def fit_sharpness(scores: Array, labels: Labels, start: Array | None = None) -> Array:
    """For each set of scores (sets, scores, rows), the factor that minimises its log-loss.

    As in Platt's method the labels count as slightly unsure, so that a handful of correct
    rows cannot claim certainty. `start` only saves iterations.
    """
    scores, shares = per_class(scores).astype(np.float64), _shares(labels)
    n_classes, doubt = scores.shape[1], 1 / (_label_count(labels) + 2)
    wanted = (1 - doubt) * one_hot(labels.y, n_classes) + doubt / n_classes
    observed = (scores * wanted).sum(axis=1) @ shares
    least = 0.01 / np.maximum(1, scores.std(axis=(1, 2)) / 10)
    # Newton's method, with each step held within a factor of two.
    sharpness = np.zeros(len(scores)) if start is None else start
    for _ in range(25):
        weighted = softmax(sharpness[:, None, None] * scores) * scores
        mean = weighted.sum(axis=1)
        variance = ((weighted * scores).sum(axis=1) - mean**2) @ shares
        step = (observed - mean @ shares) / (variance + 1e-12)
        before = sharpness
        sharpness = np.clip(before + step, np.maximum(before / 2, least), 2 * before + 0.2)
        if (np.abs(sharpness - before) < 1e-4 * sharpness).all():
            break
    return sharpness


def _label_count(labels: Labels) -> float:
    """An entity's rows count by their training weights, which they share."""
    return len(labels) if labels.groups is None else float(labels.weights.sum())


def _shares(labels: Labels) -> Array:
    return np.asarray(labels.weights / (labels.weights.sum() or 1))
