"""Measures of predictions against labels. Each takes many weightings of the rows at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from kccadaml.core.arrays import Array, one_hot
from kccadaml.core.groups import effective_rows, group_codes
from kccadaml.core.responses import Classes, Response
from kccadaml.evidence.evidence import ClassFigures, Figure

RESAMPLES, MIN_RESAMPLES, MAX_RESAMPLED_CELLS = 400, 40, 10_000_000
MISTAKES = 50  # rows copied with a wrong label; each resample gets one of them
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class ScoredRows:
    """A model's predictions for some rows, and their labels."""

    predictions: Array  # (outputs, rows)
    point_predictions: Array  # the chosen class, or the value
    y: Array
    positive: int | None = None  # the class that is ranked; None for the mean over all

    @property
    def truth(self) -> Array:
        return one_hot(self.y, len(self.predictions), bool)


@dataclass(frozen=True)
class Metric:
    """`measure` takes shares (weightings, rows) that sum to one, and gives NaN if undefined."""

    title: str
    meaning: str  # follows "The TITLE is"
    for_classes: bool
    measure: Callable[[ScoredRows, Array], Array]
    unit: str = ""
    higher_is_better: bool = False
    of_one_class: bool = False


def _error(scored: ScoredRows, shares: Array) -> Array:
    return np.asarray(100 * shares @ (scored.point_predictions != scored.y))


def _over_classes(by_class_values: list[Array]) -> Array:
    """The mean over the classes for which a figure is defined."""
    known = ~np.isnan(by_class_values)
    return np.asarray(np.where(known, by_class_values, 0).sum(axis=0) / known.sum(axis=0))


def _balanced_accuracy(scored: ScoredRows, shares: Array) -> Array:
    correct = scored.point_predictions == scored.y
    return 100 * _over_classes(
        [shares @ (in_class & correct) / (shares @ in_class) for in_class in scored.truth]
    )


def _ranking_metric(
    scored: ScoredRows, shares: Array, measure: Callable[[Array, Array], Array]
) -> Array:
    """`measure` gets a class's and the others' shares at each distinct score, best first."""
    by_class_values, pairs = [], list(zip(scored.predictions, scored.truth, strict=True))
    for p, in_class in pairs if scored.positive is None else [pairs[scored.positive]]:
        order = np.argsort(-p, kind="stable")
        starts = np.flatnonzero(np.diff(p[order], prepend=np.inf))
        sides = (
            np.add.reduceat((shares * side)[:, order], starts, 1) for side in (in_class, ~in_class)
        )
        by_class_values.append(measure(*sides))
    return _over_classes(by_class_values)


def _auc(positives: Array, negatives: Array) -> Array:
    beaten = (negatives * (positives.cumsum(axis=1) - positives / 2)).sum(axis=1)
    return np.asarray(beaten / (positives.sum(axis=1) * negatives.sum(axis=1)))


def _average_precision(positives: Array, negatives: Array) -> Array:
    precision = positives.cumsum(axis=1) / ((positives + negatives).cumsum(axis=1) + 1e-300)
    return np.asarray((positives * precision).sum(axis=1) / positives.sum(axis=1))


def log_loss(scored: ScoredRows, shares: Array) -> Array:
    """A class that the model has never seen costs much, but not infinitely much."""
    given = (scored.predictions * scored.truth).sum(axis=0)
    return np.asarray(shares @ -np.log(np.maximum(given, 1e-15)))


def _brier(scored: ScoredRows, shares: Array) -> Array:
    response = Classes(len(scored.predictions))
    return np.asarray(shares @ response.squared_losses(scored.predictions, scored.y))


def _squared_error(scored: ScoredRows, shares: Array) -> Array:
    return np.asarray(shares @ (scored.point_predictions - scored.y) ** 2)


def _r2(scored: ScoredRows, shares: Array) -> Array:
    y = scored.y - scored.y.mean()
    variance = shares @ y**2 - (shares @ y) ** 2
    return np.where(
        variance > 1e-9 * np.mean(y**2), 1 - _squared_error(scored, shares) / variance, np.nan
    )


# The first for classes, and the first for a number, is what the evidence calls `error`.
METRICS = {
    "error": Metric(
        "error",
        "the share of the rows that get a wrong class",
        for_classes=True,
        measure=_error,
        unit="%",
    ),
    "auc": Metric(
        "AUC",
        "the chance that a row of a class gets a higher probability of it than another row "
        "does, where 0.5 is guessing",
        for_classes=True,
        measure=partial(_ranking_metric, measure=_auc),
        higher_is_better=True,
        of_one_class=True,
    ),
    "average_precision": Metric(
        "average precision",
        "the share of the flagged rows that are of the class, as a mean over thresholds",
        for_classes=True,
        measure=partial(_ranking_metric, measure=_average_precision),
        higher_is_better=True,
        of_one_class=True,
    ),
    "balanced_accuracy": Metric(
        "balanced accuracy",
        "the share of each class that is found, as a mean over the classes",
        for_classes=True,
        measure=_balanced_accuracy,
        unit="%",
        higher_is_better=True,
    ),
    "log_loss": Metric(
        "log-loss",
        "a penalty on the probabilities that is harshest where they are sure and wrong",
        for_classes=True,
        measure=log_loss,
    ),
    "brier": Metric(
        "Brier score",
        "the mean squared error of the probabilities",
        for_classes=True,
        measure=_brier,
    ),
    "rmse": Metric(
        "RMSE",
        "the root of the mean squared error, which counts large errors more",
        for_classes=False,
        measure=lambda scored, shares: np.sqrt(_squared_error(scored, shares)),
    ),
    "mae": Metric(
        "MAE",
        "the mean size of the errors",
        for_classes=False,
        measure=lambda scored, shares: shares @ np.abs(scored.point_predictions - scored.y),
    ),
    "r2": Metric(
        "R²",
        "the share of the labels' variance that is explained",
        for_classes=False,
        measure=_r2,
        higher_is_better=True,
    ),
}


