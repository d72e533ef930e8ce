"""Read dates and times as seconds since 1970 in local time: a time zone is ignored, not applied.

Arrow parses ISO 8601 timestamps. Any other cell is split into its date and its time of day.
dateutil then parses each distinct date, of which even a long column has only a few thousand.
"""

import datetime as dt
import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.io.cells import TEXT, TICKS_PER_SECOND, matches, to_numpy
from kccadaml.io.table import Table, normalise_text
from kccadaml.values.date_spellings import DAY, respell, seconds_from_numbers
from kccadaml.values.numbers import NO_VALUE_MARKERS, read_numbers
from kccadaml.values.units import parse_amounts

SAMPLE_ROWS, MIN_DATE_SHARE = 300, 0.8
MAX_DATE_CHARACTERS = 80
# MySQL and PostgreSQL have their own words for no date.
_NO_DATE = r"^0[-0/:. t]*$|^-?infinity$"
# Plain numbers, versions, part numbers and periods are dates only in a column known to hold dates.
_DOUBTFUL = (
    r"^[-+]?[\d,]*\.?\d*$|^(\d\.\d\d?|\d\d\.\d)\.\d\d$|^\d{4}-\d{3}$|^\d\d?[-/](\d\d){1,2}$"
    r"|^[a-z]{3}-\d\d$|^\d\d?-[a-z]{3}$|^(\d{4}[-_/ ]?)?[qwm] ?\d"
    r"|^\d{4}-?\d\d-?\d\d[-_](\d{1,5}|00\d{4})$"  # a day and a serial number
)
_DOT_NET = r"^\\?/date\((?P<milliseconds>-?\d{1,15})(?:[-+]\d{4})?\)\\?/$"

