"""Numbers: standardised and imputed, and a flag for a missing value."""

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
    fill: float  # replaces a missing value
    centre: float
    deviation: float = 1.0
    flags_missing: bool = False
    low: float = -LARGEST  # outliers are clipped to these bounds
    high: float = LARGEST
    decimal_mark: str | None = None  # the decimal mark, for a later file that does not show one

    kind = "number"
    continuous = True

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        if raw.has_cell_type("category") or raw.has_cell_type("date") or _are_codes(raw):
            return False
        numbers = [read_numbers(table, raw.header) for table in raw.tables]
        readable = sum(part.readable_count for part in numbers)
        unreadable = sum(int(part.unreadable.sum()) for part in numbers)
        if readable <= MOSTLY * (readable + unreadable):
            return False
        return unreadable < 2 or not _are_binned_values(raw)  # one is a typo

    @classmethod
    def fit(cls, raw: RawColumn) -> Self | str:
        header, others = raw.header, ", ".join(map(option, ("id", "category", "ignore")))
        remedy = f"Correct or empty it, or give the column one of {others}."
        parts = [require_numbers(table, header, remedy) for table in raw.tables]
        present = [part[~np.isnan(part)] for part in parts]
        values = np.sort(np.concatenate(present))
        n_missing = sum(
            len(part) - len(known) for part, known in zip(parts, present, strict=True) if len(known)
        )
        if not len(values):
            return EMPTY
        if not raw.kind_is_stated and values[0] == values[-1] and not n_missing:
            return CONSTANT
        if not raw.kind_is_stated and all(
            _looks_like_row_ids(raw, part) for part in present if len(part)
        ):
            return ID_LIKE
        starts = np.cumsum([0, *map(len, parts)])

        def locate(cell: int) -> str:
            number = int(np.searchsorted(starts, cell, "right")) - 1
            return raw.tables[number].cell_location(cell - starts[number], header)

        low, high = inlier_range(parts, locate)
        values = np.clip(values, low, high)
        marks = (read_numbers(table, header).decimal_mark for table in reversed(raw.tables))
        return cls(
            header,
            1.0,
            float(np.median(values)),
            float(values.mean()),
            float(values.std()) or 1.0,
            n_missing > 1,
            low,
            high,
            next(filter(None, marks), None),
        )

    def encode(self, table: Table) -> Encoded:
        values = require_numbers(table, self.name, decimal_mark=self.decimal_mark)
        is_missing = np.isnan(values)
        filled = np.clip(np.where(is_missing, self.fill, values), self.low, self.high)
        features = [(filled - self.centre) * (self.weight / self.deviation)]
        if self.flags_missing:
            features.append(is_missing * self.weight)
        return Encoded(np.stack(features, axis=1), values)

    @property
    def features(self) -> list[tuple[str, Role]]:
        features = [(self.name, Role.NUMBER)]
        if self.flags_missing:
            features.append((f"{self.name}: (empty)", Role.FLAG))
        return features

    @property
    def units(self) -> Array:
        units = super().units
        units[:, 0] = self.deviation / self.weight, self.centre
        return units


def _are_binned_values(raw: RawColumn) -> bool:
    """A few values that repeat, such as 0, 1, 2 and 3+."""
    values = {v for table in raw.tables for v in read_categories(table, raw.header).values}
    return len(values) <= min(MAX_BANDS, sum(map(len, raw.tables)) / ROWS_PER_BAND)


def _are_codes(raw: RawColumn) -> bool:
    """Whole numbers with leading zeros, such as postcodes."""
    for table in raw.tables:
        if table.cell_type(raw.header) == "text":
            text = table.text(raw.header)
            padded = pc.sum(pc.match_substring_regex(text, LEADING_ZERO)).as_py() or 0
            if padded > 1 and not pc.any(pc.match_substring_regex(text, r"\d[.,]\d")).as_py():
                return True
    return False


def _looks_like_row_ids(raw: RawColumn, values: Array) -> bool:
    """Whole numbers that do not repeat, and are named like an id or are nearly consecutive."""
    if (values != np.round(values)).any() or len(np.unique(values)) < 0.95 * len(values):
        return False
    consecutive = len(values) >= 10 and np.median(np.diff(np.sort(values))) <= 2
    # Measurements this dense would sometimes repeat.
    never_repeat = len(np.unique(values)) > 0.99 * len(values)
    return bool(raw.named_as_id or (consecutive and never_repeat))
