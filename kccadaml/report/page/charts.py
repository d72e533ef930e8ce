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
    for name, style, *both in lines:
        unit = [(own - low) / span for own, (low, _), span in zip(both, ends, spans, strict=True)]
        series.append(Series(name, style, list(zip(*(own.tolist() for own in unit), strict=True))))
    return Chart(texts[0], texts[1], texts[2:], (x, y), series)


def learning_curve(curve: Sequence[CurvePoint], of_classes: bool) -> Chart:
    labels = np.array([point.labels for point in curve])
    taught = np.array([point.with_source for point in curve])
    alone = np.array([point.without_source for point in curve[1:]], float)
    return _chart(
        (
            "Loss against the number of labels",
            "For the student, one of the learners. While a line falls, more labels pay.",
            "labelled target rows",
            "Brier score" if of_classes else "relative squared error",
        ),
        [(0, labels.max() + labels.max() % 2), (0, 1.1 * max(taught.max(), alone.max()))],
        [("with the old data", "ours", labels, taught), ("without", "other", labels[1:], alone)],
    )


def class_charts(own: ScoredRows, classes: Sequence[str]) -> list[Chart]:
    """Of the positive class; with none, of every class's probability together."""
    which = slice(None) if own.positive is None else [own.positive]
    subject = "all classes together" if own.positive is None else f"class {classes[own.positive]}"
    p, truth = own.predictions[which].ravel(), own.truth[which].ravel()
    order, unit = np.argsort(-p, kind="stable"), np.array([0.0, 1.0])
    count = int(np.clip(len(own.y) // ROWS_PER_BIN, 2, MAX_BINS))
    # Bins of equal probability mass, so that the many near-zero entries do not fill them.
    mass = np.cumsum(p[order] + (0 if own.positive is None else 0.5))
    bins = np.minimum((count * mass / (mass[-1] or 1)).astype(int), count - 1)
    said, seen = (
        np.array([v[order][bins == b].mean() for b in np.unique(bins)]) for v in (p, truth)
    )
    hits = np.flatnonzero(truth[order])
    found = np.arange(1, len(hits) + 1)
    shown = evenly_spaced(len(hits), MAX_POINTS)
    recall, precision = (found / max(1, len(hits)))[shown], (found / (hits + 1))[shown]
    return [
        _chart(
            (
                "Calibration",
                f"For {subject}. On the diagonal, probabilities are right.",
                "predicted",
                "observed",
            ),
            [(0, 1), (0, 1)],
            [("", "guide", unit, unit), ("", "ours", said, seen)],
        ),
        _chart(
            (
                "Precision against recall",
                f"For {subject}, as the threshold falls. The dashes are chance.",
                "recall",
                "precision",
            ),
            [(0, 1), (0, 1)],
            [("", "guide", unit, np.full(2, truth.mean())), ("", "ours line", recall, precision)],
        ),
    ]


def value_chart(own: ScoredRows) -> Chart:
    shown = evenly_spaced(len(own.y), MAX_POINTS)
    ends = float(min(own.y.min(), own.answers.min())), float(max(own.y.max(), own.answers.max()))
    return _chart(
        ("Predicted against true", "On the diagonal, a prediction is exact.", "predicted", "true"),
        [ends, ends],
        [
            ("", "guide", np.array(ends), np.array(ends)),
            ("", "ours dots", own.answers[shown], own.y[shown]),
        ],
    )
