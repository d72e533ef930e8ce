"""Find the target row that each row of another table stands for.

A row is known by its id or its row number. Its other cells are checked too, as far as a spreadsheet
leaves them alone, since the target may have been sorted or exported again. Where those cells were
dropped, the checksum in the row's mark stands in for them.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kccadaml.columns.schema import ROW_NUMBER
from kccadaml.core.arrays import Array
from kccadaml.core.draws import SUGGESTED
from kccadaml.core.errors import InputError
from kccadaml.io.image_folders import IMAGE_SUFFIXES
from kccadaml.io.table import Table, loose_name, normalise_text
from kccadaml.values.categories import MISSING_MARKERS, read_categories
from kccadaml.values.date_spellings import DAY
from kccadaml.values.dates import looks_like_dates, read_dates
from kccadaml.values.numbers import read_numbers

CHECK = " check "  # in a mark, before the checksum
MIN_DISTINCT_IDS = 0.9  # of the target's rows, for a column to be its id
MIN_UNMOVED = 0.9  # of the numbered rows, for their numbers to be believed
MAX_PAIRS = 200_000_000  # of rows, to search for rounded ones
# A spreadsheet keeps the quote that guards against a formula, and drops leading zeros.
_RESPELT_START = re.compile(r"^'|^0+(?=\d)")


def find_rows(
    tables: Sequence[Table],
    target: Table,
    is_unlabelled: Array,
    label: str,
    id_header: str | None,
    rows_in_file: Array | None,
) -> list[Array]:
    """For each table, its rows' indices in the target, with -1 for a row that is not there."""
    shared = [_shared_columns(table, target, label) for table in tables]
    found = [
        _by_name(table, target, headers, id_header, rows_in_file)
        if not _needs_checksums(table, target, label)
        else _by_checksum(table, target, label, rows_in_file)
        for table, headers in zip(tables, shared, strict=True)
    ]
    # Only now are other rows searched for, or they might take a row that a later table names.
    is_free = is_unlabelled.copy()
    for rows in found:
        is_free[rows[rows >= 0]] = False
    for table, headers, rows in zip(tables, shared, found, strict=True):
        if headers and len(left := np.flatnonzero(rows < 0)):
            for position, equal in zip(
                left, _equal_rows(table.take(left), target, headers), strict=True
            ):
                # A row that is one of a kind is the same row, even if it has a label already.
                choices = equal if len(equal) == 1 else equal[is_free[equal]]
                if len(equal) != 1 and _lacks_columns(table, target, label):
                    raise _moved_error(table, int(position), target)
                if len(choices):
                    rows[position], is_free[choices[0]] = choices[0], False
    return found


def is_unverified(table: Table, target: Table, label: str) -> bool:
    """Whether nothing but their numbers says which rows these are."""
    is_bare = _is_numbered(table, target) and not _shared_columns(table, target, label)
    return is_bare and not _needs_checksums(table, target, label)


def checksums(table: Table, label: str) -> Array:
    """Of each row's cells but its label, as text, whatever the order of the columns."""
    sums = np.zeros(len(table), np.int64)
    for key, header in table.headers.items():
        if key not in (normalise_text(label), SUGGESTED) and table.cell_type(header) != "other":
            is_plain = table.cell_type(header) not in ("list", "bytes")
            cells = _keys(table, header) if is_plain else table.column(header).to_pylist()
            name = loose_name(header)
            sums += [zlib.crc32(f"{name}={cell}".encode()) for cell in cells]
    return np.array([f"{each % 16**8:08x}" for each in sums.tolist()], object)


def _stated_checksums(table: Table) -> Array:
    """Those in the rows' marks, or ""."""
    marks = _keys(table, SUGGESTED) if SUGGESTED in table else [""] * len(table)
    return np.array([mark.partition(CHECK)[2] for mark in marks], object)


def _is_numbered(table: Table, target: Table) -> bool:
    return ROW_NUMBER in table and ROW_NUMBER not in target


def _lacks_columns(table: Table, target: Table, label: str) -> bool:
    n_shared, n_all = (len(_shared_columns(each, target, label)) for each in (table, target))
    return _is_numbered(table, target) and n_shared < max(1, n_all)


def _needs_checksums(table: Table, target: Table, label: str) -> bool:
    return _lacks_columns(table, target, label) and any(_stated_checksums(table))


def _by_checksum(table: Table, target: Table, label: str, rows_in_file: Array | None) -> Array:
    rows, stated = _by_row_number(table, target, rows_in_file), _stated_checksums(table)
    actual = checksums(target, label)
    has_moved = (rows < 0) | ((stated != actual[rows]) & (stated != ""))
    if has_moved.any():
        has_moved |= stated == ""
    is_free = ~np.isin(np.arange(len(target)), rows[~has_moved])
    for position in np.flatnonzero(has_moved).tolist():
        if not len(equal := np.flatnonzero((actual == stated[position]) & is_free)):
            raise _moved_error(table, position, target)
        rows[position], is_free[equal[0]] = equal[0], False
    return rows


def _moved_error(table: Table, position: int, target: Table) -> InputError:
    return InputError(
        f"{table.cell_location(position, ROW_NUMBER)}: {target.name} has changed since this row "
        "was numbered, and the row cannot be found in it. Give the target as it was then, or put "
        f"the rows' other columns back in {table.name}."
    )


def _shared_columns(table: Table, target: Table, label: str) -> list[str]:
    return [
        header
        for key, header in table.headers.items()
        if key not in (normalise_text(label), SUGGESTED)
        and header in target
        and {table.cell_type(header), target.cell_type(header)}.isdisjoint(
            ("list", "bytes", "other")
        )
    ]


