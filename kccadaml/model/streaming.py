"""Run a model over a file of any length, a few blocks of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from kccadaml.arrays import Array
from kccadaml.atomic import atomic_write
from kccadaml.columns.checks import DriftMonitor
from kccadaml.model.model import Model
from kccadaml.model.predictions import predictions_table, write_tables
from kccadaml.parallel.runner import Runner, serial
from kccadaml.tables.table import Reading, Table

Result = TypeVar("Result")


def over_blocks(
    model: Model,
    blocks: Iterable[Table],
    use: Callable[[Model, Table, Array], Result],
    watch: DriftMonitor,
    run: Runner = serial,
    at_once: int = 1,
) -> Iterator[Result]:
    """`use(model, block, outputs)` for each block, in order."""

    def work(block: Table) -> tuple[Result, DriftMonitor]:
        block_watch = DriftMonitor(model.profiles)
        return use(
            model, block, model.outputs_for_block(model.features(block, block_watch))
        ), block_watch

    waiting = iter(blocks)
    while batch := list(islice(waiting, at_once)):
        for result, block_watch in run([partial(work, block) for block in batch]):
            watch.merge(block_watch.tallies)
            yield result


def predicted(model: Model, block: Table, outputs: Array) -> pa.Table:
    return predictions_table(model, *model.schema.row_ids(block), outputs)


def predict_part(
    model: Model, reading: Reading, folder: Path, part: Path, first_row: int, output: Path
) -> list[Array]:
    """Predict one part of a folder, from file to file. Only the drift counts are returned."""
    watch, blocks = DriftMonitor(model.profiles), model.blocks(folder, reading, part)
    blocks = (replace(block, start=block.start + first_row) for block in blocks)
    with atomic_write(output) as temporary:
        write_tables(over_blocks(model, blocks, predicted, watch), temporary, as_parquet=True)
    return watch.tallies
