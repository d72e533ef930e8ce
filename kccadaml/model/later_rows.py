"""Read the files that `evaluate` is given, as blocks of rows with their labels and predictions."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Protocol

import numpy as np

from kccadaml.columns.schema import Schema
from kccadaml.core.arrays import Array, Matrix, row_blocks
from kccadaml.core.bloom import ChanceMatches
from kccadaml.core.draws import SUGGESTED
from kccadaml.core.errors import InputError, option
from kccadaml.evidence.by_segment import Guesser
from kccadaml.io.frames import NAME
from kccadaml.io.table import ReadOptions, Table
from kccadaml.model.harm import WatchedModel, with_earlier_features
from kccadaml.model.inputs import given_tables
from kccadaml.task.further_labels import merge_labels, read_marks
from kccadaml.values.categories import read_categories

log = logging.getLogger(__name__)


class EvaluatedModel(WatchedModel, Protocol):
    @property
    def chance_matches(self) -> ChanceMatches: ...

    @property
    def block_rows(self) -> int: ...

    @property
    def guesser(self) -> Guesser: ...

    @property
    def positive_number(self) -> int | None: ...

    def outputs_for_features(self, X: Matrix) -> Array: ...

    def matches_seen(self, data: Table | Matrix, X: Matrix) -> Array: ...

    def read_label_files(self, labels: Sequence[Any]) -> list[Table]: ...


@dataclass(frozen=True)
class Request:
    """Each of the `files` and further `labels` is a path or a frame."""

    files: Sequence[Any]
    labels: Sequence[Any]
    by: str | None
    read_options: ReadOptions
    model_path: str | None = None  # for the commands that a decision names


@dataclass(frozen=True)
class LabelledBlock:
    """Some of a file's rows."""

    file: str
    table: Table
    y: Array  # NaN where unknown
    marks: Array  # from `suggest`
    new_classes: Array  # the label as it is spelt, where the model has no such class; else ""


@dataclass(frozen=True)
class ScoredBlock:
    rows: LabelledBlock
    X: Matrix  # `with_earlier_features`
    summaries: list[Array]
    outputs: Array
    matches: Array  # with the rows that the model learned from: see `SeenRows.matches`


def score_block(model: EvaluatedModel, rows: LabelledBlock) -> ScoredBlock:
    X, summaries = model.schema.encode(rows.table)
    outputs, matches = model.outputs_for_features(X), model.matches_seen(rows.table, X)
    watched = with_earlier_features(model, rows.table, X)
    return ScoredBlock(rows, watched, summaries, outputs, matches)


def file_names(files: Sequence[Any]) -> list[str]:
    """A frame is named by its place."""
    frames = [NAME] if len(files) == 1 else [f"table {n + 1}" for n in range(len(files))]
    pairs = zip(files, frames, strict=True)
    return [str(data) if isinstance(data, str | os.PathLike) else name for data, name in pairs]


def with_labels_apart(model: EvaluatedModel, asked: Request) -> Request:
    """As in a fit, a file from `suggest` is known by its extra column, even among the others."""
    files, names = asked.files, file_names(asked.files)
    if not files:
        raise InputError("Give the rows to evaluate, as a frame or a path.")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{repeated[0]} is given twice. Give each file once.")
    if not isinstance(asked.by, str | None):
        raise InputError(f"{option('by')} takes one column's name. Join several into one column.")
    firsts = (next(given_tables(data, model.schema, asked.read_options, 1)) for data in files)
    is_marked = np.array([SUGGESTED in table for table in firsts] if files[1:] else [False])
    if is_marked.all():
        return asked
    labels = [*asked.labels, *compress(files, is_marked)]
    return replace(asked, files=list(compress(files, ~is_marked)), labels=labels)


def read_blocks(
    model: EvaluatedModel, asked: Request, more_columns: Sequence[str]
) -> Iterator[LabelledBlock]:
    """Files are streamed, unless further labels must find their rows in them."""
    schema, further, unseen = model.schema, model.read_label_files(asked.labels), list[str]()
    ys = [_labels(schema, table, unseen) for table in further]
    n_classes, at_once = len(schema.classes or ()), None if further else model.block_rows
    for name, data in zip(file_names(asked.files), asked.files, strict=True):
        for table in given_tables(data, schema, asked.read_options, at_once, more_columns):
            spellings = unseen.copy()
            y, marks = _labels(schema, table, spellings), read_marks(table)
            if further:
                merged = merge_labels([table, *further], [y, *ys], schema.label, schema.id)
                (_, *further), (y, *ys), marks = merged.tables, merged.ys, merged.marks[0]
            new_classes = np.full(len(y), "", object)
            if n_classes and (is_new := y >= n_classes).any():
                new_classes[is_new] = np.array(spellings, object)[y[is_new].astype(int) - n_classes]
                y[is_new] = n_classes
            for rows in row_blocks(len(table), 1, model.block_rows):
                block = replace(table.take(rows), start=table.start + rows.start)
                yield LabelledBlock(name, block, y[rows], marks[rows], new_classes[rows])
    for table in further:
        log.warning(
            "%s labels of %s match no row, and are not used. A row must agree in its id, and in "
            "any other column that both files have.",
            *(f"{len(table):,}", table.name),
        )


def _labels(schema: Schema, table: Table, unseen: list[str]) -> Array:
    """Classes that the model lacks are added to `unseen`, and numbered after its own."""
    y = schema.known_labels(table)
    if schema.classes and len(new := np.flatnonzero(y == len(schema.classes))):
        found = read_categories(table.take(new), schema.label)
        y[new] += len(unseen) + found.codes
        unseen += found.spellings
    return y
