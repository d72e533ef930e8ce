"""Read a file's label column, as classes or as a number.

This file decides which spellings are the same value. `values/labels.py` then finds the classes.
"""

import difflib
import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa

from kccadaml.core.arrays import Array
from kccadaml.core.errors import ONE_LABEL, InputError, option
from kccadaml.io.cells import TEXT, Column, matches
from kccadaml.io.table import Table, new_table, normalise_text, shorten
from kccadaml.values.categories import (
    MISSING_MARKERS,
    Categories,
    class_key,
    differ_in_case,
    read_categories,
    uses_case,
)
from kccadaml.values.dates import read_dates
from kccadaml.values.fillers import find_fillers, without
from kccadaml.values.labels import (
    RARE_IN_SOURCE,
    UNLABELLED_WORDS,
    LabelValues,
    check_class_limit,
    check_for_ambiguous_label,
    filler_note,
    find_classes,
    masked_numbers,
)
from kccadaml.values.measurements import MIN_ROWS_PER_CLASS, are_measurements
from kccadaml.values.numbers import (
    find_unit,
    note_stray_text,
    possible_values,
    read_numbers,
    require_numbers,
)
from kccadaml.values.one_unit import require_one_unit
from kccadaml.values.units import SECONDS

# These mean unlabelled unless a source has them: there they may well be classes.
PLACEHOLDERS = frozenset(("none", "-1", "-", "--", "–", "—", ".", *UNLABELLED_WORDS))
_CODE, _ANSWERS = re.compile(r"[A-Z]{2,6}"), {"YES", "NO", "TRUE", "FALSE", "POS", "NEG"}
_YEARLESS = re.compile(r"(?i)^(\d\d?[-/](\d\d?|[a-z]{3})|[a-z]{3}-\d\d?)$")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelColumn:
    classes: list[str] | None  # None for a number
    y: list[Array]  # class numbers or values for each table, sources first; NaN if unlabelled
    decimal_mark: str | None = None  # a number's decimal mark
    unit: str = ""  # that its cells are written with
    fillers: list[float] = field(default_factory=list)  # numbers that stood for "unlabelled"


def read_labels(
    sources: Sequence[Table],
    targets: Sequence[Table],
    header: str,
    kind: Literal["classes", "number"] | None = None,
    decimal_mark: str | None = None,
    old_classes: Sequence[str] = (),
    old_unit: str = "",
) -> LabelColumn:
    """`old_classes` are an old model's. Like a source's, they are classes whatever they spell.

    `old_unit` is that model's too, which the labels must be in.
    """
    for source in sources:
        if header not in source and all(name in source for name in header.split(",")):
            raise InputError(ONE_LABEL)
        source.column(header, f"Check {option('label')}.")
    for target in targets:
        if header not in target:
            _check_missing_column(target, header, sources)
    if kind == "number" or (kind is None and are_measurements(sources, header, decimal_mark)):
        labels = _read_numbers(sources, targets, header, decimal_mark, old_unit)
    else:
        labels = _read_classes(sources, targets, header, old_classes)
    for source, y in zip(sources, labels.y, strict=False):
        if (blank := np.count_nonzero(np.isnan(y))) == len(y):
            raise InputError(
                f"{source.name} has no label in column {header!r}. A source needs them."
            )
        if blank:
            log.warning("Left out %d rows of %s that have no label.", blank, source.name)
    return labels


def read_known_labels(
    table: Table,
    header: str,
    classes: list[str] | None,
    decimal_mark: str | None = None,
    unit: str = "",
) -> Array:
    """Values, or class numbers with len(classes) for a class that is not among them."""
    if header not in table:
        return np.full(len(table), np.nan)
    if classes is None:
        remedy = f"Correct or empty it, or set {option('label_kind')} to classes."
        y, is_word = np.full(len(table), np.nan), _has_unlabelled_words(table, header)
        rest = table.take(np.flatnonzero(~is_word)) if is_word.any() else table
        y[~is_word] = require_numbers(rest, header, remedy, decimal_mark, unit)
        return y
    is_cased = differ_in_case(classes)
    keys = [class_key(name, is_cased) for name in classes]
    found, names = read_categories(table, header, is_cased), dict(zip(keys, classes, strict=True))
    return _match_spellings(table, header, found, names, PLACEHOLDERS).class_numbers(
        keys, PLACEHOLDERS
    )


