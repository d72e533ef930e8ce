"""Labels and categories, compared without regard to case, spaces or a trailing .0."""

import re
from collections import Counter

import numpy as np

from kccadaml.tables.table import Table, fold, tidy
from kccadaml.arrays import Array

UNKNOWN = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "?"))
TRUTHS = {"true": "1", "false": "0"}  # tools save one column both ways


def spelling(cell: str) -> str:
    cell = tidy(cell)
    if number := re.fullmatch(r"([-+]?\d+)[.,](\d+)", cell):
        return number[1] if not number[2].strip("0") else f"{number[1]}.{number[2]}"
    return cell


def read_categories(table: Table, header: str) -> tuple[Array, dict[str, str]]:
    """Each row's folded value, and the commonest spelling of each value."""
    encoded = table.text(header).dictionary_encode()
    indices = encoded.indices.to_numpy()
    spellings = [spelling(cell) for cell in encoded.dictionary.to_pylist()]
    counts: Counter[str] = Counter()
    for written, count in zip(spellings, np.bincount(indices).tolist(), strict=True):
        counts[written] += count
    rarest_first = sorted(counts, key=lambda written: (counts[written], written))
    values = np.array([_value(written) for written in spellings], dtype=object)[indices]
    return values, {_value(written): written for written in rarest_first}


def _value(written: str) -> str:
    folded = fold(written)
    return TRUTHS.get(folded, folded)


def positions(values: Array, levels: list[str]) -> Array:
    """Each value's place in `levels`, or -1."""
    place = {level: number for number, level in enumerate(levels)}
    return np.array([place.get(value, -1) for value in values], dtype=np.int64)
