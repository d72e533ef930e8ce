"""What a fit says of all its target's rows: the class shares or the mean, and each segment's."""

from dataclasses import replace

import numpy as np

from kccadaml.core.arrays import Array, evenly_spaced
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
    """A model file holds no figure of only one or two rows."""
    if task.problem.layout.n_target < MIN_SHARED_ROWS:
        return model
    model, sample = _sample_of_target(model, task, conclusion)
    evidence = model.fit_evidence
    guesser = replace(model.guesser, level_doubt=LEVEL_DOUBT if evidence.rows else 1.0)
    *each, whole = estimate_segments(guesser, sample, of_new_rows=True).figures
    level = {"shares": whole.shares} if whole.shares else {"mean": whole.mean}
    factor = final_fit_factor(task.problem.layout.response, conclusion.split.training_share)
    segments = {
        name: _as_the_headline(found, evidence, factor)
        for name, found in zip(task.data.segment_names, each, strict=False)
        if found.rows + found.unlabelled >= MIN_SHARED_ROWS
    }
    evidence = evidence.replace(**level, **({"segments": segments} if model.schema.by else {}))
    return replace(model, fit_evidence=evidence)


def _sample_of_target(
    model: Model, task: Task, conclusion: Conclusion
) -> tuple[Model, SampledRows]:
    """The held-out rows and some others; and the model, with their `typical_noise`."""
    problem, split, rule = task.problem, conclusion.split, model.output_rule
    layout, held_out = problem.layout, split.validation.raw_labels
    names, segments = task.data.segment_names or [""], np.zeros(layout.n_target, int)
    if task.data.segments is not None:
        segments[task.positions] = task.data.segments
    y, weights = np.full(layout.n_target, np.nan), np.zeros(layout.n_target)
    y[split.raw_labels.rows], weights[held_out.rows] = split.raw_labels.y, held_out.weights
    sides = np.where(np.isnan(y), UNLABELLED, LABELLED)
    cells, n_cells = len(SIDES) * segments + sides, len(SIDES) * len(names)

    most = max(SEGMENT_ROWS, SAMPLE_ROWS // len(names))
    by_cell = (np.flatnonzero((cells == cell) & (weights == 0)) for cell in np.unique(cells))
    others = np.concatenate([own[evenly_spaced(len(own), most)] for own in by_cell])
    parts = []
    if len(held_out):
        parts.append(rule.outputs(conclusion.shipped.held_out, problem.features_of(held_out)))
    if len(others):
        parts.append(model.outputs_for_features(problem.X[layout.n_source + others]))
    rows, outputs = np.r_[held_out.rows, others], np.hstack(parts)
    sizes, sampled = (np.bincount(each, minlength=n_cells) for each in (cells, cells[rows]))
    copies = sizes / np.maximum(sampled, 1)
    if isinstance(rule, PredictionInterval):
        noise = np.average(rule.noise_variance(outputs), weights=copies[cells[rows]])
        model = replace(model, typical_noise=float(noise))

    sums = copies * model.guesser.sums(outputs, y[rows], cells[rows], n_cells)
    _count_every_label(sums, model, y, cells)
    return model, SampledRows(
        outputs=outputs,
        y=y[rows],
        segments=segments[rows],
        sides=sides[rows],
        weights=weights[rows],
        groups=None if held_out.groups is None else np.pad(held_out.groups, (0, len(others))),
        sums=sums.reshape(*sums.shape[:2], len(names), len(SIDES)),
        # Validation on later rows says that the unlabelled ones may be unlike the labelled.
        is_uneven=np.full(len(names), model.fit_evidence.sampling.extrapolation is not None),
        order=np.arange(len(names)) if are_periods(model.schema.by or "", names) else None,
        predicted_share=1 / np.maximum(copies[UNLABELLED :: len(SIDES)], 1),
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
