"""Find the table among rows of cells: its header, and the rows that are not data."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError, option
from kccadaml.io.cells import matches, to_numpy
from kccadaml.io.input_file import InputFile
from kccadaml.io.table import (
    MAX_CELL_CHARACTERS,
    Table,
    check_size,
    long_cell_error,
    loose_name,
    normalise_text,
    shorten,
)
from kccadaml.values.numbers import NO_VALUE_MARKERS, read_numbers

Row = tuple[int, list[str]]  # a row's number in the file, and its cells
HEAD_ROWS = 60
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_AMOUNT = re.compile(r"[\W\d]*\d[\W\d]*([eE][-+]?\d+)?")
_TOTAL = re.compile(
    r"(grand |overall )?(totals?|sum)( \(.*\)| général| general)?:?"
    r"|(gesamt|summe|gesamtsumme|gesamtergebnis|totale|totaal|somme|suma|summa|razem|итого|всего"
    r"|合计|总计|合計|總計|総計|합계):?"
)
_SUBTOTAL = r"(?i)^\s*(sub[- ]?total|zwischensumme|sous-total|小计|小計):?\s*$"


def non_blank(records: Iterable[Row]) -> Iterator[Row]:
    return (record for record in records if any(map(str.strip, record[1])))


def find_header(head: Sequence[Row], expected: Collection[str]) -> tuple[int, int]:
    """The header's position among the first rows, and how many expected names it holds."""
    wanted = set(map(loose_name, expected))
    counts = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    found = [wanted.intersection(map(loose_name, cells)) for _, cells in head]
    typical = Counter(counts).most_common(1)[0][0]
    # Title rows are narrower than the table, even one that mentions a column's name.
    wide = [i for i, count in enumerate(counts) if count > typical / 2 and count >= min(2, typical)]
    # An expected name that is a number does not count, as a data row may hold it by chance.
    best = max(
        wide, key=lambda i: (sum(not name.replace(" ", "").isdecimal() for name in found[i]), -i)
    )
    return best, len(found[best])


def read_header(file: InputFile, head: Sequence[Row], unit: str) -> tuple[list[str], int]:
    """The columns' names, and how many of the first rows come before the data."""
    if not head:
        raise InputError(f"{file.name} is empty. It needs a header row and rows of data.")
    if file.read_options.no_header:
        width = Counter(len(cells) for _, cells in head).most_common(1)[0][0]
        check_size(file.name, 0, width)
        return [str(number) for number in range(1, width + 1)], 0
    position = find_header(head, file.expected)[0]
    number, header = head[position]
    check_size(file.name, 0, len(header))
    if max(map(len, header)) > MAX_CELL_CHARACTERS:
        raise long_cell_error(f"{file.name}, {unit} {number}")
    wanted = {normalise_text(name) for name in file.expected}
    found = wanted.intersection(map(normalise_text, header))
    has_expected_names = (
        any(not _NUMBER.fullmatch(name) for name in found) or 1 < len(found) >= len(wanted) - 1
    )
    if not has_expected_names and _looks_like_data(
        header, [cells for _, cells in head[position + 1 :]]
    ):
        raise InputError(
            f"{file.name}, {unit} {number} looks like data, not a header: "
            f"{shorten(', '.join(header))}. Add a header, or set {option('no_header')}, "
            "which names the columns 1, 2, 3 and so on."
        )
    if position:
        file.note(f"Skipped what is above the header in {file.name}, {unit} {number}.")
    return header, position + 1


def _looks_like_data(header: list[str], rows: list[list[str]]) -> bool:
    names = [cell.strip() for cell in header if cell.strip()]
    numbers = [float(name.replace(",", ".")) for name in names if _NUMBER.fullmatch(name)]
    steps = np.sign([second - first for first, second in pairwise(numbers)])
    whole = all(number.is_integer() for number in numbers)
    # Numbers can be names, such as years or wavelengths, but then they are sorted.
    ordered = abs(steps.sum()) == len(steps) and (whole or len(numbers) > 7)
    rows = [row for row in rows if row != header]
    repeated_below = sum(
        any(row[i : i + 1] == [name] for row in rows) for i, name in enumerate(header) if name
    )
    return (len(numbers) >= len(names) / 2 and not ordered) or repeated_below > len(names) / 2


