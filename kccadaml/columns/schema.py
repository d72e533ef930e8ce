"""How a table's columns become features. The model file stores it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from kccadaml.arrays import Array, Matrix, as_dense
from kccadaml.columns.column import Column
from kccadaml.columns.matrix import MatrixColumns
from kccadaml.problem import Role
from kccadaml.tables.labels import read_known_labels
from kccadaml.tables.numbers import require_numbers
from kccadaml.tables.table import ReadOptions, Table

ROW_NUMBER = "row"  # the id of a table that has none
NAMES_PER_LINE = 20
MAX_DENSE_FLAGS = 200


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

    @property
    def names(self) -> list[str]:
        return self.matrix.names if self.matrix else [column.name for column in self.columns]

    @property
    def headers(self) -> list[str]:
        return [self.label, *filter(None, [self.id, self.group]), *self.names]

    @cached_property
    def widths(self) -> list[int]:
        return [len(column.features) for column in self.columns]

    @property
    def starts(self) -> Array:
        """The index of each column's first feature, and last the number of features."""
        return np.cumsum([0, *self.widths])

    @cached_property
    def roles(self) -> Array:
        if self.matrix:
            return self.matrix.roles
        return np.array([role for column in self.columns for _, role in column.features], np.int64)

    def encode(self, table: Table, allow_absent: bool = False) -> tuple[Matrix, list[Array]]:
        """The features, and each column's `Encoded.summary`. An absent column becomes zeros."""
        if not allow_absent:
            for name in self.names:
                table.column(name, "The model needs it: add it, with empty cells if unknown.")
        if self.matrix:
            X = np.stack([require_numbers(table, name) for name in self.names], axis=1)
            return self.matrix.encode(X), []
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
        return read_known_labels(table, self.label, self.classes, self.label_decimal_mark)

    @property
    def id_name(self) -> str:
        return self.id or ROW_NUMBER

    def row_ids(self, table: Table) -> tuple[str, list[str]]:
        """The id column's name and cells; row numbers from 1 if there is none."""
        if self.id is None or self.id not in table:
            return ROW_NUMBER, list(map(str, range(table.start + 1, table.start + len(table) + 1)))
        return self.id, table.text(self.id).to_pylist()

    def describe(self) -> list[tuple[str, str]]:
        """What was inferred for each column."""
        label = f"{len(self.classes)} classes" if self.classes else "a number to predict"
        return [
            (self.label, f"label, {label}"),
            *([(self.id, "id, not a feature")] if self.id else []),
            *([(self.group, "group, whose rows stay in one fold")] if self.group else []),
            *([(self.time, "time, which orders the folds")] if self.time else []),
            *((column.name, column.description) for column in self.columns),
            *((name, f"not used: {reason}") for name, reason in self.unused.items()),
        ]

    def as_text(self) -> str:
        """`describe`, with columns that are alike on one line."""
        names: dict[str, list[str]] = {}
        for name, kind in self.describe():
            names.setdefault(kind, []).append(name)
        return "\n".join(
            ["Columns:", *(f"  {listed(alike)}: {kind}" for kind, alike in names.items())]
        )


def listed(names: Sequence[str], limit: int = NAMES_PER_LINE) -> str:
    shown = ", ".join(names[:limit])
    if len(names) <= limit:
        return shown
    return f"{shown} and {len(names) - limit:,} more"
