"""Read numbers as people write them: 1,234.5 and 1.234,5, $5, 12%, (3), 4− and 70 kg."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.errors import InputError, option
from kccadaml.io.cells import TEXT, as_floats, matches, to_numpy
from kccadaml.io.table import Table, normalise_text, shorten
from kccadaml.values.categories import BOOLEAN_DIGITS, MISSING_MARKERS
from kccadaml.values.currencies import CODES, agree, currencies_of, is_currency
from kccadaml.values.units import (
    DURATIONS,
    duration_seconds,
    likeliest_unit,
    unit_factors,
    without_unit,
)

# Among numbers or dates these mean "missing" too, though they could be categories or classes.
NO_VALUE_MARKERS = MISSING_MARKERS | {"none", "nil", "nat", "n.a.", "-", "--", "–", "—", ".", ".."}
SAMPLE_ROWS, MAX_NUMBER_CHARACTERS = 1000, 60
_NUMBER_WITH_MARK = {
    ".": r"^[-+]?((\d+|[1-9]\d{0,2}(,\d\d)*(,\d{3})+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$",
    ",": r"^[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?$",
}
_THOUSANDS = {".": ",", ",": "."}
_REWRITES = (
    (rf"^'|\p{{Sc}}|^({CODES})|({CODES})$", ""),
    (r"^=\"(.*)\"$", r"\1"),
    (r"(\d)[\p{Zs}'’](\d{3})", r"\1\2"),
    (r"(\d)[\p{Zs}'’](\d{3})", r"\1\2"),  # matches cannot overlap, so millions take two passes
    (r"[−–]", "-"),
    (r"^\p{Zs}+|\p{Zs}+$|\p{Cf}", ""),
    (r"^([-+])\p{Zs}+", r"\1"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
    (r"\p{Zs}*%$", "e-2"),
    *((f"(?i)^{word}$", digit) for word, digit in BOOLEAN_DIGITS.items()),
)
# The rewrites are slow, and most cells are either undecorated numbers or could never be numbers.
UNDECORATED = r"^[-+]?[\d.,]+([eE][-+]?\d+)?$"
_MAY_BE_DECORATED = rf"(?i)^(true|false|([^\pL]|e|{CODES})+)$"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Numbers:
    values: Array  # NaN where empty or unreadable
    unreadable: Array
    decimal_mark: str | None = None  # the decimal mark, if a cell of text needed one

    @property
    def readable_count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.values)))


def read_numbers(
    table: Table, header: str, decimal_mark: str | None = None, unit: str | None = None
) -> Numbers:
    """`decimal_mark` is the decimal mark to use if no cell shows one and the user states none.

    With `unit=None`, a cell such as ~5 or 70 kg is unreadable. With "", stray symbols are dropped.
    With a unit from `find_unit`, that is dropped too, and others are converted to it.
    With a currency, any other is unreadable.
    """
    cells = table.column(header)
    if (
        cells.type == TEXT
        or pa.types.is_temporal(cells.type)
        or table.cell_type(header) in ("list", "bytes")
    ):
        values, present, decimal_mark = _from_text(table, header, decimal_mark, unit)
        if (stored_numbers := table.find(header).stored_numbers) is not None:
            known = to_numpy(stored_numbers.is_valid())
            values = np.where(known, to_numpy(stored_numbers), values)
    else:
        values, decimal_mark = to_numpy(as_floats(cells)), None
        present = ~np.isnan(values)
    unreadable = present & ~np.isfinite(values)
    return Numbers(np.where(unreadable, np.nan, values), unreadable, decimal_mark)


def require_numbers(
    table: Table,
    header: str,
    remedy: str = "Correct or empty it.",
    decimal_mark: str | None = None,
    unit: str | None = None,
) -> Array:
    numbers = read_numbers(table, header, decimal_mark, unit)
    if numbers.unreadable.any():
        row = int(numbers.unreadable.argmax())
        cell = shorten(table.text(header)[row].as_py())
        wanted = f"a number in {unit}" if unit else "a finite number"
        raise InputError(f"{table.cell_location(row, header)}: {cell!r} is not {wanted}. {remedy}")
    return numbers.values


def unreadable_cells(tables: Sequence[Table], header: str) -> pa.Array:
    """A sample of each table's cells that are neither plain numbers nor missing."""
    parts = [pa.array([], TEXT)]
    for table in tables:
        rows = np.flatnonzero(read_numbers(table, header, ".").unreadable)
        if len(rows):
            parts.append(table.text(header).take(rows[evenly_spaced(len(rows), SAMPLE_ROWS)]))
    return pa.concat_arrays(parts)


