"""A fit's verdict and evidence, and a later evaluation, as plain text."""

from collections.abc import Sequence

from kccadaml.evidence.evidence import Estimate, Evidence
from kccadaml.evidence.metrics import METRICS
from kccadaml.io.table import listed
from kccadaml.model.evaluation import Evaluation
from kccadaml.report.verdict import CLASSES_SHOWN, Verdict, threshold_help
from kccadaml.report.wording import (
    THRESHOLD_HEADERS,
    capitalised,
    estimate_text,
    figure,
    held_out_rows_text,
    metric_title,
    model_names,
    threshold_cells,
)


def verdict_text(verdict: Verdict, evidence_lines: Sequence[str] = ()) -> str:
    """It ends with the decision, which is what stays on a terminal's screen."""
    replies = [f"{reply.question} {reply.answer}.\n  {reply.grounds}" for reply in verdict.replies]
    paragraphs = [
        [verdict.accuracy, *evidence_lines, *verdict.cautions],
        [*replies, verdict.measure_note],
        [f"Verdict: {verdict.headline}.", f"Next step: {verdict.next_step}"],
    ]
    return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in paragraphs)))


def evidence_lines(evidence: Evidence, classes: Sequence[str] | None) -> list[str]:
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


def evaluation_text(result: Evaluation, classes: Sequence[str] | None) -> str:
    lead, positive = next(iter(result.metrics)), result.positive
    title, rows = METRICS[lead].title, f"{result.rows:,} rows"
    if result.entities:
        rows += f" of {result.entities:,} entities"
    lines = [f"{capitalised(title)} on {rows}: {estimate_text(result, lead)}"]
    lines += _details(result, classes, lead, positive)
    if result.training_rows:
        lines.append(f"Left out {result.training_rows:,} rows that match those it learned from.")
    if result.level:
        level, coverage = 100 * result.level, result.coverage
        lines.append(f"The {level:g}% intervals hold {coverage:.1f}% of the values.")
    if unseen := result.unseen_classes:
        named = [f"{name} ({count:,} rows)" for name, count in unseen.items()]
        lines.append(
            f"The model never saw these classes, and always misses them: {listed(named)}. "
            "Label some such rows, and fit again."
        )
    if verdict := result.verdict:
        grounds = []
        for name, check in result.checks.items():
            if check.verdict == verdict and name == "coverage":
                covered, aimed_at = result.coverage, check.expected.value
                grounds.append(
                    ("values in their intervals", f"{covered:.1f}%, against {aimed_at:g}%")
                )
            elif check.verdict == verdict:
                unit, expected = METRICS[name].unit, check.expected
                expectation = "better than chance"
                if expected.low is not None:
                    ends = (
                        figure(end, unit) for end in (expected.value, expected.low, expected.high)
                    )
                    expectation = "{} ({} to {})".format(*ends)
                found = figure(result.metrics[name].value, unit)
                grounds.append(
                    (metric_title(name, positive, classes), f"{found}, against {expectation}")
                )
        lines += [f"That is {verdict}. Against what the fit expected:", *_aligned(grounds)]
    return "\n".join(lines)
