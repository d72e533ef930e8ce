"""Workbooks: .xlsx, .xls and .ods."""

import io
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from kccadaml.tables.cells import TEXT, Column, written
from kccadaml.tables.layout import LOOK_AHEAD, data_rows, filled, read_header
from kccadaml.tables.source import Source
from kccadaml.tables.table import Table, new_table


def read_workbook(source: Source) -> Iterator[Table]:
    from python_calamine import CalamineWorkbook

    with source.open() as file:
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
    rows = [list(map(written, r)) for r in book.get_sheet_by_index(0).to_python(False)]
    head = list(islice(filled(enumerate(rows, 1)), LOOK_AHEAD))
    header, above = read_header(source, head, "row")
    first = head[above - 1][0] if above else 0
    columns = [Column(pa.array(cells, TEXT)) for cells in zip(*rows[first:], strict=True)]
    table = new_table(source.name, header, columns, np.arange(first, len(rows)) + 1)
    yield from data_rows(source, [table], header)
