"""The one decision that follows from an evaluation: keep, label, mend or refit."""

import os
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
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
    def periods(self) -> list[str]:
        """In order, without any that is too small to show how things stand."""
        sizes = {name: rows.rows + rows.unlabelled for name, rows in self.segments.items()}
        large = [name for name, size in sizes.items() if size >= MIN_SHAPE_ROWS and name != EMPTY]
        return large if self.kind.are_periods else []

    def deciding(
        self, has_finding: Callable[[JudgedRows], object], latest: Sequence[str]
    ) -> list[str | None]:
        """Those of the `latest` segments with this finding, and None if all rows together have it.

        What some earlier period explains has passed.
        """
        is_explained = any(has_finding(self.segments[name]) for name in self.periods)
        whole = [None] if has_finding(self.whole) and not is_explained else []
        return [*whole, *(name for name in latest if has_finding(self.segments[name]))]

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
    whole, segments, periods = case.whole, case.segments, case.periods
    files = [] if case.kind.header else list(segments)
    for name in case.deciding(lambda rows: rows.broken, periods[-1:] or list(segments)):
        return WORSE, _mend(case, name, case.rows(name).broken)
    told = [n for n in periods if segments[n].verdict != UNCLEAR and not segments[n].broken]
    # One kind of rows may always have been harder than the rest, unless the fit has its figure.
    judged = told[-1:] if periods else files or [n for n in segments if n in case.known_to_fit]
    for name in case.deciding(lambda rows: rows.verdict == WORSE, judged):
        return WORSE, _refit(case, name, f"it does worse than expected{case.where(name)}")
    if whole.expected.error is None:
        if whole.is_guess or whole.rows < MIN_LABELS:
            return None, _label(case, None, "to adapt it and to check it")
        return None, _refit(case, None, "it had no expected error to be checked against")
    latest: list[str | None] = [*periods[-1:]] or [*files[::-1], None]
    for name in latest:
        if case.rows(name).verdict == UNCLEAR:
            return UNCLEAR, _label(case, name, "to know whether the model still holds")
    verdict = case.rows(name).verdict
    headline = f"Keep the model: it does {verdict}{case.where(name)}"
    step = "Evaluate it again when more rows come."
    return verdict, Decision(action=KEEP, headline=headline, next_step=step, segment=name)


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
    if not rows.unlabelled:
        step = "These are too few to tell. Add further labelled rows, and evaluate again."
    elif _are_paths(case) and (file := _file_to_draw_from(case, name)):
        output = _free_name(Path("labels.csv"))
        flags = *_labels_flags(case), "-n", count, "--output", output
        command = _command("suggest", case.asked.model_path, file, *flags)
        step = f"Draw them as below, fill them in, and evaluate again, adding --labels {output}."
    headline = f"Label {which}{case.where(name)} {purpose}"
    return Decision(
        action=LABEL, headline=headline, next_step=step, segment=name, labels=count, command=command
    )


def _file_to_draw_from(case: Situation, name: str | None) -> Any:
    """`suggest` draws from a whole file, so that must have no other segment's unlabelled rows."""
    if name and not case.kind.header:
        return name
    has_others = name and case.whole.unlabelled > case.segments[name].unlabelled
    return None if has_others or case.asked.files[1:] else case.asked.files[0]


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
    if not case.whole.unlabelled and any(each.value == 100 for each in case.whole.shares.values()):
        step = (
            f"All labels are of one class, so first check that they are true. If so: {step.lower()}"
        )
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
