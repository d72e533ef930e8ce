"""Read numbers as people write them: 1,234.5 and 1.234,5, $5, 12%, (3) and 4−."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.tables.categories import TRUTHS
from kccadaml.tables.table import Table, shorten
from kccadaml.errors import InputError
from kccadaml.arrays import Array

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "?", "-", "--", "–", "—", ".")
_WRITTEN = {
    ".": r"^[-+]?((\d+|[1-9]\d{0,2}(,\d\d)*(,\d{3})+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$",
    ",": r"^[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?$",
}
_THOUSANDS = {".": ",", ",": "."}
_REWRITES = (
    (r"^'|\p{Sc}|^(USD|EUR|GBP|CHF)|(USD|EUR|GBP|CHF)$", ""),
    (r"^=\"(.*)\"$", r"\1"),
    (r"(\d)[\p{Zs}'’](\d{3})", r"\1\2"),
    (r"(\d)[\p{Zs}'’](\d{3})", r"\1\2"),  # matches cannot overlap, so millions take two passes
    (r"[−–]", "-"),
    (r"^\p{Zs}+|\p{Zs}+$", ""),
    (r"^([-+])\p{Zs}+", r"\1"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
    (r"\p{Zs}*%$", "e-2"),
    *((f"(?i)^{word}$", digit) for word, digit in TRUTHS.items()),
)


@dataclass(frozen=True)
class Numbers:
    values: Array  # NaN where empty or unreadable
    unreadable: Array

    @property
    def readable_count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.values)))


def read_numbers(table: Table, header: str) -> Numbers:
    column = table.column(header)
    if not pa.types.is_large_string(column.type):
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        cells, present = _cells(table, header)
        values = _parse(cells, _decimal_mark(table, header, cells))
        if (unreadable := present & ~np.isfinite(values)).any():
            return Numbers(np.where(unreadable, np.nan, values), unreadable)
    return Numbers(np.where(np.isinf(values), np.nan, values), np.isinf(values))


def require_numbers(table: Table, header: str, remedy: str = "Correct or empty it.") -> Array:
    numbers = read_numbers(table, header)
    if numbers.unreadable.any():
        row = int(numbers.unreadable.argmax())
        cell = shorten(table.text(header)[row].as_py())
        raise InputError(f"{table.place(row, header)}: {cell!r} is not a finite number. {remedy}")
    return numbers.values


def _cells(table: Table, header: str) -> tuple[pa.Array, Array]:
    """The cells without their ornaments, and which of them hold anything."""
    cells = table.text(header)
    present = ~_mask(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING, cells.type)))
    if (present & ~_mask(pc.match_substring_regex(cells, r"^[-+]?[\d.,]+([eE][-+]?\d+)?$"))).any():
        short = pc.if_else(pc.greater(pc.utf8_length(cells), 60), "text", cells)
        distinct = short.dictionary_encode()
        plain = [unicodedata.normalize("NFKC", cell) for cell in distinct.dictionary.to_pylist()]
        cells = pa.array(plain, cells.type)
        for pattern, replacement in _REWRITES:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        cells = cells.take(distinct.indices)
    return cells, present


def _marks_shown(cells: pa.Array) -> tuple[set[str], Array]:
    """The decimal marks that some cell proves, and which cells could be read either way."""
    point, comma = (_mask(pc.match_substring_regex(cells, _WRITTEN[mark])) for mark in ".,")
    either = point & comma & _mask(pc.match_substring_regex(cells, "[.,]"))
    proofs = {".": np.count_nonzero(point & ~comma), ",": np.count_nonzero(comma & ~point)}
    return {mark for mark, count in proofs.items() if count == max(proofs.values()) > 0}, either


def _decimal_mark(table: Table, header: str, cells: pa.Array) -> str:
    marks, either = _marks_shown(cells)
    # A stated mark settles doubt only: the other file of a pair may use the other mark.
    if table.decimal and len(marks) != 1:
        return table.decimal
    if marks or not either.any():
        return max(marks, default=".")
    row = int(either.argmax())
    cell = cells[row].as_py()
    if "." in cell and table.unit == "line" and not table.semicolons:
        return "."
    for other in table.headers.values():
        if pa.types.is_large_string(table.column(other).type):
            marks |= _marks_shown(_cells(table, other)[0])[0]
    if len(marks) == 1:
        return marks.pop()
    if "." in cell and not table.semicolons:
        return "."
    raise InputError(
        f"{table.place(row, header)}: {cell!r} could have a decimal mark or a thousands mark. "
        "Say which mark is decimal with --decimal . or --decimal ,"
    )


def _parse(cells: pa.Array, mark: str) -> Array:
    readable = pc.match_substring_regex(cells, _WRITTEN[mark])
    plain = pc.replace_substring(pc.replace_substring(cells, _THOUSANDS[mark], ""), ",", ".")
    values = pc.if_else(readable, plain, None).cast(pa.float64())
    return np.asarray(values.to_numpy(zero_copy_only=False))


def _mask(flags: pa.Array) -> Array:
    return np.asarray(flags.to_numpy(zero_copy_only=False))
