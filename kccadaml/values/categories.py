"""Labels and categories, compared without regard to case, spaces or a trailing .0."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.core.arrays import Array
from kccadaml.io.cells import MOSTLY, as_text, matches, to_numpy
from kccadaml.io.table import Table, clean_text, normalise_text

# A workbook's error values, as its CSV export holds them, in English, German, French and Spanish.
_SPREADSHEET_ERRORS = (
    "#n/a #div/0! #value! #ref! #name? #num! #null! #spill! #calc! #error! err:502 "
    "#nv #wert! #bezug! #zahl! #valeur! #nom? #nombre! #n/d #¡div/0! #¡valor! #¡ref! #¿nombre?"
)
MISSING_MARKERS = frozenset(
    ("", "na", "n/a", "<na>", "nan", "null", "\\n", "?", *_SPREADSHEET_ERRORS.split())
)
BOOLEAN_DIGITS = {"true": "1", "false": "0"}  # tools save a boolean column either way
_NEEDS_NORMALISING = r"[^ -~]|  |^[-+]?\d+[.,]\d+$|^(?i:true|false)$"
_PADDED = re.compile(r"0+(\d+)")
MIN_SPELLING_ROWS, MIN_SPELLING_SHARE, MAX_CODE = 3, 0.04, 12  # the last is in characters
MIN_CASE_SHARE = 1 / 3  # of single letters, in the rarer case
_FRACTION = re.compile(r"([-+]?\d+)[.,](\d+)")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Categories:
    codes: Array  # each row's index in `values`
    values: list[str]  # distinct comparison keys, with "" for an empty cell
    spellings: list[str]  # the commonest spelling of each value
    counts: Array

    def positions(self, levels: list[str]) -> Array:
        """Each row's index in `levels`, or -1."""
        return level_numbers(self.values, levels)[self.codes]


def level_numbers(values: Sequence[str], levels: Sequence[str]) -> Array:
    """Each value's index in `levels`, or -1. Both are comparison keys."""
    index = {level: number for number, level in enumerate(levels)}
    # If only one of 2 and 2.000, or of 7 and 007, is a level, the other is a spelling of it.
    if lacking := [value for value in values if value not in index]:
        plain = _unless_shared(levels)
        index |= {v: index[plain[key]] for v in lacking if (key := _plain_number(v)) in plain}
    return np.array([index.get(value, -1) for value in values], np.int64)


def _plain_number(value: str) -> str:
    return (found[1] if (found := _PADDED.fullmatch(value)) else value).removesuffix(".000")


def _unless_shared(values: Iterable[str]) -> dict[str, str]:
    """Each value by its `_plain_number`, if no other has that one."""
    pairs = [(_plain_number(value), value) for value in values]
    counts = Counter(key for key, _ in pairs)
    return {key: value for key, value in pairs if counts[key] == 1}


def read_alike(tables: Sequence[Table], header: str, is_cased: bool = False) -> list[Categories]:
    """Each table's. A code that lost its leading zeros in some tables gets them back."""
    columns = [read_categories(table, header, is_cased) for table in tables]
    padded = {value for found in columns for value in found.values if _PADDED.fullmatch(value)}
    if not padded:
        return columns
    full = _unless_shared(padded)
    for found in columns:  # a table that has both 7 and 007 means two codes
        for key in set(map(_plain_number, found.values)) - _unless_shared(found.values).keys():
            full.pop(key, None)
    return [replace(found, values=[full.get(v, v) for v in found.values]) for found in columns]


def uses_case(tables: Sequence[Table], header: str) -> bool:
    """Whether letter case tells its values apart within a table, as in AA, Aa and aa."""
    return any(_uses_case(table, header) for table in tables)


