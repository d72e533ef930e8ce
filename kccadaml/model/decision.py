"""The one decision that follows from an evaluation: keep, label, mend or refit."""

import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from kccadaml.columns.drift import MIN_SHAPE_ROWS
from kccadaml.columns.schema import Schema
from kccadaml.core.records import Record
from kccadaml.evidence.checks import MIN_LABELS, WORSE, labels_to_tell
from kccadaml.evidence.evidence import UNCLEAR, Estimate, Segment
from kccadaml.io.table import listed
from kccadaml.model.column_changes import ColumnChange
from kccadaml.model.later_rows import Request
from kccadaml.task.segmenting import EMPTY, Segments

KEEP, LABEL, MEND, REFIT = "keep", "label", "mend", "refit"


class JudgedRows(Segment):
    """Later rows, against what the fit expected."""

    expected: Estimate
    verdict: str | None = None  # None if the fit expected nothing
    columns: list[ColumnChange] = Field(default=[])

    @property
    def broken(self) -> list[ColumnChange]:
        return [change for change in self.columns if change.is_broken]


class Decision(Record):
    action: str
    headline: str
    next_step: str
    segment: str | None = None  # that decided, unless all rows did
    labels: int | None = None  # to get
    columns: list[str] = Field(default=[])  # to mend
    command: str | None = None


@dataclass(frozen=True)
class Situation:
    whole: JudgedRows
    segments: Mapping[str, JudgedRows]
    kind: Segments
    known_to_fit: Collection[str]  # the segments that have an expected error of their own
    schema: Schema
    asked: Request

    @property
    def current(self) -> list[str]:
        """The segments that show how things stand: of periods, the latest that is not tiny."""
        if not self.kind.are_periods:
            return list(self.segments)
        dated = {name: rows for name, rows in self.segments.items() if name != EMPTY}
        large = [
            name for name, rows in dated.items() if rows.rows + rows.unlabelled >= MIN_SHAPE_ROWS
        ]
        return large[-1:]

    @property
    def deciding(self) -> list[str]:
        """Those whose error counts. One kind of rows may always have been harder than the rest."""
        if self.kind.are_periods:
            told = [
                name
                for name, rows in self.segments.items()
                if name != EMPTY and not rows.broken and rows.verdict != UNCLEAR
            ]
            return told[-1:]
        return [name for name in self.segments if name in self.known_to_fit or not self.kind.header]

    def rows(self, name: str | None) -> JudgedRows:
        return self.whole if name is None else self.segments[name]

    def where(self, name: str | None) -> str:
        if name is None:
            return ""
        if self.kind.has_dates or not self.kind.header:
            return f" in {name}"
        return f" where {self.kind.header} is {name}"


def decide(case: Situation) -> tuple[str | None, Decision]:
    """The verdict that it rests on, and the decision."""
    whole = case.whole
    for name in (None, *case.current):
        if broken := case.rows(name).broken:
            return WORSE, _mend(case, name, broken)
    for name in (*case.deciding, None) if case.kind.are_periods else (None, *case.deciding):
        if case.rows(name).verdict == WORSE:
            return WORSE, _refit(case, name, f"it does worse than expected{case.where(name)}")
    if whole.expected.error is None:
        if whole.is_guess or whole.rows < MIN_LABELS:
            return None, _label(case, None, "to adapt it and to check it")
        return None, _refit(case, None, "it had no expected error to be checked against")
    in_time = case.kind.are_periods or not case.kind.header
    for name in (*(case.current[-1:] if in_time else ()), None):
        if case.rows(name).verdict == UNCLEAR:
            return UNCLEAR, _label(case, name, "to know whether the model still holds")
    headline = f"Keep the model: it does {whole.verdict}"
    step = "Evaluate it again when more rows come."
    return whole.verdict, Decision(action=KEEP, headline=headline, next_step=step)


def _mend(case: Situation, name: str | None, broken: Sequence[ColumnChange]) -> Decision:
    first, others = broken[0], [change.column for change in broken[1:]]
    step = "Correct its feed, and predict these rows again."
    if others:
        step += f" Do the same for {listed(list(map(repr, others)), 5)}."
    if case.rows(name).rows < MIN_LABELS:
        step += " If the values are true, label a few dozen of these rows at random to show it."
    else:
        step += " If the change is real, fit a new model with these rows as the target."
    return Decision(
        action=MEND,
        headline=f"Mend column {first.column!r}{case.where(name)}: it {first.change}",
        next_step=step,
        segment=name,
        columns=[first.column, *others],
    )


def _label(case: Situation, name: str | None, purpose: str) -> Decision:
    rows = case.rows(name)
    count = labels_to_tell(rows, rows.expected)
    which = f"{count:,}{' more' if rows.rows else ''} {'row' if count == 1 else 'rows'}"
    step, command = "Pick them at random, fill in their labels, and evaluate again.", None
    # `suggest` draws from a whole file.
    others = [each.unlabelled for key, each in case.segments.items() if key != name]
    file = (
        name
        if name and not case.kind.header
        else case.asked.files[0]
        if len(case.asked.files) == 1
        else None
    )
    if _are_paths(case) and file and (name is None or not case.kind.header or not any(others)):
        output = _free_name(Path("labels.csv"))
        words = (
            "suggest",
            case.asked.model_path,
            file,
            *_labels_flags(case),
            "-n",
            count,
            "--output",
            output,
        )
        command = _command(*words)
        step = (
            f"Draw them with this command, fill them in, and evaluate again with --labels {output}."
        )
    headline = f"Label {which}{case.where(name)} {purpose}"
    return Decision(
        action=LABEL, headline=headline, next_step=step, segment=name, labels=count, command=command
    )


def _refit(case: Situation, name: str | None, reason: str) -> Decision:
    label = case.schema.label
    command = (
        f"kccadaml.adapt(model, rows, label={label!r}{', labels=labels' * bool(case.asked.labels)})"
    )
    if _are_paths(case):
        old = Path(case.asked.model_path or "")
        new = _free_name(Path(old.name))
        flags = *_labels_flags(case), f"--label={label}", "--old-model", old, "--model", new
        command = _command("fit", *case.asked.files, *flags)
    step = "Update it with these rows, and evaluate the update on the next ones."
    if broken := [key for key, rows in case.segments.items() if rows.broken]:
        step += f" First mend or leave out {listed(broken, 5)}, where a column is broken."
    return Decision(
        action=REFIT,
        headline=f"Refit the model: {reason}",
        next_step=step,
        segment=name,
        command=command,
    )


def _are_paths(case: Situation) -> bool:
    given = case.asked.model_path, *case.asked.files, *case.asked.labels
    return all(isinstance(each, str | os.PathLike) for each in given)


def _labels_flags(case: Situation) -> list[Any]:
    return [word for path in case.asked.labels for word in ("--labels", path)]


def _free_name(path: Path) -> Path:
    """So that the command replaces nothing."""
    stem, number = path.stem.rstrip("0123456789").removesuffix("-") or "model", 1
    while path.exists():
        path = path.with_stem(f"{stem}-{(number := number + 1)}")
    return path


def _command(*words: Any) -> str:
    """A path that begins as a flag does gets its folder."""
    texts = (
        f"./{word}" if isinstance(word, Path) and str(word)[0] == "-" else str(word)
        for word in words
    )
    return shlex.join(["kccadaml", *texts])
