"""Measures of predictions against labels. Each takes many weightings of the rows at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kccadaml.arrays import Array, one_hot
from kccadaml.groups import effective_rows, group_codes
from kccadaml.responses import Classes, Response

RESAMPLES, MIN_RESAMPLES, MAX_RESAMPLED_CELLS = 400, 40, 10_000_000
MISTAKES = 50  # rows copied with a wrong label; each resample gets one of them
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class ScoredRows:
    predictions: Array  # (outputs, rows)
    answers: Array  # the class that is decided on, or the value
    y: Array
    positive: int | None = None  # the class that is ranked; None for the mean over all

    @property
    def truth(self) -> Array:
        return one_hot(self.y, len(self.predictions), bool)


@dataclass(frozen=True)
class Metric:
    """`measure` takes shares (weightings, rows) that sum to one, and gives NaN if undefined."""

    title: str
    for_classes: bool
    measure: Callable[[ScoredRows, Array], Array]
    unit: str = ""
    higher_is_better: bool = False
    of_one_class: bool = False


def _error(own: ScoredRows, shares: Array) -> Array:
    return np.asarray(100 * shares @ (own.answers != own.y))


def _over_classes(each: list[Array]) -> Array:
    """The mean over the classes for which a figure is defined."""
    known = ~np.isnan(each)
    return np.asarray(np.where(known, each, 0).sum(axis=0) / known.sum(axis=0))


def _balanced_accuracy(own: ScoredRows, shares: Array) -> Array:
    right = own.answers == own.y
    return 100 * _over_classes([shares @ (is_ & right) / (shares @ is_) for is_ in own.truth])


def _ranked(own: ScoredRows, shares: Array, measure: Callable[[Array, Array], Array]) -> Array:
    """`measure` gets a class's and the others' shares at each distinct score, best first."""
    each, pairs = [], list(zip(own.predictions, own.truth, strict=True))
    for p, is_ in pairs if own.positive is None else [pairs[own.positive]]:
        order = np.argsort(-p, kind="stable")
        starts = np.flatnonzero(np.diff(p[order], prepend=np.inf))
        sides = (np.add.reduceat((shares * side)[:, order], starts, 1) for side in (is_, ~is_))
        each.append(measure(*sides))
    return _over_classes(each)


def _auc(hits: Array, misses: Array) -> Array:
    beaten = (misses * (hits.cumsum(axis=1) - hits / 2)).sum(axis=1)
    return np.asarray(beaten / (hits.sum(axis=1) * misses.sum(axis=1)))


def _average_precision(hits: Array, misses: Array) -> Array:
    precision = hits.cumsum(axis=1) / ((hits + misses).cumsum(axis=1) + 1e-300)
    return np.asarray((hits * precision).sum(axis=1) / hits.sum(axis=1))


def log_loss(own: ScoredRows, shares: Array) -> Array:
    """A class that the model has never seen costs much, but not infinitely much."""
    given = (own.predictions * own.truth).sum(axis=0)
    return np.asarray(shares @ -np.log(np.maximum(given, 1e-15)))


def _brier(own: ScoredRows, shares: Array) -> Array:
    return np.asarray(shares @ Classes(len(own.predictions)).squared_losses(own.predictions, own.y))


def _squared_error(own: ScoredRows, shares: Array) -> Array:
    return np.asarray(shares @ (own.answers - own.y) ** 2)


def _r2(own: ScoredRows, shares: Array) -> Array:
    y = own.y - own.y.mean()
    variance = shares @ y**2 - (shares @ y) ** 2
    return np.where(
        variance > 1e-9 * np.mean(y**2), 1 - _squared_error(own, shares) / variance, np.nan
    )


# The first of each response is its `error`.
METRICS = {
    "error": Metric("error", True, _error, "%"),
    "auc": Metric(
        "AUC", True, partial(_ranked, measure=_auc), higher_is_better=True, of_one_class=True
    ),
    "average_precision": Metric(
        "average precision",
        True,
        partial(_ranked, measure=_average_precision),
        higher_is_better=True,
        of_one_class=True,
    ),
    "balanced_accuracy": Metric(
        "balanced accuracy", True, _balanced_accuracy, "%", higher_is_better=True
    ),
    "log_loss": Metric("log-loss", True, log_loss),
    "brier": Metric("Brier score", True, _brier),
    "rmse": Metric("RMSE", False, lambda own, shares: np.sqrt(_squared_error(own, shares))),
    "mae": Metric("MAE", False, lambda own, shares: shares @ np.abs(own.answers - own.y)),
    "r2": Metric("R²", False, _r2, higher_is_better=True),
}


def metrics_of(response: Response) -> list[str]:
    return [
        name for name, metric in METRICS.items() if metric.for_classes == response.is_classification
    ]


def error_of(response: Response, own: ScoredRows) -> float:
    """In percent for classes, and the RMSE for a number."""
    shares = np.full((1, len(own.y)), 1 / len(own.y))
    return float(METRICS[metrics_of(response)[0]].measure(own, shares)[0])


def measure_all(
    response: Response, own: ScoredRows, weights: Array, groups: Array | None = None
) -> dict[str, dict[str, Any]]:
    """Each metric's value, with a 95% bootstrap interval over groups, unless rows are very many."""
    count = min(RESAMPLES, MAX_RESAMPLED_CELLS // own.predictions.size)
    rng, codes = np.random.default_rng(0), group_codes(groups, len(weights))
    size = codes.max() + 1
    draws = rng.multinomial(size, np.full(size, 1 / size), count if count >= MIN_RESAMPLES else 0)
    resampled = weights * draws[:, codes]
    with_mistake = None
    if response.is_classification:
        mistake = weights.sum() / effective_rows((own.answers != own.y) * 1.0, weights, groups)
        with_mistake = _with_one_more_mistake(own, resampled, mistake, rng)
    # Resampling a few dozen rows understates their spread, so the tails are cut finer.
    tail, results = 0.025 * size / (size + 40), {}
    for name in metrics_of(response):
        metric = METRICS[name]
        values = _defined(metric, own, weights[None])
        ends: list[float | None] = [None, None]
        better = _defined(metric, own, resampled)
        worse = _defined(metric, *with_mistake) if with_mistake else better
        for_low, for_high = (worse, better) if metric.higher_is_better else (better, worse)
        if len(values) and len(for_low) and len(for_high):
            ends = [
                min(float(np.quantile(for_low, tail)), float(values[0])),
                max(float(np.quantile(for_high, 1 - tail)), float(values[0])),
            ]
        value = float(values[0]) if len(values) else None
        results[name] = {"value": value, "low": ends[0], "high": ends[1]}
    return results


def _defined(metric: Metric, judged: ScoredRows, weights: Array) -> Array:
    """The metric under each weighting for which it is defined."""
    with np.errstate(invalid="ignore", divide="ignore"):
        values = metric.measure(judged, weights / weights.sum(axis=1, keepdims=True))
    return np.asarray(values[~np.isnan(values)])


def _with_one_more_mistake(
    judged: ScoredRows, resampled: Array, weight: float, rng: np.random.Generator
) -> tuple[ScoredRows, Array]:
    """Add a random row with a wrong label to each resample, for the interval's worse end.

    A sample with no mistake would otherwise prove a perfect model. Clopper and Pearson's interval
    makes the same allowance.
    """
    n_classes, n_rows = judged.predictions.shape
    copied = rng.integers(n_rows, size=MISTAKES)
    wrong = (judged.answers[copied] + rng.integers(1, n_classes, MISTAKES)) % n_classes
    rows = np.r_[np.arange(n_rows), copied]
    more = ScoredRows(
        judged.predictions[:, rows], judged.answers[rows], np.r_[judged.y, wrong], judged.positive
    )
    chosen = np.eye(MISTAKES)[np.arange(len(resampled)) % MISTAKES]
    return more, np.hstack([resampled, chosen * rng.exponential(weight, (len(resampled), 1))])


def by_class(own: ScoredRows, weights: Array) -> list[dict[str, Any]]:
    """Each class's rows, and its precision and recall in percent."""
    results = []
    for number, is_ in enumerate(own.truth):
        said = own.answers == number
        found = 100 * float(weights @ (is_ & said))
        results.append(
            {
                "rows": int(is_.sum()),
                "precision": found / float(weights @ said) if said.any() else None,
                "recall": found / float(weights @ is_) if is_.any() else None,
            }
        )
    return results


def calibration_error(predictions: Array, y: Array) -> float:
    """The mean gap, in percent, between confidence and accuracy over ten equal-width bins."""
    confidence = predictions.max(axis=0)
    gaps = confidence - (predictions.argmax(axis=0) == y)
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(100 * np.abs(np.bincount(bins, gaps)).sum() / len(y))
