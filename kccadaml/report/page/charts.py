"""The page's small charts, as points on the unit square."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array, evenly_spaced
from kccadaml.evidence.curve import CurvePoint
from kccadaml.evidence.metrics import ScoredRows
from kccadaml.report.wording import figure

ROWS_PER_BIN, MAX_BINS, MAX_POINTS = 12, 10, 300


@dataclass(frozen=True)
class Series:
    name: str
    style: str  # a class of the style sheet
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    axes: tuple[str, str]
    ticks: tuple[list[str], list[str]]  # at the start, the middle and the end of each axis
    series: list[Series]


def _chart(
    texts: tuple[str, str, str, str],
    ends: Sequence[tuple[float, float]],
    lines: Sequence[tuple[str, str, Array, Array]],
) -> Chart:
    spans = [(high - low) or 1 for low, high in ends]
    x, y = ([figure(v, scale=high - low) for v in np.linspace(low, high, 3)] for low, high in ends)
    series = []
    for name, style, xs, ys in lines:
        unit_x, unit_y = (xs - ends[0][0]) / spans[0], (ys - ends[1][0]) / spans[1]
        series.append(Series(name, style, list(zip(unit_x.tolist(), unit_y.tolist(), strict=True))))
    return Chart(texts[0], texts[1], texts[2:], (x, y), series)


def learning_curve(curve: Sequence[CurvePoint], of_classes: bool) -> Chart:
    labels = np.array([point.labels for point in curve])
    with_source = np.array([point.with_source for point in curve])
    without_source = np.array([point.without_source for point in curve[1:]], float)
    return _chart(
        (
            "Loss against the number of labels",
            "For the student, one of the learners. While a line falls, more labels pay.",
            "labelled target rows",
            "Brier score" if of_classes else "relative squared error",
        ),
        [
            (0, labels.max() + labels.max() % 2),
            (0, 1.1 * max(with_source.max(), without_source.max())),
        ],
        [
            ("with the old data or model", "ours", labels, with_source),
            ("without", "other", labels[1:], without_source),
        ],
    )


def class_charts(scored: ScoredRows, row_weights: Array, classes: Sequence[str]) -> list[Chart]:
    """Of the positive class; with none, of every class's probability together."""
    which = slice(None) if scored.positive is None else [scored.positive]
    subject = (
        "all classes together" if scored.positive is None else f"class {classes[scored.positive]}"
    )
    p, truth = scored.predictions[which].ravel(), scored.truth[which].ravel()
    weights = np.tile(row_weights, len(p) // len(row_weights))
    order, unit = np.argsort(-p, kind="stable"), np.array([0.0, 1.0])
    count = int(np.clip(len(scored.y) // ROWS_PER_BIN, 2, MAX_BINS))
    # Bins of equal probability mass, so that the many near-zero entries do not fill them.
    mass = np.cumsum(p[order] + (0 if scored.positive is None else 0.5))
    bins = np.minimum((count * mass / (mass[-1] or 1)).astype(int), count - 1)
    sizes = np.bincount(bins, weights[order])
    predicted, observed = (
        np.bincount(bins, (weights * values)[order])[sizes > 0] / sizes[sizes > 0]
        for values in (p, truth)
    )
    hits = np.flatnonzero(truth[order])
    found, flagged = np.cumsum(weights[order][hits]), np.cumsum(weights[order])[hits]
    shown, chance = evenly_spaced(len(hits), MAX_POINTS), np.average(truth, weights=weights)
    recall, precision = (found / found.max(initial=1e-300))[shown], (found / flagged)[shown]
    return [
        _chart(
            (
                "Calibration",
                f"For {subject}. On the diagonal, probabilities are right.",
                "predicted",
                "observed",
            ),
            [(0, 1), (0, 1)],
            [("", "guide", unit, unit), ("", "ours", predicted, observed)],
        ),
        _chart(
            (
                "Precision against recall",
                f"For {subject}, as the threshold falls. The dashes are chance.",
                "recall",
                "precision",
            ),
            [(0, 1), (0, 1)],
            [("", "guide", unit, np.full(2, chance)), ("", "ours line", recall, precision)],
        ),
    ]


def value_chart(scored: ScoredRows) -> Chart:
    shown = evenly_spaced(len(scored.y), MAX_POINTS)
    ends = (
        float(min(scored.y.min(), scored.point_predictions.min())),
        float(max(scored.y.max(), scored.point_predictions.max())),
    )
    return _chart(
        ("Predicted against true", "On the diagonal, a prediction is exact.", "predicted", "true"),
        [ends, ends],
        [
            ("", "guide", np.array(ends), np.array(ends)),
            ("", "ours dots", scored.point_predictions[shown], scored.y[shown]),
        ],
    )
