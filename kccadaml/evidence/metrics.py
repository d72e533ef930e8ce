"""Measures of predictions against labels. Each takes many weightings of the rows at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kccadaml.arrays import Array, one_hot
from kccadaml.responses import Classes, Number, Response

RESAMPLES, FEWEST_RESAMPLES, MOST_RESAMPLED_CELLS = 400, 40, 10_000_000
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Judged:
    predictions: Array  # (outputs, rows)
    answers: Array  # the class that is decided on, or the value
    y: Array

    @property
    def truth(self) -> Array:
        return one_hot(self.y, len(self.predictions), bool)


@dataclass(frozen=True)
class Metric:
    """`measure` takes shares (weightings, rows) that sum to one, and gives NaN if undefined."""

    title: str
    response: type
    measure: Callable[[Judged, Array], Array]
    unit: str = ""


def _error(own: Judged, shares: Array) -> Array:
    return np.asarray(100 * shares @ (own.answers != own.y))


def _over_classes(each: list[Array]) -> Array:
    """The mean over the classes for which a figure is defined."""
    known = ~np.isnan(each)
    return np.asarray(np.where(known, each, 0).sum(axis=0) / known.sum(axis=0))


def _balanced_accuracy(own: Judged, shares: Array) -> Array:
    right = own.answers == own.y
    return 100 * _over_classes([shares @ (is_ & right) / (shares @ is_) for is_ in own.truth])


def _ranked(own: Judged, shares: Array, measure: Callable[[Array, Array], Array]) -> Array:
    """`measure` gets a class's and the others' shares at each distinct score, best first.

    Of two classes it is the second's, and of more the mean.
    """
    each = []
    for p, is_ in list(zip(own.predictions, own.truth, strict=True))[len(own.predictions) == 2 :]:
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


def log_loss(own: Judged, shares: Array) -> Array:
    """A class that the model has never seen costs much, but not infinitely much."""
    given = (own.predictions * own.truth).sum(axis=0)
    return np.asarray(shares @ -np.log(np.maximum(given, 1e-15)))


def _squared_error(own: Judged, shares: Array) -> Array:
    return np.asarray(shares @ (own.answers - own.y) ** 2)


def _r2(own: Judged, shares: Array) -> Array:
    y = own.y - own.y.mean()
    variance = shares @ y**2 - (shares @ y) ** 2
    return np.where(
        variance > 1e-9 * np.mean(y**2), 1 - _squared_error(own, shares) / variance, np.nan
    )


# The first of each response is its `error`.
METRICS = {
    "error": Metric("error", Classes, _error, "%"),
    "auc": Metric("AUC", Classes, lambda own, shares: _ranked(own, shares, _auc)),
    "average_precision": Metric(
        "average precision", Classes, lambda own, shares: _ranked(own, shares, _average_precision)
    ),
    "balanced_accuracy": Metric("balanced accuracy", Classes, _balanced_accuracy, "%"),
    "log_loss": Metric("log-loss", Classes, log_loss),
    "rmse": Metric("RMSE", Number, lambda own, shares: np.sqrt(_squared_error(own, shares))),
    "mae": Metric("MAE", Number, lambda own, shares: shares @ np.abs(own.answers - own.y)),
    "r2": Metric("R²", Number, _r2),
}


def metrics_of(response: Response) -> list[str]:
    return [name for name, metric in METRICS.items() if isinstance(response, metric.response)]


def error_of(response: Response, own: Judged) -> float:
    """In percent for classes, and the RMSE for a number."""
    shares = np.full((1, len(own.y)), 1 / len(own.y))
    return float(METRICS[metrics_of(response)[0]].measure(own, shares)[0])


def measure_all(response: Response, own: Judged, weights: Array) -> dict[str, dict[str, Any]]:
    """Each metric's value, with a 95% bootstrap interval unless there are very many rows."""
    count = min(RESAMPLES, MOST_RESAMPLED_CELLS // own.predictions.size)
    rng, size = np.random.default_rng(0), len(weights)
    draws = rng.multinomial(size, np.full(size, 1 / size), count * (count >= FEWEST_RESAMPLES))
    shares = np.vstack([weights, weights * draws])
    shares, results = shares / shares.sum(axis=1, keepdims=True), {}
    for name in metrics_of(response):
        with np.errstate(invalid="ignore", divide="ignore"):
            values = METRICS[name].measure(own, shares)
        again = values[1:][~np.isnan(values[1:])]
        # Resampling a few dozen rows understates their spread, so the tails are cut finer.
        tail = 0.025 * size / (size + 40)
        low, high = np.quantile(again, [tail, 1 - tail]).tolist() if len(again) else (None, None)
        value = None if np.isnan(values[0]) else float(values[0])
        results[name] = {"value": value, "low": low, "high": high}
    return results


def by_class(own: Judged, weights: Array) -> list[dict[str, Any]]:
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
