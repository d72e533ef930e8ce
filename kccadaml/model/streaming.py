"""Run a model over a file of any length, a few blocks of rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from kccadaml.core.arrays import Matrix
from kccadaml.io.table import ReadOptions, Table
from kccadaml.model.batches import BatchSample
from kccadaml.model.model import Model
from kccadaml.model.predictions import write_tables
from kccadaml.runtime.atomic import atomic_write
from kccadaml.runtime.runner import Runner, in_turns, serial

Result = TypeVar("Result")


def map_blocks(
    model: Model,
    blocks: Iterable[Table],
    use: Callable[[Table, Matrix], Result],
    sample: BatchSample,
    run: Runner = serial,
    at_once: int = 1,
) -> Iterator[Result]:
    """`use(block, its features)` for each block, in order."""

    def work(block: Table) -> tuple[Result, BatchSample]:
        of_block = BatchSample()
        return use(block, model.features(block, of_block)), of_block

    for result, of_block in in_turns((partial(work, block) for block in blocks), run, at_once):
        sample.merge(of_block)
        yield result


def checked_before_last(results: Iterable[Result], check: Callable[[], None]) -> Iterator[Result]:
    """Hold each back until the next is there, so that a short file that fails prints nothing."""
    held: list[Result] = []
    for result in results:
        yield from held
        held = [result]
    check()
    yield from held


def prediction_block(model: Model, reasons: int, run: Runner, block: Table, X: Matrix) -> pa.Table:
    return model.predictions(model.schema.row_names(block), X, reasons, run)


def predict_part(
    model: Model,
    reasons: int,
    read_options: ReadOptions,
    folder: Path,
    columns: Sequence[str],
    n_rows: int,
    part: Path,
    first_row: int,
    output: Path,
) -> BatchSample:
    """Predict one part of a folder, from file to file. Only a sample of its rows is returned.

    `columns` are those that some part has, and `n_rows` counts the rows of all.
    """
    sample, blocks = BatchSample(), model.blocks(folder, read_options, part)
    blocks = (replace(block.with_empty(columns), start=block.start + first_row) for block in blocks)
    tables = map_blocks(model, blocks, partial(prediction_block, model, reasons, serial), sample)
    with atomic_write(output) as temporary:
        write_tables(tables, temporary, as_parquet=True)
    return sample.thinned(pq.read_metadata(part).num_rows / n_rows)