def metric_names(for_classes: bool) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.for_classes == for_classes]


def metrics_of(response: Response) -> list[str]:
    return metric_names(response.is_classification)


def metric_value(name: str, scored: ScoredRows) -> float | None:
    """On unweighted rows, or None where it is undefined."""
    values = _measure_where_defined(METRICS[name], scored, np.ones((1, len(scored.y))))
    return float(values[0]) if len(values) else None


def error_of(response: Response, scored: ScoredRows) -> float:
    """In percent for classes, and the RMSE for a number."""
    error = metric_value(metrics_of(response)[0], scored)
    return np.nan if error is None else error


def measure_all(
    response: Response, scored: ScoredRows, weights: Array, groups: Array | None = None
) -> dict[str, Figure]:
    """Each metric's value, with a 95% bootstrap interval over groups, unless rows are very many."""
    count = min(RESAMPLES, MAX_RESAMPLED_CELLS // scored.predictions.size)
    rng, codes = np.random.default_rng(0), group_codes(groups, len(weights))
    size = codes.max() + 1
    draws = rng.multinomial(size, np.full(size, 1 / size), count if count >= MIN_RESAMPLES else 0)
    resampled = weights * draws[:, codes]
    with_mistake = None
    if response.is_classification:
        is_wrong = (scored.point_predictions != scored.y).astype(float)
        mistake = weights.sum() / effective_rows(is_wrong, weights, groups)
        with_mistake = _with_one_more_mistake(scored, resampled, mistake, rng)
    # Resampling a few dozen rows understates their spread, so the tails are cut finer.
    tail, results = 0.025 * size / (size + 40), {}
    for name in metrics_of(response):
        metric = METRICS[name]
        values = _measure_where_defined(metric, scored, weights[None])
        ends: list[float | None] = [None, None]
        better = _measure_where_defined(metric, scored, resampled)
        worse = _measure_where_defined(metric, *with_mistake) if with_mistake else better
        for_low, for_high = (worse, better) if metric.higher_is_better else (better, worse)
        if len(values) and len(for_low) and len(for_high):
            ends = [
                min(float(np.quantile(for_low, tail)), float(values[0])),
                max(float(np.quantile(for_high, 1 - tail)), float(values[0])),
            ]
        value = float(values[0]) if len(values) else None
        results[name] = Figure(value=value, low=ends[0], high=ends[1])
    return results


def _measure_where_defined(metric: Metric, scored: ScoredRows, weights: Array) -> Array:
    """The metric under each weighting for which it is defined."""
    with np.errstate(invalid="ignore", divide="ignore"):
        values = metric.measure(scored, weights / weights.sum(axis=1, keepdims=True))
    return np.asarray(values[~np.isnan(values)])


def _with_one_more_mistake(
    scored: ScoredRows, resampled: Array, weight: float, rng: np.random.Generator
) -> tuple[ScoredRows, Array]:
    """Add a random row with a wrong label to each resample, for the interval's worse end.

    A sample with no mistake would otherwise prove a perfect model. Clopper and Pearson's interval
    makes the same allowance.
    """
    n_classes, n_rows = scored.predictions.shape
    copied = rng.integers(n_rows, size=MISTAKES)
    wrong = (scored.point_predictions[copied] + rng.integers(1, n_classes, MISTAKES)) % n_classes
    rows = np.r_[np.arange(n_rows), copied]
    more = ScoredRows(
        scored.predictions[:, rows],
        scored.point_predictions[rows],
        np.r_[scored.y, wrong],
        scored.positive,
    )
    chosen = np.eye(MISTAKES)[np.arange(len(resampled)) % MISTAKES]
    return more, np.hstack([resampled, chosen * rng.exponential(weight, (len(resampled), 1))])


def by_class(scored: ScoredRows, weights: Array) -> list[ClassFigures]:
    results = []
    for number, in_class in enumerate(scored.truth):
        predicted = scored.point_predictions == number
        found = 100 * float(weights @ (in_class & predicted))
        results.append(
            ClassFigures(
                rows=int(in_class.sum()),
                precision=found / float(weights @ predicted) if predicted.any() else None,
                recall=found / float(weights @ in_class) if in_class.any() else None,
            )
        )
    return results


def calibration_error(predictions: Array, y: Array) -> float:
    """The mean gap, in percent, between confidence and accuracy over ten equal-width bins."""
    confidence = predictions.max(axis=0)
    gaps = confidence - (predictions.argmax(axis=0) == y)
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(100 * np.abs(np.bincount(bins, gaps)).sum() / len(y))
