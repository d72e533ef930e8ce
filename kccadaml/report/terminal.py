"""A fit's verdict and evidence, and a later evaluation, as plain text."""

from collections.abc import Mapping, Sequence

from kccadaml.columns.schema import Schema
from kccadaml.core.errors import option
from kccadaml.evidence.checks import error_figure
from kccadaml.evidence.evidence import UNCLEAR, Estimate, Evidence, Segment
from kccadaml.evidence.metrics import METRICS
from kccadaml.io.table import shorten
from kccadaml.model.evaluation import Evaluation
from kccadaml.report.later import (
    effect_text,
    error_text,
    error_unit,
    evaluation_notes,
    labelled_metrics,
    later_level_text,
    new_site_text,
    range_text,
    segment_table,
    shown_changes,
    shown_order,
    target_level_text,
)
from kccadaml.report.notes import CLASSES_SHOWN, threshold_help
from kccadaml.report.replies import Reply
from kccadaml.report.verdict import Verdict
from kccadaml.report.wording import (
    MODEL_NAMES,
    THRESHOLD_HEADERS,
    estimate_text,
    figure,
    held_out_rows_text,
    metric_title,
    model_names,
    threshold_cells,
)
from kccadaml.task.segmenting import is_by_period

COLUMNS_SHOWN, SEGMENTS_SHOWN = 3, 15


def verdict_text(
    verdict: Verdict, evidence: Evidence, schema: Schema, verbose: bool = False
) -> str:
    """A few lines that lead with the decision. If `verbose`, all other figures follow."""
    lines = [f"Decision: {verdict.headline}.", verdict.reason, verdict.weakness]
    if evidence.rows:
        lines += [
            _expected_line(evidence, verdict.use or evidence.method, schema),
            new_site_text(evidence, schema),
            verdict.accuracy,
        ]
    lines += [
        *verdict.notes,
        *_reply_lines(verdict.replies[:1]),
        target_level_text(evidence, schema),
    ]
    paragraphs = [[*lines, f"Next step: {verdict.next_step}"]]
    if by := schema.by:
        in_time = is_by_period(schema, evidence.segments)
        paragraphs += _segment_tables(evidence.segments, by, in_time, schema, evidence)
    if verbose and evidence.rows:
        paragraphs.append([*_reply_lines(verdict.replies[1:]), verdict.measure_note])
        paragraphs.append([*_evidence_lines(evidence, schema.classes), *verdict.details])
    return _joined(paragraphs)


def _joined(paragraphs: Sequence[Sequence[str]]) -> str:
    return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in paragraphs)))


def _reply_lines(replies: Sequence[Reply]) -> list[str]:
    return [f"{reply.question} {reply.answer}.\n  {reply.grounds}" for reply in replies]


def _expected_line(evidence: Evidence, model: str, schema: Schema) -> str:
    title = metric_title(evidence.metric, evidence.positive, schema.classes)
    whose = "" if model == evidence.method else f" of the {MODEL_NAMES[model]}"
    return f"Expected {title}{whose}: {estimate_text(evidence.models[model], evidence.metric)}"


def _evidence_lines(evidence: Evidence, classes: Sequence[str] | None) -> list[str]:
    lead, names = evidence.metric, model_names(evidence)
    title = metric_title(lead, evidence.positive, classes)
    lines = [f"Each model's {title}, on {held_out_rows_text(evidence)}:"]
    lines += _aligned(
        [(name, estimate_text(evidence.models[key], lead)) for key, name in names.items()]
    )
    lines += [f"{names[evidence.method]}, which is saved, on the same rows:"]
    lines += _details(evidence.shipped, classes, lead, evidence.positive)
    if classes and (thresholds := evidence.thresholds):
        lines.append(f"Thresholds for class {thresholds.class_name}:")
        lines.append(f"{'':11}{'on the labelled rows':>33}{'on all':>11}")
        lines.append(_table_line(THRESHOLD_HEADERS))
        for line in thresholds.table:
            lines.append(_table_line(threshold_cells(line)) + ("  in use" if line.in_use else ""))
        lines.append(threshold_help(evidence, classes))
    if len(evidence.trust) > 1:
        lines.append("Trust in each source, from 0 to 1:")
        lines += _aligned([(source, f"{trust:.2f}") for source, trust in evidence.trust.items()])
    return lines


def _table_line(cells: Sequence[str]) -> str:
    return "".join(f"{cell:>11}" for cell in cells)


