"""`kccadaml suggest`."""

import os
from argparse import Namespace
from pathlib import Path

import numpy as np
import pyarrow as pa

from kccadaml.cli.common import check_outputs, job_count, output_tables
from kccadaml.columns.checks import DriftMonitor
from kccadaml.columns.inference import SUGGESTED
from kccadaml.columns.vectors import ImageColumn
from kccadaml.errors import InputError
from kccadaml.model.model import Model
from kccadaml.model.predictions import predictions_table
from kccadaml.model.suggest import suggest_rows
from kccadaml.ordering import row_hashes
from kccadaml.parallel.runner import local_runner
from kccadaml.problem import Role
from kccadaml.storage.model_file import load_model
from kccadaml.tables.reader import read_table
from kccadaml.tables.table import Table, normalise_text


def run(arguments: Namespace) -> None:
    output, jobs = arguments.output, job_count(arguments)
    check_outputs([output], [arguments.model, arguments.file, *arguments.labels])
    if arguments.n < 1:
        raise InputError(f"-n must be 1 or more, not {arguments.n}.")
    model = load_model(arguments.model)
    schema, monitor = model.schema, DriftMonitor(model.profiles)
    read_options = model.read_options(arguments.encoding, arguments.decimal, arguments.no_header)
    table = read_table(arguments.file, schema.headers, read_options)
    X, unlabelled = model.features(table, monitor), np.isnan(schema.known_labels(table))
    monitor.warn(table.name, schema.columns)
    for path in arguments.labels:
        done = read_table(path, schema.headers, model.read_options(None, None, no_header=False))
        keys = row_hashes(schema.encode_columns(done)[0], 0)[~np.isnan(schema.known_labels(done))]
        unlabelled &= ~np.isin(row_hashes(X[:, schema.roles != Role.OLD_SCORE], 0), keys)
    if not len(rows := np.flatnonzero(unlabelled)):
        raise InputError(
            f"Every row of {table.name} has a label. Give a file with some left empty."
        )
    with local_runner(jobs) as runner:
        outputs = model.outputs_for_features(X[rows], runner)
        picks = suggest_rows(
            X[rows], schema.roles, model.output_rule.uncertainty(outputs), arguments.n
        )
    id_name, ids = schema.row_ids(table)
    predictions = predictions_table(model, id_name, ids.take(rows[picks]), outputs[:, picks])
    output_tables([_to_fill_in(model, predictions, table.take(rows[picks]), output)], output)


def _to_fill_in(model: Model, predictions: pa.Table, table: Table, output: Path | None) -> pa.Table:
    """The predictions, the input's columns, the SUGGESTED column, and last the empty label."""
    columns = dict(zip(predictions.column_names, predictions.columns, strict=True))
    old_scores = model.schema.old_model.score_headers if model.schema.old_model else []
    # The next fit needs the old model's scores, so ours must not take their names or mix with them.
    if not set(map(normalise_text, old_scores)).isdisjoint(map(normalise_text, columns)):
        columns = dict(list(columns.items())[:1])
    images = {column.name for column in model.schema.columns if isinstance(column, ImageColumn)}
    as_parquet = output is not None and output.suffix.lower() == ".parquet"
    for key, header in table.headers.items():
        cell_type = table.cell_type(header)
        if key in (normalise_text(model.schema.label), SUGGESTED) or cell_type == "other":
            continue
        if cell_type in ("list", "bytes") and not as_parquet:
            if key in map(normalise_text, model.schema.names):
                raise InputError(f"CSV cannot hold column {header!r}. Add --output FILE.parquet.")
        elif header in images and cell_type != "bytes":  # paths are relative to their own table
            start, cells = output.parent if output else Path(), table.text(header).to_pylist()
            columns[header] = [
                os.path.relpath(table.folder / cell, start) if cell else "" for cell in cells
            ]
        else:
            columns[header] = table.column(header) if as_parquet else table.text(header)
    blank = pa.nulls(len(table), pa.string())
    return pa.table({**columns, SUGGESTED: ["yes"] * len(table), model.schema.label: blank})
