"""The points of a fit's curves, as plain JSON. The page and `dvc plots` both draw them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.problem import ADAPTED
from kccadaml.core.responses import Number, Response
from kccadaml.evidence.metrics import ScoredRows
from kccadaml.members.curve import LEARNING_CURVE, CurvePoint
from kccadaml.model.fit import Fitted

ROWS_PER_BIN, MAX_BINS, MAX_POINTS = 12, 10, 100

Points = dict[str, list[Any]]  # a table, by its columns


def held_out_rows(fitted: Fitted) -> tuple[ScoredRows, Array]:
    """The shipped model's out-of-fold predictions, and the rows' weights."""
    model, held_out = fitted.model, fitted.conclusion.shipped.held_out
    labels = fitted.conclusion.split.validation.raw_labels
    decided = model.output_rule.point_predictions(held_out)
    return ScoredRows(held_out, decided, labels.y, model.positive_number), labels.weights


def plot_points(fitted: Fitted) -> dict[str, Points]:
    """A curve that this fit does not have has no points."""
    evidence = fitted.model.fit_evidence
    has_student = evidence.method == ADAPTED and evidence.rows
    curve = fitted.fit[LEARNING_CURVE] if has_student else []
    plots: dict[str, Points] = {
        "learning_curve": _learning_curve(curve, fitted.task.problem.layout.response),
        "calibration": {"predicted": [], "observed": []},
        "precision_recall": {"recall": [], "precision": []},
    }
    scored, weights = held_out_rows(fitted)
    if not len(weights):
        return plots
    count = int(np.clip(len(weights) // ROWS_PER_BIN, 2, MAX_BINS))
    if not fitted.model.classes:
        values = scored.point_predictions
        return plots | {"calibration": _calibration(values, scored.y, weights, weights, count)}
    # With no positive class, every class's probabilities count together.
    which = slice(None) if scored.positive is None else [scored.positive]
    p, truth = scored.predictions[which].ravel(), scored.truth[which].ravel()
    weights = np.tile(weights, len(p) // len(weights))
    # Bins hold equal probability mass, so that the many near-zero entries do not fill them.
    masses = p + (0 if scored.positive is None else 0.5)
    return plots | {
        "calibration": _calibration(p, truth, weights, masses, count),
        "precision_recall": _precision_recall(p, truth, weights),
    }


def _learning_curve(curve: Sequence[CurvePoint], response: Response) -> Points:
    """In the measure of the verdicts: the Brier score or the RMSE."""

    def measure(loss: float | None) -> float | None:
        if loss is not None and isinstance(response, Number):
            return response.scale * math.sqrt(loss)
        return loss

    return {
        "labels": [point.labels for point in curve],
        "with_old": [measure(point.with_source) for point in curve],
        "without_old": [measure(point.without_source) for point in curve],
    }


def _calibration(
    predicted: Array, observed: Array, weights: Array, masses: Array, count: int
) -> Points:
    order = np.argsort(predicted, kind="stable")
    mass_before = np.cumsum(masses[order]) - masses[order]
    bins = np.minimum((count * mass_before / (masses.sum() or 1)).astype(int), count - 1)
    sizes = np.bincount(bins, weights[order])
    xs, ys = (
        (np.bincount(bins, (weights * values)[order])[sizes > 0] / sizes[sizes > 0]).tolist()
        for values in (predicted, observed)
    )
    return {"predicted": xs, "observed": ys}


def _precision_recall(p: Array, truth: Array, weights: Array) -> Points:
    """A point for each threshold that finds more of the class. Equal probabilities go together."""
    _, level = np.unique(-p, return_inverse=True)
    hits = np.bincount(level, weights * truth)
    found, flagged = np.cumsum(hits), np.cumsum(np.bincount(level, weights))
    steps = np.flatnonzero(hits)[::-1]
    shown = steps[evenly_spaced(len(steps), MAX_POINTS)][::-1]
    recall, precision = found[shown] / (found[-1] or 1), found[shown] / flagged[shown]
    return {"recall": recall.tolist(), "precision": precision.tolist()}
