"""Made-up raw rows that reach all that a model reads, on which its graph is checked."""

from typing import Any

import numpy as np

from kccadaml.columns.category import CategoryColumn
from kccadaml.columns.column import Column
from kccadaml.columns.date import DateColumn
from kccadaml.columns.number import NumberColumn
from kccadaml.columns.schema import Schema
from kccadaml.columns.score_columns import ScoreColumns
from kccadaml.columns.tags import TagsColumn
from kccadaml.core.arrays import Array, Matrix, as_dense
from kccadaml.export.inputs import MATRIX_INPUT
from kccadaml.values.date_spellings import DAY

ROWS = 400
EMPTY_SHARE, FAR_SHARE, FAR = 0.05, 0.02, 5  # of the cells; and in standard deviations
DAYS = 19_000, 1500  # the mean and the deviation of dates, if the model has none


def trial_rows(schema: Schema, background: Matrix) -> dict[str, Array]:
    """The graph's inputs, by name. Numbers lie around those of the model's background."""
    rng, typical = np.random.default_rng(0), as_dense(background)
    shape = ROWS, typical.shape[1]
    spread = typical.std(axis=0)
    spread = np.where(spread > 0, spread, rng.random(shape) < EMPTY_SHARE)  # as of a rare term
    deviations = spread * np.where(rng.random(shape) < FAR_SHARE, FAR, 0.5)
    X = typical[rng.integers(len(typical), size=ROWS)] + deviations * rng.normal(size=shape)
    rows = {
        column.name: _cells(column, X[:, start:end], rng)
        for column, start, end in zip(
            schema.columns, schema.starts, schema.starts[1:], strict=False
        )
    }
    if schema.matrix:
        rows[MATRIX_INPUT] = X[:, : len(schema.matrix.fill)]
    if isinstance(old := schema.old_model, ScoreColumns):
        rows |= _scores(old, X[:, -2], rng)
    for values in rows.values():
        is_one_cell = values.ndim == 1 or not schema.matrix
        is_empty = rng.random(ROWS if is_one_cell else values.shape) < EMPTY_SHARE
        values[is_empty] = "" if values.dtype == object else np.nan
    return rows


def _cells(column: Column, features: Array, rng: np.random.Generator) -> Any:
    if isinstance(column, CategoryColumn):
        cells = [*column.levels, *column.spellings, *map(str.title, column.levels), "N/A", "(new)"]
        return rng.choice(np.array(cells, object), ROWS)
    if isinstance(column, TagsColumn):
        rows = (rng.choice([*column.tags, "(new)"], count) for count in rng.integers(1, 5, ROWS))
        return np.array([column.separator.join(row) for row in rows], object)
    if isinstance(column, DateColumn):
        days = dict(
            zip(column.parts, zip(column.centre, column.deviation, strict=True), strict=True)
        )
        return np.round(DAY * rng.normal(*days.get("time", DAYS), ROWS))
    values = features * column.units[0] + column.units[1]
    if isinstance(column, NumberColumn):
        return np.r_[column.fillers, values[len(column.fillers) :, 0]]
    return values + column.embedding.centre  # type: ignore[attr-defined]


def _scores(old: ScoreColumns, numbers: Array, rng: np.random.Generator) -> dict[str, Array]:
    if old.form == "number":
        return {old.names[0]: numbers}
    if old.form == "classes":
        return {old.names[0]: rng.choice(np.array(old.classes, object), ROWS)}
    probabilities = rng.dirichlet(np.ones(len(old.names) + 1), ROWS).T[1:]
    return dict(zip(old.names, probabilities * (100 if old.in_percent else 1), strict=True))
