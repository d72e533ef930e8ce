"""The table in a workbook, with a note for whatever was lost or changed on the way."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from kccadaml.errors import InputError
from kccadaml.tables.cells import TEXT, Column, column_from_values, format_value
from kccadaml.tables.input_file import InputFile
from kccadaml.tables.layout import HEAD_ROWS, Row, data_rows, non_blank, find_header, read_header
from kccadaml.tables.sheets import Cell, Sheet, open_sheets
from kccadaml.tables.table import Table, new_table, shorten

LONG_NUMBER = 1e15  # a spreadsheet keeps 15 digits


def read_workbook(file: InputFile) -> Iterator[Table]:
    sheet = _best_sheet(file)
    _restore(file, sheet)
    head = _head(sheet)
    header, above = read_header(file, head, "row")
    first = head[above - 1][0] if above else 0
    numbers = np.array([n for n in range(first, len(sheet.rows)) if _is_filled(sheet.rows[n])], int)
    values = list(zip(*(sheet.rows[number] for number in numbers), strict=True))
    if not values:
        return
    named = [bool(name.strip()) and not file.reading.no_header for name in header]
    used = [i for i, cells in enumerate(values) if named[i] or _is_filled(cells)]
    names = [header[i].strip() or f"unnamed {i + 1}" for i in used]
    if file.reading.no_header:  # a table need not start in column A
        names = [str(i - used[0] + 1) for i in used]
    text = [Column(pa.array(list(map(format_value, values[i])), TEXT)) for i in used]
    whole = new_table(file.name, names, text, numbers + 1)
    for table in data_rows(file, [whole], [header[i] for i in used]):
        kept = np.searchsorted(numbers, table.row_numbers - 1).tolist()
        columns = {
            key: _typed(file, table.headers[key], [values[i][row] for row in kept])
            for key, i in zip(table.headers, used, strict=True)
        }
        yield replace(table, columns=columns)


def _is_filled(cells: Any) -> bool:
    return bool(cells.count("") < len(cells))


def _head(sheet: Sheet) -> list[Row]:
    rows = (
        (n, list(map(format_value, row))) for n, row in enumerate(sheet.rows, 1) if _is_filled(row)
    )
    return list(islice(non_blank(rows), HEAD_ROWS))


def _best_sheet(file: InputFile) -> Sheet:
    """The first visible sheet that holds most of the expected columns."""
    file.check_decompressed_size()
    with file.open() as stream:
        data = stream.read()
    best, best_title, most = Sheet(), "", -1
    try:
        sheets = open_sheets(file, data)
        for title, read in sheets.items():
            sheet = read()
            head = _head(sheet)
            if head and (found := find_header(head, file.expected)[1]) > most:
                best, best_title, most = sheet, title, found
            if most == len(file.expected):
                break
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # noqa: BLE001  # damage shows as anything, even a Rust panic
        raise InputError(
            f"{file.name} is not a readable Excel or OpenDocument workbook "
            f"({shorten(str(error), 100)}). Save it again, as .xlsx or CSV with no password."
        ) from None
    if len(sheets) > 1 and best_title:
        file.note(f"{file.name} has several sheets; reading {best_title!r}.")
    return best


def _restore(file: InputFile, sheet: Sheet) -> None:
    """Make the values what the sheet shows, and say where they cannot be."""

    def note(cells: list[Cell], what: str) -> None:
        if cells:
            more = f" and {len(cells) - 1:,} more" if len(cells) > 1 else ""
            file.note(f"{file.name}, cell {_reference(*cells[0])}{more}: {what}")

    rows, width = sheet.rows, len(sheet.rows[0]) if sheet.rows else 0
    for row, column in sheet.errors:
        if row < len(rows) and column < width:
            rows[row][column] = ""
    for (row, column), digits in sheet.padded.items():
        if row < len(rows) and column < width and format_value(rows[row][column]).isdecimal():
            rows[row][column] = format_value(rows[row][column]).zfill(digits)
    tall = [(first, last) for first, last in sheet.merged if last[0] > first[0]]
    for (top, column), (bottom, _) in tall:
        for cells in rows[top + 1 : bottom + 1] if column < width else ():
            cells[column] = rows[top][column]
    note(sheet.errors, "an error value, such as #DIV/0! or #N/A, is read as empty.")
    note(
        sheet.formulas,
        "a formula with no stored value is read as empty. "
        "Open the file in a spreadsheet and save it, to store the values.",
    )
    note([first for first, _ in tall], "a merged cell gives its value to each of its rows.")
    wide = [first for first, last in sheet.merged if last[1] > first[1]]
    note(wide, "a cell merged across columns counts in the first of them alone.")
    if sheet.hidden:
        file.note(f"{file.name} has hidden rows or columns. They are read like the others.")


def _reference(row: int, column: int) -> str:
    letters = ""
    while column >= 0:
        letters, column = chr(65 + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def _typed(file: InputFile, header: str, cells: list[Any]) -> Column:
    place = f"{file.name}, column {header!r}"
    cells = [None if cell == "" else cell for cell in cells]
    if any(type(c) in (float, int) and LONG_NUMBER <= abs(c) < 1e22 for c in cells):
        file.note(
            f"{place} has numbers of more than 15 digits, which a spreadsheet rounds. "
            "If they are ids, store them as text."
        )
    dates = sum(isinstance(cell, dt.date) for cell in cells)
    if 0 < dates < (len(cells) - cells.count(None)) / 2:
        file.note(
            f"{place} has {dates:,} dates among other values. "
            "A spreadsheet may have made them from what was typed, such as 1-2."
        )
    return column_from_values(cells)
