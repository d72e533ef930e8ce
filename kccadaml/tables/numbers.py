"""Read numbers as people write them: 1,234.5 and 1.234,5, $5, 12%, (3) and 4−."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.arrays import Array
from kccadaml.errors import InputError, option
from kccadaml.tables.categories import TRUTHS, UNKNOWN
from kccadaml.tables.cells import TEXT, as_floats, matches, to_numpy
from kccadaml.tables.table import Table, fold, shorten

MISSING = UNKNOWN | {"none", "nil", "nat", "-", "--", "–", "—", "."}
SAMPLE_ROWS, LONGEST_NUMBER = 1000, 60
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
    (r"^\p{Zs}+|\p{Zs}+$|\p{Cf}", ""),
    (r"^([-+])\p{Zs}+", r"\1"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
    (r"\p{Zs}*%$", "e-2"),
    *((f"(?i)^{word}$", digit) for word, digit in TRUTHS.items()),
)
# The rewrites are slow, and most cells are either bare numbers or could never be numbers.
_BARE = r"^[-+]?[\d.,]+([eE][-+]?\d+)?$"
_ORNAMENTED = r"(?i)^(true|false|([^\pL]|e|USD|EUR|GBP|CHF)+)$"


@dataclass(frozen=True)
class Numbers:
    values: Array  # NaN where empty or unreadable
    unreadable: Array
    mark: str | None = None  # the decimal mark, if a cell of text needed one

    @property
    def readable_count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.values)))


def read_numbers(table: Table, header: str, mark: str | None = None) -> Numbers:
    """`mark` is the decimal mark to use where the column proves none and the user states none."""
    cells = table.column(header)
    if (
        cells.type == TEXT
        or pa.types.is_temporal(cells.type)
        or table.form(header) in ("list", "bytes")
    ):
        values, present, mark = _from_text(table, header, mark)
        if (typed := table.find(header).typed) is not None:
            known = to_numpy(typed.is_valid())
            values = np.where(known, to_numpy(typed), values)
    else:
        values, mark = to_numpy(as_floats(cells)), None
        present = ~np.isnan(values)
    unreadable = present & ~np.isfinite(values)
    return Numbers(np.where(unreadable, np.nan, values), unreadable, mark)


def require_numbers(
    table: Table, header: str, remedy: str = "Correct or empty it.", mark: str | None = None
) -> Array:
    numbers = read_numbers(table, header, mark)
    if numbers.unreadable.any():
        row = int(numbers.unreadable.argmax())
        cell = shorten(table.text(header)[row].as_py())
        raise InputError(f"{table.place(row, header)}: {cell!r} is not a finite number. {remedy}")
    return numbers.values


def possible_values(cells: pa.Array) -> list[set[float]]:
    """What each cell of text could mean, under either decimal mark."""
    readings = np.array([_parse(_bare(cells), mark) for mark in _WRITTEN]).T
    return [set(values[np.isfinite(values)].tolist()) for values in readings]


def _from_text(table: Table, header: str, mark: str | None) -> tuple[Array, Array, str | None]:
    """The values, which cells hold anything, and the mark."""
    cells = _filled(table, header)
    present = to_numpy(cells.is_valid())
    if (values := _plain(cells)) is not None:
        present &= ~np.isnan(values)
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return values, present, None
        proved = _proved(cells[:SAMPLE_ROWS].drop_null())
        if proved and _settled(table, header, proved) == ".":
            return values, present, "."
    distinct = cells.fill_null("").dictionary_encode()
    bare, rows = _bare(distinct.dictionary), to_numpy(distinct.indices)
    marked = matches(bare, "[.,]") & (matches(bare, _WRITTEN["."]) | matches(bare, _WRITTEN[","]))
    mark = _decimal_mark(table, header, bare, rows, mark) if marked.any() else None
    return _parse(bare, mark or ".")[rows], present, mark


def _filled(table: Table, header: str) -> pa.Array:
    """The column's text, with null for each way of writing a gap."""
    cells = table.text(header)
    gaps = pc.is_in(pc.ascii_lower(cells), pa.array(MISSING, TEXT))
    return pc.if_else(gaps, None, cells) if gaps.true_count else cells


