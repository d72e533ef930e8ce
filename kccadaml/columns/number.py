"""Numbers: the value, and a flag for a gap."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc

from kccadaml.arrays import Array
from kccadaml.columns.column import CONSTANT, EMPTY, ID_LIKE, MOSTLY, Column, Encoded, RawColumn
from kccadaml.columns.outliers import LARGEST, inlier_range
from kccadaml.errors import option
from kccadaml.problem import Role
from kccadaml.tables.categories import read_categories
from kccadaml.tables.numbers import read_numbers, require_numbers
from kccadaml.tables.table import Table

LEADING_ZERO = r"^0\d+$"
MAX_BANDS, ROWS_PER_BAND = 15, 5


@dataclass(frozen=True)
class NumberColumn(Column):
    fill: float  # stands in for a gap
    centre: float
    deviation: float = 1.0
    gaps: bool = False
    low: float = -LARGEST
    high: float = LARGEST
    mark: str | None = None  # the decimal mark, for a later file that does not show its own

    kind = "number"
    continuous = True

    @classmethod
    def claims(cls, cells: RawColumn) -> bool:
        if cells.typed("category") or cells.typed("date") or _are_codes(cells):
            return False
        numbers = [read_numbers(table, cells.header) for table in cells.tables]
        readable = sum(part.readable_count for part in numbers)
        unreadable = sum(int(part.unreadable.sum()) for part in numbers)
        if readable <= MOSTLY * (readable + unreadable):
            return False
        return unreadable < 2 or not _are_bands(cells)  # a lone bad cell is a typo, to be named

    @classmethod
    def fit(cls, cells: RawColumn) -> Self | str:
        header, others = cells.header, ", ".join(map(option, ("id", "category", "ignore")))
        remedy = f"Correct or empty it, or give the column one of {others}."
        parts = [require_numbers(table, header, remedy) for table in cells.tables]
        present = [part[~np.isnan(part)] for part in parts]
        values = np.sort(np.concatenate(present))
        gaps = sum(
            len(all_) - len(own) for all_, own in zip(parts, present, strict=True) if len(own)
        )
        if not len(values):
            return EMPTY
        if not cells.stated and values[0] == values[-1] and not gaps:
            return CONSTANT
        if not cells.stated and all(_counts_rows(cells, part) for part in present if len(part)):
            return ID_LIKE
        starts = np.cumsum([0, *map(len, parts)])

        def place(cell: int) -> str:
            number = int(np.searchsorted(starts, cell, "right")) - 1
            return cells.tables[number].place(cell - starts[number], header)

        low, high = inlier_range(parts, place)
        values = np.clip(values, low, high)
        marks = (read_numbers(table, header).mark for table in reversed(cells.tables))
        return cls(
            header,
            1.0,
            float(np.median(values)),
            float(values.mean()),
            float(values.std()) or 1.0,
            gaps > 1,
            low,
            high,
            next(filter(None, marks), None),
        )

    def encode(self, table: Table) -> Encoded:
        values = require_numbers(table, self.name, mark=self.mark)
        gap = np.isnan(values)
        filled = np.clip(np.where(gap, self.fill, values), self.low, self.high)
        features = [(filled - self.centre) * (self.weight / self.deviation)]
        if self.gaps:
            features.append(gap * self.weight)
        return Encoded(np.stack(features, axis=1), values)

    @property
    def features(self) -> list[tuple[str, Role]]:
        return [(self.name, Role.NUMBER), (f"{self.name}: (empty)", Role.FLAG)][: 1 + self.gaps]


def _are_bands(cells: RawColumn) -> bool:
    """A few values that repeat, such as 0, 1, 2 and 3+."""
    values = {v for table in cells.tables for v in read_categories(table, cells.header).values}
    return len(values) <= min(MAX_BANDS, sum(map(len, cells.tables)) / ROWS_PER_BAND)


def _are_codes(cells: RawColumn) -> bool:
    """Whole numbers with leading zeros, such as postcodes."""
    for table in cells.tables:
        if table.form(cells.header) == "text":
            text = table.text(cells.header)
            padded = pc.sum(pc.match_substring_regex(text, LEADING_ZERO)).as_py() or 0
            if padded > 1 and not pc.any(pc.match_substring_regex(text, r"\d[.,]\d")).as_py():
                return True
    return False


def _counts_rows(cells: RawColumn, values: Array) -> bool:
    """Whole numbers that do not repeat, and are named as ids are, or packed as a counter's."""
    if (values != np.round(values)).any() or len(np.unique(values)) < 0.95 * len(values):
        return False
    packed = len(values) >= 10 and np.median(np.diff(np.sort(values))) <= 2
    # Measurements packed this closely would now and then repeat.
    never_repeat = len(np.unique(values)) > 0.99 * len(values)
    return bool(cells.named_as_id or (packed and never_repeat))
