"""What a user can say about the columns, as flags, arguments or keys of a task's `domains`."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from kccadaml.core.errors import ONE_LABEL, option
from kccadaml.core.settings import Names, NonNegativeInt, Options

COLUMN_OPTIONS = ("text", "category", "number", "date", "image", "ignore")  # each lists columns


class TableOptions(Options):
    label: Annotated[str, Field(min_length=1)]
    label_kind: Literal["classes", "number"] | None = None
    id: str | None = None
    domain: str | None = None  # a column that tells several domains in one file apart
    target_domain: str | None = None  # its value on the target's rows, where one file holds all
    group: str | None = None  # names each row's entity, which stays in one fold
    time: str | None = None  # orders the rows, so that folds test on later ones
    site: str | None = None  # names each row's hospital or store, which gets its own figures
    by: str | None = None  # the evidence is also given for each of its values
    text: Names = Field(default=[])
    category: Names = Field(default=[])
    number: Names = Field(default=[])
    date: Names = Field(default=[])
    image: Names = Field(default=[])
    ignore: Names = Field(default=[])
    old_scores: Names = Field(default=[])  # the columns that hold an old model's predictions
    old_model: str | None = None  # the path of a model file to update
    encoder: str | None = None
    image_encoder: str | None = None
    fine_tune: bool = False
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    no_header: bool = False
    min_count: NonNegativeInt = 1
    max_terms: Annotated[int, Field(ge=1)] = 100_000
    word_pairs: bool = True
    # In the pipeline only.
    labelled: NonNegativeInt | None = (
        None  # keep this many target labels a split, and hide the rest
    )
    source_files: Names = Field(default=[])  # where `source` is a folder of several
    target_files: Names = Field(default=[])

    @property
    def named_columns(self) -> list[str]:
        lists = (getattr(self, kind) for kind in (*COLUMN_OPTIONS, "old_scores"))
        roles = (self.label, self.id, self.domain, self.group, self.time, self.site, self.by)
        return [*filter(None, roles), *(name for names in lists for name in names)]

    @field_validator("label", mode="before")
    @classmethod
    def _check_one_label(cls, label: object) -> object:
        if isinstance(label, list | tuple) and len(label) > 1:
            raise ValueError(ONE_LABEL)
        return label

    @model_validator(mode="after")
    def _check_one_old_model(self) -> Self:
        if self.old_scores and self.old_model:
            raise ValueError(f"Give {option('old_scores')} or {option('old_model')}, not both.")
        return self
