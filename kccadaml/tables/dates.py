"""Dates and times as people write them, as the seconds that the clock on the wall showed."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.arrays import Array, evenly_spaced
from kccadaml.tables.cells import PER_SECOND, TEXT, matches, to_numpy
from kccadaml.tables.numbers import MISSING, read_numbers
from kccadaml.tables.table import Table, fold

DAY = 86_400
SAMPLE_ROWS, MOSTLY = 300, 0.8
# Spreadsheets count days from 30 December 1899. Outside 1910 to 2099, a number is no date.
EPOCH_DAY, FIRST_DAY, LAST_DAY = 25_569, 3_654, 73_051
CENTURY_TURN = 69  # as in POSIX: 68 is 2068, and 69 is 1969

_MONTH_NAMES = (
    "jan january januar janvier janv enero ene",
    "feb february februar février févr febrero",
    "mar march märz mär mrz mars marzo",
    "apr april avril avr abril abr",
    "may mai mayo",
    "jun june juni juin junio",
    "jul july juli juillet juil julio",
    "aug august août agosto ago",
    "sep sept september septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember décembre déc diciembre dic",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_MONTHS |= {f"{month:{pad}}": month for month in range(1, 13) for pad in ("", "02")}
_NAME, _DAY, _YEAR = (
    r"(?P<month>\pL{3,10})\.?",
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?",
    r"(?P<year>\d{4}|\d\d)",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?P<early>上午|下午|午前|午後|오전|오후)? ?(?P<hour>\d\d?)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?)? ?(?P<late>[ap]\.?m\.?)?"
    r" ?(?:z|utc|gmt|[a-z]{1,3}t)? ?(?:[-+]\d\d?(?::?\d\d)?)?(?: ?[\[(].*[\])])?"
)
_EITHER_ORDER = rf"(?P<day>\d\d?)(?P<mark>[-/.]) ?(?P<month>\d\d?)[-/.] ?{_YEAR}"
_DATES = (
    r"(?P<year>\d{4}) ?[-/.年년] ?(?P<month>\d\d?) ?[-/.月월] ?(?P<day>\d\d?) ?[日일.]?",
    _EITHER_ORDER,
    rf"{_DAY}(?: de | of |[-/ ])?{_NAME}(?: de |, |[-/ ])?{_YEAR}",
    rf"{_NAME}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
)
_PATTERNS = (
    *(rf"^{_WEEKDAY}{date}(?:(?:t|,? +| at ){_TIME})?$" for date in _DATES),
    r"^(?P<year>(?:19|20)\d\d)[-/年](?P<month>\d\d)月?$",
    rf"^{_NAME}[- ](?P<year>\d{{4}})$",
    rf"^{_TIME}$",
)


@dataclass(frozen=True)
class Dates:
    seconds: Array  # since 1970; NaN where empty or unreadable. A time alone falls on its first day
    unreadable: Array
    day_first: bool | None = None  # as the cells prove
    ambiguous: bool = False  # nothing settled whether 01/02/2024 is in January


def read_dates(table: Table, header: str, day_first: bool | None = None) -> Dates:
    """`day_first` settles what the cells leave in doubt."""
    cells = table.column(header)
    if pa.types.is_temporal(cells.type):
        return Dates(_typed_seconds(cells), np.zeros(len(table), bool))
    distinct = table.text(header).dictionary_encode()
    text, rows = _lowered(distinct.dictionary), to_numpy(distinct.indices)
    present = ~to_numpy(pc.is_in(text, pa.array(MISSING, TEXT)))
    readings = _readings(text)
    proved, doubtful = _order(readings), np.abs(readings[0] - readings[1]) > 0
    if proved is not None or doubtful.any():
        own = proved
        proved = table.settle(
            ("order", fold(header)), lambda block: own if block is table else _proof(block, header)
        )
    order = day_first if proved is None else proved
    usual = ~matches(text, r"^\D*\d\d?/") if order is None else order
    seconds = np.where(usual, readings[1], readings[0])
    if order is None:  # the cells prove both orders equally
        seconds = np.where(np.isnan(seconds), np.fmax(*readings), seconds)
    seconds, present = seconds[rows], present[rows]
    if (left := np.flatnonzero(present & np.isnan(seconds))).size:
        seconds[left] = _day_numbers(table.take(left), header)
    return Dates(
        seconds, present & np.isnan(seconds), proved, order is None and bool(doubtful.any())
    )


def looks_like_dates(table: Table, header: str) -> bool:
    cells = table.find(header).cells
    if cells.type != TEXT:
        return bool(pa.types.is_temporal(cells.type))
    filled = np.flatnonzero(to_numpy(pc.binary_length(cells).fill_null(0)))
    text = _lowered(
        pc.utf8_trim_whitespace(cells.take(filled[evenly_spaced(len(filled), SAMPLE_ROWS)]))
    )
    text = text.filter(pc.invert(pc.is_in(text, pa.array(MISSING, TEXT))))
    # Versions such as 1.2.10 are no dates: a short year goes with a day and month of two digits.
    dated = ~np.isnan(np.fmax(*_readings(text))) & ~matches(text, r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$")
    return bool(len(text) and dated.mean() > MOSTLY)


def _typed_seconds(cells: pa.Array) -> Array:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    elif getattr(cells.type, "tz", None):
        cells = pc.local_timestamp(cells)
    ticks = cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    return np.asarray(to_numpy(ticks) / PER_SECOND[cells.type.unit])


def _lowered(text: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(text, "NFKC")
    return pc.utf8_lower(text)


def _readings(text: pa.Array) -> Array:
    """(2, cells): the seconds with the month first and with the day first, or NaN."""
    seconds = np.full((2, len(text)), np.nan)
    iso = matches(text, r"^\d{4}-\d\d-\d\d([t ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?z?$")
    try:
        stamps = pc.ascii_upper(pc.ascii_rtrim(text.filter(iso), "z")).cast(pa.timestamp("us"))
        seconds[:, iso] = _typed_seconds(stamps)
    except pa.ArrowInvalid:
        iso[:] = False  # a day that does not exist, which the patterns single out
    left = np.flatnonzero(~iso & matches(text, r"\d[^\d.,]|\d\.\d+\.|\d\. |[^\d.,+-]\d"))
    for pattern in _PATTERNS:
        if not len(left):
            break
        found = matches(text.take(left), pattern)
        if found.any():
            parts = pc.extract_regex(text.take(left[found]), pattern)
            fields = {field.name: parts.field(field.name) for field in parts.type}
            seconds[:, left[found]] = _seconds(fields)
            if "mark" in fields:
                swapped = fields | {"day": fields["month"], "month": fields["day"]}
                seconds[0, left[found]] = _seconds(swapped)
            left = left[~found]
    return seconds


def _seconds(fields: dict[str, pa.Array]) -> Array:
    def number(name: str, default: float) -> Array:
        if name not in fields:
            return np.array(default)
        cells = pc.replace_substring(fields[name], ",", ".")
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
        return to_numpy(cells.cast(pa.float64()).fill_null(default))

    clock, valid = np.zeros(1), np.ones(1, bool)
    if "hour" in fields:
        hour, minute, second = number("hour", 0), number("minute", 0), number("second", 0)
        after = matches(fields["late"], "p") | matches(fields["early"], "下|後|후")
        halved = matches(fields["late"], ".") | matches(fields["early"], ".")
        timed = halved | matches(fields["minute"], ".") | ~matches(fields["hour"], ".")
        clock = 3600 * np.where(halved, hour % 12 + 12 * after, hour) + 60 * minute + second
        valid = timed & (clock <= DAY) & (minute < 60) & (second < 61) & ~(halved & (hour > 12))
    if "year" not in fields:
        return np.where(valid, clock, np.nan)
    year, day = number("year", 0), number("day", 1)
    short = to_numpy(pc.utf8_length(fields["year"])) == 2
    year = year + short * np.where(year < CENTURY_TURN, 2000, 1900)
    named = pc.index_in(fields["month"], pa.array(list(_MONTHS), TEXT)).fill_null(len(_MONTHS))
    month = np.array([*_MONTHS.values(), 0])[to_numpy(named)]
    months = (12 * (year - 1970) + month - 1).astype(np.int64).astype("datetime64[M]")
    first, following = (m.astype("datetime64[D]").astype(np.int64) for m in (months, months + 1))
    valid = valid & (month > 0) & (day >= 1) & (first + day <= following)
    return np.where(valid, DAY * (first + day - 1) + clock, np.nan)


def _order(readings: Array) -> bool | None:
    """Whether more cells can only be read with the day first than with the month first."""
    lead = int(np.isnan(readings[0]).sum() - np.isnan(readings[1]).sum())
    return None if lead == 0 else lead > 0


def _proof(block: Table, header: str) -> bool | None:
    if header not in block or block.find(header).cells.type != TEXT:
        return None
    return _order(_readings(_lowered(block.text(header).unique())))


def _day_numbers(table: Table, header: str) -> Array:
    """Dates that a spreadsheet has turned into numbers."""
    days = read_numbers(table, header, ".").values
    seconds = np.round((days - EPOCH_DAY) * DAY)
    return np.where((days >= FIRST_DAY) & (days < LAST_DAY), seconds, np.nan)
