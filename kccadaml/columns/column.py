"""What every kind of column offers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from kccadaml.arrays import Array, Matrix
from kccadaml.columns.options import TableOptions
from kccadaml.problem import Role
from kccadaml.tables.table import Table, fold

MOSTLY = 0.8  # of a column's cells, to settle its kind
ID_LIKE = "looks like an id; to use it, state its kind"
EMPTY, CONSTANT, IGNORED = "empty", "constant", "ignored as asked"
_ID_NAME = re.compile(
    r"(^|[\W_])(id|uu?id|guid|key|index|no|nr|num|number|ref)($|[\W_])|^row$|编号|序号"
)


@dataclass(frozen=True)
class RawColumn:
    """One column in every table that has it: the sources, then the target."""

    header: str
    tables: Sequence[Table]
    options: TableOptions
    stated: bool  # whether the user gave its kind

    @property
    def named_as_id(self) -> bool:
        return bool(_ID_NAME.search(fold(self.header))) or self.header.endswith(("ID", "Id"))

    def typed(self, form: str) -> bool:
        return any(table.form(self.header) == form for table in self.tables)


@dataclass(frozen=True)
class Encoded:
    """`signal` sums each cell up for the checks: NaN in a gap, else alike where cells are.

    Unless the column is `continuous`, a negative one means a value that the model does not know.
    """

    features: Matrix
    signal: Array


@dataclass(frozen=True)
class Column(ABC):
    """A fitted encoder. Its fields are plain values and arrays, which the model file stores."""

    name: str
    weight: float  # multiplies its features

    kind: ClassVar[str]  # the option that states it, and its name in the model file
    continuous: ClassVar[bool] = False
    unit_length: ClassVar[bool] = False  # many features that weigh one in all, as a text's do

    @classmethod
    @abstractmethod
    def claims(cls, cells: RawColumn) -> bool:
        """Whether a column of no stated kind is of this one."""

    @classmethod
    @abstractmethod
    def fit(cls, cells: RawColumn) -> Self | str:
        """The encoder, or why the column is not used."""

    @abstractmethod
    def encode(self, table: Table) -> Encoded: ...

    @property
    @abstractmethod
    def features(self) -> list[tuple[str, Role]]:
        """Each feature's name and role."""

    @property
    def description(self) -> str:
        return self.kind
