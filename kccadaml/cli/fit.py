"""`kccadaml fit`."""

from argparse import Namespace

import numpy as np

from kccadaml.atomic import write_text
from kccadaml.cli.common import check_outputs, stated_options
from kccadaml.console import printable, say
from kccadaml.data.domains.build import read_domains
from kccadaml.data.options import TableOptions
from kccadaml.model.file import save_model
from kccadaml.model.model import Model
from kccadaml.model.predictions import predictions_csv
from kccadaml.numerics.base.cells import make_grid
from kccadaml.numerics.base.settings import FOLDS, Settings, check_whole
from kccadaml.numerics.method import adapt
from kccadaml.runner import serial
from kccadaml.report.page import render_page
from kccadaml.report.verdict import verdict_text


def run(arguments: Namespace) -> None:
    outputs = [arguments.model, arguments.predictions, arguments.report]
    check_outputs(outputs, [arguments.source, arguments.target])
    grid = make_grid(arguments.a, arguments.lam, "lambda")
    settings = Settings(arguments.kernel, arguments.scale, arguments.n_landmarks)
    seed, options = (
        check_whole("seed", arguments.seed, 0),
        TableOptions(**stated_options(arguments)),
    )
    say("Reading the files")
    domains = read_domains(arguments.source, arguments.target, options)
    X, y, schema = domains.X, domains.y, domains.schema
    n_source = int(np.count_nonzero(domains.domain >= 0))
    print(printable(schema.as_text()))
    print(
        f"Rows: {n_source:,} source and {len(y) - n_source:,} target, "
        f"{np.count_nonzero(y[n_source:] >= 0):,} of those with a label.",
        flush=True,
    )
    n_classes = len(schema.classes)
    outcome = adapt(X, y, domains.domain, n_classes, grid, settings, FOLDS, seed, serial, say)
    # All is computed before anything is written, so that old and new files do not mix.
    texts = {}
    if arguments.predictions:
        p = outcome.predictor.probabilities(X[n_source:])
        texts[arguments.predictions] = predictions_csv(
            schema.id_name, domains.ids, schema.classes, p
        )
    if arguments.report:
        texts[arguments.report] = render_page(arguments.target.name, schema, outcome, X, n_source)
    save_model(Model(schema, outcome.predictor, outcome.best_params, outcome.evidence), outputs[0])
    for path, text in texts.items():
        write_text(path, text)
    say(f"Wrote {', '.join(str(path) for path in outputs if path)}\n")
    print(verdict_text(outcome.evidence))
