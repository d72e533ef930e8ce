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
    range_text,
    segment_table,
    shown_changes,
    shown_order,
    target_level_text,
)
from kccadaml.report.verdict import CLASSES_SHOWN, Verdict, threshold_help
from kccadaml.report.wording import (
    THRESHOLD_HEADERS,
    estimate_text,
    figure,
    held_out_rows_text,
    metric_title,
    model_names,
    threshold_cells,
)
from kccadaml.task.segmenting import are_periods

COLUMNS_SHOWN, SEGMENTS_SHOWN = 3, 15


def verdict_text(verdict: Verdict, evidence_lines: Sequence[str] = ()) -> str:
    """It ends with the decision, which is what stays on a terminal's screen."""
    replies = [f"{reply.question} {reply.answer}.\n  {reply.grounds}" for reply in verdict.replies]
    paragraphs = [
        [verdict.accuracy, *evidence_lines, *verdict.cautions],
        [*replies, verdict.measure_note],
        [f"Verdict: {verdict.headline}.", f"Next step: {verdict.next_step}"],
    ]
    return "\n\n".join(filter(None, ("\n".join(lines).strip("\n") for lines in paragraphs)))


def evidence_lines(evidence: Evidence, schema: Schema) -> list[str]:
    lines = _expected_lines(evidence, schema.classes)
    if text := target_level_text(evidence, schema):
        lines.append(text)
    if by := schema.by:
        lines += [
            "",
            *_segment_lines(
                evidence.segments, by, are_periods(by, evidence.segments), schema, evidence
            ),
            "",
        ]
    return lines


def _expected_lines(evidence: Evidence, classes: Sequence[str] | None) -> list[str]:
    lead = evidence.metric
    title = metric_title(lead, evidence.positive, classes)
    if not evidence.rows:
        return [f"Expected {title}: unknown"]
    (shipped, name), *others = model_names(evidence).items()
    lines = [f"Expected {title}: {estimate_text(evidence.models[shipped], lead)}"]
    lines += _aligned([(other, estimate_text(evidence.models[key], lead)) for key, other in others])
    lines += [f"{name}, on the same {held_out_rows_text(evidence)}:"]
    lines += _details(evidence.models[shipped], classes, lead, evidence.positive)
    if classes and (thresholds := evidence.thresholds):
        lines.append(f"Thresholds for class {thresholds.class_name}:")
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
    """It begins with the figures, and ends with the decision."""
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
    paragraphs = [
        lines,
        changes
        and [f"Columns that have changed{f' for {where}' if where else ''}, by effect:", *changes],
        _segment_lines(result.segments, result.by or "File", result.are_periods, schema, evidence),
        _grounds(result, schema.classes),
        decision_lines(result),
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def decision_lines(result: Evaluation) -> list[str]:
    decision = result.decision
    assert decision
    lines = [f"Decision: {decision.headline}.", f"Next step: {decision.next_step}"]
    return [*lines, f"  {decision.command}"] if decision.command else lines


def _segment_lines(
    segments: Mapping[str, Segment], by: str, in_time: bool, schema: Schema, evidence: Evidence
) -> list[str]:
    if not (names := shown_order(segments, in_time)):
        return []
    shown = names[-SEGMENTS_SHOWN:] if in_time else names[:SEGMENTS_SHOWN]
    table = segment_table(segments, shown, by, schema, evidence)
    lines = []
    for part in table.parts:
        cells = [[shorten(cell) for cell in line] for line in part]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines += ["", *("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)]
    if len(shown) < len(names):
        which = "latest" if in_time else "worst"
        lines.append(
            f"Those are the {which} {len(shown)} of {len(names):,}. {option('json')} has all."
        )
    return lines[1:]


def _grounds(result: Evaluation, classes: Sequence[str] | None) -> list[str]:
    """The checks that gave the verdict."""
    grounds = []
    for name, check in result.checks.items():
        if check.verdict != result.verdict or check.verdict == UNCLEAR:
            continue
        if name == "coverage":
            covered, aimed_at = result.coverage, check.expected.value
            grounds.append(("values in their intervals", f"{covered:.1f}%, against {aimed_at:g}%"))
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