def find_unit(tables: Sequence[Table], header: str) -> str:
    """The unit that the column's numbers are written with, or ""."""
    if not len(cells := unreadable_cells(tables, header)):
        return ""
    parts = [read_numbers(table, header, ".") for table in tables]
    plain = np.concatenate([part.values[~np.isnan(part.values)] for part in parts])
    share_a_file = any(part.readable_count and part.unreadable.any() for part in parts)
    return likeliest_unit(cells, plain, share_a_file)


def note_stray_text(tables: Sequence[Table], header: str, unit: str) -> None:
    """Say how cells such as <5 were read. A unit on every cell is plain from the description."""
    parts = [read_numbers(table, header, ".") for table in tables]
    count = sum(int(part.unreadable.sum()) for part in parts)
    if not count or (unit and not any(part.readable_count for part in parts)):
        return
    table, row = first_cell(tables, [part.unreadable for part in parts])
    log.warning(
        "%s: %r is read as %g%s (cells like that: %s). If that is wrong, write them as plain "
        "numbers.",
        table.cell_location(row, header),
        shorten(table.text(header)[row].as_py()),
        read_numbers(table, header, ".", unit).values[row],
        *(" seconds" if unit in DURATIONS else "", f"{count:,}"),
    )


def first_cell(tables: Sequence[Table], masks: Sequence[Array]) -> tuple[Table, int]:
    table, mask = next(pair for pair in zip(tables, masks, strict=True) if pair[1].any())
    return table, int(mask.argmax())


def possible_values(cells: pa.Array) -> list[set[float]]:
    """What each cell of text could mean, under either decimal mark."""
    readings = np.array(
        [_parse(_strip_decoration(cells), decimal_mark) for decimal_mark in _NUMBER_WITH_MARK]
    ).T
    return [set(values[np.isfinite(values)].tolist()) for values in readings]


def _from_text(
    table: Table, header: str, decimal_mark: str | None, unit: str | None
) -> tuple[Array, Array, str | None]:
    """The values, a mask of the cells that are not missing, and the decimal mark."""
    cells = _text_with_nulls(table, header)
    present = to_numpy(cells.is_valid())
    if (values := _cast_to_floats(cells)) is not None:
        present &= ~np.isnan(values)
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return values, present, None
        shown = _mark_shown(cells[:SAMPLE_ROWS].drop_null())
        if shown and _mark_for_file(table, header, shown, unit) == ".":
            return values, present, "."
    distinct = cells.fill_null("").dictionary_encode()
    stripped, rows = _strip_decoration(distinct.dictionary, unit), to_numpy(distinct.indices)
    marked = matches(stripped, "[.,]") & (
        matches(stripped, _NUMBER_WITH_MARK["."]) | matches(stripped, _NUMBER_WITH_MARK[","])
    )
    if marked.any():
        decimal_mark = _choose_decimal_mark(table, header, stripped, rows, decimal_mark, unit)
    else:
        decimal_mark = None
    values = _parse(stripped, decimal_mark or ".")
    if unit in DURATIONS:
        values = np.where(np.isnan(values), duration_seconds(distinct.dictionary, unit), values)
    elif unit and is_currency(unit):
        agrees = [agree(unit, currency) for currency in currencies_of(distinct.dictionary)]
        values = np.where(agrees, values, np.nan)
    elif unit:
        values = values * unit_factors(distinct.dictionary, unit)
    return values[rows], present, decimal_mark


def _text_with_nulls(table: Table, header: str) -> pa.Array:
    """The column's text, with null for each spelling of a missing value."""
    cells = table.text(header)
    gaps = pc.is_in(pc.ascii_lower(cells), pa.array(NO_VALUE_MARKERS, TEXT))
    return pc.if_else(gaps, None, cells) if gaps.true_count else cells