def _has_unlabelled_words(table: Table, header: str) -> Array:
    """A mask of the cells such as TBD."""
    if table.cell_type(header) != "text":
        return np.zeros(len(table), bool)
    words = (word for word in UNLABELLED_WORDS if word[0].isalpha())
    return matches(table.text(header), f"(?i)^({'|'.join(words)})$")


def _check_missing_column(target: Table, header: str, sources: Sequence[Table]) -> None:
    """A target may lack the label column, unless another header looks like its misspelling."""
    extra = [key for key in target.headers if not any(key in source for source in sources)]
    close = difflib.get_close_matches(normalise_text(header), extra, n=1, cutoff=0.75)
    if sources:  # with none, every column is extra, and one like old_churn is no misspelling
        words = {key: re.split(r"[\W_]+|(?<=\D)(?=\d)", key) for key in extra}
        close += [key for key in extra if normalise_text(header) in words[key]]
    if close:
        raise InputError(
            f"{target.name} has no column {header!r}; the closest is {target.headers[close[0]]!r}. "
            f"Rename it, or add {header!r} with empty cells for the unlabelled rows."
        )
    log.warning("%s has no column %r, so all its rows are unlabelled.", target.name, header)


def _read_numbers(
    sources: Sequence[Table],
    targets: Sequence[Table],
    header: str,
    decimal_mark: str | None,
    old_unit: str,
) -> LabelColumn:
    labelled = sources or [target for target in targets if header in target]
    with_label = [table for table in (*sources, *targets) if header in table]
    found_unit = require_one_unit(with_label, header, find_unit(with_label, header))
    unit = old_unit or found_unit
    if unit:
        example = ", so that 4:07 is 247" if unit == SECONDS else ""
        log.warning(
            "The label %r is read and predicted as a number in %s%s.", header, unit, example
        )
    marks = (read_numbers(table, header, decimal_mark, unit).decimal_mark for table in labelled)
    decimal_mark = next(filter(None, marks), decimal_mark)
    y = [
        read_known_labels(table, header, None, decimal_mark, unit) for table in (*sources, *targets)
    ]
    note_stray_text(with_label, header, unit)
    fillers = find_fillers(np.concatenate(y))
    for table, values in zip((*sources, *targets), y, strict=True):
        if (is_filler := np.isin(values, fillers)).any():
            log.warning("%s", filler_note(table.name, values[is_filler]))
    y = [without(values, fillers) for values in y]
    known = np.concatenate([[], *y[: len(sources)]])
    if len(distinct := np.unique(known[~np.isnan(known)])) == 1:
        raise InputError(
            f"{sources[0].name} has only the value {distinct[0]:g} in column {header!r}. "
            "It needs labels that differ."
        )
    if targets and (masked := masked_numbers(known, y[len(sources)])).any():
        log.warning("%s", filler_note(targets[0].name, y[len(sources)][masked]))
        fillers = [*fillers, -1.0] if -1 not in known else fillers
        y[len(sources)] = np.where(masked, np.nan, y[len(sources)])
    return LabelColumn(None, y, decimal_mark, unit, fillers)


