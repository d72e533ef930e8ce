"""Find the table in a workbook, and warn about cells that may not hold what the user sees."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from kccadaml.core.errors import InputError
from kccadaml.io.cells import Column, as_text, column_from_values, format_value
from kccadaml.io.input_file import InputFile
from kccadaml.io.layout import HEAD_ROWS, Row, data_rows, find_header, non_blank, read_header
from kccadaml.io.sheets import Cell, Sheet, open_sheets
from kccadaml.io.table import Table, new_table, shorten

LONG_NUMBER = 1e15  # a spreadsheet keeps 15 digits


def read_workbook(file: InputFile) -> Iterator[Table]:
    sheet = _best_sheet(file)
    _match_display(file, sheet)
    head = _head(sheet)
    header, rows_above = read_header(file, head, "row")
    first = head[rows_above - 1][0] if rows_above else 0
    rows = [row for row in range(first, len(sheet.rows)) if _has_value(sheet.rows[row])]
    if not rows:
        return
    values: list[Any] = list(zip(*(sheet.rows[row] for row in rows), strict=True))
    if file.read_options.no_header:
        used = [i for i, cells in enumerate(values) if _has_value(cells)]
        names = [str(i - used[0] + 1) for i in used]  # the table need not start in column A
    else:
        used = [i for i, cells in enumerate(values) if header[i].strip() or _has_value(cells)]
        names = [header[i].strip() or f"unnamed {i + 1}" for i in used]
    # Totals and repeated headers are found in the cells' text. Only the other rows decide a type.
    values = [[None if cell == "" else cell for cell in cells] for cells in values]
    text = [Column(as_text(column_from_values(values[i]).cells)) for i in used]
    all_rows = new_table(file.name, names, text, np.array(rows) + 1)
    for table in data_rows(file, [all_rows], [header[i] for i in used]):
        kept = np.searchsorted(all_rows.row_numbers, table.row_numbers).tolist()
        columns = {
            key: _typed_column(file, table.headers[key], [values[i][row] for row in kept])
            for key, i in zip(table.headers, used, strict=True)
        }
        yield replace(table, columns=columns)


def _has_value(cells: Any) -> bool:
    return bool(cells.count("") < len(cells))


def _head(sheet: Sheet) -> list[Row]:
    rows = (
        (n, list(map(format_value, row))) for n, row in enumerate(sheet.rows, 1) if _has_value(row)
    )
    return list(islice(non_blank(rows), HEAD_ROWS))


def _best_sheet(file: InputFile) -> Sheet:
    """The first visible sheet that holds most of the expected columns."""
    file.check_decompressed_size()
    with file.open() as stream:
        data = stream.read()
    best, best_title, most_found = Sheet(), "", -1
    try:
        sheets = open_sheets(file, data)
        for title, read in sheets.items():
            sheet = read()
            head = _head(sheet)
            if head and (found := find_header(head, file.expected)[1]) > most_found:
                best, best_title, most_found = sheet, title, found
            if most_found == len(file.expected):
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


def _match_display(file: InputFile, sheet: Sheet) -> None:
    """Clear error values, restore leading zeros and fill merged cells. Warn about what is lost."""

    def note(cells: list[Cell], what: str) -> None:
        if cells:
            more = f" and {len(cells) - 1:,} more" if len(cells) > 1 else ""
            file.note(f"{file.name}, cell {_a1_reference(*cells[0])}{more}: {what}")

    rows, width = sheet.rows, len(sheet.rows[0]) if sheet.rows else 0
    for row, column in (*sheet.errors, *sheet.uncomputed):
        if row < len(rows) and column < width:
            rows[row][column] = ""
    for (row, column), digits in sheet.zero_padded.items():
        if row < len(rows) and column < width and format_value(rows[row][column]).isdecimal():
            rows[row][column] = format_value(rows[row][column]).zfill(digits)
    tall = [(first, last) for first, last in sheet.merged if last[0] > first[0]]
    for (top, column), (bottom, _) in tall:
        for cells in rows[top + 1 : bottom + 1] if column < width else ():
            cells[column] = rows[top][column]
    note(sheet.errors, "an error value, such as #DIV/0! or #N/A, is read as empty.")
    note(
        sheet.uncomputed,
        "a formula with no stored value is read as empty. "
        "Open the file in a spreadsheet and save it, to store the values.",
    )
    note([first for first, _ in tall], "a merged cell gives its value to each of its rows.")
    wide = [first for first, last in sheet.merged if last[1] > first[1]]
    note(wide, "a cell merged across columns counts in the first of them alone.")
    if sheet.has_hidden_cells:
        file.note(f"{file.name} has hidden rows or columns. They are read like the others.")


def _a1_reference(row: int, column: int) -> str:
    letters = ""
    while column >= 0:
        letters, column = chr(65 + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def _typed_column(file: InputFile, header: str, cells: list[Any]) -> Column:
    location = f"{file.name}, column {header!r}"
    if any(type(c) in (float, int) and LONG_NUMBER <= abs(c) < 1e22 for c in cells):
        file.note(
            f"{location} has numbers of more than 15 digits, which a spreadsheet rounds. "
            "If they are ids, store them as text."
        )
    dates = sum(isinstance(cell, dt.date) for cell in cells)
    if 0 < dates < (len(cells) - cells.count(None)) / 2:
        file.note(
            f"{location} has {dates:,} dates among other values. "
            "A spreadsheet may have made them from what was typed, such as 1-2."
        )
    return column_from_values(cells)
