"""Decide whether a label of whole numbers is a quantity, such as marks, or names classes.

Rows with neighbouring values of a quantity are alike. Rows with neighbouring codes are not.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from kccadaml.arrays import Array, Matrix, as_dense, evenly_spaced
from kccadaml.columns.identifiers import is_code_name
from kccadaml.columns.inference import infer_columns
from kccadaml.columns.options import COLUMN_OPTIONS, TableOptions
from kccadaml.columns.schema import Schema
from kccadaml.errors import InputError
from kccadaml.groups import group_sums
from kccadaml.kernels.kernel import column_deviations
from kccadaml.tables.labels import doubtful_numbers, look_like_counts
from kccadaml.tables.table import Table, normalise_text

# How far neighbouring values' rows may lie apart, as a share of how far any two values' do. The
# second is for values that run from 0 or 1 with no gap, as classes are usually numbered.
MAX_ROUGHNESS, MAX_ROUGHNESS_IF_NUMBERED = 0.5, 0.3
MIN_Z = 3.5  # for a feature to tell the values apart
MAX_ROWS, MAX_FEATURES = 4000, 300  # these bound the time
_CLASS_NAME = re.compile(r"(^|[\W_])(class|category|cluster|type)($|[\W_])")


def is_whole_quantity(tables: Sequence[Table], header: str, options: TableOptions) -> bool:
    """False too where the column's values alone settle its kind: see `are_measurements`."""
    if not tables or any(header not in table for table in tables):
        return False
    values = doubtful_numbers(tables, header)
    if values is None or is_code_name(header) or _CLASS_NAME.search(normalise_text(header)):
        return False
    table, y = max(zip(tables, values, strict=True), key=lambda pair: len(pair[0]))
    rows = np.flatnonzero(~np.isnan(y))
    rows = rows[np.argsort(y[rows], kind="stable")][evenly_spaced(len(rows), MAX_ROWS)]
    distinct = np.unique(y[rows])
    are_numbered = len(distinct) > 1 and distinct[0] in (0, 1) and np.diff(distinct).max() == 1
    X = _features(table.take(rows), options)
    if X is None or (roughness := _roughness(X, y[rows])) is None:
        return not are_numbered or look_like_counts(y[rows])
    return roughness < (MAX_ROUGHNESS_IF_NUMBERED if are_numbered else MAX_ROUGHNESS)


def _features(table: Table, options: TableOptions) -> Matrix | None:
    """None if they cannot be read. The fit itself will say why."""
    lists = {kind: getattr(options, kind) for kind in (*COLUMN_OPTIONS, "old_scores")}
    present = {kind: [name for name in names if name in table] for kind, names in lists.items()}
    roles = {
        r: None for r in ("id", "domain", "group", "time") if str(getattr(options, r)) not in table
    }
    try:
        with _no_notes():
            columns, _, _ = infer_columns([], table, options.model_copy(update=present | roles))
            return Schema(options.label, None, None, columns, {}).encode_columns(table)[0]
    except InputError:
        return None


@contextmanager
def _no_notes() -> Iterator[None]:
    log = logging.getLogger("kccadaml")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def _roughness(X: Matrix, y: Array) -> float | None:
    """Von Neumann's ratio of the values' mean features, less what noise adds to it.

    It is about 1 for codes and 0 for a quantity; and None if no feature tells the values apart.
    """
    varied = np.argsort(-column_deviations(X), kind="stable")[:MAX_FEATURES]
    Z = as_dense(X[:, varied]).T.astype(np.float64)
    Z = np.clip((Z - Z.mean(axis=1, keepdims=True)) / (Z.std(axis=1, keepdims=True) + 1e-30), -4, 4)
    Z -= Z.mean(axis=1, keepdims=True)
    sizes = group_sums(np.ones(len(y)), y)
    if not 2 < len(sizes) < len(y):
        return None
    means, n_steps = group_sums(Z, y) / sizes, len(sizes) - 1
    between = means**2 @ sizes
    within = ((Z**2).sum(axis=1) - between) / (len(y) - len(sizes))
    signal = between - n_steps * within
    # A trend shows in far fewer rows than a difference between any two of many values does.
    ranks = np.arange(len(sizes)) - np.average(np.arange(len(sizes)), weights=sizes)
    trend = (means @ (ranks * sizes)) ** 2 / (ranks**2 @ sizes)
    is_telling = signal > MIN_Z * np.sqrt(2 * n_steps) * within + 1e-9
    if not is_telling.any():
        return 0.0 if (trend > MIN_Z**2 * within + 1e-9).any() else None
    precisions = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
    steps = (np.diff(means) ** 2 @ precisions - n_steps * within) / precisions.sum()
    return float(steps[is_telling].sum() / (2 * signal[is_telling].sum() / len(y)))