def _details(
    measured: Estimate, classes: Sequence[str] | None, lead: str, positive: str | None
) -> list[str]:
    """The other metrics, and each class's precision and recall."""
    others = [name for name in measured.metrics if name != lead]
    rows = [
        (metric_title(name, positive, classes), estimate_text(measured, name)) for name in others
    ]
    each = sorted(
        zip(classes or (), measured.classes, strict=True),
        key=lambda pair: -pair[1].rows,
    )
    rows += [
        (
            f"class {name}",
            f"precision {figure(figures.precision, '%')}, "
            f"recall {figure(figures.recall, '%')}, "
            f"{figures.rows:,} rows",
        )
        for name, figures in each[:CLASSES_SHOWN]
    ]
    return _aligned(rows)


def _aligned(rows: Sequence[tuple[str, str]]) -> list[str]:
    width = min(34, max(len(name) for name, _ in rows) + 2)
    return [f"  {name + ': ':{width}}{text}" for name, text in rows]


def evaluation_text(result: Evaluation, schema: Schema, evidence: Evidence) -> str:
    """It leads with the decision."""
    lead, unit = next(iter(result.metrics)), error_unit(schema)[1]
    lines = [error_text(result, schema)]
    if result.expected.error is not None:
        lines.append(f"The fit expected {range_text(error_figure(result.expected), unit)}.")
    lines.append(later_level_text(result, schema))
    if not result.is_guess:
        measured = result.replace(metrics=labelled_metrics(result))
        lines += ["On the labelled rows alone:"] * bool(result.unlabelled)
        lines += _details(
            measured, schema.classes, "" if result.unlabelled else lead, result.positive
        )
    if result.level and result.coverage is not None:
        level, coverage = 100 * result.level, result.coverage
        lines.append(f"The {level:g}% intervals hold {coverage:.1f}% of the values.")
    lines += evaluation_notes(result, schema)
    where, columns = shown_changes(result)
    changes = [
        f"  {change.column} {change.change}, which {effect_text(change)}"
        + (". It is broken." if change.is_broken else ".")
        for change in columns[: max(COLUMNS_SHOWN, sum(each.is_broken for each in columns))]
    ]
    heading = f"Columns that have changed{f' for {where}' if where else ''}, by effect:"
    by = result.by or "File"
    return _joined(
        [
            decision_lines(result),
            lines,
            changes and [heading, *changes],
            *_segment_tables(result.segments, by, result.are_periods, schema, evidence),
            _grounds(result, schema.classes),
        ]
    )


def decision_lines(result: Evaluation) -> list[str]:
    decision = result.decision
    assert decision
    lines = [f"Decision: {decision.headline}.", f"Next step: {decision.next_step}"]
    return [*lines, f"  {decision.command}"] if decision.command else lines


def _segment_tables(
    segments: Mapping[str, Segment], by: str, in_time: bool, schema: Schema, evidence: Evidence
) -> list[list[str]]:
    if not (names := shown_order(segments, in_time)):
        return []
    shown = names[-SEGMENTS_SHOWN:] if in_time else names[:SEGMENTS_SHOWN]
    table = segment_table(segments, shown, by, schema, evidence)
    tables = []
    for part in table.parts:
        cells = [[shorten(cell) for cell in line] for line in part]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        tables.append(["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells])
    if len(shown) < len(names):
        which = "latest" if in_time else "worst"
        tables[-1].append(
            f"Those are the {which} {len(shown)} of {len(names):,}. {option('json')} has all."
        )
    return tables


def _grounds(result: Evaluation, classes: Sequence[str] | None) -> list[str]:
    """The checks that gave the verdict."""
    grounds = []
    for name, check in result.checks.items():
        if check.verdict != result.verdict or check.verdict == UNCLEAR:
            continue
        if name == "coverage":
            covered, aimed_at = figure(result.coverage, "%"), range_text(check.expected, "%")
            grounds.append(("values in their intervals", f"{covered}, against {aimed_at}"))
            continue
        unit, expected = METRICS[name].unit, check.expected
        expectation = "better than chance" if expected.low is None else range_text(expected, unit)
        found = figure(labelled_metrics(result)[name].value, unit)
        grounds.append(
            (metric_title(name, result.positive, classes), f"{found}, against {expectation}")
        )
    if not grounds or (result.decision and result.decision.segment):
        return []
    subject = "All rows together are" if result.segments else "That is"
    return [f"{subject} {result.verdict}. Against what the fit expected:", *_aligned(grounds)]
