"""What people write beside a number: a unit (70 kg), a stray symbol (~5), or a duration's parts."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.core.arrays import Array
from kccadaml.io.cells import MOSTLY, TEXT, matches, to_numpy
from kccadaml.io.table import Table, normalise_text
from kccadaml.values.conversions import conversion_factor, is_known

# Units that are no text in the cells. The first reads 4:07 as minutes and seconds.
SECONDS, SECONDS_FROM_HOURS, MULTIPLES = "seconds", "seconds (from h:mm)", "ones (from k, M or B)"
DURATIONS = (SECONDS, SECONDS_FROM_HOURS)
MAX_MIXED_UNITS, MAX_UNIT_CHARACTERS = 6, 20
SAMPLE_ROWS = 10_000
LATEST_DURATION = 6 * 3600  # times of day nearly always include a later one

_SYMBOLS = r"^(?:[~≈<>≤≥=*]+|(?i:approx\.?|about|ca?\.))\s*|\s*[*†‡+~?]+$"
_NUMBER_AND_UNIT = (
    r"^(?P<number>[-+−]?\p{Sc}?[.,]?\d(?:[\d.,'’\p{Zs}]*\d)?(?:[eE][-+]?\d+)?)\p{Zs}*"
    r"(?P<unit>(?:[\pL°‰\"'″′/]|\p{Sc}/)(?:[\pL\pM°²³/.·^ ]|/[\d.]+)*[23]?)$"
)
_FEET_AND_INCHES = (
    r"^(?P<feet>\d\d?) ?(?:['’′]|ft\.?|feet|foot)[ -]?"
    r"(?P<inches>(?:1[01]|0?\d)(?:\.\d+)?) ?(?:[\"”″]|''|in\.?|inch(?:es)?)?$"
)
_MULTIPLIERS = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9"}
_ORDINALS = ("st", "nd", "rd", "th")
_CASE_MATTERS = re.compile(r"[mM](Wh?|V|J|Pa|Hz)|[MG][bB](/s|ps)?")  # milli or mega, bits or bytes

_AMOUNT = r"\d+(?:[.,]\d+)?"
_CLOCK = (
    r"^(?P<sign>-?)(?:(?P<days>\d{1,5})(?: ?(?:days?|d),? \+?| |\.))??(?:(?P<hours>\d+):)?"
    r"(?P<minutes>\d+):(?P<seconds>[0-5]\d(?:[.,]\d+)?)$"
)
_WORDS = (
    rf"^(?P<sign>-?)p?(?:(?P<weeks>{_AMOUNT}) ?(?:weeks?|wks?|w),? ?)?"
    rf"(?:(?P<days>{_AMOUNT}) ?(?:days?|d),? ?)?t?"
    rf"(?:(?P<hours>{_AMOUNT}) ?(?:hours?|hrs?|h),? ?)?"
    rf"(?:(?P<minutes>{_AMOUNT}) ?(?:minutes?|mins?|m),? ?)?"
    rf"(?:(?P<seconds>{_AMOUNT}) ?(?:seconds?|secs?|s),? ?)?"
    rf"(?:(?P<milliseconds>{_AMOUNT}) ?ms)?$"
)
_SECONDS_IN = {
    "weeks": 604_800,
    "days": 86_400,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
    "milliseconds": 0.001,
}
_TWO_PARTS = r"^(-?\d+:\d\d)$"
_TIME_OF_DAY = r"^([01]?\d|2[0-4]):[0-5]\d(:[0-5]\d([.,]\d+)?)?$"
_DURATION_NAME = re.compile(r"duration|elapsed|length|runtime|(^|[\W_])(lap|pace|split)($|[\W_])")


def may_have_units(cells: pa.Array) -> Array:
    """A quick mask of the cells that begin like a number or a duration. It may mark too many."""
    return matches(cells, r"(?i)^(approx|about|ca?\.|-?pt?)?\W*\d")


def without_unit(cells: pa.Array, unit: str) -> pa.Array:
    """Drop stray symbols and any unit that converts to this one, or write 1.2k as 1.2e3."""
    cells = pc.replace_substring_regex(cells, _SYMBOLS, "")
    numbers, units = _split(cells)
    found = units.dictionary_encode()
    multipliers = _MULTIPLIERS if unit == MULTIPLES else {}
    endings = [
        "" if each and _factor(each, unit) else multipliers.get(each)
        for each in found.dictionary.to_pylist()
    ]
    exponents = pa.array(endings, TEXT).take(found.indices)
    return pc.coalesce(pc.binary_join_element_wise(numbers, exponents, pa.scalar("", TEXT)), cells)


def unit_factors(cells: pa.Array, unit: str) -> Array:
    """For each cell, what turns its number into one in this unit. It is 1 if it has no other."""
    found = _split(pc.replace_substring_regex(cells, _SYMBOLS, ""))[1].dictionary_encode()
    factors = [_factor(each, unit) or 1.0 for each in found.dictionary.to_pylist()]
    return np.asarray(np.array(factors)[to_numpy(found.indices)])


def _factor(unit: str, wanted: str) -> float | None:
    is_million = "M" in (unit, wanted) and unit.lower() != wanted.lower()
    return None if is_million else conversion_factor(_unit_key(unit), _unit_key(wanted))


def duration_seconds(cells: pa.Array, unit: str = SECONDS) -> Array:
    """Of 2:05:33, 4:07, 1 day 02:05:33, 2h 5min or PT2H5M. NaN for other cells."""
    is_code = matches(cells, r"^\d+[A-Z]$")  # a class such as 8D, or a seat
    if unit == SECONDS_FROM_HOURS:
        cells = pc.replace_substring_regex(cells, _TWO_PARTS, r"\1:00")
    cells = pc.utf8_lower(pc.replace_substring_regex(cells, _SYMBOLS, ""))
    cells = pc.replace_substring_regex(cells, r"^(\d+ ?h) ?(\d\d)$", r"\1\2m")  # 1h30
    seconds = np.full(len(cells), np.nan)
    for pattern in (_CLOCK, _WORDS):
        rows = matches(cells, pattern) & matches(cells, r"\d") & ~is_code
        parts = pc.extract_regex(cells.filter(rows), pattern)
        amounts = {
            field.name: _SECONDS_IN[field.name] * parse_amounts(parts.field(field.name))
            for field in parts.type
            if field.name != "sign"
        }
        total, is_negative = sum(amounts.values()), matches(parts.field("sign"), "-")
        # Python and pandas write minus one hour as "-1 days +23:00:00".
        negated = np.where(matches(cells.filter(rows), r"days?(,| \+).*:"), amounts["days"], total)
        seconds[rows] = total - 2 * is_negative * negated
    return seconds


def parse_amounts(cells: pa.Array) -> Array:
    """Digits with either decimal mark. An empty cell is 0."""
    return to_numpy(pc.utf8_lpad(pc.replace_substring(cells, ",", "."), 1, "0").cast("f8"))


def _unit_counts(cells: pa.Array) -> Counter[str]:
    """How many cells have each unit. Its spellings, such as lb and Lbs, count as the commonest."""
    units = _split(pc.replace_substring_regex(cells, _SYMBOLS, ""))[1]
    spellings = Counter(sorted(filter(None, units.to_pylist())))
    commonest: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for spelling, count in spellings.most_common():
        counts[commonest.setdefault(_unit_key(spelling), spelling)] += count
    return counts


def likeliest_unit(cells: pa.Array, plain: Array, share_a_file: bool) -> str:
    """Of a column's cells that are no plain numbers, or "" if they have none.

    `plain` has its other values, and `share_a_file` says whether one file has both kinds.
    """
    counts, seconds = _unit_counts(cells), duration_seconds(cells)
    unit, count = counts.most_common(1)[0] if counts else ("", 0)
    # Alone, K may be kelvins and B bytes.
    if counts and counts.keys() <= _MULTIPLIERS.keys():
        if len(counts) > 1 or (share_a_file and unit != "B"):
            return MULTIPLES
    elif np.isfinite(seconds).sum() > max(count, MOSTLY * len(cells)):
        # A spreadsheet writes 4:07 as 04:07:00, and stores [h]:mm in whole minutes.
        certain = np.r_[plain, seconds[np.isfinite(seconds) & ~matches(cells, _TWO_PARTS)]]
        has_no_seconds = len(np.unique(certain)) > 2 and not (certain % 60).any()
        return SECONDS_FROM_HOURS if has_no_seconds else SECONDS
    is_typo = count == 1 and len(unit) == 1  # such as 1O for 10
    return "" if is_typo else unit


def have_few_units(cells: pa.Array) -> bool:
    """Whether most are durations, or numbers in a few units. An address's words are many."""
    with_unit = sum(count for _, count in _unit_counts(cells).most_common(MAX_MIXED_UNITS))
    return bool(max(with_unit, np.isfinite(duration_seconds(cells)).sum()) > MOSTLY * len(cells))


