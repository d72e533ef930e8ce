"""The table that `suggest` gives to be filled in, from the target and the labels so far."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from kccadaml.columns.schema import RowNames, Schema
from kccadaml.columns.vectors import ImageColumn
from kccadaml.core.arrays import Matrix
from kccadaml.core.draws import SUGGESTED
from kccadaml.core.errors import InputError, option
from kccadaml.io.table import Table, normalise_text
from kccadaml.model.predictions import PredictingModel, predictions_table
from kccadaml.model.suggest import DrawOptions, draw_rows
from kccadaml.task.further_labels import merge_labels
from kccadaml.task.row_context import read_groups
from kccadaml.task.row_matching import CHECK, checksums
from kccadaml.values.categories import read_categories


def suggestions_table(
    model: PredictingModel,
    target: Table,
    X: Matrix,
    further_labels: Sequence[Table],
    options: DrawOptions,
    folder: Path,
    as_text: bool,
) -> pa.Table:
    """The predictions, the target's columns, the marks, and last the empty label.

    X has the target's features. Images' paths will start from `folder`. `as_text` is for CSV.
    """
    schema, tables = model.schema, [target, *further_labels]
    merged = merge_labels(tables, list(map(schema.known_labels, tables)), schema.label, schema.id)
    is_labelled = ~np.isnan(merged.ys[0])
    if schema.domain and schema.domain in target:
        domain = read_categories(target, schema.domain)
        if schema.target_domain in domain.values:  # then the other rows are the source's
            is_labelled |= domain.codes != domain.values.index(schema.target_domain)
    if is_labelled.all():
        raise InputError(
            f"Every row of {target.name} has a label. Give a file with some left empty."
        )
    if options.group:
        target.column(options.group, f"Check {option('group')}.")
    group, groups = options.group or schema.group, None
    if group and group in target:
        groups = read_groups([target], group, labelled=np.zeros(len(target), bool))
    drawn = draw_rows(model, X, is_labelled, groups, options)
    id_name, ids = schema.row_ids(target)
    predictions = predictions_table(model, RowNames(id_name, ids.take(drawn.rows)), drawn.outputs)
    columns = dict(zip(predictions.column_names, predictions.columns, strict=True))
    # The next fit may need the target's own scores, so ours must not take their names or mix in.
    if any(name in target for name in predictions.column_names[1:]):
        columns = {id_name: columns[id_name]}
    if id_name in target:
        columns = {target.headers[normalise_text(id_name)]: columns.pop(id_name), **columns}
    columns |= _target_columns(schema, target.take(drawn.rows), folder, as_text)
    marks = drawn.draws.marks()
    if id_name not in target:
        marks = marks + CHECK + checksums(target.take(drawn.rows), schema.label)
    blank = pa.nulls(len(drawn.rows), pa.string())
    return pa.table({**columns, SUGGESTED: marks.tolist(), schema.label: blank})


def _target_columns(
    schema: Schema, rows: Table, folder: Path, as_text: bool
) -> dict[str, pa.Array]:
    images = {column.name for column in schema.columns if isinstance(column, ImageColumn)}
    columns = {}
    for key, header in rows.headers.items():
        cell_type = rows.cell_type(header)
        if key in (normalise_text(schema.label), SUGGESTED) or cell_type == "other":
            continue
        if cell_type in ("list", "bytes") and as_text:
            if key in map(normalise_text, schema.names):
                raise InputError(f"CSV cannot hold column {header!r}. Add --output FILE.parquet.")
        elif header in images and cell_type != "bytes":  # paths are relative to their own table
            cells = rows.text(header).to_pylist()
            columns[header] = pa.array(
                [os.path.relpath(rows.folder / cell, folder) if cell else "" for cell in cells]
            )
        else:
            columns[header] = rows.text(header) if as_text else rows.column(header)
    return columns