def _by_name(
    table: Table,
    target: Table,
    shared: list[str],
    id_header: str | None,
    rows_in_file: Array | None,
) -> Array:
    """By id or by row number. An unstated id is the first column, as `suggest` writes."""
    ids = [header for header in shared if normalise_text(header) == normalise_text(id_header or "")]
    is_numbered = not ids and _is_numbered(table, target)
    if is_numbered:
        rows = _by_row_number(table, target, rows_in_file)
    else:
        rows = _by_id(table, target, (ids or shared)[0]) if shared else np.full(len(table), -1)
    named = np.flatnonzero(rows >= 0)
    agrees = np.ones(len(named), bool)
    for header in shared if len(named) else ():
        cells = _ComparedCells.read(table.take(named), target.take(rows[named]), header)
        agrees &= cells.agree(np.arange(len(named)), np.arange(len(named)))
    # An id outweighs a few corrected cells. A row number does not, since rows may have moved.
    if is_numbered or 2 * agrees.sum() <= len(agrees):
        rows[named[~agrees]] = -1
    if is_numbered and agrees.sum() < MIN_UNMOVED * len(agrees):
        rows[:] = -1  # the rest may agree by chance
    return rows


def _by_id(table: Table, target: Table, header: str) -> Array:
    """A value that the target has twice finds no row, nor does any of a column that is no id."""
    index: dict[str, int] = {}
    for row, key in enumerate(_keys(target, header)):
        index[key] = -1 if key in index or not key else row
    if len(index) < MIN_DISTINCT_IDS * len(target):
        index = {}
    return np.array([index.get(key, -1) for key in _keys(table, header)])


def _by_row_number(table: Table, target: Table, rows_in_file: Array | None) -> Array:
    rows_in_file = np.arange(len(target)) if rows_in_file is None else rows_in_file
    wanted = read_numbers(table, ROW_NUMBER, ".").values - 1
    return np.where(np.isin(wanted, rows_in_file), np.searchsorted(rows_in_file, wanted), -1)


def _equal_rows(table: Table, target: Table, headers: Sequence[str]) -> list[Array]:
    """For each row, the target's rows with the same cells, or else with those before rounding."""
    columns = [_ComparedCells.read(table, target, header) for header in headers]
    candidates, by_cells = np.arange(len(target)), defaultdict(list)
    for cells in columns:
        candidates = candidates[np.isin(cells.original_codes[candidates], cells.saved_codes)]
    for row, *codes in zip(
        candidates, *(c.original_codes[candidates] for c in columns), strict=True
    ):
        by_cells[tuple(codes)].append(row)
    saved = zip(*(cells.saved_codes for cells in columns), strict=True)
    found = [np.array(by_cells[codes], int) for codes in saved]
    # Only a suggested row is known to have come from a target. Another may just be a close one.
    if SUGGESTED in table and len(table) * len(target) <= MAX_PAIRS:
        for position in [position for position, rows in enumerate(found) if not len(rows)]:
            rows = np.arange(len(target))
            for cells in columns:
                rows = rows[cells.agree(position, rows)]
            found[position] = rows
    return found


@dataclass(frozen=True)
class _ComparedCells:
    """One column as a spreadsheet saved it, and in the original table."""

    saved_codes: Array  # equal for equal text
    original_codes: Array
    saved_values: Array  # (readings, rows): numbers, or seconds with the day or the month first
    original_values: Array
    tolerances: Array  # of the saved rows

    @classmethod
    def read(cls, saved: Table, original: Table, header: str) -> "_ComparedCells":
        codes: dict[str, int] = {}
        saved_codes = np.array([codes.setdefault(key, len(codes)) for key in _keys(saved, header)])
        original_codes = np.array([codes.get(key, -1) for key in _keys(original, header)])
        if looks_like_dates(original, header):
            values = np.array([read_dates(saved, header, first).seconds for first in (True, False)])
            exact = read_dates(original, header).seconds
            # A spreadsheet may drop the seconds, or the whole time of day.
            tolerances = np.where(np.nan_to_num(values[0]) % DAY == 0, DAY, 60) - 1e-3
        else:
            rounded, exact = (
                read_numbers(table, header, ".").values for table in (saved, original)
            )
            values, tolerances = rounded[None], 0.501 * _last_places(rounded)
        return cls(saved_codes, original_codes, values, exact, tolerances)

    def agree(self, saved_rows: Array | int, original_rows: Array) -> Array:
        is_equal = self.saved_codes[saved_rows] == self.original_codes[original_rows]
        for values in self.saved_values:
            distances = np.abs(values[saved_rows] - self.original_values[original_rows])
            is_equal |= distances <= self.tolerances[saved_rows]
        return np.asarray(is_equal)


def _keys(table: Table, header: str) -> Array:
    """Each cell in a form that survives a spreadsheet. Of an image's path, that is its name."""
    found, keys = read_categories(table, header), []
    for value in found.values:
        name = value.replace("\\", "/").split("/")[-1] if value.endswith(IMAGE_SUFFIXES) else value
        keys.append("" if value in MISSING_MARKERS else _RESPELT_START.sub("", name))
    return np.asarray(np.array(keys, object)[found.codes])


def _last_places(numbers: Array) -> Array:
    """The value of each one's last digit that is not zero, to which it may have been rounded."""
    places = np.ones(len(numbers))
    for row in np.flatnonzero(np.isfinite(numbers) & (numbers != 0)):
        digits, exponent = np.format_float_scientific(abs(numbers[row]), 11, trim="-").split("e")
        places[row] = 10.0 ** (int(exponent) - len(digits.replace(".", "")) + 1)
    return places
