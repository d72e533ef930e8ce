"""Excel workbooks."""

import io
import logging
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from kccadaml.tables.records import LOOK_AHEAD, Record, build_table, filled, find_header
from kccadaml.tables.table import MOST_BYTES, Table
from kccadaml.errors import InputError

log = logging.getLogger(__name__)


def read_workbook(name: str, data: bytes, expected: Collection[str]) -> Table:
    """Read the first visible sheet that holds most of the expected columns."""
    import openpyxl  # slow to import, and most runs read no workbook

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise InputError(f"{name} unpacks past the limit of 4 GB. Use a part of it.")
        with warnings.catch_warnings(action="ignore"):  # they concern styles, which are not read
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheet = max(sheets, key=lambda option: _matches(option, expected))
            if len(sheets) > 1:
                log.warning("%s has several sheets; reading %r.", name, sheet.title)
            return build_table(name, _records(sheet), expected, "row")
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001  # openpyxl has no exception of its own for this
        raise InputError(
            f"{name} is not a readable Excel workbook ({error}). Save it again as .xlsx or CSV."
        ) from None


def _matches(sheet: Any, expected: Collection[str]) -> int:
    head = list(islice(filled(_records(sheet)), LOOK_AHEAD))
    return find_header(head, expected)[1] if head else -1


def _records(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # some writers state the wrong ones
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        yield number, [_text(value) for value in row]


def _text(value: Any) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    text = repr(value).removesuffix(".0")
    # A typed 1.234 is never a thousand and more; a fourth decimal says so.
    return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