def _read_classes(
    sources: Sequence[Table], targets: Sequence[Table], header: str, old_classes: Sequence[str]
) -> LabelColumn:
    with_label = [table for table in (*sources, *targets) if header in table]
    is_cased = differ_in_case(old_classes) if old_classes else uses_case(with_label, header)
    names = {class_key(name, is_cased): name for name in old_classes}  # each value's spelling
    first = "the old model" if old_classes else sources[0].name
    columns: list[LabelValues] = []
    markers = MISSING_MARKERS - _markers_that_are_classes(sources, targets, header, names)
    for position, table in enumerate((*sources, *targets)):
        if header not in table:
            columns.append(LabelValues([None], np.zeros(len(table), int)))
            continue
        found = read_categories(table, header, is_cased)
        _check_count(header, len(found.values) - len(MISSING_MARKERS.intersection(found.values)))
        placeholders = PLACEHOLDERS if position >= len(sources) else frozenset()
        columns.append(
            labels := _match_spellings(table, header, found, names, placeholders, markers)
        )
        if position >= len(sources):
            subject = f"{table.name}, column {header!r},"
            check_for_ambiguous_label(labels, names, PLACEHOLDERS, subject)
        classes = find_classes(columns[: len(sources)], columns[len(sources) :], PLACEHOLDERS)
        classes |= names.keys()
        spellings = zip(labels.values, found.spellings, strict=True)
        in_table = {value: name for value, name in spellings if value in classes}
        _check_shared_classes(table, header, in_table, names, first)
        names = in_table | names
        if position == len(sources) - 1:
            _check_sources(sources, header, names)
    _check_count(header, len(names))
    if twins := [key for key in names if key + "." in names]:
        key = min(twins)
        raise InputError(
            f"Column {header!r} has the labels {names[key]!r} and {names[key + '.']!r}. If they "
            "are one class, spell them alike; if two, rename one."
        )
    order = sorted(names, key=_natural_order)
    y = [labels.class_numbers(order, PLACEHOLDERS) for labels in columns]
    return LabelColumn([names[key] for key in order], y)


def na_is_a_code(spellings: Mapping[str, str], least_others: int = 2) -> bool:
    """Whether NA stands among codes such as EU. `spellings` has each value's."""
    others = [n for value, n in spellings.items() if value not in MISSING_MARKERS | PLACEHOLDERS]
    are_codes = len(others) >= least_others and all(map(_CODE.fullmatch, others))
    return spellings.get("na") == "NA" and are_codes and not _ANSWERS.issuperset(others)


def _markers_that_are_classes(
    sources: Sequence[Table], targets: Sequence[Table], header: str, old_classes: Collection[str]
) -> set[str]:
    """NA usually means unlabelled. But where empty cells mean that, it may be North America."""
    found = [read_categories(table, header) for table in (*sources, *targets) if header in table]
    spellings = {
        v: name for each in found for v, name in zip(each.values, each.spellings, strict=True)
    }
    if "" not in spellings:
        return set()
    if na_is_a_code(spellings):
        return {"na"}
    for marker in sorted(
        {"na", "n/a", "nan", "null"}.intersection(spellings).difference(old_classes)
    ):
        is_marked = np.concatenate(
            [[], *(f.positions([marker]) >= 0 for f in found[: len(sources)])]
        )
        is_beside_empty = any({"", marker} <= set(each.values) for each in found)
        if is_beside_empty and is_marked.sum() >= max(
            MIN_ROWS_PER_CLASS, RARE_IN_SOURCE * len(is_marked)
        ):
            raise InputError(
                f"Column {header!r} has both empty cells and the label {spellings[marker]!r}. If "
                "that means unlabelled, empty those cells too. If it is a class, rename it."
            )
    return set()


def _match_spellings(
    table: Table,
    header: str,
    found: Categories,
    names: dict[str, str],
    placeholders: frozenset[str],
    markers: frozenset[str] = MISSING_MARKERS,
) -> LabelValues:
    """Replace each value that is another spelling of a class in `names` by that class.

    A spreadsheet respells 007 as 7, 10% as 0.1 and 1-2 as 02-Jan, in a whole file at once. So
    values of one file never merge, and a new value joins a class of another that means the same.
    """
    keys = [None if value in markers and value not in names else value for value in found.values]
    new = [i for i, key in enumerate(keys) if key and key not in names and key not in placeholders]
    if not new or not names:
        return LabelValues(keys, found.codes)
    meanings = _meanings([*names.values(), *(found.spellings[i] for i in new)])
    known = dict(zip(names, meanings, strict=False))
    for i, meaning in zip(new, meanings[len(names) :], strict=True):
        same = [
            key
            for key, name in names.items()
            if known[key] & meaning and not _dates_written_alike(name, found.spellings[i])
        ]
        free = [key for key in same if key not in keys]
        if len(same) == len(free) == 1:
            keys[i] = same[0]
            _note_once(
                table,
                "Read the label %r of %s as %r.",
                found.spellings[i],
                table.name,
                names[same[0]],
            )
        elif free or (same and len(meaning) == 1):
            row = int(np.argmax(found.codes == i))
            options = " or ".join(repr(names[key]) for key in same)
            raise InputError(
                f"{table.cell_location(row, header)}: the label {found.spellings[i]!r} could be "
                f"the class {options}, or a class of its own. Spell the labels alike in every file."
            )
    return LabelValues(keys, found.codes)


