"""Build a table from rows of cells: find the header, skip what is blank, refuse what is ragged."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from kccadaml.tables.table import Table, check_size, fold, name_columns
from kccadaml.errors import InputError

Record = tuple[int, list[str]]  # a row's number in the file, and its cells
LOOK_AHEAD, CHUNK_CELLS = 60, 500_000


def filled(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in records if any(map(str.strip, record[1])))


def find_header(head: list[Record], expected: Collection[str]) -> tuple[int, int]:
    """The header's position among the first rows, and how many expected names it holds."""
    wanted = {fold(name) for name in expected}
    counts = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    matches = [len(wanted.intersection(map(fold, cells))) for _, cells in head]
    typical = Counter(counts).most_common(1)[0][0]
    # Title rows are narrower than the table, even one that mentions a column's name.
    wide = [i for i, count in enumerate(counts) if count > typical / 2 and count >= min(2, typical)]
    best = max(wide, key=lambda i: (matches[i], -i))
    return best, matches[best]


def build_table(
    name: str, records: Iterable[Record], expected: Collection[str], unit: str
) -> Table:
    rows = filled(records)
    head = list(islice(rows, LOOK_AHEAD))
    if not head:
        raise InputError(f"{name} is empty. It needs a header row and rows of data.")
    position = find_header(head, expected)[0]
    header = head[position][1]
    width = len(header)
    check_size(name, 0, width)
    body = _checked(name, unit, header, chain(head[position + 1 :], rows))
    places: list[int] = []
    chunks: list[list[pa.Array]] = []
    while chunk := list(islice(body, max(1, CHUNK_CELLS // width))):
        places.extend(number for number, _ in chunk)
        check_size(name, len(places), width)
        columns = zip(*(cells for _, cells in chunk), strict=True)
        chunks.append([pa.array(column, pa.large_string()) for column in columns])
    if not places:
        raise InputError(f"{name} has a header but no rows. Add rows of data.")
    arrays = [pa.concat_arrays(parts) for parts in zip(*chunks, strict=True)]
    used = [i for i in range(width) if header[i].strip() or any(arrays[i].unique().to_pylist())]
    headers = name_columns(name, [header[i] for i in used])
    by_name = dict(zip(headers, (arrays[i] for i in used), strict=True))
    return Table(name, headers, by_name, np.array(places), unit)


def _checked(name: str, unit: str, header: list[str], rows: Iterable[Record]) -> Iterator[Record]:
    width = len(header)
    named = max(i for i, cell in enumerate(header, 1) if cell.strip())
    for number, cells in rows:
        if len(cells) != width:
            # A spreadsheet leaves out a row's trailing empty cells; a text file may not.
            short = len(cells) < named and unit == "line"
            if short or any(map(str.strip, cells[width:])):
                raise InputError(
                    f"{name}, {unit} {number} has {len(cells)} cells, but the header has "
                    f"{named}. Mend that row; a cell that holds the separator needs quotes."
                )
            cells = (cells + [""] * width)[:width]
        if cells != header:  # joined exports repeat it
            yield number, cells