_MONTHS = (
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
_ISO = r"^\d{4}-\d\d-\d\d([t ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?z?$"
_TIME = (
    r"(?P<prefix>上午|下午|午前|午後|오전|오후)? ?(?P<hour>\d\d?)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<suffix>[ap]\.?m\.?)?"
    r"| ?(?P<hour_suffix>[ap]\.?m\.?))"
)
_ZONE = r" ?(?:z|utc|gmt|[a-z]{1,3}t)? ?(?:[-+]\d\d?(?::?\d\d)?)?(?: ?[\[(].*[\])])?"
_DATE_AND_TIME = rf"^(?P<date>.{{0,40}}?)(?:(?:^|t|:|,? +| at ){_TIME}{_ZONE}(?P<year> \d{{4}})?)?$"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")
_PERIOD = re.compile(
    r"(?P<year>\d{4})-(?P<unit>[qw]|(?=\d{3}))(?P<number>(?<=-)\d{3}|\d\d?)(-?(?P<weekday>[1-7]))?"
)
_SEPARATOR = re.compile(r"[-/.,年月日년월일]|(?<=\d)(st|nd|rd|th)| de ")
# dateutil takes almost any number for a date, so it is given only cells of these shapes.
_UNAMBIGUOUS = re.compile(
    r"\d{4}( ?[-/.年月년월] ?\d\d?){2} ?[日일.]?"  # 2024/3/1
    r"|(19|20)\d\d([-/年]\d\d月?|\d{4})"  # 2024-03, 20240301
    rf"|(?=.*({'|'.join(' '.join(_MONTHS).split())})).*(\d{{4}}|\d\D+\d\d).*"  # 1 mar 24
)


class _Vocabulary(parser.parserinfo):
    MONTHS = [tuple(names.split()) for names in _MONTHS]  # noqa: RUF012

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """POSIX's rule. dateutil's depends on today's date, so a model's input would change."""
        if century_specified or year >= 100:
            return year
        return year + (2000 if year < 69 else 1900)


_VOCABULARY = _Vocabulary()


@dataclass(frozen=True)
class Dates:
    seconds: Array  # NaN where empty or unreadable. A time with no date is on 1 January 1970
    unreadable: Array
    day_first: bool | None = None  # None unless a cell such as 13/01/2024 shows the order
    ambiguous: bool = False  # the order was guessed for a cell such as 01/02/2024


def read_dates(table: Table, header: str, day_first: bool | None = None) -> Dates:
    """`day_first` applies only if no cell shows the order of day and month."""
    cells = table.column(header)
    if pa.types.is_temporal(cells.type):
        return Dates(_temporal_seconds(cells), np.zeros(len(table), bool))
    distinct = table.text(header).dictionary_encode()
    text, rows = _normalised(distinct.dictionary), to_numpy(distinct.indices)
    if_month_first, if_day_first = both = _parse(text)
    shown = _shows_day_first(both)
    order_matters = bool((np.abs(if_month_first - if_day_first) > 0).any())
    if shown is not None or order_matters:
        shown = table.decide_for_file(
            ("order", normalise_text(header)),
            lambda block: _block_shows_day_first(block, header),
            shown,
        )
    day_first = day_first if shown is None else shown
    if day_first is None:  # by custom, the month is first in 1/2/24, and the day in 1.2.24
        seconds = np.where(matches(text, r"^\D*\d\d?/"), if_month_first, if_day_first)
        seconds = np.where(np.isnan(seconds), np.fmax(*both), seconds)
    else:
        seconds = if_day_first if day_first else if_month_first
    seconds, present = seconds[rows], ~_is_missing(text)[rows]
    if (unread := np.flatnonzero(present & np.isnan(seconds))).size:
        seconds[unread] = seconds_from_numbers(read_numbers(table.take(unread), header, ".").values)
    return Dates(seconds, present & np.isnan(seconds), shown, day_first is None and order_matters)


def looks_like_dates(table: Table, header: str) -> bool:
    cells = table.find(header).cells
    if cells.type != TEXT:
        return bool(pa.types.is_temporal(cells.type))
    filled = np.flatnonzero(to_numpy(pc.binary_length(cells).fill_null(0)))
    sample = cells.take(filled[evenly_spaced(len(filled), SAMPLE_ROWS)])
    text = _normalised(pc.utf8_trim_whitespace(sample))
    text = text.filter(~_is_missing(text) | matches(text, "^0$"))
    candidates = text.filter(~matches(text, _DOUBTFUL))
    if len(candidates) <= MIN_DATE_SHARE * len(text) or _are_seasons(candidates):
        return False
    return bool(np.isfinite(np.fmax(*_parse(candidates))).sum() > MIN_DATE_SHARE * len(text))


def _are_seasons(text: pa.Array) -> bool:
    """Such as 2011-12 and 2012-13, of which the first could be a month."""
    return bool(matches(text, r"^\d{4}[-/]\d\d$").all()) and all(
        (int(cell[:4]) + 1) % 100 == int(cell[5:]) for cell in text.to_pylist()
    )


def _is_missing(text: pa.Array) -> Array:
    is_marker = to_numpy(pc.is_in(text, pa.array(NO_VALUE_MARKERS, TEXT)))
    return np.asarray(is_marker | (matches(text, _NO_DATE) & ~matches(text, r"^0+(:00)+(\.0+)?$")))


def _temporal_seconds(cells: pa.Array) -> Array:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    elif getattr(cells.type, "tz", None):
        cells = pc.local_timestamp(cells)
    ticks = cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    return np.asarray(to_numpy(ticks) / TICKS_PER_SECOND[cells.type.unit])


def _normalised(text: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(text, "NFKC")
    return pc.utf8_lower(text)


def _parse(text: pa.Array) -> Array:
    """(2, cells): each cell's seconds if the month is first, and if the day is first; or NaN."""
    seconds = _parse_usual(text)
    is_short = to_numpy(pc.binary_length(text)) <= MAX_DATE_CHARACTERS
    if (left := np.isnan(seconds).all(axis=0) & is_short & matches(text, r"\d\d")).any():
        cells = text.filter(left)
        milliseconds = to_numpy(pc.extract_regex(cells, _DOT_NET).flatten()[0].cast("f8"))
        seconds[:, left] = np.fmax(_parse_usual(respell(cells)), milliseconds / 1000)
    return seconds


def _parse_usual(text: pa.Array) -> Array:
    seconds = np.full((2, len(text)), np.nan)
    iso = matches(text, _ISO)
    try:
        stamps = pc.ascii_upper(pc.ascii_rtrim(text.filter(iso), "z")).cast(pa.timestamp("us"))
        seconds[:, iso] = _temporal_seconds(stamps)
    except pa.ArrowInvalid:
        iso[:] = False  # one impossible day fails the whole cast, so all are parsed below
    if (others := ~iso & matches(text, r"\d") & matches(text, _DATE_AND_TIME)).any():
        parts = pc.extract_regex(text.filter(others), _DATE_AND_TIME)
        dates = pc.binary_join_element_wise(
            parts.field("date"), parts.field("year"), pa.scalar("", TEXT)
        ).dictionary_encode()
        midnights = np.array([_parse_date(date) for date in dates.dictionary.to_pylist()])
        seconds[:, others] = midnights[to_numpy(dates.indices)].T + _time_of_day(parts)
    return seconds


@lru_cache(maxsize=100_000)  # the blocks of a streamed file repeat their dates
def _parse_date(date: str) -> tuple[float, float]:
    """The seconds at its midnight if the month is first, and if the day is first; or NaN."""
    date = _WEEKDAY.sub("", date)
    if year_last := _YEAR_LAST.fullmatch(date):
        first, second, year = year_last.groups()
        year = f"{_VOCABULARY.convertyear(int(year), len(year) == 4):04}"
        return _midnight(f"{year}-{first}-{second}"), _midnight(f"{year}-{second}-{first}")
    if not date:
        return 0, 0
    if period := _PERIOD.fullmatch(date):
        start = _start_of_period(int(period["year"]), period["unit"], int(period["number"]))
        start += DAY * (int(period["weekday"] or 1) - 1)
        return start, start
    if not _UNAMBIGUOUS.fullmatch(date):
        return np.nan, np.nan
    # Spaces between the parts keep dateutil from reading 3.5 or 5,2024 as a fraction.
    seconds = _midnight(_SEPARATOR.sub(" ", date))
    return seconds, seconds


def _start_of_period(year: int, unit: str, number: int) -> float:
    """Of a quarter (q), an ISO week (w), or a day of the year."""
    if not 1 <= number <= {"q": 4, "w": 53, "": 366}[unit]:
        return np.nan
    if unit == "q":
        return _midnight(f"{year}-{3 * number - 2}-1")
    if unit == "":
        return _midnight(f"{year}-1-1") + DAY * (number - 1)
    fourth = _midnight(f"{year}-1-4") / DAY  # always in the first week
    return DAY * (fourth - (fourth + 3) % 7 + 7 * (number - 1))


def _midnight(date: str) -> float:
    no_year = dt.datetime(2, 1, 1)  # dateutil takes what a date leaves out from this one
    try:
        parsed = parser.parse(date, _VOCABULARY, default=no_year, ignoretz=True)
    except (ValueError, OverflowError):
        return np.nan
    if parsed.year == no_year.year or parsed.time() != dt.time():
        return np.nan
    return float((parsed - dt.datetime(1970, 1, 1)).total_seconds())


def _time_of_day(parts: pa.StructArray) -> Array:
    """Seconds since midnight from the groups of `_TIME`: 0 with no time, NaN if it is invalid."""
    hour, minute, second = (parse_amounts(parts.field(n)) for n in ("hour", "minute", "second"))
    am_or_pm = pc.binary_join_element_wise(
        *map(parts.field, ("prefix", "suffix", "hour_suffix")), pa.scalar("", TEXT)
    )
    twelve_hour, afternoon = matches(am_or_pm, "."), matches(am_or_pm, "p|下|後|후")
    seconds = 3600 * np.where(twelve_hour, hour % 12 + 12 * afternoon, hour) + 60 * minute + second
    valid = (seconds <= DAY) & (minute < 60) & (second < 61) & ~(twelve_hour & (hour > 12))
    return np.where(valid, seconds, np.nan)


def _shows_day_first(both: Array) -> bool | None:
    """Whether more cells are valid with the day first than with the month first. None if equal."""
    invalid_month_first, invalid_day_first = np.isnan(both).sum(axis=1).tolist()
    if invalid_month_first == invalid_day_first:
        return None
    return bool(invalid_month_first > invalid_day_first)


def _block_shows_day_first(block: Table, header: str) -> bool | None:
    if header not in block or block.find(header).cells.type != TEXT:
        return None
    return _shows_day_first(_parse(_normalised(block.text(header).unique())))
