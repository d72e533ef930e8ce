"""`kccadaml fit`."""

import json
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from kccadaml.atomic import text_writer, write_together
from kccadaml.cli.common import check_outputs, job_count, stated, table_writer
from kccadaml.columns.domains import Domains, read_domains
from kccadaml.columns.options import TableOptions
from kccadaml.console import say, show
from kccadaml.errors import InputError
from kccadaml.model.file import write_model
from kccadaml.model.fit import finish, run_steps, start_fit
from kccadaml.model.predictions import predictions_table
from kccadaml.report.wording import verdict_text
from kccadaml.runner import threads
from kccadaml.settings import FOLDS, Settings, Shipping, checked, make_grid


def run(arguments: Namespace) -> None:
    files = [arguments.source, *arguments.target]
    outputs = [arguments.model, arguments.predictions, arguments.report]
    check_outputs(outputs, [*files, *arguments.labels])
    cells, jobs = make_grid(arguments.a, arguments.lam), job_count(arguments)
    settings = checked(Settings, stated(Settings, arguments))
    shipping = checked(Shipping, stated(Shipping, arguments))
    options = checked(TableOptions, stated(TableOptions, arguments))
    if arguments.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {arguments.seed}.")
    with threads(jobs) as runner:
        say("Reading the files")
        domains = read_domains(files, arguments.labels, options)
        (say if arguments.json else show)(f"{domains.schema.as_text()}\n{_rows_text(domains)}")
        fit = start_fit(domains, settings, cells, FOLDS, arguments.seed, runner)
        run_steps(fit, shipping, runner, say)
        fitted = finish(fit, shipping)
        model = fitted.model
        writers: dict[Path, Callable[[Path], object]] = {
            arguments.model: partial(write_model, model)
        }
        if arguments.predictions:
            first = np.count_nonzero(domains.domain >= 0)
            found = model.of_features(domains.X[first : first + len(domains.ids)], runner)
            table = predictions_table(model, model.schema.id_name, domains.ids, found)
            writers[arguments.predictions] = table_writer([table], arguments.predictions)
        if arguments.report:
            from kccadaml.report.page import render_page

            writers[arguments.report] = text_writer(render_page(files[-1].name, fitted))
    write_together(writers)
    say(f"Wrote {', '.join(map(str, writers))}\n")
    evidence = model.evidence
    show(
        json.dumps(evidence, indent=2) if arguments.json else verdict_text(evidence, model.classes)
    )


def _rows_text(domains: Domains) -> str:
    in_target, labelled = domains.domain < 0, ~np.isnan(domains.y)
    suggested = np.count_nonzero(labelled & domains.suggested)
    return (
        f"Rows: {np.count_nonzero(~in_target):,} source and {len(domains.ids):,} target, "
        f"{np.count_nonzero(labelled & in_target):,} of those with a label."
        + f" {suggested:,} were suggested, so they teach but do not judge."
        * bool(suggested)
    )
