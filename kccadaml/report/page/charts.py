"""The page's charts. A position is a share of its axis, from 0 to 1."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.evidence.evidence import Comparison, Evidence
from kccadaml.evidence.metrics import METRICS, ScoredRows
from kccadaml.report.plots import Points
from kccadaml.report.replies import Reply
from kccadaml.report.wording import capitalised, figure, model_names

MAX_DOTS, MAX_INTERVALS = 300, 5


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: list[str]  # evenly spaced, from `low` to `high`

    @classmethod
    def covering(cls, title: str, values: Any, least_step: float = 0.0) -> Self:
        """Its ticks are multiples of 1, 2 or 5 times a power of ten."""
        low, high = float(np.min(values)), float(np.max(values))
        span = max(high - low, 1e-6 * abs(high), least_step) or 1.0
        power = 10.0 ** math.floor(math.log10(span / MAX_INTERVALS))
        for step in (power * factor for factor in (1, 2, 5, 10, 20)):
            first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
            if step >= least_step and last - first <= MAX_INTERVALS:
                break
        ticks = step * np.arange(first, max(last, first + 1) + 1)
        return cls(title, ticks[0], ticks[-1], [_tick_text(tick, step) for tick in ticks])

    def position(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def _tick_text(value: float, step: float) -> str:
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if step >= unit and value:
            return f"{value / unit:,.0f}{suffix}"
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    return f"{value:,.{decimals}f}" if value else "0"


@dataclass(frozen=True)
class Series:
    name: str
    style: str  # a class of the style sheet
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    x: Axis
    y: Axis
    series: list[Series]


@dataclass(frozen=True)
class Band:
    """One rival in a `Comparison`."""

    name: str
    figure: str
    reply: Reply
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ComparisonChart:
    """The figures behind the replies. A band that misses the shipped model's line is a verdict."""

    axis: Axis
    shipped_name: str
    shipped_figure: str
    shipped: float
    bands: list[Band]


def comparisons(evidence: Evidence, replies: Sequence[Reply]) -> list[ComparisonChart]:
    """One for each measure that decided. Only an old model with no probabilities has its own."""
    by_measure: dict[str, list[tuple[Reply, Comparison]]] = {}
    for reply in replies:
        if found := evidence.models[reply.rival].comparison:
            by_measure.setdefault(found.measure, []).append((reply, found))
    charts, names = [], model_names(evidence)
    for measure, pairs in by_measure.items():
        metric, shipped = METRICS[measure], pairs[0][1].shipped
        ends = [shipped, *(end for _, found in pairs for end in (found.low, found.high))]
        title = capitalised(metric.title) + (f" in {metric.unit}" if metric.unit else "")
        axis = Axis.covering(f"{title} (lower is better)", ends)
        bands = [
            Band(
                names[reply.rival],
                figure(found.value, metric.unit),
                reply,
                *map(axis.position, (found.value, found.low, found.high)),
            )
            for reply, found in pairs
        ]
        name, text = names[evidence.method], figure(shipped, metric.unit)
        charts.append(ComparisonChart(axis, name, text, axis.position(shipped), bands))
    return charts


def _series(name: str, style: str, x: Axis, y: Axis, points: Any) -> Series:
    return Series(name, style, [(x.position(a), y.position(b)) for a, b in points if b is not None])


def _pairs(points: Points, x: str, y: str) -> list[tuple[Any, Any]]:
    return list(zip(points[x], points[y], strict=True))


def learning_curve(points: Points, of_classes: bool) -> Chart:
    with_old, without = (_pairs(points, "labels", key) for key in ("with_old", "without_old"))
    x = Axis.covering("new labels", [labels for labels, _ in with_old], least_step=1)
    losses = [loss or 0 for _, loss in with_old + without]
    y = Axis.covering("Brier score" if of_classes else "RMSE", losses)
    return Chart(
        f"{y.title} against the number of labels",
        "For the student, one of the combined model's learners. Lower is better.",
        x,
        y,
        [
            _series("with the old data or model", "ours", x, y, with_old),
            _series("without", "other", x, y, without),
        ],
    )


def class_charts(
    plots: Mapping[str, Points], scored: ScoredRows, weights: Array, classes: Sequence[str]
) -> list[Chart]:
    subject, chance = "all classes together", 1 / len(classes)
    if scored.positive is not None:
        subject = f"class {classes[scored.positive]}"
        chance = float(np.average(scored.y == scored.positive, weights=weights))
    charts = []
    for key, names, title, note, guide, style in (
        (
            "calibration",
            ("predicted", "observed"),
            "Calibration",
            f"For {subject}. On the diagonal, probabilities are right.",
            [(0.0, 0.0), (1.0, 1.0)],
            "ours",
        ),
        (
            "precision_recall",
            ("recall", "precision"),
            "Precision against recall",
            f"For {subject}, as the threshold falls. The dashes are chance.",
            [(0.0, chance), (1.0, chance)],
            "ours line",
        ),
    ):
        x, y = (Axis.covering(name, [0, 1]) for name in names)
        series = [Series("", "guide", guide), Series("", style, _pairs(plots[key], *names))]
        charts.append(Chart(title, note, x, y, series))
    return charts


def value_chart(scored: ScoredRows) -> Chart:
    shown = evenly_spaced(len(scored.y), MAX_DOTS)
    points = np.c_[scored.point_predictions, scored.y][shown]
    x, y = (Axis.covering(name, points) for name in ("predicted", "true"))
    series = [Series("", "guide", [(0, 0), (1, 1)]), _series("", "ours dots", x, y, points)]
    return Chart("Predicted against true", "On the diagonal, a prediction is exact.", x, y, series)
