"""`kccadaml predict`."""

import atexit
import shutil
from argparse import Namespace
from functools import partial
from itertools import accumulate
from pathlib import Path

from tqdm import tqdm

from kccadaml.cli.common import given_flags, model_as_asked, output_tables, use_jobs
from kccadaml.core.errors import InputError
from kccadaml.core.settings import ExplainOptions, parse_options
from kccadaml.io.parquet import columns_in_any, count_rows, parquet_parts
from kccadaml.io.table import ReadOptions
from kccadaml.model.batches import BatchSample, check_batch
from kccadaml.model.model import Model
from kccadaml.model.streaming import checked_before_last, map_blocks, predict_part, prediction_block
from kccadaml.outputs.overwriting import check_outputs
from kccadaml.runtime.atomic import copy_permissions, draft_beside
from kccadaml.runtime.runner import local_runner
from kccadaml.runtime.scheduler import dask_runner

PART = "predictions-{:05}.parquet"


def run(arguments: Namespace) -> None:
    file, output, jobs = arguments.file, arguments.output, use_jobs(arguments)
    by_parts = output and output.suffix.lower() != ".csv" and parquet_parts(file)
    for path in [output / PART.format(0), *output.glob("*")] if by_parts else [output]:
        check_outputs({"predictions": path}, [arguments.model, file])
    asked = given_flags(ExplainOptions, arguments)
    reasons = parse_options(ExplainOptions, asked).reasons if asked or arguments.explain else 0
    model = model_as_asked(arguments)
    read_options = model.read_options(arguments.encoding, arguments.decimal, arguments.no_header)
    if by_parts:
        _predict_parts(model, reasons, read_options, file, output, jobs)
    else:
        blocks = tqdm(
            model.blocks(file, read_options), "Predicting", unit=" blocks", delay=3, disable=None
        )
        with local_runner(jobs) as runner:
            predict, sample = partial(prediction_block, model, reasons, runner), BatchSample()
            at_once = 1 if reasons else jobs  # the reasons of one block fill the cores
            tables = map_blocks(model, blocks, predict, sample, runner, at_once)
            check = partial(check_batch, model, sample, str(file), may_refuse=True)
            output_tables(checked_before_last(tables, check), output)


def _predict_parts(
    model: Model,
    reasons: int,
    read_options: ReadOptions,
    folder: Path,
    output: Path,
    jobs: int,
) -> None:
    """On Dask. Workers read and write the parts themselves, so they need the same paths."""
    if output.exists() and any(
        not path.match("predictions-*.parquet") for path in output.iterdir()
    ):
        raise InputError(f"{output} holds other files than predictions. Name a new folder.")
    parts = parquet_parts(folder.resolve())
    starts = [0, *accumulate(map(count_rows, parts))]
    work = {
        PART.format(number): (part, starts[number])
        for number, part in enumerate(parts)
        if starts[number + 1] > starts[number]
    }
    if not work:
        raise InputError(f"{folder} has no rows. Add rows of data.")
    columns = columns_in_any(parts, model.schema.headers[1:])
    predict = partial(
        predict_part, model, reasons, read_options, folder.resolve(), columns, starts[-1]
    )
    with draft_beside(output.resolve()) as draft:
        # After an error or Ctrl-C, a thread that is still at work may make the folder again.
        atexit.register(shutil.rmtree, draft, ignore_errors=True)
        if output.exists():
            draft.mkdir()
            copy_permissions(output, draft)
        tasks = [partial(predict, *place, draft / name) for name, place in work.items()]
        sample = BatchSample()
        with dask_runner(jobs) as runner:
            for of_part in runner(tasks):
                sample.merge(of_part)
        check_batch(model, sample, str(folder), may_refuse=True)
        if not all((draft / name).exists() for name in work):
            raise InputError(f"The workers did not write to this {output}. Share it with them.")
        for leftover in draft.glob(".*"):  # of a worker that died
            leftover.unlink()
        for name in work:
            copy_permissions(output / PART.format(0), draft / name)
        shutil.rmtree(output, ignore_errors=True)
        draft.rename(output)
