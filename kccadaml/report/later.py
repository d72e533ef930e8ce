"""Later rows and segments in words and cells, which the terminal and the pages share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kccadaml.columns.schema import Schema
from kccadaml.core.errors import option
from kccadaml.evidence.checks import WORSE
from kccadaml.evidence.evidence import Evidence, Figure, Segment
from kccadaml.io.table import listed
from kccadaml.model.column_changes import ColumnChange
from kccadaml.model.decision import KEEP, JudgedRows
from kccadaml.model.evaluation import Evaluation
from kccadaml.report.wording import capitalised, counted, figure

SHARES_SHOWN = 4


def error_unit(schema: Schema) -> tuple[str, str]:
    """The error's title and its unit."""
    return ("error", "%") if schema.classes else ("RMSE", "")


def range_text(found: Figure | Segment, unit: str) -> str:
    """Such as "17.1% (12.0% to 23.9%)", or the value alone if it is exact."""
    value = found.value if isinstance(found, Figure) else found.error
    width = (found.high or 0) - (found.low or 0)
    # A mean of 1013 ± 0.4 needs more than three digits.
    digits = 3 + sum(abs(value or 0) > width * 10**power > 0 for power in range(2, 5))
    texts = [figure(each, unit, digits=digits) for each in (value, found.low, found.high)]
    if value is None:
        return "–"
    return texts[0] if texts[1] == texts[2] else "{} ({} to {})".format(*texts)


def level_text(found: Segment | Evidence, schema: Schema) -> str:
    """The class shares or the mean."""
    if found.mean:
        return f"Mean {schema.label}: {range_text(found.mean, '')}"
    shares = sorted(found.shares.items(), key=lambda pair: -(pair[1].value or 0))
    named = [f"{name} {range_text(share, '%')}" for name, share in shares]
    return f"Shares of {schema.label}: {listed(named, SHARES_SHOWN)}"


def target_level_text(evidence: Evidence, schema: Schema) -> str:
    if evidence.sampling.no_new_rows or not (evidence.shares or evidence.mean):
        return ""
    how = "in" if evidence.rows else "as a guess for"
    return f"{level_text(evidence, schema)}, {how} the whole target."


def new_site_text(evidence: Evidence, schema: Schema) -> str:
    if not (schema.site and evidence.shipped.error is not None):
        return ""
    if found := evidence.new_site:
        title, unit = error_unit(schema)
        return f"Expected {title} at a new {schema.site}: {range_text(found, unit)}"
    if evidence.segments and any(each.error is None for each in evidence.segments.values()):
        return ""  # another threshold was set since the fit
    return f"No figure is given for a new {schema.site}: that needs labels at two or more."


def later_level_text(result: Evaluation, schema: Schema) -> str:
    return level_text(result, schema) + (", also a guess." if result.is_guess else ".")


def labelled_metrics(result: Evaluation) -> dict[str, Figure]:
    """With the error of the labelled rows alone, as the other metrics are."""
    own = {next(iter(result.metrics)): result.labelled_error} if result.labelled_error else {}
    return result.metrics | own


def shown_changes(result: Evaluation) -> tuple[str | None, list[ColumnChange]]:
    """Those of the segment that decided, with its name; or else those of all rows."""
    if name := result.decision and result.decision.segment:
        return f"{result.by or 'file'} {name}", result.segments[name].columns
    return None, result.columns


def error_text(result: Evaluation, schema: Schema) -> str:
    (title, unit), n_rows = error_unit(schema), result.rows + result.unlabelled
    value, low, high = (figure(each, unit) for each in result.interval)
    rows = counted(n_rows, "row")
    if result.is_guess:
        return (
            f"A guess at the {title} on {rows}: {value}. It may well be {low} to {high}, or "
            f"beyond: with no label in {schema.label!r} to go by, it is the model's own view."
        )
    if result.unlabelled:
        rows += f", {result.rows:,} of them labelled" + "," * bool(result.entities)
    if result.entities:
        rows += f" of {counted(result.entities, 'entity', 'entities')}"
    return f"{capitalised(title)} on {rows}: {value} (95% interval {low} to {high})"


