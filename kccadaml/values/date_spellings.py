"""Rewrite the dates of databases, logs and programs into the forms that `dates.py` parses."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.core.arrays import Array
from kccadaml.io.cells import matches

DAY = 86_400
# Spreadsheets number days from 30 December 1899. These are 1970, and the range 1910 to 2099.
EPOCH_SERIAL, FIRST_SERIAL, LAST_SERIAL = 25_569, 3_654, 73_051
# The same for Julian days, which SQLite and astronomers write.
EPOCH_JULIAN, FIRST_JULIAN, LAST_JULIAN = 2_440_587.5, 2_415_021, 2_488_070
MIN_UNIX_TIME = 1e8  # 1973, in seconds

_YEAR, _MONTH, _DAY = r"((?:19|20)\d\d)", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_HOUR, _BELOW_60 = r"([01]\d|2[0-3])", r"([0-5]\d)"
_DATE = r"(\d{4}[-/.]\d\d[-/.]\d\d|\d\d?[-/.]\w{1,3}[-/.]\d{2,4})"
_DIGITS_ALONE = rf"^{_YEAR}{_MONTH}{_DAY}{_HOUR}([0-5]\d([0-5]\d(\d{{3}}|\.\d+)?)?)?(\.0)?$"
# Applied in turn, to lower-case cells.
_REWRITES = (
    (r"^[\[#'\"](.*)[\]#'\"]$", r"\1"),
    (r"^(\d+)\.0+$", r"\1"),  # a column of numbers that has gaps
    (r"^(\d\d),(\d{3}),(\d{3})$", r"\1\2\3"),
    (r"^(\d{4})[:_](\d\d)[:_](\d\d)", r"\1-\2-\3"),  # EXIF, and file names
    (rf"^{_YEAR}{_MONTH}{_DAY}[-_t ]?{_HOUR}", r"\1-\2-\3t\4"),
    (rf"^{_DATE}[-_t ]{_HOUR}{_BELOW_60}{_BELOW_60}(\d{{3}})?", r"\1 \2:\3:\4"),
    (rf"^{_DATE}[-_t ]{_HOUR}{_BELOW_60}", r"\1 \2:\3"),
    (rf"^{_DATE}[-_t ](\d\d?)[-_.:](\d\d)[-_.:](\d\d)", r"\1 \2:\3:\4"),  # Db2, Oracle
    (rf"^{_DATE}[-_t ](\d\d?)[-_.h](\d\d)", r"\1 \2:\3"),
    (rf"^{_DATE}[t ](\d\d)z?$", r"\1 \2:00"),
    (rf"^{_DATE}[-+]\d\d:\d\d$", r"\1"),  # XML's date with a zone
    (r"(\d:\d\d:\d\d):(\d{3})", r"\1.\2"),  # SQL Server
    (r" @ ", " "),  # Kibana
    (r"(:\d\d(?:\.\d+)?(?: ?[-+][\d:]+)?) ([a-z]{3,5}|\w+/[\w/+-]+)( m=\S+)?$", r"\1"),  # a zone
    (r"^([a-z]{3}) +(\d\d?) (\d\d:\d\d:\d\d\S*)$", r"\1 \2 2000 \3"),  # syslog has no year
    (r"^(\d\d?)(\d\d)((?:19|20)\d\d)$", r"\1/\2/\3"),
    (rf"^{_YEAR}m?{_MONTH}$", r"\1-\2"),
    (r"^(\d{4})m(\d)$", r"\1-0\2"),  # Stata
    (r"^(\d\d?)[-/.]((?:19|20)\d\d)$", r"\2-\1-1"),
    (r"^([a-z]{3})-(\d\d)$", r"01-\1-\2"),  # Excel's months
    (r"^(\d\d?-[a-z]{3})$", r"\1-2000"),
    (r"^([qw] ?\d\d?)[-_/ ](\d{4})$", r"\2\1"),
    (r"^(\d{4})[-_/ ]?([qw]) ?(\d)", r"\1-\2\3"),
    (r"^(1[89]\d\d|2[01]\d\d)$", r"\1-01"),
)


def respell(cells: pa.Array) -> pa.Array:
    # A Unix time can look like 2024030114 by chance, but a column of them does not.
    is_long_number = matches(cells, r"^\d{9,}(\.\d*)?$")
    are_stamps = matches(cells.filter(is_long_number), _DIGITS_ALONE).all()
    respelt = cells
    for pattern, replacement in _REWRITES:
        respelt = pc.replace_substring_regex(respelt, pattern, replacement)
    return respelt if are_stamps else pc.if_else(is_long_number, cells, respelt)


def seconds_from_numbers(numbers: Array) -> Array:
    """Unix times in any unit, Julian days or a spreadsheet's day numbers. NaN for any other."""
    known = np.abs(numbers[~np.isnan(numbers)])
    if len(known) and (typical := np.median(known)) >= MIN_UNIX_TIME:
        ticks_per_second = 1000.0 ** (np.log10(typical / MIN_UNIX_TIME) // 3)
        is_plausible = np.abs(numbers / ticks_per_second) < 3000 * MIN_UNIX_TIME
        return np.where(is_plausible & (typical < 1e19), numbers / ticks_per_second, np.nan)
    is_serial = (numbers >= FIRST_SERIAL) & (numbers < LAST_SERIAL)
    is_julian = (numbers >= FIRST_JULIAN) & (numbers < LAST_JULIAN)
    epoch = np.select([is_serial, is_julian], [EPOCH_SERIAL, EPOCH_JULIAN], np.nan)
    return np.asarray(np.round((numbers - epoch) * DAY))
