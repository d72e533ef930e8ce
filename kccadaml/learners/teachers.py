"""The teachers: an ensemble of several kinds of model, fitted once to the source alone.

They do for other model families what the paper's w_S does for the kernel model. No target label
reaches them, so their scores on the labelled target rows need no folds. The same holds
for the user's old model and its surrogates, which join them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kccadaml.core.arrays import Array, label_correlation
from kccadaml.core.groups import effective_count
from kccadaml.core.problem import Problem, UserEstimator, is_column_feature
from kccadaml.core.responses import Number, Response
from kccadaml.learners.features import Features, FeatureSet, Preprocessor
from kccadaml.learners.links import choose_link
from kccadaml.learners.old_model import OldModelFit
from kccadaml.learners.stacking import stacking_weights
from kccadaml.learners.teacher_models import (
    ALL_SOURCES,
    Teacher,
    TeacherFit,
    fit_boosting_teacher,
    fit_linear_teacher,
    fit_network_teacher,
    fit_stacked_teacher,
    zero_bias,
)
from kccadaml.learners.training_set import (
    TrainingSet,
    out_of_fold_predictions,
    source_training_set,
)
from kccadaml.runtime.runner import Runner

# Cross-validation on a sample of the source decides which teachers to fit.
MAX_TRIAL_ROWS = 3000
MAX_TEXT_LOSS_RATIO = 0.93  # of the loss with text to that without, for a task to count as text
MIN_ROWS_TO_WEIGH = 100  # of the source, for a number's teachers to get unequal weights
MAX_LINK_LOSS_RATIO = 0.5  # of a linear model's loss with a link to that without
MIN_CORRELATION_Z = 2.5  # standard errors, for the source to count as informative
# A teacher learns from at most max(MAX_ROWS, MAX_CELLS / (features + outputs)) rows.
MAX_ROWS, MAX_CELLS = 150_000, 20_000_000


@dataclass(frozen=True)
class TeacherEnsemble:
    response: Response
    preprocessor: Preprocessor  # fitted to both domains
    members: list[Teacher]
    feature_importances: Array  # of the table's features to trees, with a mean of one
    is_text_task: bool
    source_is_informative: bool  # whether its features predict its labels better than chance

    @property
    def prior_weights(self) -> Array:
        """(teachers,), with a sum of one."""
        weights = np.array([teacher.weight for teacher in self.members])
        return np.asarray(weights / weights.sum())

    def scores(self, features: Features) -> Array:
        """(teachers, scores, rows), for target rows under `preprocessor`."""
        scores = [teacher.scores(features, self.response) for teacher in self.members]
        return np.reshape(scores, (len(scores), self.response.n_scores, features.X.shape[0]))

    def of_source(self, source: int) -> "TeacherEnsemble":
        return replace(self, members=[t for t in self.members if t.source == source])

    def adding(self, scores: Array) -> "TeacherEnsemble":
        """With these scores, (scores, 1), added to those of the teachers of all sources."""
        members = [
            replace(t, bias=t.bias + scores) if t.source == ALL_SOURCES else t for t in self.members
        ]
        return replace(self, members=members)


@dataclass(frozen=True)
class TeacherSpec:
    """How to fit one teacher. The other fields are as in `Teacher`."""

    fit: Callable[[TrainingSet], TeacherFit]
    source: int = ALL_SOURCES
    link: Number | None = None
    weight: float = 1.0

    def fit_to(self, data: TrainingSet) -> TeacherFit:
        fit = self.fit(replace(data, response=self.link or data.response))
        return replace(fit, teacher=replace(fit.teacher, source=self.source, link=self.link))


LINEAR = TeacherSpec(partial(fit_linear_teacher, feature_set="linear"))
ADDITIVE = TeacherSpec(partial(fit_linear_teacher, feature_set="additive"))
TEXT = TeacherSpec(partial(fit_linear_teacher, feature_set="text"))
BOOSTING = TeacherSpec(fit_boosting_teacher, weight=2.0)
NETWORK = TeacherSpec(fit_network_teacher)
STACKED = TeacherSpec(fit_stacked_teacher)


def fit_teachers(
    problem: Problem,
    run: Runner,
    old: OldModelFit | None = None,
    user_estimators: Sequence[UserEstimator] = (),
) -> TeacherEnsemble:
    """Fit teachers to all sources together and, if there are several, one or two to each."""
    layout, preprocessor = problem.layout, Preprocessor.for_problem(problem)
    trial = source_training_set(problem, preprocessor, layout.source, MAX_TRIAL_ROWS)
    is_text_task = _is_text_task(trial)
    if old and not layout.has_real_source:
        return TeacherEnsemble(
            layout.response,
            preprocessor,
            old.teachers,
            _scaled_importances([old.feature_importances], preprocessor),
            is_text_task,
            source_is_informative=True,
        )

    specs = _choose_specs(trial, layout.source_y, is_text_task)
    weights = _prior_weights(trial, specs, run)
    if len(layout.sources) > 1:
        per_source = [TEXT] if is_text_task else [LINEAR, BOOSTING]
        for source in range(len(layout.sources)):
            specs += [replace(spec, source=source) for spec in per_source]
    fits = run([partial(fit_teacher, problem, preprocessor, spec) for spec in specs])
    members = [fit.teacher for fit in fits]
    for number, weight in enumerate(weights.tolist()):
        members[number] = replace(members[number], weight=weight)
    for scores in problem.tuned:
        members.append(Teacher("fine-tuned encoder", zero_bias(layout.response), estimator=scores))
    for estimator in user_estimators:
        source_X = problem.X[layout.source][:, is_column_feature(problem.roles)]
        fitted = estimator.fit(source_X, layout)
        members.append(Teacher(estimator.name, zero_bias(layout.response), estimator=fitted))

    return TeacherEnsemble(
        layout.response,
        preprocessor,
        members + (old.teachers if old else []),
        _scaled_importances([fit.feature_importances for fit in fits], preprocessor),
        is_text_task,
        # An old model, or a fine-tuned encoder, may see what the features do not.
        bool(old or problem.tuned) or _source_is_informative(problem, trial, is_text_task),
    )


def _choose_specs(trial: TrainingSet, source_y: Array, is_text_task: bool) -> list[TeacherSpec]:
    preprocessor, is_classification = trial.features.preprocessor, trial.response.is_classification
    link = None if is_classification else choose_link(source_y)
    # A link magnifies errors on unfamiliar rows, so it needs clear evidence. Trees gain nothing.
    if link and not _is_far_better(trial, link, is_text_task):
        link = None
    if is_text_task:
        specs = [replace(TEXT, link=link)]
    elif is_classification:
        specs = [LINEAR, BOOSTING, ADDITIVE]
    else:
        specs = [LINEAR, BOOSTING, replace(ADDITIVE, link=link), NETWORK]
    if preprocessor.has_text and preprocessor.has_table:
        specs.append(STACKED)
    return specs


def _prior_weights(trial: TrainingSet, specs: Sequence[TeacherSpec], run: Runner) -> Array:
    """For a number, from teachers that are fitted to most of `trial` and predict the rest.

    Teachers of classes differ less, and gain nothing from unequal weights.
    """
    if trial.response.is_classification or len(trial) < MIN_ROWS_TO_WEIGH:
        return np.array([spec.weight for spec in specs])
    train, test = trial[trial.folds > 0], trial[trial.folds == 0]
    fits = run([partial(spec.fit_to, train) for spec in specs])
    scores = np.array([fit.teacher.scores(test.features, test.response)[0] for fit in fits])
    residuals = test.response.label_codes(test.y) - scores
    return stacking_weights(residuals, test.sample_weight) * len(specs)


def fit_teacher(problem: Problem, preprocessor: Preprocessor, spec: TeacherSpec) -> TeacherFit:
    layout = problem.layout
    rows = layout.source if spec.source == ALL_SOURCES else layout.sources[spec.source]
    max_rows = max(MAX_ROWS, MAX_CELLS // (problem.X.shape[1] + layout.response.n_outputs))
    return spec.fit_to(source_training_set(problem, preprocessor, rows, max_rows))


def _scaled_importances(by_teacher: Sequence[Array | None], preprocessor: Preprocessor) -> Array:
    """The first that any trees gave, scaled to a mean of one. All are one if there are none."""
    for importances in by_teacher:
        if importances is not None and importances.any():
            return np.asarray(importances * len(importances) / importances.sum())
    return np.ones(len(preprocessor.numbers) + len(preprocessor.flags))


def _is_text_task(trial: TrainingSet) -> bool:
    """Whether there is text and, if there is a table too, the text clearly lowers the loss."""
    preprocessor = trial.features.preprocessor
    if not (preprocessor.has_text and preprocessor.has_table):
        return preprocessor.has_text
    with_text = _total_loss(trial, out_of_fold_predictions(trial, "text"))
    without_text = _total_loss(trial, out_of_fold_predictions(trial, "linear"))
    return with_text < MAX_TEXT_LOSS_RATIO * without_text


def _is_far_better(trial: TrainingSet, link: Number, is_text_task: bool) -> bool:
    """Whether a linear model predicts far better through the link than without it."""
    feature_set: FeatureSet = "text" if is_text_task else "additive"
    with_link, without_link = (
        _total_loss(trial, out_of_fold_predictions(replace(trial, response=response), feature_set))
        for response in (link, trial.response)
    )
    return with_link < MAX_LINK_LOSS_RATIO * without_link


def _total_loss(data: TrainingSet, predictions: Array) -> float:
    return float(data.response.squared_losses(predictions, data.y) @ data.sample_weight)


def _source_is_informative(problem: Problem, trial: TrainingSet, is_text_task: bool) -> bool:
    """Whether a linear model's out-of-fold predictions correlate significantly with the labels."""

    def is_significant(data: TrainingSet) -> bool:
        predictions = out_of_fold_predictions(data, "text" if is_text_task else "additive")
        correlation = label_correlation(predictions, data.response.ideal_predictions(data.y))
        n_entities = effective_count(np.ones(len(data)), data.groups)
        n_independent = max(len(data) / problem.layout.design_effect, n_entities)
        return bool(correlation * np.sqrt(n_independent) > MIN_CORRELATION_Z)

    # Two sources that contradict each other cancel out, so each is also tried alone.
    preprocessor = trial.features.preprocessor
    return is_significant(trial) or any(
        is_significant(source_training_set(problem, preprocessor, rows, MAX_TRIAL_ROWS))
        for rows in problem.layout.sources
    )
