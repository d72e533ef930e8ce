"""A workbook's sheets as rows of values, with the facts that the values alone do not show.

xlrd reads .xls, and gives all of those facts. Calamine reads .xlsx and .ods, but gives values only,
and allocates a whole sheet before its size can be checked. So for those two formats the XML is
first scanned for the sheet's size, error values, uncomputed formulas and number formats.
"""

import datetime as dt
import io
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat
from zipfile import ZipFile

from kccadaml.core.errors import InputError
from kccadaml.io.input_file import InputFile
from kccadaml.io.table import check_size

Cell = tuple[int, int]  # row and column, from 0
CELL_BYTES = 48  # the memory that a cell takes in Calamine and in our rows, even if it is empty
MAX_DAYS = 2_958_466  # the year 10000. A larger number, such as 20240301, is none of its days
_DURATION_FORMAT = re.compile(r"(?i)\[(h+|m+|s+)\]")


@dataclass
class Sheet:
    rows: list[list[Any]] = field(default_factory=list)
    errors: list[Cell] = field(default_factory=list)  # #DIV/0! and the like
    uncomputed: list[Cell] = field(default_factory=list)  # formulas with no stored value
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)  # top left and bottom right
    zero_padded: dict[Cell, int] = field(default_factory=dict)  # 3 where 7 is shown as 007
    has_hidden_cells: bool = False
    height: int = 0
    width: int = 0
    text_bytes: int = 0


def open_sheets(file: InputFile, data: bytes) -> dict[str, Callable[[], Sheet]]:
    """For the title of each visible sheet, a function that reads it."""
    if not data.startswith(b"PK"):
        return _open_xls(file, data)
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    archive = ZipFile(io.BytesIO(data))
    file.check_expanded_size(sum(member.file_size for member in archive.infolist()))
    if not {"content.xml", "xl/workbook.xml"} & set(archive.namelist()):
        raise InputError(
            f"{file.name} is not an .xlsx or .ods workbook. Save it as one, or as CSV."
        )
    ods_sheets = dict(_scan_ods(archive))
    _check_limits(file, *ods_sheets.values())  # Calamine allocates all of these on opening
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))

    def read(title: str) -> Sheet:
        sheet = ods_sheets.get(title) or _scan_xlsx(archive, title)
        _check_limits(file, sheet)
        if sheet.height:
            values = book.get_sheet_by_name(title)
            sheet.rows = values.to_python(skip_empty_area=False)
            sheet.merged += values.merged_cell_ranges or []  # None for .ods
        return sheet

    visible = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    titles = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == visible]
    return {title: partial(read, title) for title in titles}


def _check_limits(file: InputFile, *sheets: Sheet) -> None:
    for sheet in sheets:
        check_size(file.name, sheet.height, sheet.width)
    file.check_expanded_size(sum(CELL_BYTES * s.height * s.width + s.text_bytes for s in sheets))


def _elements(archive: ZipFile, member: str, *tags: str) -> Iterator[Element]:
    """Stream the XML elements that have one of `tags`. Tags lose their namespace prefix."""
    builder, parser, found = TreeBuilder(), expat.ParserCreate(), []

    def end(tag: str) -> None:
        element = builder.end(tag)
        element.tag = tag.rpartition(":")[2]
        if element.tag in tags:
            found.append(element)

    parser.StartElementHandler = builder.start
    parser.EndElementHandler, parser.CharacterDataHandler = end, builder.data
    if name := {name.lower(): name for name in archive.namelist()}.get(member.lower()):
        with archive.open(name) as stream:
            while chunk := stream.read(1 << 14):
                parser.Parse(chunk)
                for element in found:
                    yield element
                    element.clear()
                found.clear()


@cache
def _column_index(letters: str) -> int:
    """0 for A, and 26 for AA."""
    return 26 * (_column_index(letters[:-1]) + 1) + int(letters[-1], 36) - 10 if letters else -1


def _padded_digits(number_format: str) -> int:
    return len(number_format) if re.fullmatch("00+", number_format) else 0


def _xlsx_member(archive: ZipFile, title: str) -> str:
    sheet = next(
        s for s in _elements(archive, "xl/workbook.xml", "sheet") if s.get("name") == title
    )
    link = next(value for key, value in sheet.items() if key.endswith(":id"))
    links = _elements(archive, "xl/_rels/workbook.xml.rels", "Relationship")
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return posixpath.join("/xl", target).removeprefix("/")


