"""From the user's tables and options to a `Result`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kccadaml.api.result import Inputs, Result, output_paths
from kccadaml.columns.options import TableOptions
from kccadaml.core.draws import SUGGESTED
from kccadaml.core.errors import InputError, check_choice, keyword_spelling, option
from kccadaml.core.problem import Problem
from kccadaml.core.settings import (
    KernelOptions,
    NonNegativeInt,
    Options,
    OutputOptions,
    make_grid,
    parse_options,
)
from kccadaml.encoders.threads import use_threads
from kccadaml.members.steps import FitOptions
from kccadaml.model.fit import fit_model
from kccadaml.model.inputs import as_paths_or_frames
from kccadaml.model.model import Model
from kccadaml.model.updating import EarlierModel
from kccadaml.outputs.overwriting import check_outputs
from kccadaml.runtime.runner import job_count, local_runner, serial
from kccadaml.storage.old_model import load_domains
from kccadaml.task.build import build_task
from kccadaml.task.domains import Domains
from kccadaml.task.further_labels import label_files

PIPELINE_KEYS = ("labelled", "source_files", "target_files")
# A smaller fit's tasks are so short that their threads would mostly wait for each other.
MIN_THREADED_CELLS = 1_000_000


class _RunOptions(Options):
    a: Any = None
    lam: Any = None
    seed: NonNegativeInt = 0
    jobs: int | None = None
    # The files to write.
    model: Path | None = None
    predictions: Path | None = None
    report: Path | None = None


_KINDS = (TableOptions, OutputOptions, KernelOptions, _RunOptions)
OPTION_NAMES = [name for kind in _KINDS for name in kind.model_fields if name not in PIPELINE_KEYS]


def adapt(
    old: Any,
    new: Any = None,
    *,
    label: str,
    labels: Any = (),
    on_read: Callable[[str], object] | None = None,
    **options: Any,
) -> Result:
    """Fit a model for the new domain, and say what adapting gained.

    Parameters
    ----------
    old : a frame, a path, or a list of them; or a model from `adapt` or `load_model`
        The old domain's labelled rows, or a model to update. With `old_scores` or `old_model`,
        or with a `domain` column, one table is enough. Otherwise one table alone is fitted as it
        is, for an expected error to watch the model by.
    new : a frame or a path
        The new domain's rows, with the label empty where it is unknown.
    label : the name of the column to predict
    labels : a frame, a path, or a list of them
        Rows from `Result.suggest`, filled in.
    on_read : a function such as `print`
        Gets a text that says how each column was read, before the slow part begins.
    **options
        The flags of `kccadaml fit`, with _ for -, such as `group="patient"` or `cost={"yes": 5}`.
    """
    with keyword_spelling():
        options = {name: value for name, value in options.items() if value is not None}
        if isinstance(old, Result | Model):
            old, options = None, options | {"old_model": old}
        old_model = _take_old_model(options)
        table_options, fit_options, run_options = _parse(options | {"label": label})
        tables, further = (
            [*as_paths_or_frames(old), *as_paths_or_frames(new)],
            as_paths_or_frames(labels),
        )
        if not tables:
            raise InputError("Give the new domain's rows, as a frame or a path.")
        outputs = output_paths(run_options.model, run_options.predictions, run_options.report)
        read = [*tables, *label_files(further), *as_paths_or_frames(table_options.old_model)]
        check_outputs(outputs, inputs=[path for path in read if isinstance(path, Path)])

        jobs = job_count(run_options.jobs)
        use_threads(jobs)
        with local_runner(jobs) as runner:
            domains = load_domains(
                tables, further, table_options, fit_options.output.positive, old_model
            )
            if on_read:
                given = domains.old.model if domains.old else None
                earlier = given.model.schema if isinstance(given, EarlierModel) else None
                on_read(f"{domains.schema.as_text(earlier)}\n{_row_counts_text(domains)}")
            task = build_task(domains, seed=run_options.seed)
            # Two branches use twice the threads, so a stated limit runs them in turn.
            run_branches = serial if run_options.jobs else runner
            run_steps = runner if _is_large(task.problem) else serial
            fitted = fit_model(task, fit_options, run_steps, run_branches)
        result = Result(fitted, Inputs(tables, further), jobs)
        result.save(run_options.model, run_options.predictions, run_options.report)
        return result


def _is_large(problem: Problem) -> bool:
    return bool(problem.X.size * problem.layout.response.n_scores > MIN_THREADED_CELLS)


def _take_old_model(options: dict[str, Any]) -> EarlierModel | None:
    """One that is in memory leaves the options, which hold only a path."""
    given = options.get("old_model")
    if isinstance(given, Result | Model):
        del options["old_model"]
        if options.get("old_scores"):
            raise InputError(f"Give {option('old_scores')} or an old model, not both.")
        return EarlierModel.of(given.model if isinstance(given, Result) else given)
    if hasattr(given, "predict"):
        raise InputError(
            f"{option('old_model')} takes a model from kccadaml. Write this one's predictions to "
            f"columns, and name them in {option('old_scores')}; or use AdaptiveClassifier or "
            "AdaptiveRegressor, which take any estimator."
        )
    return None


def _parse(options: dict[str, Any]) -> tuple[TableOptions, FitOptions, _RunOptions]:
    for name, value in options.items():
        check_choice("option", name, OPTION_NAMES)
        options[name] = os.fspath(value) if isinstance(value, os.PathLike) else value

    def those_of(kind: type[Options]) -> dict[str, Any]:
        return {name: options[name] for name in kind.model_fields if name in options}

    run = parse_options(_RunOptions, those_of(_RunOptions))
    fit_options = FitOptions(
        kernel=parse_options(KernelOptions, those_of(KernelOptions)),
        grid=make_grid(run.a, run.lam),
        output=parse_options(OutputOptions, those_of(OutputOptions)),
    )
    return parse_options(TableOptions, those_of(TableOptions)), fit_options, run


def _row_counts_text(domains: Domains) -> str:
    in_target, labelled = domains.domain < 0, ~np.isnan(domains.y)
    if domains.context.is_held_back:
        held = f"{'the latest ' if domains.schema.time else ''}{np.count_nonzero(in_target):,}"
        return f"Rows: {len(in_target):,}, and no new ones. Validation is on {held} of them."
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
