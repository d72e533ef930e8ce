"""The interface of a column's encoder. There is one subclass for each kind of column."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from kccadaml.columns.identifiers import is_id_name, is_surely_id
from kccadaml.columns.options import TableOptions
from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.centroids import MIN_SHARED_ROWS
from kccadaml.core.problem import Role
from kccadaml.io.table import Table
from kccadaml.values.numbers import Numbers, read_numbers

ID_LIKE = "looks like an id; to use it, state its kind"
RARE = f"no value is on {MIN_SHARED_ROWS} rows"
EMPTY, CONSTANT, IGNORED = "empty", "constant", "ignored as asked"


@dataclass(frozen=True)
class RawColumn:
    """One column in every table that has it: the sources, then the target."""

    header: str
    tables: Sequence[Table]
    options: TableOptions
    kind_is_stated: bool  # whether the user gave its kind
    is_labelled: Array | None = None  # each of the target's rows

    @property
    def named_as_id(self) -> bool:
        return is_id_name(self.header) or is_surely_id(self.tables[0], self.header)

    @cached_property
    def plain_numbers(self) -> list[Numbers]:
        """Each table's cells, read as numbers with no unit."""
        return [read_numbers(table, self.header, ".") for table in self.tables]

    @property
    def n_not_plain(self) -> int:
        return sum(int(part.unreadable.sum()) for part in self.plain_numbers)

    def has_cell_type(self, cell_type: str) -> bool:
        """Whether any of the files gave it this type."""
        return any(table.cell_type(self.header) == cell_type for table in self.tables)


@dataclass(frozen=True)
class Encoded:
    """A column's features, and one number for each cell, which the checks in `checks.py` use.

    That `summary` is NaN for a missing value, and equal for equal cells. Unless the column is
    `continuous`, it is negative for a value that the model does not know.
    """

    features: Matrix
    summary: Array


@dataclass(frozen=True)
class Column(ABC):
    """A fitted encoder. Its fields are plain values and arrays, which the model file stores."""

    name: str
    weight: float  # multiplies its features

    kind: ClassVar[str]  # the option that states it
    continuous: ClassVar[bool] = False
    is_unit_vector: ClassVar[bool] = False  # whether a row's features have a norm of one

    @classmethod
    @abstractmethod
    def recognises(cls, raw: RawColumn) -> bool:
        """Whether a column whose kind the user did not state looks like this kind."""

    @classmethod
    @abstractmethod
    def fit(cls, raw: RawColumn) -> Self | str:
        """The fitted encoder, or the reason that the column is not used."""

    @abstractmethod
    def encode(self, table: Table) -> Encoded: ...

    @property
    @abstractmethod
    def features(self) -> list[tuple[str, Role]]:
        """Each feature's name and role."""

    @property
    def units(self) -> Array:
        """(2, features): the factor and the offset that turn each feature back into its value."""
        return np.repeat([[1 / self.weight], [0.0]], len(self.features), axis=1)

    @property
    def description(self) -> str:
        return self.kind