def _scan_xlsx(archive: ZipFile, title: str) -> Sheet:
    styles = partial(_elements, archive, "xl/styles.xml")
    formats = {each.get("numFmtId"): each.get("formatCode", "") for each in styles("numFmt")}
    style_formats = [formats.get(xf.get("numFmtId"), "") for xfs in styles("cellXfs") for xf in xfs]
    digits = {str(style): _padded_digits(each) for style, each in enumerate(style_formats)}
    shared_strings = _elements(archive, "xl/sharedStrings.xml", "si")
    string_lengths = [sum(map(len, string.itertext())) for string in shared_strings]
    sheet, row = Sheet(), -1
    formula_zeros, computed_columns = [], set()
    for element in _elements(archive, _xlsx_member(archive, title), "row", "col"):
        sheet.has_hidden_cells |= element.get("hidden") in ("1", "true")
        if element.tag == "col":
            continue
        row, column = int(element.get("r", row + 2)) - 1, -1  # the position "r" is optional
        for cell in element:
            column += 1
            if reference := cell.get("r"):
                letters = reference.rstrip("0123456789")
                row, column = int(reference[len(letters) :]) - 1, _column_index(letters)
            cell_type, value = cell.get("t", "n"), cell.findtext("v")
            if not (value or "").strip() and cell.find("is") is None:  # "is" holds inline text
                computed_empty_text = cell_type == "str" and value is not None
                if cell.find("f") is not None and not computed_empty_text:
                    sheet.uncomputed.append((row, column))
                continue
            if cell.find("f") is not None:
                if value == "0":
                    formula_zeros.append((row, column))
                else:
                    computed_columns.add(column)
            if row >= sheet.height or column >= sheet.width:
                sheet.height, sheet.width = max(sheet.height, row + 1), max(sheet.width, column + 1)
            if cell_type == "s":
                sheet.text_bytes += 2 * string_lengths[int(value or 0)]
            elif cell_type == "e":
                sheet.errors.append((row, column))
            elif cell_type == "n" and (width := digits.get(cell.get("s", ""))):
                sheet.zero_padded[row, column] = width
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to compute them on opening.
    settings = _elements(archive, "xl/workbook.xml", "calcPr")
    if any(each.get("fullCalcOnLoad") in ("1", "true") for each in settings):
        sheet.uncomputed += [cell for cell in formula_zeros if cell[1] not in computed_columns]
    return sheet


def _scan_ods(archive: ZipFile) -> Iterator[tuple[str, Sheet]]:
    sheet, row = Sheet(), 0
    for element in _elements(archive, "content.xml", "table", "table-row", "table-column"):
        sheet.has_hidden_cells |= element.get("table:visibility") in ("collapse", "filter")
        if element.tag == "table":  # it ends after its rows
            yield element.get("table:name", ""), sheet
            sheet, row = Sheet(), 0
        elif element.tag == "table-row":
            # Equal rows and cells are stored once, with a count.
            row_count, column = int(element.get("table:number-rows-repeated", 1)), 0
            for cell in element:
                cell_count = int(cell.get("table:number-columns-repeated", 1))
                length = len("".join(cell.itertext()) + cell.get("office:string-value", ""))
                length += sum(int(spaces.get("text:c", 1)) for spaces in cell.iter("s"))
                sheet.text_bytes += 2 * row_count * cell_count * length
                if "office:value-type" in cell.attrib:
                    sheet.height = row + row_count
                    sheet.width = max(sheet.width, column + cell_count)
                elif "table:formula" in cell.attrib:
                    sheet.uncomputed.append((row, column))
                if cell.get("calcext:value-type") == "error":
                    sheet.errors.append((row, column))
                bottom = row + int(cell.get("table:number-rows-spanned", 1)) - 1
                right = column + int(cell.get("table:number-columns-spanned", 1)) - 1
                if (bottom, right) != (row, column):
                    sheet.merged.append(((row, column), (bottom, right)))
                column += cell_count
            row += row_count


def _open_xls(file: InputFile, data: bytes) -> dict[str, Callable[[], Sheet]]:
    import xlrd

    if "EncryptedPackage".encode("utf-16-le") in data:
        raise InputError(f"{file.name} is locked with a password. Save it without one.")
    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    formats = (book.format_map.get(style.format_key) for style in book.xf_list)
    codes = [getattr(each, "format_str", None) or "" for each in formats]
    digits = list(map(_padded_digits, codes))
    is_duration = [bool(_DURATION_FORMAT.search(code)) for code in codes]

    def value(cell: Any, position: Cell, sheet: Sheet) -> Any:
        is_number = cell.ctype in (xlrd.XL_CELL_DATE, xlrd.XL_CELL_NUMBER)
        if is_number and is_duration[cell.xf_index] and abs(cell.value) < MAX_DAYS:
            return dt.timedelta(milliseconds=round(cell.value * 86_400_000))
        if cell.ctype == xlrd.XL_CELL_DATE and 0 <= cell.value < MAX_DAYS - 1462 * book.datemode:
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            if cell.value < 1:
                return moment.time()
            return moment.date() if cell.value.is_integer() else moment
        if cell.ctype == xlrd.XL_CELL_ERROR:
            sheet.errors.append(position)
        elif cell.ctype == xlrd.XL_CELL_NUMBER and digits[cell.xf_index]:
            sheet.zero_padded[position] = digits[cell.xf_index]
        elif cell.ctype == xlrd.XL_CELL_TEXT:
            sheet.text_bytes += len(cell.value)
            if not cell.value:  # only a formula leaves an empty text
                sheet.uncomputed.append(position)
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def read(page: Any) -> Sheet:
        sheet = Sheet(height=page.nrows, width=page.ncols)
        for row, cells in enumerate(page.get_rows()):
            values = [value(cell, (row, column), sheet) for column, cell in enumerate(cells)]
            sheet.rows.append(values + [""] * (page.ncols - len(values)))
        _check_limits(file, sheet)
        for top, below, left, beside in page.merged_cells:
            sheet.merged.append(((top, left), (below - 1, beside - 1)))
        rows_and_columns = (*page.rowinfo_map.values(), *page.colinfo_map.values())
        sheet.has_hidden_cells = any(each.hidden for each in rows_and_columns)
        return sheet

    return {page.name: partial(read, page) for page in book.sheets() if not page.visibility}
