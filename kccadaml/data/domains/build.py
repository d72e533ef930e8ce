"""Two tables as one labelled matrix: the source's rows, then the target's."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kccadaml.data.domains.inference import infer_schema
from kccadaml.tables.labels import read_labels
from kccadaml.data.features.apply import featurise, row_ids, stack
from kccadaml.data.features.schema import NUMBER, TEXT, Column, Schema
from kccadaml.data.options import TableOptions
from kccadaml.tables.reader import read_table
from kccadaml.tables.table import Table
from kccadaml.arrays import Array, Matrix
from kccadaml.numerics.kernel.scaling import best_scale, column_variances, scaled
from kccadaml.numerics.order import row_keys

# Against text, the other columns together get one of these weights; the first unless clearly bad.
SHARES_BESIDE_TEXT = (0.5, 0.05, 0.2, 1.0, 3.0)


@dataclass(frozen=True)
class Domains:
    X: Matrix
    y: Array  # class numbers, or -1
    domain: Array  # 0 for the source, -1 for the target
    schema: Schema
    ids: list[str]  # of the target rows


def read_domains(source_path: Path, target_path: Path, options: TableOptions) -> Domains:
    source = read_table(source_path, [options.label], options.encoding, options.decimal)
    target = read_table(target_path, source.headers.values(), options.encoding, options.decimal)
    return build_domains(source, target, options)


def build_domains(source: Table, target: Table, options: TableOptions) -> Domains:
    classes, source_y, target_y = read_labels(source, target, options.label)
    schema = infer_schema(source, target, classes, options)
    columns = schema.columns
    if all(column.kind == NUMBER for column in columns):
        # The kernel decides whether to scale, as it does for the estimator.
        columns = [replace(column, weight=1.0, centre=0.0) for column in columns]
    source_X, source_y = featurise(source, columns)[source_y >= 0], source_y[source_y >= 0]
    factors = _balance(columns, source_X, source_y)
    X = stack([source_X, featurise(target, columns)])
    if (factors != 1).any():
        X = scaled(X, np.repeat(factors, [column.width for column in columns]))
        pairs = zip(columns, factors.tolist(), strict=True)
        columns = [replace(column, weight=column.weight * factor) for column, factor in pairs]
    domain = np.repeat([0, -1], [len(source_y), len(target_y)])
    y = np.concatenate([source_y, target_y])
    return Domains(X, y, domain, replace(schema, columns=columns), row_ids(target, schema.id)[1])


def _balance(columns: list[Column], X: Matrix, y: Array) -> Array:
    """A factor for each column. Without one, a few noisy numbers would drown a text."""
    is_text = np.array([column.kind == TEXT for column in columns])
    if is_text.all() or not is_text.any():
        return np.ones(len(columns))
    order = np.lexsort((y, row_keys(X, 0)))
    X, y, widths = X[order], y[order], [column.width for column in columns]
    others = X[:, ~np.repeat(is_text, widths)]
    variance = column_variances(others).sum()
    unit = 1 / np.sqrt(max(variance, 1e-6))
    candidates = [np.repeat(np.where(is_text, 1, unit * s), widths) for s in SHARES_BESIDE_TEXT]
    return np.asarray(best_scale(X, y, candidates)[np.cumsum(widths) - 1])