def _dates_written_alike(first: str, second: str) -> bool:
    """1-2 and 2-1 could both be one day, but no spreadsheet turns one into the other."""
    parts = [sorted(re.split(r"([-/])", cell)) for cell in (first, second)]
    return parts[0] == parts[1]


def _note_once(table: Table, message: str, *parts: str) -> None:
    logged = table.stream.decisions if table.stream else {}
    if (message, parts) not in logged:
        logged[message, parts] = True
        log.warning(message, *parts)


def _meanings(spellings: list[str]) -> list[set[object]]:
    """The numbers and dates that each spelling could stand for."""
    meanings: list[set[object]] = [set() for _ in spellings]
    numeric = [i for i, cell in enumerate(spellings) if re.search(r"\d", cell)]
    cells = [spellings[i] for i in numeric]
    dated = Column(pa.array([_YEARLESS.sub(r"\g<0>-2000", cell) for cell in cells], TEXT))
    table = new_table("", ["label"], [dated], np.arange(len(numeric)))
    for i, values in zip(numeric, possible_values(pa.array(cells, TEXT)), strict=True):
        # Floats cannot tell long codes apart.
        meanings[i] |= {value for value in values if abs(value) < 1e15}
        if spellings[i].endswith(",000"):  # a thousand, and hardly ever 1
            meanings[i].discard(min(values, key=abs, default=0) if len(values) > 1 else None)
    for day_first in (False, True):
        for i, seconds in zip(numeric, read_dates(table, "label", day_first).seconds, strict=True):
            if not np.isnan(seconds):
                meanings[i].add(("date", seconds))
    return meanings


def _check_count(header: str, count: int) -> None:
    check_class_limit(count, f"Column {header!r}", f"Check {option('label')}, or merge classes.")


def _check_shared_classes(
    table: Table, header: str, in_table: dict[str, str], names: dict[str, str], first: str
) -> None:
    new = sorted(name for key, name in in_table.items() if key not in names)
    if names and len(new) == len(in_table) > 1:
        raise InputError(
            f"{table.name} and {first} share no class in column {header!r}: one has "
            f"{shorten(new[0])!r}, and the other {shorten(min(names.values()))!r}. "
            "Name the classes alike."
        )
    if names and new:
        shown = shorten(", ".join(new), 300)
        log.warning("%s has classes that %s lacks: %s.", table.name, first, shown)


def _check_sources(sources: Sequence[Table], header: str, names: dict[str, str]) -> None:
    name = " and ".join(source.name for source in sources)
    if len(names) < 2:
        found = f"only the class {next(iter(names.values()))!r}" if names else "no label"
        raise InputError(f"{name} has {found} in column {header!r}. It needs two classes or more.")
    if len(names) > max(50, sum(map(len, sources)) / 2):
        raise InputError(
            f"Most rows of {name} have a value of their own in column {header!r}, so it holds no "
            f"classes. Check {option('label')}, or group its values. If they are numbers or "
            "durations, write them all in one unit."
        )
    if marks := sorted(names[key] for key in PLACEHOLDERS & names.keys() - {"-1"}):
        log.warning("%s counts as a class, since %s uses it.", ", ".join(marks), name)


def _natural_order(key: str) -> tuple[float, str]:
    return (float(key) if re.fullmatch(r"[-+]?\d+(\.\d+)?", key) else np.inf), key
