"""Evaluate a saved model on later rows, of which all, some or none have a label."""

from functools import partial

import numpy as np
from pydantic import Field

from kccadaml.columns.schema import Schema
from kccadaml.core.arrays import Array
from kccadaml.core.problem import Labels
from kccadaml.core.responses import Classes, Number, Response
from kccadaml.evidence.by_segment import LABELLED, UNLABELLED, estimate_segments
from kccadaml.evidence.checks import (
    AS_EXPECTED,
    BETTER,
    WORSE,
    Check,
    among_many,
    coverage_check,
    error_figure,
    error_verdict,
    expected_coverage,
    is_far_beyond,
    metric_checks,
)
from kccadaml.evidence.estimates import adjusted_effective_rows, estimate, exact_interval
from kccadaml.evidence.evidence import UNCLEAR, Error, Estimate, Figure, Segment
from kccadaml.evidence.metrics import ScoredRows, metrics_of
from kccadaml.model.column_changes import column_changes
from kccadaml.model.decision import Decision, JudgedRows, Situation, decide
from kccadaml.model.later_rows import (
    EvaluatedModel,
    Request,
    read_blocks,
    score_block,
    with_labels_apart,
)
from kccadaml.model.scan import LaterRows, scan_blocks
from kccadaml.outputs.intervals import PredictionInterval
from kccadaml.runtime.runner import Runner, in_turns, serial
from kccadaml.task.segmenting import Segments

MAX_MIX_CHANGE = 0.15  # of the rows, for them to be of the fit's own mix of sites


class Evaluation(JudgedRows, Estimate):  # type: ignore[misc]
    """All the rows together. Their `metrics` but the error are of the labelled ones."""

    training_rows: int = 0  # that were left out
    entities: int | None = None
    labelled_error: Figure | None = None  # if other rows have no label
    checks: dict[str, Check] = Field(default={})  # by metric, and "coverage"
    labels_drawn: str | None = None  # if not at random: see `LaterRows`
    by: str | None = None
    segments: dict[str, JudgedRows] = Field(default={})
    are_periods: bool = False
    decision: Decision | None = None
    # For classes.
    positive: str | None = None
    unseen_classes: dict[str, int] = Field(default={})
    level: float | None = None  # of a number's intervals


def response_of(schema: Schema) -> Response:
    """Regression targets are not rescaled."""
    return Classes(len(schema.classes)) if schema.classes else Number(0, 1)


def evaluate(
    model: EvaluatedModel, asked: Request, run: Runner = serial, jobs: int = 1
) -> Evaluation:
    schema, evidence = model.schema, model.fit_evidence
    more_columns = list(filter(None, [asked.by or schema.by, evidence.sampling.found.get("group")]))
    asked = with_labels_apart(model, asked)
    blocks = read_blocks(model, asked, more_columns)
    scored = in_turns((partial(score_block, model, block) for block in blocks), run, jobs)
    later, segments = scan_blocks(model, scored, asked)
    found = estimate_segments(model.guesser, later.rows, of_new_rows=False)
    own, of_all, mix_differs = _expectations(model, segments, later.rows.sums[0, 1].sum(axis=1))
    are_sites = segments.are_sites and bool(own)
    rule, coverage = model.output_rule, None
    # One kind of rows may always have had too narrow intervals.
    if isinstance(rule, PredictionInterval) and (segments.are_periods or not segments.header):
        coverage = expected_coverage(rule.level, evidence)

    def judged(number: int, by_fit: Error) -> JudgedRows:
        figures, watched = found.figures[number], later.watched[number]
        expected = Estimate(error=by_fit.error, low=by_fit.low, high=by_fit.high)
        limits = expected if number < 0 or not are_sites else among_many(expected, len(own))
        verdict = error_verdict(figures, found.errors[number], found.of_labels[number], limits)
        if (
            coverage
            and not figures.is_guess
            and found.highest_coverage[number] < (coverage.low or 0)
        ):
            verdict = WORSE
        is_harmless = verdict in (AS_EXPECTED, BETTER) and _is_within(figures, expected)
        columns = column_changes(model, watched, is_harmless) if watched else []
        verdict = WORSE if columns and columns[0].is_broken else verdict
        given = {key: getattr(figures, key) for key in figures.model_fields_set}
        return JudgedRows(**given, expected=expected, verdict=verdict, columns=columns)

    whole = judged(-1, of_all)
    for file, watched in later.watched_files.items():
        changes = column_changes(model, watched, is_harmless=False) if watched else []
        if broken := [c.replace(change=f"{c.change} in {file}") for c in changes if c.is_broken]:
            names = {change.column for change in broken}
            others = [change for change in whole.columns if change.column not in names]
            whole = whole.replace(verdict=WORSE, columns=[*broken, *others])
    if later.labels_drawn and whole.verdict in (AS_EXPECTED, BETTER):
        whole = whole.replace(verdict=UNCLEAR)  # the unlabelled rows may be the latest
    result = _with_labelled_rows(model, later, whole, mix_differs)
    if segments.header or len(segments.names) > 1:
        named = {segments.names[n]: n for n in segments.order if later.rows.sums[0, 1, n].any()}
        each = {name: judged(n, own.get(name, evidence.shipped)) for name, n in named.items()}
        result = result.replace(by=segments.header or None, segments=each)
        result = result.replace(are_periods=segments.are_periods)
    verdict, decision = decide(
        Situation(result, result.segments, segments, set(own), schema, asked)
    )
    return result.replace(verdict=verdict, decision=decision)


