"""Columns whose cells hold more than one value: vectors and images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError, option
from kccadaml.io.cells import MOSTLY, TEXT, as_floats, is_list, matches, to_numpy
from kccadaml.io.table import Table, check_bytes
from kccadaml.values.categories import MISSING_MARKERS

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:nan|null)"
_BETWEEN = r"(?:[\s,;|\[\](){}]|np\.[a-z]+\d+)"  # NumPy writes its numbers' type
_WRITTEN = (
    rf"^(array|tensor)?{_BETWEEN}*({_NUMBER})({_BETWEEN}+({_NUMBER}))+{_BETWEEN}*$|^\[-?\d+\.\d*\]$"
)
_WITH_DECIMAL_COMMAS = r"^[\[(]?-?\d+(,\d+)?([;| ] ?-?\d+(,\d+)?)+[\])]?$"
_BAND = r"^(\([^\[]*\]|\[[^(]*\))$"  # a half-open interval
_PICKS = r"^[1-9]\d?(,[1-9]\d?)*$"
_GROUPED_DIGITS = r"\+|\b0\d|\d{4}|^-?\d+,\d+$"  # as in a phone number, a date or a decimal
MIN_BARE_INTEGERS = 5  # in a cell with no brackets; fewer may be grouped digits, or tags
MAX_GROUPED_SHARE, ROWS_PER_TAG = 0.05, 10
SAMPLE_ROWS = 200


def _text(table: Table, header: str) -> pa.Array:
    """The cells, with points for decimal commas: 0,5; 1,25 is two numbers."""
    has_commas = matches(cells := table.text(header), _WITH_DECIMAL_COMMAS)
    return pc.if_else(has_commas, pc.replace_substring(cells, ",", "."), cells)


def _parts(cells: pa.Array) -> pa.Array:
    spaced = pc.replace_substring_regex(cells, rf"^(array|tensor)|{_BETWEEN}+", " ")
    return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))


def _is_missing(cells: pa.Array) -> Array:
    return to_numpy(pc.is_in(pc.utf8_lower(cells), pa.array([*MISSING_MARKERS, "[]"], TEXT)))


def are_written_vectors(tables: Sequence[Table], header: str) -> bool:
    """Whether most cells are text with several numbers, such as [0.1, 0.2] or 48 79 91."""
    cells = pa.concat_arrays(
        [_text(table.sample_of(header, SAMPLE_ROWS), header) for table in tables]
    )
    cells = cells.filter(~_is_missing(cells))
    is_written = matches(cells, _WRITTEN) & ~matches(cells, _BAND)
    if is_written.sum() <= MOSTLY * len(cells):
        return False
    counts = np.bincount(to_numpy(pc.list_value_length(_parts(cells.filter(is_written)))))
    if counts.max() <= MOSTLY * len(cells):  # lists of fractions are no tags, as in a frame
        return bool(matches(cells, r"^\[.*\d\.\d").mean() > MOSTLY)
    if matches(cells, r"[\])}]$|\d\.\d").mean() > 0.5 or counts.argmax() >= MIN_BARE_INTEGERS:
        return True
    if counts.max() < len(cells) or matches(cells, _GROUPED_DIGITS).mean() > MAX_GROUPED_SHARE:
        return False
    return not _are_sets(_parts(cells).to_pylist())


def _are_sets(rows: list[list[str]]) -> bool:
    """Whether few values recur, and never within a row, as tags do."""
    are_few = ROWS_PER_TAG * len({value for row in rows for value in row}) <= len(rows)
    return are_few and all(len(set(row)) == len(row) for row in rows)


def are_picks(tables: Sequence[Table], header: str) -> bool:
    """Whether its cells list a survey's numbered options, such as 2,5 and 1,3,4.

    Unlike decimals, they always rise, and all but the highest also come first.
    """
    cells = pa.concat_arrays([table.text(header).unique() for table in tables])
    cells = cells.filter(~_is_missing(cells))
    if not matches(cells, _PICKS).all():
        return False
    rows = [list(map(int, parts)) for parts in _parts(cells).to_pylist()]
    first, later = {row[0] for row in rows}, {pick for row in rows for pick in row[1:]}
    all_rise = all(row == sorted(set(row)) for row in rows)
    return all_rise and len(later & first) > 1 and len(later - first) < max(map(len, rows))


def are_lists_of_codes(tables: Sequence[Table], header: str) -> bool:
    """Whether its cells are lists of integers with no usual length above one, which are tags."""
    lists = [table.column(header) for table in tables if table.cell_type(header) == "list"]
    lists = [cells for cells in lists if not pa.types.is_null(cells.type.value_type)]
    if not (lists and all(pa.types.is_integer(cells.type.value_type) for cells in lists)):
        return False
    lengths = np.concatenate([to_numpy(pc.list_value_length(c).fill_null(0)) for c in lists])
    counts = np.bincount(lengths, minlength=3)[1:]
    return bool(0 < counts[1:].max() < MOSTLY * counts.sum())


def _parse_lists(table: Table, header: str) -> pa.Array:
    cells = _text(table, header)
    is_missing = _is_missing(cells)
    if (wrong := np.flatnonzero(~is_missing & ~matches(cells, _WRITTEN))).size:
        raise InputError(
            f"{table.cell_location(wrong[0], header)} is not a list of numbers, such as "
            "[0.1, 0.2]. Write it in full, or empty it."
        )
    cells = pc.replace_substring_regex(pc.if_else(is_missing, None, cells), "(?i)null", "nan")
    return _parts(cells).cast(pa.large_list(pa.float64()))


def read_vectors(table: Table, header: str) -> Array:
    """(rows, width) in float32, with NaN in a missing row. If all are missing, the width is 0."""
    cells = table.column(header)
    cells = cells if is_list(cells.type) else _parse_lists(table, header)
    offsets = np.arange(len(cells) + 1)
    while is_list(cells.type):  # a matrix is read row by row
        lengths = to_numpy(pc.list_value_length(cells).fill_null(0))
        offsets, cells = np.concatenate([[0], np.cumsum(lengths)])[offsets], cells.flatten()
    lengths = np.diff(offsets)
    filled = np.flatnonzero(lengths)
    widths, counts = np.unique(lengths[filled], return_counts=True)
    width = int(widths[counts.argmax()]) if len(filled) else 0
    if (ragged := filled[lengths[filled] != width]).size:
        raise InputError(
            f"{table.cell_location(ragged[0], header)} has {lengths[ragged[0]]:,} numbers, "
            f"but other rows have {width:,}. Give every vector the same length, or give the "
            f"column to {option('ignore')}."
        )
    check_bytes(table.name, 4 * width * (len(table) - len(filled)))
    vectors = np.full((len(table), width), np.nan, np.float32)
    with np.errstate(over="ignore"):
        values = to_numpy(cells if pa.types.is_floating(cells.type) else as_floats(cells))
        vectors[filled] = values.reshape(len(filled), width)
    if (overflowed := np.flatnonzero(np.isinf(vectors).any(axis=1))).size:
        raise InputError(
            f"{table.cell_location(overflowed[0], header)} has a number that is infinite or "
            "beyond 3e38. Correct it."
        )
    return vectors


def image_cells(table: Table, header: str) -> list[Path | bytes | None]:
    """Each row's image as a path or as the bytes of its file, or None."""

    def resolve(name: str | None) -> Path | None:
        if name is None or name.lower() in MISSING_MARKERS:
            return None
        path = table.folder / name
        if "\\" in name and not path.exists():  # the table was made on Windows
            return table.folder / name.replace("\\", "/")
        return path

    cells = table.column(header)
    if pa.types.is_struct(cells.type):
        return [cell and (cell["bytes"] or resolve(cell["path"])) for cell in cells.to_pylist()]
    if pa.types.is_large_binary(cells.type):
        return [cell or None for cell in cells.to_pylist()]
    return [resolve(name) for name in table.text(header).to_pylist()]
