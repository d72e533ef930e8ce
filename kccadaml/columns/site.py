"""The column that names each row's site. See `core/sites.py`."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from kccadaml.columns.category import CategoryColumn, unusual_spellings
from kccadaml.columns.column import RARE, Encoded, RawColumn
from kccadaml.core.centroids import MIN_SHARED_ROWS
from kccadaml.core.errors import InputError, option
from kccadaml.core.problem import Role
from kccadaml.core.sites import CODE_UNIT, MAX_SITES, SiteFeature
from kccadaml.io.table import Table
from kccadaml.values.categories import MISSING_MARKERS, read_alike, uses_case


@dataclass(frozen=True)
class SiteColumn(CategoryColumn):
    """An empty cell is of no known site."""

    kind = "site"

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        return False

    @classmethod
    def fit(cls, raw: RawColumn) -> Self:
        is_cased, counts = uses_case(raw.tables, raw.header), Counter[str]()
        columns = read_alike(raw.tables, raw.header, is_cased)
        for found in columns:
            counts.update(dict(zip(found.values, found.counts.tolist(), strict=True)))
        names = sorted(counts.keys() - MISSING_MARKERS)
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
        return cls(raw.header, 1.0, levels, unusual_spellings(columns, levels), is_cased)

    def located(self, index: int) -> SiteFeature:
        return SiteFeature(index, len(self.levels), self.weight * CODE_UNIT)

    def encode(self, table: Table) -> Encoded:
        found, is_missing = self.levels_of(table)
        codes = (found[:, None] + 1) * (self.weight * CODE_UNIT)
        return Encoded(codes, np.where(is_missing, np.nan, found))

    @property
    def features(self) -> list[tuple[str, Role]]:
        return [(self.name, Role.SITE)]

    @property
    def description(self) -> str:
        return f"site, {len(self.levels):,} values"
