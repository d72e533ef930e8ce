"""Find the table among rows of cells: its header, and the rows that are not data."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from statistics import mode

import numpy as np
import pyarrow.compute as pc

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError, option
from kccadaml.io.cells import matches, to_numpy
from kccadaml.io.input_file import InputFile
from kccadaml.io.stray_rows import is_stray
from kccadaml.io.table import (
    MAX_COLUMNS,
    Table,
    check_size,
    concat_tables,
    loose_name,
    normalise_text,
    shorten,
)

Row = tuple[int, list[str]]  # a row's number in the file, and its cells
HEAD_ROWS, MAX_UNIT_ROWS, MAX_FOOTNOTES = 60, 3, 12
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_AMOUNT_OR_GAP = re.compile(r"\D{0,4}\d[\W\d]{0,40}(e[-+]?\d+|\D{0,9})|\W*|#?n/?a|nan|null|all\b.*")
_TOTAL = re.compile(
    r"(grand |overall )?(totals?|sum|average|mean)( \(.*\)| général| general)?:?"
    r"|(gesamt|summe|gesamtsumme|gesamtergebnis|totale|totaal|somme|suma|summa|razem|итого|всего"
    r"|合计|总计|合計|總計|総計|합계):?"
)
_SUBTOTAL = r"(?i)^\s*(sub[- ]?total|zwischensumme|sous-total|小计|小計):?\s*$"


def first_rows(rows: Iterable[Row]) -> list[Row]:
    """The first rows that are not blank, with their cells trimmed."""
    trimmed = ((n, [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]) for n, cells in rows)
    return list(islice((row for row in trimmed if any(row[1])), HEAD_ROWS))


def find_header(head: Sequence[Row], expected: Collection[str]) -> tuple[int, int]:
    """The header's position among the first rows, and how many expected names it holds."""
    wanted = set(map(loose_name, expected))
    counts = [sum(map(bool, cells)) for _, cells in head]
    found = [wanted.intersection(map(loose_name, cells)) for _, cells in head]
    typical = mode(counts)
    # Title rows are narrower than the table, even one that mentions a column's name.
    wide = [i for i, count in enumerate(counts) if count > typical / 2 and count >= min(2, typical)]
    # An expected name that is a number does not count, as a data row may hold it by chance.
    best = max(wide, key=lambda i: sum(not name.replace(" ", "").isdecimal() for name in found[i]))
    return best, len(found[best])


def read_header(file: InputFile, head: Sequence[Row], unit: str) -> tuple[list[str], int]:
    """The columns' names, and the number of their row, which is 0 if the file has no header."""
    if not head:
        raise InputError(f"{file.name} is empty. It needs a header row and rows of data.")
    check_size(file.name, 0, max(len(cells) for _, cells in head))
    if file.read_options.no_header:
        width = mode(len(cells) for _, cells in head)
        # Other rows may lack their last cells, but one alone may be a title or a fault.
        width = max([width, *sorted(len(cells) for _, cells in head if cells[-1])[-2:-1]])
        return [str(number) for number in range(1, width + 1)], 0
    position = find_header(head, file.expected)[0]
    (number, header), *below = head[position:]
    if _looks_like_data(header, [cells for _, cells in below if cells != header], file.expected):
        raise InputError(
            f"{file.name}, {unit} {number} looks like data, not a header: "
            f"{shorten(', '.join(header))}. Add a header, or set {option('no_header')}, "
            "which names the columns 1, 2, 3 and so on."
        )
    if position:
        file.note(f"Skipped what is above the header in {file.name}, {unit} {number}.")
    return header, number


def _looks_like_data(header: list[str], rows: list[list[str]], expected: Sequence[str]) -> bool:
    wanted, names = set(map(normalise_text, expected)), list(filter(None, header))
    found = wanted.intersection(map(normalise_text, names))
    if not all(map(_NUMBER.fullmatch, found)) or 1 < len(found) >= len(wanted) - 1:
        return False
    numbers = np.array([float(name.replace(",", ".")) for name in names if _NUMBER.fullmatch(name)])
    steps = np.sign(np.diff(numbers))
    # Numbers can be names, such as years or wavelengths, but then they are sorted.
    ordered = abs(steps.sum()) == len(steps) and (len(numbers) > 7 or not (numbers % 1).any())
    below = {cell for row in rows for cell in enumerate(row) if cell[1]}
    repeated = len(below.intersection(enumerate(header)))
    return (len(numbers) >= len(names) / 2 and not ordered) or repeated > len(names) / 2


