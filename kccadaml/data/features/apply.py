"""Apply a schema to a table."""

import logging
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from kccadaml.data.features.schema import CATEGORY, NUMBER, ROW_NUMBER, TEXT, Column
from kccadaml.data.features.text import tf_idf
from kccadaml.tables.categories import positions, read_categories
from kccadaml.tables.numbers import require_numbers
from kccadaml.tables.table import Table
from kccadaml.arrays import Matrix

MOST_DENSE_LEVELS = 200
log = logging.getLogger(__name__)


def featurise(table: Table, columns: Sequence[Column]) -> Matrix:
    """Sparse if there is text or a great many categories, and dense otherwise."""
    for column in columns:
        table.column(column.name, "The model needs it: add it, with empty cells if unknown.")
    blocks = [_block(table, column) for column in columns]
    levels = sum(column.width for column in columns if column.kind == CATEGORY)
    if levels > MOST_DENSE_LEVELS or any(column.kind == TEXT for column in columns):
        return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
    return np.hstack([block.toarray() if sparse.issparse(block) else block for block in blocks])


def stack(parts: Sequence[Matrix]) -> Matrix:
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)


def row_ids(table: Table, header: str | None) -> tuple[str, list[str]]:
    """The id column's name and cells; row numbers from 1 if there is none."""
    if header is None or header not in table:
        return ROW_NUMBER, [str(number) for number in range(1, len(table) + 1)]
    return header, table.text(header).to_pylist()


def _block(table: Table, column: Column) -> Matrix:
    if column.kind == NUMBER:
        values = require_numbers(table, column.name)
        if np.isnan(values).all():
            _note(table, column, "is empty")
        return ((np.nan_to_num(values, nan=column.fill) - column.centre) * column.weight)[:, None]
    if column.kind == TEXT:
        terms = tf_idf(table.text(column.name).to_pylist(), column.levels, column.idf)
        if not terms.nnz:
            _note(table, column, "has no term that the model knows")
        return column.weight * terms
    found = positions(read_categories(table, column.name)[0], column.levels)
    rows = np.flatnonzero(found >= 0)
    if len(rows) < len(found) / 2:
        _note(table, column, "mostly has values that the model does not know")
    entries = np.full(len(rows), column.weight), (rows, found[rows])
    return sparse.csr_matrix(entries, shape=(len(table), column.width))


def _note(table: Table, column: Column, fault: str) -> None:
    log.warning("%s, column %r %s, so predictions may be poor.", table.name, column.name, fault)
