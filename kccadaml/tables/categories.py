"""Labels and categories, compared without regard to case, spaces or a trailing .0."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.arrays import Array
from kccadaml.tables.cells import as_text, matches, to_numpy
from kccadaml.tables.table import Table, clean_text, fold

UNKNOWN = frozenset(("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?"))
TRUTHS = {"true": "1", "false": "0"}  # tools save one column both ways
_NEEDS_TIDYING = r"[^ -~]|  |^[-+]?\d+[.,]\d+$|^(?i:true|false)$"
_FRACTION = re.compile(r"([-+]?\d+)[.,](\d+)")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Categories:
    codes: Array  # each row's place in `values`
    values: list[str]  # folded and distinct, with "" for an empty cell
    spellings: list[str]  # the commonest spelling of each value
    counts: Array

    def positions(self, levels: list[str]) -> Array:
        """Each row's place in `levels`, or -1."""
        place = {level: number for number, level in enumerate(levels)}
        # Where only one of 2 and 2.000 is a level, the other is taken for a way to write it.
        found = [
            place.get(value, place.get(value.removesuffix(".000"), place.get(value + ".000", -1)))
            for value in self.values
        ]
        return np.array(found, np.int64)[self.codes]


def read_categories(table: Table, header: str) -> Categories:
    cells = table.column(header)
    if pa.types.is_integer(cells.type):  # write out each number once, not once a row
        encoded = cells.dictionary_encode(null_encoding="encode")
        text = as_text(encoded.dictionary)
    else:
        encoded = table.text(header).dictionary_encode()
        text = encoded.dictionary
    rows, distinct = to_numpy(encoded.indices).astype(np.int64), text.to_pylist()
    # Ids and codes can be as many as the rows, and need only lose their capitals.
    if not matches(text, _NEEDS_TIDYING).any():
        lowered = pc.ascii_lower(text)
        if lowered.equals(text) or len(lowered.unique()) == len(text):
            return Categories(rows, lowered.to_pylist(), distinct, np.bincount(rows))
    if pa.types.is_decimal(cells.type):
        distinct = [re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", cell) for cell in distinct]
    written: dict[str, int] = {}
    spellings = [spelling(cell) for cell in distinct]
    for each, count in zip(spellings, np.bincount(rows).tolist(), strict=True):
        written[each] = written.get(each, 0) + count
    number: dict[str, int] = {}
    commonest: list[str] = []
    numbers = []
    for each in spellings:
        at = number.setdefault(value_of(each), len(number))
        numbers.append(at)
        if at == len(commonest):
            commonest.append(each)
        elif (written[each], each) > (written[commonest[at]], commonest[at]):
            commonest[at] = each
    codes = np.array(numbers, np.int64)[rows]
    return Categories(codes, list(number), commonest, np.bincount(codes))


def spelling(cell: str) -> str:
    cell = clean_text(cell)
    if (number := _FRACTION.fullmatch(cell)) and not _MAY_BE_THOUSANDS.fullmatch(cell):
        return number[1] if not number[2].strip("0") else f"{number[1]}.{number[2]}"
    return cell


def value_of(written: str) -> str:
    """The form in which a spelling is compared, and stored in a model."""
    if "," in written and _MAY_BE_THOUSANDS.fullmatch(written):
        return written.replace(",", ".")
    folded = written.lower() if written.isascii() else fold(written)
    return TRUTHS.get(folded, folded)