def effect_text(change: ColumnChange) -> str:
    if change.effect_on is not None and abs(change.effect) < 0.05:
        return "leaves the shares as they were"
    direction = "raises" if change.effect > 0 else "lowers"
    if change.effect_on is None:
        return f"{direction} the mean prediction by {figure(abs(change.effect), digits=2)}"
    return f"{direction} the share of {change.effect_on} by {abs(change.effect):.1f} points"


def evaluation_notes(result: Evaluation, schema: Schema) -> list[str]:
    notes = []
    if result.training_rows:
        notes.append(f"Left out {result.training_rows:,} rows that match those it learned from.")
    if result.labels_drawn == "one class":
        notes.append(
            "The labelled rows are all of one class, and seem to have been picked for it. They "
            "count in the figures as they are, and say nothing of the other rows."
        )
    elif result.labels_drawn:
        notes.append(
            "The labelled rows are no random sample: they differ from the others in their values "
            "or in their place in the file. So they say less about those, and intervals are wider."
        )
    if unseen := result.unseen_classes:
        named = [f"{name} ({count:,} rows)" for name, count in unseen.items()]
        notes.append(
            f"The model never saw these classes, and always misses them: {listed(named)}. "
            "A new fit can learn them."
        )
    worse = [name for name, rows in result.segments.items() if rows.verdict == WORSE]
    if worse and result.decision and result.decision.action == KEEP:
        why = (
            "That has passed."
            if result.are_periods
            else f"It may always have: a fit with {option('by')} would show that."
        )
        notes.append(f"It errs more than the fit expected for {listed(worse, 8)}. {why}")
    return notes


@dataclass(frozen=True)
class SegmentTable:
    headers: list[str]
    lines: list[list[str]]  # each begins with the segment's name

    @property
    def parts(self) -> list[list[list[str]]]:
        """As narrow tables, each with its header: the error, and then the rest."""
        cut = self.headers.index("Verdict", 1) + 1 if "Verdict" in self.headers[1:] else 4
        lines = [self.headers, *self.lines]
        return [[line[:cut] for line in lines], [[line[0], *line[cut:]] for line in lines]]


def shown_order(segments: Mapping[str, Segment], are_periods: bool) -> list[str]:
    """Periods in order, and others worst first. The low end keeps a few unlucky rows down."""
    if are_periods:
        return list(segments)
    return sorted(
        segments, key=lambda name: -(segments[name].low or 0) - (segments[name].error or 0)
    )


def shown_class(segments: Mapping[str, Segment], evidence: Evidence) -> str | None:
    """The one class whose share is shown: the flagged one, or the one that varies most."""
    shares = [each.shares for each in segments.values()]

    def spread(name: str) -> float:
        values = [each[name].value or 0 for each in shares]
        return max(values) - min(values)

    return evidence.flagged_class or max(shares[0], key=spread, default=None)


def segment_table(
    segments: Mapping[str, Segment],
    names: Sequence[str],
    by: str,
    schema: Schema,
    evidence: Evidence,
) -> SegmentTable:
    (title, unit), of_class = error_unit(schema), shown_class(segments, evidence)
    lines = []
    for name in names:
        rows = segments[name]
        cells = {"Rows": f"{rows.rows + rows.unlabelled:,}", "Labels": f"{rows.rows:,}"}
        cells[capitalised(title)] = ("guess " if rows.is_guess else "") + range_text(rows, unit)
        if isinstance(rows, JudgedRows) and rows.verdict:
            broken = rows.broken
            cells["Verdict"] = f"{broken[0].column} is broken" if broken else rows.verdict
        elif isinstance(rows, JudgedRows):
            cells["Verdict"] = "–"
        if of_class is not None:
            cells[f"Share of {of_class}"] = range_text(rows.shares[of_class], "%")
        elif rows.mean:
            cells["Mean"] = range_text(rows.mean, "")
            cells["Coverage"] = "–" if rows.coverage is None else figure(rows.coverage, "%")
        if rows.false_positive_rate and rows.false_negative_rate:
            cells["Flagged"] = figure(rows.flagged, "%")
            # Without labels these would only repeat the model's own view of itself.
            for header, rate in (
                ("False positives", rows.false_positive_rate),
                ("False negatives", rows.false_negative_rate),
            ):
                cells[header] = "–" if rows.is_guess else range_text(rate, "%")
        lines.append([name, *cells.values()])
    return SegmentTable([by, *cells], lines)
