"""`kccadaml evaluate`."""

import json
import sys
from argparse import Namespace

from kccadaml.cli.common import model_as_asked, use_jobs
from kccadaml.core.errors import InputError
from kccadaml.model.batches import BatchSample, check_batch
from kccadaml.model.evaluation import WORSE, evaluate
from kccadaml.model.streaming import map_blocks
from kccadaml.report.terminal import evaluation_text
from kccadaml.runtime.console import print_result
from kccadaml.runtime.runner import local_runner

WORSE_EXIT_CODE = 3  # 1 is for bad input and 2 for bad syntax


def run(arguments: Namespace) -> None:
    jobs, name = use_jobs(arguments), str(arguments.file)
    model = model_as_asked(arguments)
    read_options = model.read_options(arguments.encoding, arguments.decimal, arguments.no_header)
    blocks, sample = model.blocks(arguments.file, read_options), BatchSample()
    with local_runner(jobs) as runner:
        scored = map_blocks(model, blocks, model.scored_block, sample, runner, jobs)
        result = evaluate(model, scored, name)
    check_batch(model, sample, name, may_refuse=False)
    print_result(
        json.dumps(result.to_dict(), indent=2)
        if arguments.json
        else evaluation_text(result, model.classes)
    )
    if arguments.fail_if_worse and result.verdict is None:
        raise InputError(
            f"{arguments.model} has no expected error, so --fail-if-worse has nothing to compare "
            "with. Fit it again with some target rows labelled at random."
        )
    if arguments.fail_if_worse and result.verdict == WORSE:
        sys.exit(WORSE_EXIT_CODE)