def data_rows(file: InputFile, blocks: Iterable[Table], header: list[str]) -> Iterator[Table]:
    """Blocks of text without blank rows, repeated headers, totals and blank unnamed columns.

    Rows of units under the header, and footnotes, are left out too.
    """
    previous = None  # each block waits for the next, since only the last can end in a totals row
    for block in blocks:
        keep = ~_rows_equal_to(block, [""] * len(header))
        if not file.read_options.no_header:  # concatenated exports repeat their header
            keep &= ~_rows_equal_to(block, header)
        first_column = next(iter(block.columns.values())).cells
        for row in np.flatnonzero(matches(first_column, _SUBTOTAL)).tolist():
            if all(map(_AMOUNT_OR_GAP.fullmatch, _normalised_row(block, row)[1:])):
                keep[row] = False
                file.note(f"Skipped the subtotal rows of {file.name}.")
        pairs = zip(block.headers.items(), header, strict=True)
        used = [pair for pair, name in pairs if name or matches(block.text(pair[0]), ".").any()]
        if keep.any():
            block = block.with_headers(dict(used))
            block = block if keep.all() else block.take(np.flatnonzero(keep))
            if previous is None:
                block = _without_strays(file, block, at_top=True)
            elif len(block) > MAX_FOOTNOTES:
                yield previous
            else:  # too few to be judged alone
                block = concat_tables([previous, block])
            previous = block
    if previous is not None:
        yield _without_totals(file, _without_strays(file, previous, at_top=False))


def _without_strays(file: InputFile, block: Table, at_top: bool) -> Table:
    """Without the rows at this end that are unlike the data: units, questions or footnotes."""
    near = np.arange(len(block))[:: 1 if at_top else -1][:HEAD_ROWS]
    columns = (pc.utf8_trim_whitespace(c.cells.take(near)) for c in block.columns.values())
    rows = list(zip(*(cells.to_pylist() for cells in columns), strict=True))
    most = min(MAX_UNIT_ROWS if at_top else MAX_FOOTNOTES, len(rows) // 3)
    count = next((n for n in range(most) if not is_stray(rows[n], rows[most:])), most)
    for number in sorted(block.row_numbers[near[:count]]):
        what = "units or questions" if at_top else "a footnote"
        file.note(f"Skipped {file.name}, {block.unit} {number}, which looks like {what}.")
    return block.take(slice(count, None) if at_top else slice(len(block) - count))


def _rows_equal_to(block: Table, cells: list[str]) -> Array:
    """A mask. Each column is compared only in the rows that matched so far, which is fast."""
    rows = np.arange(len(block))
    for column, cell in zip(block.columns.values(), cells, strict=True):
        if len(rows):
            rows = rows[to_numpy(pc.equal(pc.utf8_trim_whitespace(column.cells.take(rows)), cell))]
    return np.bincount(rows, minlength=len(block)) > 0


def _normalised_row(block: Table, row: int) -> list[str]:
    return [normalise_text(column.cells[row].as_py()) for column in block.columns.values()]


def _without_totals(file: InputFile, block: Table) -> Table:
    """Drop last rows that have a word for "total", and beside it only amounts."""
    while len(block):
        cells, above = _normalised_row(block, -1), block.take(slice(0, -1))
        location = f"{file.name}, {block.unit} {block.row_numbers[-1]}"
        # "Total", or a gap, may also be one of a column's ordinary values.
        odd = [
            cell
            for key, cell in zip(block.headers, cells, strict=True)
            if (not cell or _TOTAL.fullmatch(cell))
            and pc.index(pc.utf8_lower(above.text(key)), cell).as_py() < 0
        ]
        rest = [cell for cell in cells if cell and cell not in odd]
        only_amounts = rest and all(map(_AMOUNT_OR_GAP.fullmatch, rest))
        if not (any(odd) and only_amounts):
            if any(odd) or (odd and only_amounts and len(above) > 2):
                file.note(f"{location} is read as data. If it is a totals row, delete it.")
            break
        file.note(f"Skipped {location}, which is a totals row.")
        block = above
    return block
