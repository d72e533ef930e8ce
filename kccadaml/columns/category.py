"""Categories, one-hot encoded. A value needs three rows to become a level."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import sparse

from kccadaml.columns.column import CONSTANT, EMPTY, ID_LIKE, RARE, Column, Encoded, RawColumn
from kccadaml.core.arrays import Array
from kccadaml.core.centroids import MIN_SHARED_ROWS
from kccadaml.core.problem import Role
from kccadaml.io.cells import MOSTLY
from kccadaml.io.table import Table
from kccadaml.values.categories import (
    MISSING_MARKERS,
    Categories,
    read_alike,
    read_categories,
    uses_case,
)

MAX_LEVELS = 1000

log = logging.getLogger(__name__)


def unusual_spellings(columns: Sequence[Categories], levels: Sequence[str]) -> list[str]:
    kept = set(levels)
    pairs = (pair for c in columns for pair in zip(c.values, c.spellings, strict=True))
    return sorted({cell for key, cell in pairs if key in kept and not cell.isascii()})


@dataclass(frozen=True)
class CategoryColumn(Column):
    levels: list[str]
    # How the fit's files wrote the levels that are not ASCII, which an ONNX graph cannot fold.
    spellings: list[str] = field(default_factory=list)
    is_cased: bool = False  # whether letter case tells its values apart

    kind = "category"

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        return True

    @classmethod
    def fit(cls, raw: RawColumn) -> Self | str:
        parts: list[Counter[str]] = []
        columns = read_alike(raw.tables, raw.header, is_cased := uses_case(raw.tables, raw.header))
        for found in columns:
            counts = Counter[str]()
            for value, count in zip(found.values, found.counts, strict=True):
                counts["" if value in MISSING_MARKERS else value] += int(count)
            if counts.keys() - {""}:
                parts.append(counts)
        if not parts:
            return EMPTY
        counts = sum(parts, Counter())
        # Distinct values are counted within each file, since two exports may well use the same ids.
        distinct = sum(len(part.keys() - {""}) for part in parts) / (counts.total() - counts[""])
        if (
            not raw.kind_is_stated
            and len(counts) > 2
            and distinct > (0.45 if raw.named_as_id else 0.9)
        ):
            return ID_LIKE
        commonest = sorted(counts, key=lambda value: (-counts[value], value))[:MAX_LEVELS]
        levels = sorted(value for value in commonest if counts[value] >= MIN_SHARED_ROWS)
        if len(counts) < 2:
            return CONSTANT
        if not levels:
            return RARE
        new = sum(count for value, count in parts[-1].items() if value not in parts[0])
        if new > MOSTLY * parts[-1].total():
            log.warning("Column %r has other values in each file. Were they renamed?", raw.header)
        return cls(raw.header, 1.0, levels, unusual_spellings(columns, levels), is_cased)

    def encode(self, table: Table) -> Encoded:
        found, is_missing = self.levels_of(table)
        known = found >= 0
        parts = np.full(known.sum(), self.weight), found[known], np.r_[0, np.cumsum(known)]
        flags = sparse.csr_matrix(parts, shape=(len(table), len(self.levels)))
        return Encoded(flags, np.where(is_missing, np.nan, found))

    def levels_of(self, table: Table) -> tuple[Array, Array]:
        """Each row's level or -1, and whether its value is missing."""
        cells = read_categories(table, self.name, self.is_cased)
        is_missing = cells.positions(sorted(MISSING_MARKERS)) >= 0
        return self.level_indices(cells.positions(self.levels), is_missing), is_missing

    def level_indices(self, spelt_as: Array, is_missing: Array) -> Array:
        """Each row's level, or -1. All spellings of a missing value share the empty level."""
        empty_level = self.levels.index("") if "" in self.levels else -1
        # An earlier release's model can have a level for one, such as #DIV/0!.
        return np.where(is_missing & (spelt_as < 0), empty_level, spelt_as)

    @property
    def features(self) -> list[tuple[str, Role]]:
        return [(f"{self.name}: {level or '(empty)'}", Role.FLAG) for level in self.levels]

    @property
    def description(self) -> str:
        return f"category, {len(self.levels):,} values"