def _expectations(
    model: EvaluatedModel, segments: Segments, sizes: Array
) -> tuple[dict[str, Error], Error, bool]:
    """Of the segments that the fit has a figure for, and of all; and if these are other sites."""
    schema, evidence = model.schema, model.fit_evidence
    fitted = evidence.segments if segments.header == schema.by else {}
    known = {name: each for name, each in fitted.items() if each.error is not None}
    new_site = evidence.new_site if fitted and schema.is_by_site else None
    places, figures = segments.places_in(known), [*known.values(), new_site]  # -1 is a new one
    pairs = zip(segments.names, (figures[place] for place in places), strict=True)
    own: dict[str, Error] = {name: each for name, each in pairs if each}
    if not new_site:
        return own, evidence.shipped, False
    # As far as the mix of sites is the fit's, its headline holds. The rest is the sites' own.
    at_fit = np.array([*(each.rows + each.unlabelled for each in known.values()), 0])
    before = at_fit[places] / at_fit.sum()
    beyond, power = np.maximum(sizes / sizes.sum() - before, 0), 1 if schema.classes else 2
    losses = np.array([each.interval for each in own.values()]) ** power
    headline, moved = np.array(evidence.shipped.interval) ** power, beyond.sum()
    shared = (sizes / sizes.sum() - beyond) @ losses[:, 0] * headline / (headline[0] or 1)
    error, low, high = ((shared + beyond @ losses) ** (1 / power)).tolist()
    if moved < MAX_MIX_CHANGE:
        return own, evidence.shipped, False
    return own, Error(error=error, low=low, high=high), True


def _is_within(found: Segment, expected: Estimate) -> bool:
    error, _, high = expected.interval
    return (found.error or 0) <= error and (found.high or 0) <= high


def _with_labelled_rows(
    model: EvaluatedModel, later: LaterRows, whole: JudgedRows, mix_differs: bool
) -> Evaluation:
    """Add all that the labelled rows show by themselves: the other metrics, and their checks."""
    schema, rule, evidence, rows = model.schema, model.output_rule, model.fit_evidence, later.rows
    response, judging = response_of(schema), rows.weights > 0
    result = Evaluation(**{key: getattr(whole, key) for key in whole.model_fields_set}).replace(
        training_rows=later.n_seen,
        entities=None,
        labels_drawn=later.labels_drawn,
        metrics={metrics_of(response)[0]: error_figure(whole)},
        checks={},
    )
    if isinstance(rule, PredictionInterval):
        result = result.replace(level=rule.level)
    else:
        result = result.replace(
            positive=evidence.positive, unseen_classes=later.unseen_classes, classes=[]
        )
    if not judging.any():
        return result

    outputs, y, weights = rows.outputs[:, judging], rows.y[judging], rows.weights[judging]
    groups = None if rows.groups is None else rows.groups[judging]
    labels = Labels(np.arange(len(y)), response.cast_labels(y), weights / weights.mean(), groups)
    scored = ScoredRows(outputs, rule.point_predictions(outputs), labels.y, model.positive_number)
    measured = estimate(response, {"": scored}, labels)[""]
    if (rows.weights == later.copies)[rows.sides != UNLABELLED].all():
        measured = _with_error_of_all(
            measured, scored, labels, *rows.sums[0, :, :, LABELLED:].sum((1, 2))
        )
    checks = metric_checks(measured.metrics, evidence.shipped, evidence.metric)
    if isinstance(rule, PredictionInterval):
        low, high = rule.bounds(outputs)
        inside = ((low <= y) & (y <= high)).astype(float)
        result = result.replace(coverage=100 * float(np.average(inside, weights=weights)))
        if check := coverage_check(inside, labels, rule.level, evidence):
            checks["coverage"] = check
    # Rows that were labelled for what the model said of them are harder or easier than the fit's.
    # So are those of other sites.
    checks = {} if later.labels_follow_predictions or mix_differs else checks
    verdicts = {check.verdict for check in checks.values()}
    if whole.unlabelled:
        # A few labels can show that something is worse, but only `whole` that nothing is.
        verdicts = {WORSE}.intersection(verdicts) | {str(whole.verdict)}
        own = error_figure(measured)
        measured = measured.replace(labelled_error=own).with_error(*result.interval)
    elif is_far_beyond(whole, whole.expected):
        verdicts = {WORSE}.intersection(verdicts) | {UNCLEAR}
    verdicts |= {WORSE} if whole.broken else set()
    return result.replace(
        **{key: value for key, value in measured if key in measured.model_fields_set},
        entities=None if groups is None else len(np.unique(groups)),
        checks=checks,
        verdict=next(
            (v for v in (WORSE, UNCLEAR, BETTER, AS_EXPECTED) if v in verdicts), whole.verdict
        ),
    )


def _with_error_of_all(
    measured: Estimate, scored: ScoredRows, labels: Labels, total_loss: float, n_rows: float
) -> Estimate:
    """The sample gave all metrics. The error is now replaced by that of every labelled row."""
    loss = float(total_loss / n_rows)
    if "rmse" in measured.metrics:
        of_sample, low, high = measured.interval
        factor = loss**0.5 / of_sample if of_sample else 1.0
        return measured.with_error(loss**0.5, low * factor, high * factor)
    if labels.groups is not None:
        n_rows = adjusted_effective_rows(
            (scored.point_predictions != scored.y).astype(float), labels
        )
    return measured.with_error(100 * loss, *exact_interval(loss * n_rows, n_rows))
