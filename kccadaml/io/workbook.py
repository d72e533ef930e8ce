"""Excel and OpenDocument workbooks, whose values calamine reads."""

import datetime as dt
import io
import re
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

import numpy as np

from kccadaml.core.errors import InputError
from kccadaml.io.cells import Column, as_text, column_from_values, format_value
from kccadaml.io.input_file import ZIP_MAGIC, InputFile
from kccadaml.io.layout import Row, data_rows, find_header, first_rows, read_header
from kccadaml.io.table import Table, check_bytes, new_table, shorten

CELL_BYTES = 48  # the memory that a cell takes in calamine and in our rows, even if it is empty


def read_workbook(file: InputFile) -> Iterator[Table]:
    sheet = _best_sheet(file)
    header, above = read_header(file, _head(sheet), "row")
    values = [[None if r[i] == "" else r[i] for r in sheet[above:]] for i in range(len(header))]
    # Totals and repeated headers are found in the cells' text. Only the other rows decide a type.
    text = [Column(as_text(column_from_values(cells).cells)) for cells in values]
    all_rows = new_table(file.name, header, text, np.arange(above, len(sheet)) + 1)
    for table in data_rows(file, [all_rows], header):
        rows = (table.row_numbers - above - 1).tolist()
        for key, cells in zip(all_rows.headers, values, strict=True):
            if key in table.headers:
                table.columns[key] = _typed(file, table.headers[key], [cells[row] for row in rows])
        yield table


def _head(sheet: list[list[Any]]) -> list[Row]:
    return first_rows((number, list(map(format_value, row))) for number, row in enumerate(sheet, 1))


def _best_sheet(file: InputFile) -> list[list[Any]]:
    """The rows of the first visible sheet that holds most of the expected columns."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    file.check_decompressed_size()
    with file.open() as stream:
        data = stream.read()
    best: tuple[int, list[list[Any]], Any] = -1, [], None
    try:
        if data.startswith(ZIP_MAGIC):
            _check_archive(file, ZipFile(io.BytesIO(data)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        visible = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        titles = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == visible]
        for sheet in map(book.get_sheet_by_name, titles):
            height, width = (last + 1 for last in sheet.end or (0, 0))
            check_bytes(file.name, CELL_BYTES * height * width, file.stored_bytes)
            rows = sheet.to_python(skip_empty_area=False)
            if (head := _head(rows)) and (found := find_header(head, file.expected)[1]) > best[0]:
                best = found, rows, sheet
            if best[0] == len(file.expected):
                break
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # noqa: BLE001  # damage shows as anything, even a Rust panic
        raise InputError(
            f"{file.name} is not a readable Excel or OpenDocument workbook "
            f"({shorten(str(error), 100)}). Save its table again, as .xlsx or CSV with no password."
        ) from None
    _, rows, sheet = best
    if rows and len(titles) > 1:
        file.note(f"{file.name} has several sheets; reading {sheet.name!r}.")
    for (top, left), (bottom, _) in (sheet.merged_cell_ranges or []) if rows else []:
        file.note(f"{file.name} has merged cells. Each fills its rows, in its first column alone.")
        for cells in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            cells[left] = rows[top][left]
    return [row[sheet.start[1] :] for row in rows]  # the table need not start in column A


def _check_archive(file: InputFile, archive: ZipFile) -> None:
    """Look for what calamine would leave out, or would expand past the limit."""
    members = {member.filename: member.file_size for member in archive.infolist()}
    check_bytes(file.name, sum(members.values()), file.stored_bytes)
    xlsx, ods = (archive.read(n) if n in members else b"" for n in ("xl/styles.xml", "content.xml"))
    if re.search(rb'formatCode="00+"', xlsx):
        file.note(f"In {file.name}, a 7 that is shown as 007 is read as 7. Store codes as text.")
    if re.search(rb'number-rows-spanned="(?!1")', ods):
        file.note(f"In {file.name}, a merged cell fills only its first row. Save it as .xlsx.")
    # Equal rows are stored once, with a count.
    repeats = re.findall(rb'(?s)rows-repeated="(\d+)"(.*?)(?:</table:table-row>|\Z)', ods)
    size = sum(int(count) * len(row) for count, row in repeats if b"value-type" in row)
    check_bytes(file.name, size, file.stored_bytes)


def _typed(file: InputFile, header: str, cells: list[Any]) -> Column:
    location = f"{file.name}, column {header!r}"
    # Programs that write formulas store nothing as their value, or 0.
    is_label = [header] == file.expected[:1]  # it is often empty on purpose
    if not is_label and all(cell is None or (cell == 0 and cell is not False) for cell in cells):
        file.note(
            f"{location} is all empty or 0. If it holds formulas, open the file in a spreadsheet "
            "and save it, to store their values."
        )
    if any(type(cell) in (float, int) and 1e15 <= abs(cell) < 1e22 for cell in cells):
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
