"""The column that names each row's site. See `core/sites.py`."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from kccadaml.columns.category import CategoryColumn, unusual_spellings
from kccadaml.columns.column import RARE, Encoded, RawColumn
from kccadaml.core.centroids import MIN_SHARED_ROWS
from kccadaml.core.errors import InputError, option
from kccadaml.core.problem import Role
from kccadaml.core.sites import CODE_UNIT, MAX_SITES, SiteFeatures
from kccadaml.io.table import Table
from kccadaml.values.categories import MISSING_MARKERS, read_categories

MAX_FLAGS = 32


@dataclass(frozen=True)
class SiteColumn(CategoryColumn):
    """Its levels are in order of size. An empty cell is of no known site."""

    kind = "site"

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        return False

    @classmethod
    def fit(cls, raw: RawColumn) -> Self:
        columns, counts = (
            [read_categories(table, raw.header) for table in raw.tables],
            Counter[str](),
        )
        for found in columns:
            counts.update(dict(zip(found.values, found.counts.tolist(), strict=True)))
        names = sorted(counts.keys() - MISSING_MARKERS, key=lambda name: (-counts[name], name))
        if len(names) > MAX_SITES:
            raise InputError(
                f"Column {raw.header!r} names {len(names):,} sites, beyond the limit of "
                f"{MAX_SITES:,}. Merge small ones, or fit each region apart. If they are entities, "
                f"such as patients, use {option('group')}."
            )
        if not (levels := [name for name in names if counts[name] >= MIN_SHARED_ROWS]):
            raise InputError(
                f"Column {raw.header!r} names no site: {RARE}. Check {option('site')}."
            )
        return cls(raw.header, 1.0, levels, unusual_spellings(columns, levels))

    @property
    def n_flags(self) -> int:
        return min(len(self.levels), MAX_FLAGS)

    def located(self, start: int) -> SiteFeatures:
        return SiteFeatures(start, self.n_flags, len(self.levels), self.weight * CODE_UNIT)

    def encode(self, table: Table) -> Encoded:
        found = super().encode(table)
        codes = sparse.csr_matrix(np.nan_to_num(found.summary + 1)[:, None] * CODE_UNIT)
        features = sparse.hstack([codes * self.weight, found.features[:, : self.n_flags]], "csr")
        return Encoded(features, found.summary)

    @property
    def features(self) -> list[tuple[str, Role]]:
        flags = [(f"{self.name}: {level}", Role.FLAG) for level in self.levels[: self.n_flags]]
        return [(self.name, Role.SITE), *flags]

    @property
    def description(self) -> str:
        return f"site, {len(self.levels):,} values"