def _plain(cells: pa.Array) -> Array | None:
    """The values, if every cell is written as programs write numbers."""
    try:
        cells[:SAMPLE_ROWS].cast(pa.float64())  # failing takes long, so fail early
        return to_numpy(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _bare(cells: pa.Array) -> pa.Array:
    """The cells without their ornaments."""
    short = to_numpy(pc.utf8_length(cells)) <= LONGEST_NUMBER
    ornamented = short & ~matches(cells, _BARE) & matches(cells, _ORNAMENTED)
    if not ornamented.any():
        return cells
    rewritten = pc.utf8_normalize(cells.filter(ornamented), "NFKC")
    for pattern, replacement in _REWRITES:
        if matches(rewritten, pattern).any():
            rewritten = pc.replace_substring_regex(rewritten, pattern, replacement)
    return pc.replace_with_mask(cells, pa.array(ornamented), rewritten)


def _proved(bare: pa.Array, rows: Array | slice = slice(None)) -> str | None:
    """The decimal mark that most cells prove."""
    point, comma = (matches(bare, _WRITTEN[mark])[rows] for mark in ".,")
    lead = np.count_nonzero(point & ~comma) - np.count_nonzero(comma & ~point)
    return None if lead == 0 else "." if lead > 0 else ","


def _untyped(table: Table, header: str) -> Array:
    typed = table.find(header).typed
    return np.arange(len(table)) if typed is None else np.flatnonzero(to_numpy(typed.is_null()))


def _settled(table: Table, header: str, own: str | None) -> str | None:
    """The mark that the file's column proves, given that which this block of it proves."""
    return table.settle(("mark", fold(header)), lambda b: own if b is table else _proof(b, header))


def _proof(block: Table, header: str) -> str | None:
    if header not in block or block.find(header).cells.type != TEXT:
        return None
    distinct = block.text(header).dictionary_encode()
    return _proved(_bare(distinct.dictionary), to_numpy(distinct.indices)[_untyped(block, header)])


def _decimal_mark(table: Table, header: str, bare: pa.Array, rows: Array, mark: str | None) -> str:
    untyped = _untyped(table, header)
    proved = _settled(table, header, _proved(bare, rows[untyped]))
    # A stated mark settles doubt only: the other file of a pair may use the other mark.
    if settled := proved or table.decimal or mark:
        return settled
    either = matches(bare, _WRITTEN["."]) & matches(bare, _WRITTEN[","]) & matches(bare, "[.,]")
    if not (doubtful := untyped[either[rows[untyped]]]).size:
        return "."
    cell = bare[int(rows[doubtful[0]])].as_py()
    if "." in cell and table.unit == "line" and not table.semicolons:
        return "."
    if elsewhere := table.settle("marks", _mark_of_the_file):
        return elsewhere
    if "." in cell and not table.semicolons:
        return "."
    raise InputError(
        f"{table.place(int(doubtful[0]), header)}: {cell!r} could have a decimal mark or a "
        f"thousands mark. Say which mark is decimal with {option('decimal')}: '.' or ','."
    )


def _mark_of_the_file(table: Table) -> str | None:
    marks = {_proof(table, key) for key in table.headers} - {None}
    return marks.pop() if len(marks) == 1 else None


def _parse(bare: pa.Array, mark: str) -> Array:
    readable = pc.match_substring_regex(bare, _WRITTEN[mark])
    plain = pc.replace_substring(pc.replace_substring(bare, _THOUSANDS[mark], ""), ",", ".")
    return to_numpy(pc.if_else(readable, plain, None).cast(pa.float64()))
