"""Run a model over a file of any length, a few blocks of rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from kccadaml.arrays import Array, Matrix
from kccadaml.atomic import atomic_write
from kccadaml.columns.checks import DriftMonitor
from kccadaml.model.model import Model
from kccadaml.model.predictions import write_tables
from kccadaml.parallel.runner import Runner, serial
from kccadaml.tables.table import ReadOptions, Table

Result = TypeVar("Result")


def map_blocks(
    model: Model,
    blocks: Iterable[Table],
    use: Callable[[Table, Matrix], Result],
    monitor: DriftMonitor,
    run: Runner = serial,
    at_once: int = 1,
) -> Iterator[Result]:
    """`use(block, its features)` for each block, in order."""

    def work(block: Table) -> tuple[Result, DriftMonitor]:
        block_monitor = DriftMonitor(model.profiles)
        return use(block, model.features(block, block_monitor)), block_monitor

    waiting = iter(blocks)
    while batch := list(islice(waiting, at_once)):
        for result, block_monitor in run([partial(work, block) for block in batch]):
            monitor.merge(block_monitor.counts)
            yield result


def prediction_block(model: Model, reasons: int, run: Runner, block: Table, X: Matrix) -> pa.Table:
    return model.predictions(model.schema.row_names(block), X, reasons, run)


def predict_part(
    model: Model,
    reasons: int,
    read_options: ReadOptions,
    folder: Path,
    columns: Sequence[str],
    part: Path,
    first_row: int,
    output: Path,
) -> list[Array]:
    """Predict one part of a folder, from file to file. Only the drift counts are returned.

    `columns` are those that some part has.
    """
    monitor, blocks = DriftMonitor(model.profiles), model.blocks(folder, read_options, part)
    blocks = (replace(block.with_empty(columns), start=block.start + first_row) for block in blocks)
    tables = map_blocks(model, blocks, partial(prediction_block, model, reasons, serial), monitor)
    with atomic_write(output) as temporary:
        write_tables(tables, temporary, as_parquet=True)
    return monitor.counts