def have_measures(cells: pa.Array) -> bool:
    """Whether their units are of measure, unlike those of 12B, 21st and 45 Main St."""
    units = [unit for unit, _ in _unit_counts(cells).most_common(2)]
    is_word = [unit.replace(" ", "").isalpha() and len(unit) > 3 for unit in units]
    if any(word and not is_known(_unit_key(u)) for u, word in zip(units, is_word, strict=True)):
        return False
    return any(len(unit) > 1 and unit.lower() not in _ORDINALS for unit in units)


def all_have_units(cells: pa.Array) -> bool:
    return _unit_counts(cells).total() == len(cells)


def are_durations(tables: Sequence[Table], header: str) -> bool:
    """Whether cells such as 14:05 are durations, and not times of day."""
    samples = (table.sample_of(header, SAMPLE_ROWS) for table in tables)
    cells = pa.concat_arrays([sample.text(header) for sample in samples])
    clocks = cells.filter(matches(cells, r"\d"))
    if not len(clocks) or np.isnan(duration_seconds(clocks)).any():
        return False
    if _DURATION_NAME.search(normalise_text(header)) or not matches(clocks, _TIME_OF_DAY).all():
        return True
    return bool(duration_seconds(clocks, SECONDS_FROM_HOURS).max() < LATEST_DURATION)


def _split(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each cell's number and unit. Both are "" if it is not one followed by the other."""
    if matches(cells, _FEET_AND_INCHES).any():
        feet, inches = pc.extract_regex(cells, _FEET_AND_INCHES).flatten()
        total = pc.add(pc.multiply(feet.cast("f8"), 12), inches.cast("f8")).cast(TEXT)
        cells = pc.coalesce(pc.binary_join_element_wise(total, *pa.array(["in", " "], TEXT)), cells)
    numbers, units = pc.extract_regex(cells, _NUMBER_AND_UNIT).flatten()
    # The length is checked here, since a {0,19} in the pattern would take long to compile.
    is_short = pc.less_equal(pc.utf8_length(units), MAX_UNIT_CHARACTERS)
    numbers, units = (pc.if_else(is_short, part, None).fill_null("") for part in (numbers, units))
    return numbers, units


def _unit_key(unit: str) -> str:
    if _CASE_MATTERS.fullmatch(unit):
        return unit
    return re.sub(r"(?<=ch)es$|(?<=..)s$", "", re.sub(r"[ .^]", "", normalise_text(unit)))
