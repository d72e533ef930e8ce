"""From a task to a model: the one path of the command line, `adapt` and the estimators.

By default the model is a weighted ensemble of the members in `members/registry.py`. Each is
cross-validated on the labelled target rows, and those folds give the weights and the evidence.
The pipeline's stages fit the members one by one, and join this path at `build_model`.
"""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from kccadaml.core.errors import InputError, check_choice, option
from kccadaml.core.problem import OLD_MODEL, Problem, Split
from kccadaml.core.settings import DecisionOptions, OutputOptions
from kccadaml.evidence.metrics import metric_names
from kccadaml.explain.background import BACKGROUND_ROWS, POOL_ROWS, choose_background, made_up_rows
from kccadaml.explain.feature_map import FeatureMap
from kccadaml.members.ensemble import fit_members
from kccadaml.members.kcca_daml.step5_adapt import SEARCHES
from kccadaml.members.source_steps import NOISE
from kccadaml.members.steps import Fit, FitOptions
from kccadaml.model.conclusion import Conclusion, conclude
from kccadaml.model.model import Model
from kccadaml.model.target_figures import with_target_figures
from kccadaml.model.updating import EarlierModel
from kccadaml.outputs.decisions import adjusted_predictions, check_decision
from kccadaml.outputs.intervals import intervals_are_a_guess
from kccadaml.runtime.runner import Runner, serial
from kccadaml.task.build import Task
from kccadaml.task.domains import DataDescription
from kccadaml.task.seen_rows import SeenRows

MAX_VALIDATION_CELLS = 100_000  # of held-out probabilities, for a model to keep them

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    """A model, and what it came from. The report page shows more than a model keeps."""

    model: Model
    task: Task
    fit: Fit
    conclusion: Conclusion
    options: OutputOptions  # with any that an old model passed on

    def target_predictions(self, reasons: int, run: Runner) -> pa.Table:
        return self.model.predictions(self.task.row_names, self.task.target_features, reasons, run)


def fit_model(
    task: Task, options: FitOptions, run: Runner = serial, run_branches: Runner = serial
) -> Fitted:
    """`run` gets each step's independent tasks, and `run_branches` the chains of steps."""
    check_output_options(options.output, task.data)  # before the slow part
    fit = Fit(task.problem, task.splits, options, run)
    fit_members(fit, run_branches)
    return build_model(task, fit)


def build_model(task: Task, fit: Fit) -> Fitted:
    """Combine and evaluate the members of the first split."""
    data, problem, options = task.data, task.problem, fit.options.output
    check_output_options(options, data)
    if isinstance(data.old_model, EarlierModel):
        options = data.old_model.output_options(options, data.schema.classes)
    conclusion = conclude(fit, 0, data.schema.classes, options, data.source_names)
    if not data.schema.classes and intervals_are_a_guess(problem, conclusion.split):
        log.warning(
            "The prediction intervals are a guess, from the spread of the old model's "
            "predictions. Label a few dozen rows at random to calibrate them."
        )
    validation = conclusion.validation
    if validation and validation.held_out[validation.shipped].size > MAX_VALIDATION_CELLS:
        validation = None
    predict = partial(adjusted_predictions, conclusion.shipped.predictor, conclusion.output_rule)
    typical = made_up_rows(
        problem.X[problem.layout.sample_of_rows(POOL_ROWS, BACKGROUND_ROWS)],
        FeatureMap.of(data.schema),
    )
    model = Model(
        schema=data.schema,
        predictor=conclusion.shipped.predictor,
        output_rule=conclusion.output_rule,
        profiles=data.profiles,
        best_params=fit[SEARCHES][0].best_params,
        fit_evidence=conclusion.evidence,
        background=choose_background(typical, problem.roles, predict),
        validation=validation,
        seen=_seen_rows(problem, task.splits[0], conclusion.evidence.method),
    )
    model = with_target_figures(model, task, conclusion, fit[NOISE])
    return Fitted(model, task, fit, conclusion, options)


def check_output_options(output_options: OutputOptions, data: DataDescription) -> None:
    """Check the options against the data. This is quick, so it can run before the fit."""
    classes = data.schema.classes
    if output_options.method in ("source_only", "pooled") and not data.source_names:
        raise InputError(
            f"{option('method')} {output_options.method} needs source rows. Give some, or leave "
            "it out."
        )
    if output_options.metric is not None:
        check_choice("metric", output_options.metric, metric_names(for_classes=bool(classes)))
    if classes:
        check_decision(classes, output_options)
    for name in ("level",) if classes else DecisionOptions.model_fields:
        if getattr(output_options, name) not in (None, {}):
            wanted, found = ("a number", "classes") if classes else ("classes", "a number")
            raise InputError(
                f"{option(name)} is for {wanted}, and the label is read as {found}. "
                f"Leave it out, or set {option('label_kind')}."
            )


def _seen_rows(problem: Problem, split: Split, method: str) -> SeenRows:
    """The rows whose labels the shipped model has learned from."""
    layout = problem.layout
    learns_source = layout.has_real_source and method not in ("target_only", OLD_MODEL)
    source = np.arange(layout.n_source if learns_source else 0)
    # In an update, the old model notes them. A second filter would confirm a guessed row.
    is_update = problem.old and problem.old.is_model_file
    labelled = split.labels.rows[: 0 if is_update or method in ("source_only", OLD_MODEL) else None]
    copies = np.r_[
        np.maximum(1, np.floor(layout.source_row_weights[source])), np.ones(len(labelled))
    ]
    target = layout.n_source + np.arange(layout.n_target)
    learned, unlabelled = np.r_[source, target[labelled]], np.delete(target, split.labels.rows)
    return SeenRows.of(problem.X, problem.roles, learned, copies, unlabelled)
