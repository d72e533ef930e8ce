"""Run a model over a file of any length, a few blocks of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from kccadaml.arrays import Array
from kccadaml.atomic import replacing
from kccadaml.columns.checks import Watch
from kccadaml.model.model import Model
from kccadaml.model.predictions import predictions_table, write_tables
from kccadaml.runner import Runner, serial
from kccadaml.tables.table import Reading, Table

Result = TypeVar("Result")


def over_blocks(
    model: Model,
    blocks: Iterable[Table],
    use: Callable[[Model, Table, Array], Result],
    watch: Watch,
    run: Runner = serial,
    at_once: int = 1,
) -> Iterator[Result]:
    """`use(model, block, outputs)` for each block, in order."""

    def work(block: Table) -> tuple[Result, Watch]:
        own = Watch(model.usual)
        return use(model, block, model.of_block(model.features(block, own))), own

    waiting = iter(blocks)
    while some := list(islice(waiting, at_once)):
        for result, own in run(work, (), some):
            watch.merge(own.tallies)
            yield result


def predicted(model: Model, block: Table, outputs: Array) -> pa.Table:
    return predictions_table(model, *model.schema.row_ids(block), outputs)


def predict_part(model: Model, reading: Reading, job: tuple[Path, Path, int, Path]) -> list[Array]:
    """One part of a folder, from file to file on a worker. Only the tallies come back."""
    (folder, part, start, output), watch = job, Watch(model.usual)
    blocks = (replace(own, start=own.start + start) for own in model.blocks(folder, reading, part))
    with replacing(output) as temporary:
        write_tables(over_blocks(model, blocks, predicted, watch), temporary, as_parquet=True)
    return watch.tallies
