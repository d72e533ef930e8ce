"""The rows that a fit estimates its target's figures from: the held-out ones and some others."""

from dataclasses import replace
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.problem import Problem, Split
from kccadaml.evidence.allowances import with_allowance
from kccadaml.evidence.by_segment import (
    LABELLED,
    SIDES,
    UNLABELLED,
    Guesser,
    SampledRows,
)
from kccadaml.evidence.estimates import final_fit_factor
from kccadaml.evidence.evidence import Segment
from kccadaml.model.evaluation import response_of
from kccadaml.model.model import Model
from kccadaml.outputs.intervals import PredictionInterval

# The rows that are predicted for this, beside the held-out ones: in all, or else in each segment.
SAMPLE_ROWS, SEGMENT_ROWS = 2000, 100
# A model that has learned each segment's level leaves less of it in the held-out residuals than is
# really unknown.
LEVEL_DOUBT = 3.0


def sample_of_target(
    model: Model,
    problem: Problem,
    split: Split,
    predictions: Array,
    segments: Array,
    **guessing: Any,
) -> tuple[Guesser, SampledRows]:
    """`predictions` are of the held-out rows, and `segments` has each target row's, from 0.

    `guessing` replaces fields of the model's `Guesser`.
    """
    layout, held_out, rule = problem.layout, split.validation.raw_labels, model.output_rule
    n_segments = int(segments.max()) + 1
    y, weights = np.full(layout.n_target, np.nan), np.zeros(layout.n_target)
    y[split.raw_labels.rows], weights[held_out.rows] = split.raw_labels.y, held_out.weights
    sides = np.where(np.isnan(y), UNLABELLED, LABELLED)
    cells, n_cells = len(SIDES) * segments + sides, len(SIDES) * n_segments

    most = max(SEGMENT_ROWS, SAMPLE_ROWS // n_segments)
    by_cell = (np.flatnonzero((cells == cell) & (weights == 0)) for cell in np.unique(cells))
    others = np.concatenate([own[evenly_spaced(len(own), most)] for own in by_cell])
    parts = []
    if len(held_out):
        parts.append(rule.outputs(predictions, problem.features_of(held_out)))
    if len(others):
        parts.append(model.outputs_for_features(problem.X[layout.n_source + others]))
    rows, outputs = np.r_[held_out.rows, others], np.hstack(parts)
    sizes, sampled = (np.bincount(each, minlength=n_cells) for each in (cells, cells[rows]))
    copies = sizes / np.maximum(sampled, 1)
    if isinstance(rule, PredictionInterval):
        noise = np.average(rule.noise_variance(outputs), weights=copies[cells[rows]])
        model = replace(model, typical_noise=float(noise))

    doubt = LEVEL_DOUBT if model.fit_evidence.rows else 1.0
    guesser = replace(model.guesser, level_doubt=doubt, **guessing)
    sums = copies * guesser.sums(outputs, y[rows], cells[rows], n_cells)
    _count_every_label(sums, model, y, cells)
    return guesser, SampledRows(
        outputs=outputs,
        y=y[rows],
        segments=segments[rows],
        sides=sides[rows],
        weights=weights[rows],
        groups=None if held_out.groups is None else np.pad(held_out.groups, (0, len(others))),
        sums=sums.reshape(*sums.shape[:2], n_segments, len(SIDES)),
        # Validation on later rows says that the unlabelled ones may be unlike the labelled.
        is_uneven=np.full(n_segments, model.fit_evidence.sampling.extrapolation is not None),
        order=None,
        predicted_share=1 / np.maximum(copies[UNLABELLED :: len(SIDES)], 1),
    )


def _count_every_label(sums: Array, model: Model, y: Array, cells: Array) -> None:
    """The labels' own sums need no prediction, so they are exact. They follow the error's."""
    known, labelled = ~np.isnan(y), slice(LABELLED, None, len(SIDES))
    each = (y[known] == n for n in range(len(model.classes))) if model.classes else [y[known]]
    for term, values in enumerate(each, 1):
        sums[term, 0, labelled] = np.bincount(cells[known], values, sums.shape[2])[labelled]


def as_the_headline(found: Segment, model: Model, split: Split) -> Segment:
    """With the same allowances: for the final fit's further labels, and for drift."""
    (error, low, high), drift = found.interval, model.fit_evidence.drift
    error, high = with_allowance(drift, error, high, is_rmse=not model.classes)
    factor = final_fit_factor(response_of(model.schema), split.training_share)
    return found.replace(error=error, low=factor * low, high=high)
