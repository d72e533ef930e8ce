"""`kccadaml fit`."""

import json
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from kccadaml.atomic import text_writer, write_together
from kccadaml.cli.common import check_outputs, given_flags, job_count, table_writer
from kccadaml.columns.domains import Domains
from kccadaml.columns.further_labels import label_files
from kccadaml.columns.options import TableOptions
from kccadaml.console import print_result, print_status
from kccadaml.draws import SUGGESTED
from kccadaml.errors import InputError
from kccadaml.evidence.curve import fit_learning_curve
from kccadaml.model.fit import FitOptions, Fitted, fit_model
from kccadaml.model.model import Model
from kccadaml.model.predictions import predictions_table
from kccadaml.parallel.runner import Runner, local_runner
from kccadaml.report.wording import verdict_text
from kccadaml.settings import KernelOptions, OutputOptions, make_grid, parse_options
from kccadaml.storage.model_file import write_model
from kccadaml.storage.tasks import read_task


def run(arguments: Namespace) -> None:
    files = [arguments.source, *arguments.target]
    outputs = [arguments.model, arguments.predictions, arguments.report]
    old_files = [Path(arguments.old_model)] if arguments.old_model else []
    check_outputs(outputs, inputs=[*files, *label_files(arguments.labels), *old_files])
    fit_options = _fit_options(arguments)
    table_options = parse_options(TableOptions, given_flags(TableOptions, arguments))

    with local_runner(job_count(arguments)) as runner:
        print_status("Reading the files")
        domains = read_task(files, arguments.labels, table_options, fit_options.output.positive)
        print_summary = print_status if arguments.json else print_result
        print_summary(f"{domains.schema.as_text()}\n{_row_counts_text(domains)}")

        print_status("Fitting the learners")
        fitted = fit_model(domains, fit_options, run=runner, run_branches=runner)
        model = fitted.model

        writers: dict[Path, Callable[[Path], object]] = {}
        writers[arguments.model] = partial(write_model, model)
        if arguments.predictions:
            table = _target_predictions(model, domains, runner)
            writers[arguments.predictions] = table_writer([table], arguments.predictions)
        if arguments.report:
            writers[arguments.report] = text_writer(_report_page(files[-1].name, fitted, runner))
    write_together(writers)

    print_status(f"Wrote {', '.join(map(str, writers))}\n")
    if arguments.json:
        print_result(json.dumps(model.evidence, indent=2))
    else:
        print_result(verdict_text(model.evidence, model.classes))


def _fit_options(arguments: Namespace) -> FitOptions:
    if arguments.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {arguments.seed}.")
    return FitOptions(
        kernel=parse_options(KernelOptions, given_flags(KernelOptions, arguments)),
        grid=make_grid(arguments.a, arguments.lam),
        output=parse_options(OutputOptions, given_flags(OutputOptions, arguments)),
        seed=arguments.seed,
    )


def _target_predictions(model: Model, domains: Domains, runner: Runner) -> pa.Table:
    """Predict the rows of the target's file. In X, they follow the source's rows."""
    first = np.count_nonzero(domains.domain >= 0)
    outputs = model.outputs_for_features(domains.X[first : first + len(domains.ids)], runner)
    return predictions_table(model, model.schema.id_name, domains.ids, outputs)


def _report_page(title: str, fitted: Fitted, runner: Runner) -> str:
    from kccadaml.report.page import render_page

    learners, curve = fitted.learners, []
    if learners.teacher_based:
        student_fit = learners.teacher_based.students[0]
        curve = fit_learning_curve(learners.problem, student_fit, learners.splits[0], runner)
    return render_page(title, fitted, curve)


def _row_counts_text(domains: Domains) -> str:
    in_target, labelled = domains.domain < 0, ~np.isnan(domains.y)
    source = f"{np.count_nonzero(~in_target):,} source and " if domains.source_names else ""
    n_labelled = np.count_nonzero(labelled[in_target][: len(domains.ids)])
    text = f"Rows: {source}{len(domains.ids):,} target, {n_labelled:,} of those with a label."
    if further := np.count_nonzero(labelled & in_target) - n_labelled:
        text += f" {further:,} further labelled rows are not in the target's file."
    suggested = labelled & in_target & (domains.marks != "")
    if drawn := np.count_nonzero(suggested & domains.draws.is_drawn):
        text += f" {drawn:,} came from `suggest`, and are weighted by their chances in validation."
    if unweighted := np.count_nonzero(suggested) - drawn:
        text += (
            f" {unweighted:,} came from `suggest` with no chance in column {SUGGESTED}; they are "
            "used for training, not validation."
        )
    return text