def _cast_to_floats(cells: pa.Array) -> Array | None:
    """The values, if every cell is written as programs write numbers."""
    try:
        cells[:SAMPLE_ROWS].cast(pa.float64())  # a long cast is slow to fail, so try a sample
        return to_numpy(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _strip_decoration(cells: pa.Array, unit: str | None = None) -> pa.Array:
    """The cells without currency signs, percent signs, digit grouping by spaces and the like."""
    short = to_numpy(pc.utf8_length(cells)) <= MAX_NUMBER_CHARACTERS
    not_plain = short & ~matches(cells, UNDECORATED)
    if unit is not None and (worded := not_plain & matches(cells, r"\d")).any():
        bare = without_unit(cells.filter(worded), unit)
        cells = pc.replace_with_mask(cells, pa.array(worded), bare)
    decorated = not_plain & matches(cells, _MAY_BE_DECORATED)
    if not decorated.any():
        return cells
    rewritten = pc.utf8_normalize(cells.filter(decorated), "NFKC")
    for pattern, replacement in _REWRITES:
        if matches(rewritten, pattern).any():
            rewritten = pc.replace_substring_regex(rewritten, pattern, replacement)
    return pc.replace_with_mask(cells, pa.array(decorated), rewritten)


def _mark_shown(stripped: pa.Array, rows: Array | slice = slice(None)) -> str | None:
    """The decimal mark with which more cells are valid numbers. None if there is no such mark."""
    point, comma = (
        matches(stripped, _NUMBER_WITH_MARK[decimal_mark])[rows] for decimal_mark in ".,"
    )
    lead = np.count_nonzero(point & ~comma) - np.count_nonzero(comma & ~point)
    return None if lead == 0 else "." if lead > 0 else ","


def _text_rows(table: Table, header: str) -> Array:
    """The rows whose cell the file did not store as a number."""
    stored_numbers = table.find(header).stored_numbers
    return (
        np.arange(len(table))
        if stored_numbers is None
        else np.flatnonzero(to_numpy(stored_numbers.is_null()))
    )


def _mark_for_file(
    table: Table, header: str, shown_here: str | None, unit: str | None
) -> str | None:
    return table.decide_for_file(
        ("mark", normalise_text(header), unit),
        lambda block: _mark_shown_by_column(block, header, unit),
        shown_here,
    )


def _mark_shown_by_column(block: Table, header: str, unit: str | None = None) -> str | None:
    if header not in block or block.find(header).cells.type != TEXT:
        return None
    distinct = block.text(header).dictionary_encode()
    return _mark_shown(
        _strip_decoration(distinct.dictionary, unit),
        to_numpy(distinct.indices)[_text_rows(block, header)],
    )


def _choose_decimal_mark(
    table: Table,
    header: str,
    stripped: pa.Array,
    rows: Array,
    decimal_mark: str | None,
    unit: str | None,
) -> str:
    text_rows = _text_rows(table, header)
    shown = _mark_for_file(table, header, _mark_shown(stripped, rows[text_rows]), unit)
    # The cells outrank the user's option, as the source and the target may use different marks.
    if known := shown or table.decimal or decimal_mark:
        return known
    either = (
        matches(stripped, _NUMBER_WITH_MARK["."])
        & matches(stripped, _NUMBER_WITH_MARK[","])
        & matches(stripped, "[.,]")
    )
    if not (ambiguous := text_rows[either[rows[text_rows]]]).size:
        return "."
    cell = stripped[int(rows[ambiguous[0]])].as_py()
    if "." in cell and table.unit == "line" and not table.semicolons:
        return "."
    shown_here = _mark_shown_by_table(table) if table.start == 0 else None
    if shown_by_others := table.decide_for_file("marks", _mark_shown_by_table, shown_here):
        return shown_by_others
    if "." in cell and not table.semicolons:
        return "."
    raise InputError(
        f"{table.cell_location(int(ambiguous[0]), header)}: {cell!r} could have a decimal mark or "
        f"a thousands mark. Say which mark is decimal with {option('decimal')}: '.' or ','."
    )


def _mark_shown_by_table(table: Table) -> str | None:
    marks = {_mark_shown_by_column(table, key) for key in table.headers} - {None}
    return marks.pop() if len(marks) == 1 else None


def _parse(stripped: pa.Array, decimal_mark: str) -> Array:
    readable = pc.match_substring_regex(stripped, _NUMBER_WITH_MARK[decimal_mark])
    plain = pc.replace_substring(
        pc.replace_substring(stripped, _THOUSANDS[decimal_mark], ""), ",", "."
    )
    return to_numpy(pc.if_else(readable, plain, None).cast(pa.float64()))
