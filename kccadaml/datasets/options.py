"""The options under `domains` in params.yaml, for a task on a public data set."""

from typing import Annotated, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from kccadaml.core.errors import InputError
from kccadaml.core.settings import Names, NonNegativeInt, Options, as_list

Count: TypeAlias = Annotated[int, Field(ge=1)]


class NewsgroupOptions(Options):
    source_groups: Names
    target_groups: Names
    labelled: NonNegativeInt = 150
    min_count: NonNegativeInt = 30
    max_terms: Count = 100_000

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        groups = [*self.source_groups, *self.target_groups]
        if not 2 <= len(self.source_groups) == len(self.target_groups):
            raise InputError(
                "source_groups and target_groups need one group per class, two or more."
            )
        if len(set(groups)) < len(groups):
            raise InputError("A group is named twice in source_groups and target_groups.")
        return self


class MnistOptions(Options):
    classes: Annotated[list[Annotated[int, Field(ge=0, le=9)]], BeforeValidator(as_list)] = Field(
        default=[3, 8]
    )
    rows: Count = 800
    source_rows: Annotated[int, Field(ge=2)] = 375
    bias_columns: Count = 375
    labelled: NonNegativeInt = 100

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if len(set(self.classes)) < 2:
            raise InputError(f"classes must list two or more digits, not {self.classes!r}.")
        if self.rows <= self.source_rows:
            raise InputError("rows must be more than source_rows, to leave a target.")
        return self


class DermatologyOptions(Options):
    rows_per_feature: Count = 10
    labelled: NonNegativeInt = 30


class RealTableOptions(Options):
    table: str
    labelled: NonNegativeInt = 50


PublicOptions: TypeAlias = NewsgroupOptions | MnistOptions | DermatologyOptions | RealTableOptions
DATASET_OPTIONS: dict[str, type[PublicOptions]] = {
    "newsgroups": NewsgroupOptions,
    "mnist": MnistOptions,
    "dermatology": DermatologyOptions,
    "uci": RealTableOptions,
    "islp": RealTableOptions,
    "wooldridge": RealTableOptions,
}
