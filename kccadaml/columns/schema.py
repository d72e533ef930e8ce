"""How a table's columns become features. The model file stores it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from kccadaml.columns.column import Column
from kccadaml.columns.matrix import MatrixColumns
from kccadaml.columns.old_model import OldModel
from kccadaml.columns.site import SiteColumn
from kccadaml.columns.tuned import TunedColumns
from kccadaml.core.arrays import Array, Matrix, append_columns, as_dense
from kccadaml.core.problem import Role, ScoreFeatures
from kccadaml.core.sites import SiteFeature
from kccadaml.io.table import ReadOptions, Table, listed, normalise_text
from kccadaml.values.fillers import find_fillers, without
from kccadaml.values.label_column import read_known_labels
from kccadaml.values.numbers import require_numbers

ROW_NUMBER = "row"  # the id of a table that has none
MAX_DENSE_FLAGS = 200


@dataclass(frozen=True)
class RowNames:
    """What tells a reader of predictions which row is which."""

    id_name: str
    ids: Sequence[str] | pa.Array
    images: dict[str, list[str]] = field(default_factory=dict)  # paths, by column


@dataclass(frozen=True)
class Schema:
    label: str
    classes: list[str] | None  # None for a number
    id: str | None
    columns: list[Column]
    unused: dict[str, str]  # column to reason
    read_options: ReadOptions = field(default_factory=ReadOptions)
    label_decimal_mark: str | None = None
    matrix: MatrixColumns | None = None  # in place of `columns`, after a fit on an array
    group: str | None = None
    time: str | None = None
    old_model: OldModel | None = None  # its scores follow the columns' features
    # If one file held all domains: the column that tells them apart, and the target's value.
    domain: str | None = None
    target_domain: str | None = None
    tuned: list[TunedColumns] = field(default_factory=list)  # their scores precede the old model's
    label_unit: str = ""
    label_fillers: list[float] = field(default_factory=list)  # they stand for "unlabelled"
    by: str | None = None  # its values are the segments of the fit's evidence

    @property
    def names(self) -> list[str]:
        return self.matrix.names if self.matrix else [column.name for column in self.columns]

    @property
    def headers(self) -> list[str]:
        old = self.old_model.headers if self.old_model else []
        return [self.label, *filter(None, [self.id, self.group]), *self.names, *old]

    @property
    def site(self) -> str | None:
        return next((c.name for c in self.columns if isinstance(c, SiteColumn)), None)

    @property
    def site_feature(self) -> SiteFeature | None:
        pairs = zip(self.columns, self.starts.tolist(), strict=False)
        return next((c.located(start) for c, start in pairs if isinstance(c, SiteColumn)), None)

    @property
    def is_by_site(self) -> bool:
        return self.by is not None and self.by == self.site

    @cached_property
    def widths(self) -> list[int]:
        return [len(column.features) for column in self.columns]

    @property
    def starts(self) -> Array:
        """The index of each column's first feature, and last the columns' number of features."""
        return np.cumsum([0, *self.widths])

    @cached_property
    def roles(self) -> Array:
        roles = [role for column in self.columns for _, role in column.features]
        old = [Role.OLD_SCORE] * (self.old_model.n_features if self.old_model else 0)
        tuned = [Role.TUNED_SCORE] * sum(part.n_features for part in self.tuned)
        return np.array([*(self.matrix.roles if self.matrix else roles), *tuned, *old], np.int64)

    @cached_property
    def watched(self) -> list[tuple[str, Array]]:
        """The inputs that later rows are checked in: each one's name, and its features' indices."""
        features = np.split(np.arange(self.starts[-1]), self.starts[1:-1])
        watched = list(zip((column.name for column in self.columns), features, strict=False))
        if (matrix := self.matrix) and matrix.is_watched:
            flags = len(matrix.fill) + np.arange(len(matrix.flagged))
            watched = [
                (name, np.r_[n, flags[matrix.flagged == n]]) for n, name in enumerate(matrix.names)
            ]
        if self.old_model and not self.old_model.is_model_file:
            watched.append(
                (self.old_model.headers[0], np.flatnonzero(self.roles == Role.OLD_SCORE))
            )
        return watched

    @property
    def tuned_scores(self) -> list[ScoreFeatures]:
        ends = self.starts[-1] + np.cumsum([part.n_features for part in self.tuned], dtype=int)
        return [
            part.score_features(self.classes, n_later_features=len(self.roles) - end)
            for part, end in zip(self.tuned, ends.tolist(), strict=True)
        ]

    def encode(self, data: Table | Matrix) -> tuple[Matrix, list[Array]]:
        """All features, and each `watched` column's summary. Only a `matrix` takes an array."""
        X, summaries = self.encode_columns(data)
        for part in self.tuned:
            X = append_columns(X, part.encode(data))
        if not self.old_model:
            return X, summaries
        scores = self.old_model.encode(data)
        return append_columns(X, scores), summaries + self.old_model.summaries(scores)

    def encode_columns(
        self, table: Table | Matrix, allow_absent: bool = False
    ) -> tuple[Matrix, list[Array]]:
        """The same without any model's scores. An absent column becomes zeros."""
        if self.matrix and not isinstance(table, Table):
            return self.matrix.encode(table), self.matrix.summaries(table)
        if not allow_absent:
            for name in self.names:
                table.column(name, "The model needs it: add it, with empty cells if unknown.")
        if self.matrix:
            X = np.stack([require_numbers(table, name) for name in self.names], axis=1)
            return self.encode_columns(X)
        blocks, summaries = [], []
        for column, width in zip(self.columns, self.widths, strict=True):
            encoded = column.encode(table) if column.name in table else None
            blocks.append(encoded.features if encoded else sparse.csr_matrix((len(table), width)))
            summaries.append(encoded.summary if encoded else np.full(len(table), np.nan))
        if Role.TERM in self.roles or np.sum(self.roles == Role.FLAG) > MAX_DENSE_FLAGS:
            return sparse.hstack(list(map(sparse.csr_matrix, blocks)), format="csr"), summaries
        dense = list(map(as_dense, blocks))
        return np.hstack(dense, dtype=np.float64), summaries

    def known_labels(self, table: Table) -> Array:
        """Class numbers or values, and NaN where there is none."""
        y = read_known_labels(
            table, self.label, self.classes, self.label_decimal_mark, self.label_unit
        )
        return y if self.classes else without(y, self.label_fillers + find_fillers(y))

    @property
    def id_name(self) -> str:
        return self.id or ROW_NUMBER

    def row_ids(self, table: Table) -> tuple[str, pa.Array]:
        """The id column's name and cells; row numbers from 1 if there is none."""
        if self.id is None or self.id not in table:
            return row_numbers(table.start, len(table))
        return self.id, table.text(self.id)

    def image_names(self, table: Table) -> dict[str, list[str]]:
        """The cells of each image column that holds paths."""
        names = [column.name for column in self.columns if column.kind == "image"]
        return {
            name: table.text(name).to_pylist()
            for name in names
            if name in table and table.cell_type(name) == "text"
        }

    def row_names(self, table: Table) -> RowNames:
        return RowNames(*self.row_ids(table), self.image_names(table))

    def describe(self) -> list[tuple[str, str]]:
        """What was inferred for each column."""
        label = f"{len(self.classes)} classes" if self.classes else "a number to predict"
        if self.label_unit:
            label += f", in {self.label_unit}"
        return [
            (self.label, f"label, {label}"),
            *([(self.id, "id, not a feature")] if self.id else []),
            *([(self.group, "group, whose rows stay in one fold")] if self.group else []),
            *([(self.time, "time, which orders the folds")] if self.time else []),
            *self._describe_old_model(),
            *((column.name, self._describe_column(column)) for column in self.columns),
            *((name, f"not used: {reason}") for name, reason in self.unused.items()),
        ]

    def _describe_column(self, column: Column) -> str:
        is_tuned = any(column.name in part.names for part in self.tuned)
        return f"{column.description}, frozen and fine-tuned" if is_tuned else column.description

    def _describe_old_model(self) -> list[tuple[str, str]]:
        old = self.old_model
        return [(name, old.description) for name in old.score_headers] if old else []

    def as_text(self, earlier: "Schema | None" = None) -> str:
        """`describe`, with alike columns on one line, and none that an `earlier` one read alike."""
        names: dict[str, list[str]] = {}
        before = {_without_counts(*each) for each in earlier.describe()} if earlier else set()
        for name, kind in self.describe():
            if _without_counts(name, kind) not in before:
                names.setdefault(kind, []).append(name)
        if not names:
            return "Columns: as in the old model."
        return "\n".join(
            [
                "Columns that have changed:" if earlier else "Columns:",
                *(f"  {listed(alike)}: {kind}" for kind, alike in names.items()),
            ]
        )


def _without_counts(name: str, kind: str) -> tuple[str, str]:
    """A month's rows have other numbers of values and terms. A new class is worth a line."""
    return normalise_text(name), re.sub(r", [\d,]+ (values|terms)", "", kind)


def row_numbers(start: int, count: int) -> tuple[str, pa.Array]:
    """The name and the cells of an id that counts from 1, after `start` earlier rows."""
    return ROW_NUMBER, pa.array(start + 1 + np.arange(count)).cast(pa.large_string())
