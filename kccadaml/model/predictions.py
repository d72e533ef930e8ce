"""Predictions as a table, and as a file."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kccadaml.columns.schema import RowNames, Schema
from kccadaml.core.arrays import Array
from kccadaml.core.problem import Predictor
from kccadaml.io.csv_writer import as_csv
from kccadaml.outputs.decisions import DecisionRule, OutputRule


class PredictingModel(Protocol):
    """The parts of a `Model` that its own methods hand on."""

    @property
    def schema(self) -> Schema: ...

    @property
    def predictor(self) -> Predictor: ...

    @property
    def output_rule(self) -> OutputRule: ...


def predictions_table(model: PredictingModel, row_names: RowNames, outputs: Array) -> pa.Table:
    """The id, `prediction`, each class's probability or the interval's ends, and image paths."""
    output_rule = model.output_rule
    predicted = output_rule.point_predictions(outputs)
    if isinstance(output_rule, DecisionRule):
        names = [f"p_{name}" for name in model.schema.classes or ()]
        prediction = pa.array(model.schema.classes).take(predicted)
        details = output_rule.adjusted(outputs).astype(np.float32)
    else:
        names, prediction, details = (
            ["low", "high"],
            pa.array(predicted),
            output_rule.bounds(outputs),
        )
    ids, *paths = (
        pa.array(cells, pa.large_string()) for cells in (row_names.ids, *row_names.images.values())
    )
    return pa.table(
        [ids, prediction, *map(pa.array, details), *paths],
        names=[row_names.id_name, "prediction", *names, *row_names.images],
    )


def table_writer(tables: Iterable[pa.Table], output: Path) -> Callable[[Path], None]:
    """For `write_together`, in the format that the output's name asks for."""
    return partial(write_tables, tables, as_parquet=output.suffix.lower() == ".parquet")


def write_tables(tables: Iterable[pa.Table], path: Path, as_parquet: bool) -> None:
    """One table after another into one file."""
    with ExitStack() as stack:
        file, writer = stack.enter_context(path.open("wb")), None
        for number, table in enumerate(tables):
            if as_parquet:
                writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
                writer.write_table(table)
            else:
                file.write(as_csv(table, header=not number))
