"""`kccadaml evaluate`."""

import json
from argparse import Namespace

import numpy as np

from kccadaml.arrays import Array
from kccadaml.cli.common import job_count
from kccadaml.columns.checks import Watch
from kccadaml.console import show
from kccadaml.model.evaluation import evaluate
from kccadaml.model.file import load_model
from kccadaml.model.model import Model
from kccadaml.model.streaming import over_blocks
from kccadaml.report.wording import evaluation_text
from kccadaml.runner import threads
from kccadaml.tables.table import Table


def run(arguments: Namespace) -> None:
    jobs, model, name = job_count(arguments), load_model(arguments.model), str(arguments.file)
    reading = model.reading(arguments.encoding, arguments.decimal, arguments.no_header)
    blocks, watch = model.blocks(arguments.file, reading), Watch(model.usual)
    with threads(jobs) as runner:
        result = evaluate(model, over_blocks(model, blocks, _labelled, watch, runner, jobs), name)
    watch.note(name, model.schema.columns)
    show(json.dumps(result, indent=2) if arguments.json else evaluation_text(result, model.classes))


def _labelled(model: Model, block: Table, outputs: Array) -> tuple[Array, Array]:
    block.column(model.schema.label, "Add the true labels, or use `kccadaml predict`.")
    y = model.schema.known_labels(block)
    return outputs[:, ~np.isnan(y)], y[~np.isnan(y)]
