"""Files of further labels, such as those from `suggest`: find the target row that each is for.

A row is known by its id or its row number. Its other cells are checked too, as far as a spreadsheet
leaves them alone, since the target may have been sorted or exported again.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kccadaml.arrays import Array
from kccadaml.columns.schema import ROW_NUMBER
from kccadaml.draws import SUGGESTED
from kccadaml.tables.categories import MISSING_MARKERS, read_categories
from kccadaml.tables.dates import looks_like_dates
from kccadaml.tables.numbers import read_numbers
from kccadaml.tables.parquet import visible_files
from kccadaml.tables.reader import IMAGE_SUFFIXES
from kccadaml.tables.table import Table, normalise_text

MIN_DISTINCT_IDS = 0.9  # of the target's rows, for a column to be its id
_NOT_A_MARK = MISSING_MARKERS | {"0", "no"}
# A spreadsheet keeps the quote that guards against a formula, and drops leading zeros.
_RESPELT_START = re.compile(r"^'|^0+(?=\d)")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TargetLabels:
    """The target's table, then each further file's labelled rows that are not in the target."""

    tables: list[Table]
    ys: list[Array]
    marks: list[Array]  # see `draws.py`


def label_files(paths: Iterable[Path]) -> list[Path]:
    """A flat folder of tables stands for its files, so that each round can add one."""
    found = []
    for path in paths:
        files = visible_files(path) if path.is_dir() else [path]
        if all(file.parent == path and file.suffix.lower() not in IMAGE_SUFFIXES for file in files):
            found += [file for file in files if not file.name.startswith("~$")]  # Excel's lock
        else:
            found.append(path)
    return found


def read_marks(table: Table) -> Array:
    """Each row's cell in the column from `suggest`, or "" if it was not suggested."""
    if SUGGESTED not in table:
        return np.full(len(table), "", object)
    found = read_categories(table, SUGGESTED)
    marks = ["" if value in _NOT_A_MARK else value for value in found.values]
    return np.asarray(np.array(marks, object)[found.codes])


def merge_labels(
    tables: Sequence[Table], ys: Sequence[Array], label: str, id_header: str | None
) -> TargetLabels:
    """Move the further tables' labels to the rows of the first, the target. `ys` are theirs."""
    target, y, marks = tables[0], ys[0].copy(), read_marks(tables[0])
    merged = TargetLabels([target], [y], [marks])
    for table, further_y in zip(tables[1:], ys[1:], strict=True):
        if not len(labelled := np.flatnonzero(~np.isnan(further_y))):
            log.warning("%s has no label in column %r yet.", table.name, label)
            continue
        table, further_y = table.take(labelled), further_y[labelled]
        rows = _find_rows(table, target, label, id_header, is_free=np.isnan(y))
        further_marks, changed = read_marks(table), []
        for position in np.flatnonzero(rows >= 0).tolist():
            row = rows[position]
            if not np.isnan(y[row]) and y[row] != further_y[position]:
                changed.append(position)
            y[row], marks[row] = further_y[position], marks[row] or further_marks[position]
        if changed:
            log.warning(
                "%s: this row already had another label (rows like that: %d). The last is used.",
                *(table.cell_location(changed[0], label), len(changed)),
            )
        if len(others := np.flatnonzero(rows < 0)):
            merged.tables.append(table.take(others))
            merged.ys.append(further_y[others])
            merged.marks.append(further_marks[others])
    return merged


def _find_rows(
    table: Table, target: Table, label: str, id_header: str | None, is_free: Array
) -> Array:
    """Each row's index in the target, or -1."""
    shared = [
        header
        for key, header in table.headers.items()
        if key not in (normalise_text(label), SUGGESTED) and _is_comparable(header, table, target)
    ]
    rows, by_id = _by_id(table, target, id_header or next(iter(table.headers))), True
    if rows is None:
        rows, by_id = _by_row_number(table, target), False
    named = np.flatnonzero(rows >= 0)
    agrees = np.ones(len(named), bool)
    for header in shared if len(named) else ():
        agrees &= _cells_agree(table.take(named), target.take(rows[named]), header)
    # An id outweighs a few corrected cells. A row number does not, since rows may have moved.
    if not (by_id and 2 * agrees.sum() > len(agrees)):
        rows[named[~agrees]] = -1
    if shared and len(left := np.flatnonzero(rows < 0)):
        free = np.setdiff1d(np.flatnonzero(is_free), rows)
        rows[left] = _by_cells(table.take(left), target, free, shared)
    return rows


def _is_comparable(header: str, *tables: Table) -> bool:
    """Dates are not, since a spreadsheet respells them."""
    return all(
        header in table
        and table.cell_type(header) not in ("list", "bytes", "other")
        and not looks_like_dates(table, header)
        for table in tables
    )


def _by_id(table: Table, target: Table, header: str) -> Array | None:
    """None if the column is no id. A value that the target has twice finds no row."""
    if not _is_comparable(header, table, target):
        return None
    index: dict[str, int] = {}
    for row, key in enumerate(_keys(target, header)):
        index[key] = -1 if key in index or not key else row
    if len(index) < MIN_DISTINCT_IDS * len(target):
        return None
    return np.array([index.get(key, -1) for key in _keys(table, header)])


def _by_row_number(table: Table, target: Table) -> Array:
    if ROW_NUMBER not in table or ROW_NUMBER in target:
        return np.full(len(table), -1)
    numbers = read_numbers(table, ROW_NUMBER, ".").values
    return np.where((numbers >= 1) & (numbers <= len(target)), numbers - 1, -1).astype(int)


def _by_cells(table: Table, target: Table, free: Array, headers: Sequence[str]) -> Array:
    """Pair each row with one equal row among the target's `free` ones, or else with -1."""
    wanted = [_keys(table, header) for header in headers]
    for header, keys in zip(headers, wanted, strict=True):
        is_wanted = set(keys).__contains__
        free = free[list(map(is_wanted, _keys(target.take(free), header)))] if len(free) else free
    equal_rows = defaultdict(list)
    if len(free):
        columns = [_keys(target.take(free), header) for header in headers]
        for row, *cells in zip(free, *columns, strict=True):
            equal_rows[tuple(cells)].append(row)
    return np.array([(equal_rows[cells] or [-1]).pop() for cells in zip(*wanted, strict=True)])


def _keys(table: Table, header: str) -> Array:
    """Each cell in a form that survives a spreadsheet. Of an image's path, that is its name."""
    found, keys = read_categories(table, header), []
    for value in found.values:
        name = value.replace("\\", "/").split("/")[-1] if value.endswith(IMAGE_SUFFIXES) else value
        keys.append("" if value in MISSING_MARKERS else _RESPELT_START.sub("", name))
    return np.asarray(np.array(keys, object)[found.codes])


def _cells_agree(saved: Table, original: Table, header: str) -> Array:
    """Row by row, whether they are the same, or the saved number is the original one rounded."""
    rounded, exact = (read_numbers(table, header, ".").values for table in (saved, original))
    last_place = np.ones(len(rounded))
    for row in np.flatnonzero(np.isfinite(rounded) & (rounded != 0)):
        digits, exponent = np.format_float_scientific(abs(rounded[row]), 11, trim="-").split("e")
        last_place[row] = 10.0 ** (int(exponent) - len(digits.replace(".", "")) + 1)
    is_rounded = np.abs(rounded - exact) <= 0.501 * last_place
    return np.asarray(is_rounded | (_keys(saved, header) == _keys(original, header)))
