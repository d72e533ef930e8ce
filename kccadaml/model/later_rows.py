"""Read the files that `evaluate` is given, as blocks of rows with their labels and predictions."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from kccadaml.core.arrays import Array, Matrix, row_blocks
from kccadaml.core.bloom import ChanceMatches
from kccadaml.core.draws import SUGGESTED
from kccadaml.core.errors import InputError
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


def read_blocks(
    model: EvaluatedModel, asked: Request, more_columns: Sequence[str]
) -> Iterator[LabelledBlock]:
    """Files are streamed, unless further `labels` must find their rows in them."""
    schema, files, labels, names = model.schema, asked.files, asked.labels, file_names(asked.files)
    if not files:
        raise InputError("Give the rows to evaluate, as a frame or a path.")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{repeated[0]} is given twice. Give each file once.")

    def blocks_of(data: Any, rows: int | None) -> Iterator[Table]:
        return given_tables(data, schema, asked.read_options, rows, more_columns)

    named = dict(zip(names, files, strict=True))
    if len(files) > 1:  # as in a fit, a file from `suggest` is known by its extra column
        marked = [name for name in names if SUGGESTED in next(blocks_of(named[name], 1))]
        if len(marked) < len(files):
            labels = [*labels, *map(named.pop, marked)]
    further = model.read_label_files(labels)
    ys = list(map(schema.known_labels, further))
    for name, data in named.items():
        for table in blocks_of(data, None if labels else model.block_rows):
            y, marks = schema.known_labels(table), read_marks(table)
            if labels:
                merged = merge_labels([table, *further], [y, *ys], schema.label, schema.id)
                (_, *further), (y, *ys), marks = merged.tables, merged.ys, merged.marks[0]
            yield from _in_blocks(model, name, table, y, marks)
    for table, y in zip(further, ys, strict=True):
        if table.lacking([*schema.names, *more_columns]):
            log.warning(
                "%s labels of %s match no row, and are not used.", f"{len(y):,}", table.name
            )
        else:
            yield from _in_blocks(model, table.name, table, y, read_marks(table))


def _in_blocks(
    model: EvaluatedModel, file: str, table: Table, y: Array, marks: Array
) -> Iterator[LabelledBlock]:
    schema, new_classes = model.schema, np.full(len(y), "", object)
    if schema.classes and len(new := np.flatnonzero(y == len(schema.classes))):
        found = read_categories(table.with_empty([schema.label]).take(new), schema.label)
        spellings = [spelling or "(in a labels file)" for spelling in found.spellings]
        new_classes[new] = np.array(spellings, object)[found.codes]
    for rows in row_blocks(len(table), 1, model.block_rows):
        block = replace(table.take(rows), start=table.start + rows.start)
        yield LabelledBlock(file, block, y[rows], marks[rows], new_classes[rows])
