"""What a fit says of all its target's rows: the class shares or the mean, and each segment's."""

from dataclasses import replace

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.centroids import MIN_SHARED_ROWS
from kccadaml.evidence.allowances import with_allowance
from kccadaml.evidence.by_segment import LABELLED, SIDES, UNLABELLED, SampledRows, estimate_segments
from kccadaml.evidence.estimates import final_fit_factor
from kccadaml.evidence.evidence import Evidence, Segment
from kccadaml.model.conclusion import Conclusion
from kccadaml.model.model import Model
from kccadaml.outputs.intervals import PredictionInterval
from kccadaml.task.build import Task
from kccadaml.task.segmenting import are_periods

# The rows that are predicted for this, beside the held-out ones: in all, or else in each segment.
SAMPLE_ROWS, SEGMENT_ROWS = 2000, 100
# A model that has learned each segment's level leaves less of it in the held-out residuals than is
# really unknown.
LEVEL_DOUBT = 3.0


def with_target_figures(model: Model, task: Task, conclusion: Conclusion) -> Model:
    problem, split, evidence = task.problem, conclusion.split, model.fit_evidence
    layout, held_out = problem.layout, split.validation.raw_labels
    if not layout.n_target:
        return model
    names, segments = task.data.segment_names or [""], np.zeros(layout.n_target, int)
    if task.data.segments is not None:
        segments[task.positions] = task.data.segments
    y, weights = np.full(layout.n_target, np.nan), np.zeros(layout.n_target)
    y[split.raw_labels.rows], weights[held_out.rows] = split.raw_labels.y, held_out.weights
    cells = len(SIDES) * segments + np.where(np.isnan(y), UNLABELLED, LABELLED)

    # Rows are in the order of their hashes, so each cell's first ones are a random sample of it.
    others = np.flatnonzero(weights == 0)
    others = others[_ranks(cells[others]) < max(SEGMENT_ROWS, SAMPLE_ROWS // len(names))]
    outputs = (
        model.output_rule.outputs(conclusion.shipped.held_out, problem.features_of(held_out))
        if len(held_out)
        else None
    )
    parts = [] if outputs is None else [outputs]
    if len(others):
        parts.append(model.outputs_for_features(problem.X[layout.n_source + others]))
    rows, outputs, n_cells = np.r_[held_out.rows, others], np.hstack(parts), len(SIDES) * len(names)
    sizes, sampled = (np.bincount(each, minlength=n_cells) for each in (cells, cells[rows]))
    factors = sizes / np.maximum(sampled, 1)
    if isinstance(model.output_rule, PredictionInterval):
        noise = np.average(model.output_rule.noise_variance(outputs), weights=factors[cells[rows]])
        model = replace(model, typical_noise=float(noise))

    sums = factors * model.guesser.sums(outputs, y[rows], cells[rows], n_cells)
    _count_every_label(sums, model, y, cells)
    groups = None if held_out.groups is None else np.r_[held_out.groups, np.zeros(len(others))]
    sample = SampledRows(
        outputs,
        y[rows],
        segments[rows],
        cells[rows] % len(SIDES),
        weights[rows],
        groups,
        sums.reshape(*sums.shape[:2], len(names), len(SIDES)),
        # Validation on later rows says that the unlabelled ones may be unlike the labelled.
        np.full(len(names), evidence.sampling.extrapolation is not None),
        np.arange(len(names)) if are_periods(model.schema.by or "", names) else None,
        1 / np.maximum(factors[UNLABELLED :: len(SIDES)], 1),
    )
    *each, whole = estimate_segments(
        replace(model.guesser, level_doubt=LEVEL_DOUBT), sample, of_new_rows=True
    ).figures
    evidence = evidence.replace(
        **{key: value for key, value in whole if key in ("shares", "mean") and value}
    )
    if task.data.segments is not None:
        factor = final_fit_factor(layout.response, split.training_share)
        # A model file holds no value that only one or two rows have.
        pairs = zip(names, each, np.bincount(segments, minlength=len(names)), strict=True)
        kept = {
            name: _as_the_headline(found, evidence, factor)
            for name, found, n in pairs
            if n >= MIN_SHARED_ROWS
        }
        evidence = evidence.replace(segments=kept)
    return replace(model, fit_evidence=evidence)


def _ranks(cells: Array) -> Array:
    """Each row's place among those of its cell."""
    order = np.argsort(cells, kind="stable")
    return np.asarray(
        (np.arange(len(cells)) - np.searchsorted(cells[order], cells[order]))[np.argsort(order)]
    )


def _count_every_label(sums: Array, model: Model, y: Array, cells: Array) -> None:
    """The labels' own sums need no prediction, so they are exact. They follow the error's."""
    known, labelled = ~np.isnan(y), slice(LABELLED, None, len(SIDES))
    each = (y[known] == n for n in range(len(model.classes))) if model.classes else [y[known]]
    for term, values in enumerate(each, 1):
        sums[term, 0, labelled] = np.bincount(cells[known], values, sums.shape[2])[labelled]


def _as_the_headline(found: Segment, evidence: Evidence, factor: float) -> Segment:
    """With the same allowances: for the final fit's further labels, and for drift."""
    assert found.error is not None and found.low is not None and found.high is not None
    error, high = with_allowance(evidence.drift, found.error, found.high, is_rmse=not found.shares)
    return found.replace(error=error, low=factor * found.low, high=high)
