"""A workbook's sheets as rows of values, with what the values alone do not show.

Calamine reads .xlsx and .ods, and xlrd reads .xls. Calamine builds a sheet whole, and gives an
error or a formula with no value as an empty cell, so a pass over the XML comes first.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from kccadaml.errors import InputError
from kccadaml.tables.input_file import InputFile
from kccadaml.tables.table import check_size

Cell = tuple[int, int]  # row and column, from 0
Attributes = dict[str, str]
CELL_BYTES = 48  # in Calamine's grid and in our rows, even if empty


@dataclass
class Sheet:
    rows: list[list[Any]] = field(default_factory=list)
    errors: list[Cell] = field(default_factory=list)
    formulas: list[Cell] = field(default_factory=list)  # those with no stored value
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)  # first and last
    padded: dict[Cell, int] = field(default_factory=dict)  # digits, where 7 is shown as 007
    hidden: bool = False  # some rows or columns
    height: int = 0
    width: int = 0
    text_bytes: int = 0


Sheets = dict[str, Callable[[], Sheet]]  # the visible ones by title, each read on demand


def open_sheets(file: InputFile, data: bytes) -> Sheets:
    if not data.startswith(b"PK"):
        return _xls(file, data)
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    archive = zipfile.ZipFile(io.BytesIO(data))
    file.check_expanded_size(sum(member.file_size for member in archive.infolist()))
    parts = set(archive.namelist())
    if not parts & {"content.xml", "xl/workbook.xml"}:
        raise InputError(
            f"{file.name} is not an .xlsx or .ods workbook. Save it as one, or as CSV."
        )
    surveys = _ods(file, archive) if "content.xml" in parts else _xlsx(file, archive)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))

    def reader(title: str) -> Callable[[], Sheet]:
        def read() -> Sheet:
            sheet = surveys(title)
            if sheet.height:
                sheet.rows = book.get_sheet_by_name(title).to_python(skip_empty_area=False)
            return sheet

        return read

    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    return {s.name: reader(s.name) for s in book.sheets_metadata if (s.typ, s.visible) == shown}


def _check(file: InputFile, sheet: Sheet, before: int = 0) -> int:
    check_size(file.name, sheet.height, sheet.width)
    size = before + CELL_BYTES * sheet.height * sheet.width + sheet.text_bytes
    file.check_expanded_size(size)
    return size


def _scan(
    archive: zipfile.ZipFile,
    part: str,
    start: Callable[[str, Attributes], None],
    text: Callable[[str], None] | None = None,
) -> None:
    """Call `start` on each element, named without its prefix, and `text` on what is between."""
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = lambda tag, given: start(tag.rpartition(":")[2], given)
    parser.CharacterDataHandler = text
    for name in [name for name in archive.namelist() if name.lower() == part.lower()][:1]:
        with archive.open(name) as stream:
            while piece := stream.read(1 << 20):
                parser.Parse(piece)


def _elements(archive: zipfile.ZipFile, part: str) -> list[tuple[str, Attributes]]:
    found: list[tuple[str, Attributes]] = []
    _scan(archive, part, lambda tag, given: found.append((tag, given)))
    return found


def _cell(reference: str) -> Cell:
    letters, column = reference.rstrip("0123456789"), 0
    for letter in letters.upper():
        column = 26 * column + ord(letter) - 64
    return int(reference[len(letters) :]) - 1, column - 1


def _digits(number_format: str) -> int:
    return len(number_format) if re.fullmatch("00+", number_format) else 0


def _xlsx(file: InputFile, archive: zipfile.ZipFile) -> Callable[[str], Sheet]:
    links = _elements(archive, "xl/_rels/workbook.xml.rels")
    targets = {link["Id"]: posixpath.join("/xl", link["Target"])[1:] for _, link in links[1:]}
    parts = {
        given["name"]: targets[link]
        for tag, given in _elements(archive, "xl/workbook.xml")
        for key, link in given.items()
        if tag == "sheet" and key.endswith(":id")
    }
    styles = _elements(archive, "xl/styles.xml")
    codes = {given["numFmtId"]: given["formatCode"] for tag, given in styles if tag == "numFmt"}
    first = next((i for i, (tag, _) in enumerate(styles) if tag == "cellXfs"), 0)
    used = [given.get("numFmtId", "") for tag, given in styles[first:] if tag == "xf"]
    digits = {str(style): _digits(codes.get(code, "")) for style, code in enumerate(used)}
    lengths = [0]  # of the texts that cells share, after that of what comes before them

    def count(text: str) -> None:
        lengths[-1] += len(text)

    _scan(archive, "xl/sharedStrings.xml", lambda t, _: lengths.extend([0] * (t == "si")), count)

    def survey(title: str) -> Sheet:
        sheet = Sheet()
        row = column = -1
        cell: Attributes = {}
        is_value = False

        def start(tag: str, given: Attributes) -> None:
            nonlocal row, column, cell, is_value
            is_value = tag in ("v", "t")
            if tag == "c":
                cell, column = given, column + 1
                if "r" in given:
                    row, column = _cell(given["r"])
            elif tag == "f":
                sheet.formulas.append((row, column))
            elif tag == "v" and cell.get("t") == "str" and sheet.formulas[-1:] == [(row, column)]:
                sheet.formulas.pop()  # its value may be the empty text
            elif tag in ("row", "col"):
                sheet.hidden |= given.get("hidden") in ("1", "true")
                if tag == "row":
                    row, column = int(given.get("r", row + 2)) - 1, -1
            elif tag == "mergeCell":
                corners = given["ref"].split(":")
                sheet.merged.append((_cell(corners[0]), _cell(corners[-1])))

        def text(value: str) -> None:
            nonlocal is_value
            if not is_value:
                return
            is_value, kind = False, cell.get("t", "n")
            if kind in ("n", "s") and value.isspace():  # the indentation after an empty value
                return
            if row >= sheet.height or column >= sheet.width:
                sheet.height, sheet.width = max(sheet.height, row + 1), max(sheet.width, column + 1)
            if sheet.formulas and sheet.formulas[-1] == (row, column):
                sheet.formulas.pop()
            if kind == "s":
                sheet.text_bytes += 2 * lengths[int(value) + 1]
            elif kind == "e":
                sheet.errors.append((row, column))
            elif kind == "n" and (width := digits.get(cell.get("s", ""))):
                sheet.padded[row, column] = width

        _scan(archive, parts[title], start, text)
        _check(file, sheet)
        return sheet

    return survey


def _ods(file: InputFile, archive: zipfile.ZipFile) -> Callable[[str], Sheet]:
    """Calamine builds every sheet of this format on opening it, so all are measured at once."""
    sheets: dict[str, Sheet] = {}
    sheet = Sheet()
    row = column = 0
    down = across = copies = 0  # how often the current row, cell and text are repeated

    def start(tag: str, given: Attributes) -> None:
        nonlocal sheet, row, column, down, across, copies
        given = {
            key.partition(":")[2] if key[:7] != "calcext" else key: given[key] for key in given
        }
        sheet.hidden |= given.get("visibility") in ("collapse", "filter")
        if tag == "table":
            sheet, row, down = sheets.setdefault(given["name"], Sheet()), 0, 0
        elif tag == "table-row":
            row, column, across = row + down, 0, 0
            down = int(given.get("number-rows-repeated", 1))
        elif tag in ("table-cell", "covered-table-cell"):
            column, across = column + across, int(given.get("number-columns-repeated", 1))
            copies = down * across
            sheet.text_bytes += 2 * copies * len(given.get("string-value", ""))
            if "value-type" in given:
                sheet.height, sheet.width = row + down, max(sheet.width, column + across)
            elif "formula" in given:
                sheet.formulas.append((row, column))
            if given.get("calcext:value-type") == "error":
                sheet.errors.append((row, column))
            spans = [int(given.get(f"number-{way}-spanned", 1)) - 1 for way in ("rows", "columns")]
            if any(spans):
                sheet.merged.append(((row, column), (row + spans[0], column + spans[1])))
        elif tag == "s":  # a run of spaces
            sheet.text_bytes += 2 * copies * int(given.get("c", 1))

    def text(value: str) -> None:
        sheet.text_bytes += 2 * copies * len(value)

    _scan(archive, "content.xml", start, text)
    size = 0
    for each in sheets.values():
        size = _check(file, each, size)
    return sheets.__getitem__


def _xls(file: InputFile, data: bytes) -> Sheets:
    import xlrd

    if "EncryptedPackage".encode("utf-16-le") in data:
        raise InputError(f"{file.name} is locked with a password. Save it without one.")
    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    formats = (book.format_map.get(style.format_key) for style in book.xf_list)
    digits = [_digits(getattr(each, "format_str", None) or "") for each in formats]

    def values(page: Any, row: int, sheet: Sheet) -> Iterator[Any]:
        for column, cell in enumerate(page.row(row)):
            if cell.ctype == xlrd.XL_CELL_ERROR:
                sheet.errors.append((row, column))
            elif cell.ctype == xlrd.XL_CELL_NUMBER and digits[cell.xf_index]:
                sheet.padded[row, column] = digits[cell.xf_index]
            elif cell.ctype == xlrd.XL_CELL_TEXT:
                sheet.text_bytes += len(cell.value)
                if not cell.value:  # only a formula leaves an empty text
                    sheet.formulas.append((row, column))
            if cell.ctype == xlrd.XL_CELL_DATE:
                moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
                day = moment.date() if cell.value.is_integer() else moment
                yield moment.time() if cell.value < 1 else day
            else:
                yield bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def reader(page: Any) -> Callable[[], Sheet]:
        def read() -> Sheet:
            sheet = Sheet(height=page.nrows, width=page.ncols)
            sheet.rows = [list(values(page, row, sheet)) for row in range(page.nrows)]
            _check(file, sheet)
            sheet.rows = [row + [""] * (page.ncols - len(row)) for row in sheet.rows]
            sheet.merged = [((a, c), (b - 1, d - 1)) for a, b, c, d in page.merged_cells]
            lines = (*page.rowinfo_map.values(), *page.colinfo_map.values())
            sheet.hidden = any(line.hidden for line in lines)
            return sheet

        return read

    return {page.name: reader(page) for page in book.sheets() if not page.visibility}