def data_rows(file: InputFile, blocks: Iterable[Table], header: list[str]) -> Iterator[Table]:
    """Blocks of text without blank rows, repeated headers and totals."""
    previous = None  # each block waits for the next, since only the last can end in a totals row
    for block in blocks:
        keep = ~_rows_equal_to(block, [""] * len(header))
        if not file.read_options.no_header:  # concatenated exports repeat their header
            keep &= ~_rows_equal_to(block, header)
        first_column = next(iter(block.columns.values())).cells
        for row in np.flatnonzero(matches(first_column, _SUBTOTAL)).tolist():
            if _all_amounts(_normalised_row(block, row)[1:]):
                keep[row] = False
                file.note(f"Skipped the subtotal rows of {file.name}.")
        if keep.any():
            if previous is not None:
                yield previous
            previous = block if keep.all() else block.take(np.flatnonzero(keep))
    if previous is not None:
        yield _without_totals(file, previous)


def _rows_equal_to(block: Table, cells: list[str]) -> Array:
    """A mask. Each column is compared only in the rows that matched so far, which is fast."""
    rows = np.arange(len(block))
    for column, cell in zip(block.columns.values(), cells, strict=True):
        text = column.cells if len(rows) == len(block) else column.cells.take(rows)
        rows = rows[to_numpy(pc.equal(pc.utf8_trim_whitespace(text), cell.strip()))]
        if not len(rows):
            break
    return np.bincount(rows, minlength=len(block)) > 0


def _normalised_row(block: Table, row: int) -> list[str]:
    return [normalise_text(column.cells[row].as_py()) for column in block.columns.values()]


def _all_amounts(cells: list[str]) -> bool:
    rest = [cell for cell in cells if cell not in NO_VALUE_MARKERS]
    return all(len(cell) < 40 and _AMOUNT.fullmatch(cell) for cell in rest)


def _without_totals(file: InputFile, block: Table) -> Table:
    """Drop last rows that have a word for "total", and either a sum or only a few amounts."""
    while len(block) > 1:
        cells, above = _normalised_row(block, len(block) - 1), block.take(slice(0, len(block) - 1))
        location = f"{file.name}, {block.unit} {block.row_numbers[-1]}"
        word_at = next((i for i, cell in enumerate(cells) if _TOTAL.fullmatch(cell)), None)
        rest = [cell for i, cell in enumerate(cells) if i != word_at]
        sparse_amounts = any(rest) and "" in rest and _all_amounts(rest)
        if word_at is None:
            is_total = False
            may_be_total = sparse_amounts and len(above) > 2 and _last_row_is_sum(block)
        else:  # "Total" may also be one of a column's ordinary values
            column = pc.utf8_lower(above.text(list(block.headers)[word_at]))
            may_be_total = pc.index(column, cells[word_at]).as_py() < 0
            is_total = may_be_total and (
                (sparse_amounts and not any(cells[:word_at])) or _last_row_is_sum(block)
            )
        if not is_total:
            if may_be_total:
                file.note(f"{location} is read as data. If it is a totals row, delete it.")
            break
        file.note(f"Skipped {location}, which is a totals row.")
        block = above
    return block


def _last_row_is_sum(block: Table) -> bool:
    """Whether a number in the last row is the sum of several above it."""
    for key, cell in zip(block.headers, _normalised_row(block, len(block) - 1), strict=True):
        if len(cell) < 40 and _AMOUNT.fullmatch(cell):
            values = read_numbers(block, key, "," if block.semicolons else ".").values
            above = np.nan_to_num(values[:-1])
            with np.errstate(all="ignore"):
                is_largest = abs(values[-1]) > np.abs(above).max(initial=0)
                if is_largest and np.isclose(above.sum(), values[-1], rtol=1e-4, atol=0):
                    return True
    return False
