"""From labelled domains to a model: the one path of the command line and the estimators.

By default the model is a weighted ensemble of KCCA-DAML, the student, the pooled model, and a
student with no teachers. Each is cross-validated on the labelled target rows, and from those folds
`model/conclusion.py` gets the weights and the evidence.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.grid import Grid
from kccadaml.core.problem import Problem, Split, Splits
from kccadaml.core.settings import FOLDS, KernelOptions, OutputOptions, make_grid
from kccadaml.evidence.verdict import OLD_MODEL
from kccadaml.explain.shapley import BACKGROUND_CHOICES, choose_background
from kccadaml.learners.teacher_models import UserEstimator
from kccadaml.members.fitting import LearnerFits, fit_learners
from kccadaml.model.conclusion import Conclusion, combine_and_evaluate
from kccadaml.model.model import Model
from kccadaml.model.updating import EarlierModel
from kccadaml.outputs.decisions import adjusted_predictions, check_output_options
from kccadaml.outputs.intervals import intervals_are_a_guess
from kccadaml.runtime.runner import Runner, serial
from kccadaml.task.domains import DataDescription, Domains
from kccadaml.task.folds import Folds
from kccadaml.task.memorising import guard_against_memorising
from kccadaml.task.seen_rows import SeenRows, row_keys
from kccadaml.task.splitting import make_checked_split, without_source_copies

MAX_VALIDATION_CELLS = 100_000  # of held-out probabilities, for a model to keep them

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitOptions:
    kernel: KernelOptions = field(default_factory=KernelOptions)
    grid: Grid = field(default_factory=make_grid)
    output: OutputOptions = field(default_factory=OutputOptions)
    folds: Folds = FOLDS
    seed: int = 0
    # From Python only.
    user_estimators: Sequence[UserEstimator] = ()
    class_weights: Array | None = None


@dataclass(frozen=True)
class Fitted:
    model: Model
    # The report page shows more than a model keeps.
    conclusion: Conclusion
    learners: LearnerFits
    options: OutputOptions  # with any that an old model passed on


def fit_model(
    domains: Domains, options: FitOptions, run: Runner = serial, run_branches: Runner = serial
) -> Fitted:
    """Make the folds, fit every learner, then combine and evaluate them.

    `run` and `run_branches` decide what runs in parallel: see `fit_learners`.
    """
    check_output_options(options.output, domains.description)  # before the slow part
    problem, splits = make_problem(domains, options.folds, options.seed)
    learners = fit_learners(
        problem,
        splits,
        options.kernel,
        options.grid,
        options.user_estimators,
        only_kcca_daml=options.output.method == "kcca_daml",
        run=run,
        run_branches=run_branches,
    )
    return build_model(learners, domains.description, options.output, options.class_weights)


def make_problem(domains: Domains, folds: Folds = FOLDS, seed: int = 0) -> tuple[Problem, Splits]:
    """The learners' inputs, with one split that has all the target's labels."""
    domains = without_source_copies(domains)
    ordered, split = make_checked_split(domains.for_training(), domains.y, folds, seed)
    return guard_against_memorising(ordered.problem, Splits([split]))


def build_model(
    learners: LearnerFits,
    data: DataDescription,
    options: OutputOptions,
    class_weights: Array | None = None,
) -> Fitted:
    """Combine and evaluate the first split's learners. The pipeline's `export` starts here."""
    if isinstance(data.old_model, EarlierModel):
        options = data.old_model.output_options(options, data.schema.classes)
    conclusion = combine_and_evaluate(learners, 0, data.schema.classes, options, class_weights)
    if not data.schema.classes and intervals_are_a_guess(learners.problem, conclusion.split):
        log.warning(
            "The prediction intervals are a guess, from the spread of the old model's "
            "predictions. Label a few dozen rows at random to calibrate them."
        )
    # A stand-in source has no name, and so no entry.
    trust = dict(zip(data.source_names, conclusion.trust.tolist(), strict=False))
    problem, validation = learners.problem, conclusion.validation
    if validation and validation.held_out[validation.shipped].size > MAX_VALIDATION_CELLS:
        validation = None
    predict = partial(adjusted_predictions, conclusion.shipped.predictor, conclusion.output_rule)
    typical = problem.X[problem.layout.sample_of_target(BACKGROUND_CHOICES)]
    model = Model(
        schema=data.schema,
        predictor=conclusion.shipped.predictor,
        output_rule=conclusion.output_rule,
        profiles=data.profiles,
        best_params=learners.kernel.searches[0].best_params,
        evidence=conclusion.evidence | {"trust": trust},
        background=choose_background(typical, problem.roles, predict),
        validation=validation,
        seen=_seen_rows(problem, learners.splits[0], conclusion.evidence["method"]),
    )
    return Fitted(model, conclusion, learners, options)


def _seen_rows(problem: Problem, split: Split, method: str) -> SeenRows:
    """The rows whose labels the shipped model has learned from."""
    layout, keys = problem.layout, row_keys(problem.X, problem.roles)
    learns_source = layout.has_real_source and method not in ("target_only", OLD_MODEL)
    source = np.arange(layout.n_source if learns_source else 0)
    labelled = split.labels.rows[: 0 if method in ("source_only", OLD_MODEL) else None]
    copies = np.r_[
        np.maximum(1, np.floor(layout.source_row_weights[source])), np.ones(len(labelled))
    ]
    unlabelled_keys = np.delete(keys[layout.target], split.labels.rows)
    return SeenRows.of(keys[np.r_[source, layout.n_source + labelled]], copies, unlabelled_keys)