def _uses_case(table: Table, header: str) -> bool:
    """Typists mix yes, Yes and YES too. So common spellings must also be of no such style, or be
    single letters that are about as often in either case, or be all that tells any rows apart.
    """
    cells = table.text(header).unique()
    if len(pc.utf8_lower(cells).unique()) == len(cells):  # spares a loop over a million ids
        return False
    found = read_categories(table, header, is_cased=True)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for value, count in zip(found.values, found.counts.tolist(), strict=True):
        if value not in MISSING_MARKERS:
            spellings[comparison_key(value)][value] = count
    twins = Counter[str]()
    for counts in spellings.values():
        least = max(MIN_SPELLING_ROWS, MIN_SPELLING_SHARE * counts.total())
        common = {value: count for value, count in counts.items() if count >= least}
        twins.update(common if len(common) > 1 else {})
    n_filled = sum(counts.total() for counts in spellings.values())
    if 2 * twins.total() <= n_filled or max(map(len, twins)) > MAX_CODE:
        return False
    if not all(v in (v.lower(), v.upper(), v.title(), v.capitalize()) for v in twins):
        return True
    if len(spellings) == 1:
        return n_filled > MOSTLY * len(table)
    lower = sum(count for value, count in twins.items() if value.islower()) / twins.total()
    return len(twins) > 4 and max(map(len, twins)) == 1 and min(lower, 1 - lower) > MIN_CASE_SHARE


def read_categories(table: Table, header: str, is_cased: bool = False) -> Categories:
    cells = table.column(header)
    if pa.types.is_integer(cells.type):  # write out each number once, not once a row
        encoded = cells.dictionary_encode(null_encoding="encode")
        text = as_text(encoded.dictionary)
    else:
        encoded = table.text(header).dictionary_encode()
        text = encoded.dictionary
    rows, distinct = to_numpy(encoded.indices).astype(np.int64), text.to_pylist()
    # A fast path for ids and codes, which can be as many as the rows and only need lower-casing.
    if not is_cased and not matches(text, _NEEDS_NORMALISING).any():
        lowered = pc.ascii_lower(text)
        if lowered.equals(text) or len(lowered.unique()) == len(text):
            return Categories(rows, lowered.to_pylist(), distinct, np.bincount(rows))
    if pa.types.is_decimal(cells.type):
        distinct = [re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", cell) for cell in distinct]
    spellings = [display_form(cell) for cell in distinct]
    values = [comparison_key(each, is_cased) for each in spellings]
    counts: Counter[str] = Counter()
    for each, count in zip(spellings, np.bincount(rows).tolist(), strict=True):
        counts[each] += count
    commonest: dict[str, str] = {}
    for value, each in zip(values, spellings, strict=True):
        best = commonest.setdefault(value, each)
        if (counts[each], each) > (counts[best], best):
            commonest[value] = each
    code_of = {value: code for code, value in enumerate(commonest)}
    codes = np.array([code_of[value] for value in values], np.int64)[rows]
    return Categories(codes, list(commonest), list(commonest.values()), np.bincount(codes))


def display_form(cell: str) -> str:
    """The cell as it is shown to the user: 7.0 becomes 7, and 2,5 becomes 2.5."""
    cell = clean_text(cell)
    if (number := _FRACTION.fullmatch(cell)) and not _MAY_BE_THOUSANDS.fullmatch(cell):
        return number[1] if not number[2].strip("0") else f"{number[1]}.{number[2]}"
    return cell


def comparison_key(written: str, is_cased: bool = False) -> str:
    """The form in which a spelling is compared, and stored in a model."""
    if "," in written and _MAY_BE_THOUSANDS.fullmatch(written):
        return written.replace(",", ".")
    normalised = written.lower() if written.isascii() else normalise_text(written)
    if is_cased and normalised not in MISSING_MARKERS and normalised not in BOOLEAN_DIGITS:
        return written
    return BOOLEAN_DIGITS.get(normalised, normalised)


def class_key(name: str, is_cased: bool = False) -> str:
    return comparison_key(display_form(name), is_cased)


def differ_in_case(names: Sequence[str]) -> bool:
    return len(set(map(class_key, names))) < len({class_key(name, True) for name in names})


def find_class(name: str, classes: Sequence[str]) -> int | None:
    """Its index. A class may be spelt as a file may spell it: in any letter case, or 1.0 for 1."""
    if name in classes:
        return classes.index(name)
    return {class_key(known): number for number, known in enumerate(classes)}.get(class_key(name))
