"""The student: a Gaussian process on the labelled target rows, centred on the teachers' scores.

    scores = a weighted sum of the teachers' scores + an intercept + a kernel function of the row

This is not distillation: the teachers are models of the source, and only set the prior.
It parallels the paper's eq. 13, which fits a kernel model while holding it near a prior one.
`gaussian_process.py` has the mathematics. This file builds its inputs, and the fitted predictor.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kccadaml.core.arrays import Array, Matrix, evenly_spaced, label_correlation, row_blocks
from kccadaml.core.problem import Candidate, Labels, Problem, Split, Splits, fixed_candidates
from kccadaml.learners.features import Features
from kccadaml.learners.gaussian_process import (
    NUMBER_PRIOR,
    TABLE_PRIOR,
    TEXT_PRIOR,
    GaussianProcess,
    Hyperprior,
    average_hyperparameters,
)
from kccadaml.learners.label_shift import LabelShift
from kccadaml.learners.tails import Tail
from kccadaml.learners.teacher_models import ALL_SOURCES, OLD_MODEL_SOURCE, SURROGATE_SOURCE
from kccadaml.learners.teachers import TeacherEnsemble
from kccadaml.members.source_steps import LABEL_SHIFT, TAIL, TEACHERS
from kccadaml.members.steps import Fit, Step, as_candidate
from kccadaml.members.student_kernel import (
    Expansion,
    Reduction,
    ScaledRows,
    StudentKernel,
    fit_table_kernel,
    fit_text_kernel,
)

# Statistical constants.
TEXT_AMPLITUDE = 6.0  # on text the kernel matrix is close to diagonal, so it needs a larger one
MIN_LABELS_FOR_TRUST = 3
# Limits on time and memory.
MAX_LABELS, SAMPLE_ROWS, BLOCK_ELEMENTS = 2500, 3000, 2_000_000
MIN_REFERENCE_ROWS = 1000
BLOCK_ROWS = 4096  # predicted at once, at most; fewer with many labels or classes


@dataclass(frozen=True)
class Student:
    """The fitted predictor: the formula at the top of this file."""

    teachers: TeacherEnsemble
    teacher_weights: Array  # (teachers,)
    bias: Array  # (scores, 1)
    expansions: list[Expansion]  # one for each kernel

    def predict(self, X: Matrix) -> Array:
        scores = np.repeat(self.bias, X.shape[0], axis=1)
        per_row = self.n_points + len(self.teacher_weights) * len(scores)
        for block in row_blocks(X.shape[0], 1, min(BLOCK_ROWS, BLOCK_ELEMENTS // (per_row + 1))):
            features = Features(self.teachers.preprocessor, X[block])
            teacher_scores = self.teachers.scores(features)
            scores[:, block] += np.tensordot(self.teacher_weights, teacher_scores, 1)
            scores[:, block] += self.kernel_term(features)
        return self.teachers.response.predictions(scores)

    @property
    def n_points(self) -> int:
        return sum(len(each.centroids) for each in self.expansions)

    def kernel_term(self, features: Features) -> Array:
        return np.asarray(sum(each.scores(features) for each in self.expansions))

    def shrunk(self, share: float) -> "Student":
        """Its scores, moved by this share of the way to the teachers' mean."""
        mean = _source_averages(self.teachers)[0]
        return replace(
            self,
            teacher_weights=(1 - share) * self.teacher_weights + share * mean,
            bias=(1 - share) * self.bias,
            expansions=[each.times(1 - share) for each in self.expansions],
        )


@dataclass(frozen=True)
class StudentFit:
    """One split's student, and the baselines that it lies between."""

    student: Candidate
    source_only: Candidate | None  # the mean of the teachers of all sources together
    unchanged: Candidate | None  # the same, corrected for any label shift
    target_only: Candidate  # a student with no teachers
    old_model: Candidate | None  # its teacher alone
    trust: Array  # in each source, from 0 to 1; it is only reported
    teachers: TeacherEnsemble


@dataclass(frozen=True)
class StudentSetup:
    """What a student's fit needs that depends on no target label."""

    teachers: TeacherEnsemble
    kernels: list[StudentKernel]
    reference: list[ScaledRows]  # for each kernel, the rows on which its `Reduction` is fitted
    mean_teacher_scores: Array  # over the target's rows, (teachers, scores, 1)


def fit_students(
    fit: Fit, teachers: TeacherEnsemble, splits: Splits, shift: LabelShift | None = None
) -> list[StudentFit]:
    """For each split, fit a student with the teachers, and another without."""
    problem, layout = fit.problem, fit.problem.layout
    sources_only = unchanged = _without_labels(problem, teachers.of_source(ALL_SOURCES), splits)
    if shift:
        teachers = teachers.adding(shift.score_change(layout.response))
        unchanged = _without_labels(problem, teachers.of_source(ALL_SOURCES), splits)
    sample = Features(teachers.preprocessor, problem.X[layout.sample_of_target(SAMPLE_ROWS)])
    rows = layout.sample_of_rows(SAMPLE_ROWS, MIN_REFERENCE_ROWS)
    reference = Features(teachers.preprocessor, problem.X[rows])
    equal_importances = np.ones(len(teachers.feature_importances))
    no_teachers = replace(teachers, members=[], feature_importances=equal_importances)

    def fit_each_split(setup: StudentSetup) -> list[partial[Candidate]]:
        return [
            partial(fit_student, problem, fit[TAIL], splits.has_hidden_labels, setup, split)
            for split in splits
        ]

    fits = fit.run(
        fit_each_split(_set_up(teachers, sample, reference))
        + fit_each_split(_set_up(no_teachers, sample, reference))
    )
    with_teachers, without_teachers = fits[: len(splits)], fits[len(splits) :]
    old_models = _without_labels(problem, teachers.of_source(OLD_MODEL_SOURCE), splits)
    results = []
    for number, (split, student) in enumerate(zip(splits, with_teachers, strict=True)):
        labels = split.labels[evenly_spaced(len(split.labels), SAMPLE_ROWS)]
        results.append(
            StudentFit(
                student,
                sources_only[number],
                unchanged[number],
                without_teachers[number],
                old_models[number],
                _trust_in_sources(problem, teachers, labels),
                teachers,
            )
        )
    return results


def _without_labels(
    problem: Problem, teachers: TeacherEnsemble, splits: Splits
) -> Sequence[Candidate | None]:
    """For each split, the mean of these teachers, or None if there are none."""
    if not teachers.members:
        return [None] * len(splits)
    return fixed_candidates(_mean_of_teachers(teachers), problem, splits)


def _set_up(teachers: TeacherEnsemble, target: Features, reference: Features) -> StudentSetup:
    kernels = []
    if teachers.preprocessor.has_table:
        kernels.append(fit_table_kernel(target, teachers.feature_importances))
    if teachers.preprocessor.has_text:
        kernels.append(fit_text_kernel(target))
    mean_scores = teachers.scores(target).mean(axis=2, keepdims=True)
    return StudentSetup(teachers, kernels, [k.transform(reference) for k in kernels], mean_scores)


def fit_student(
    problem: Problem, tail: Tail, is_scored: bool, setup: StudentSetup, split: Split
) -> Candidate:
    """Fit one split's folds and its final student together, since they share their kernels."""
    teachers, response = setup.teachers, setup.teachers.response
    prior, X = _hyperprior(teachers), problem.features_of(split.labels)
    used = evenly_spaced(len(split.labels), MAX_LABELS)
    features, train_masks = Features(teachers.preprocessor, X[used]), split.train_masks[:, used]

    # The logit of two classes is a difference of two log-probabilities, with twice their variance.
    variance_factor = 2 if response.n_outputs == 2 else 1
    teacher_scores = teachers.scores(features).astype(np.float64)  # (teachers, scores, rows)
    source_averages = _source_averages(teachers)
    covariate_weights = _covariate_weights(teachers, source_averages, prior)
    covariates = np.tensordot(covariate_weights, teacher_scores - setup.mean_teacher_scores, 1)
    process = GaussianProcess(response, split.labels[used], teacher_scores, covariates, tail=tail)

    # Each `StudentKernel` gives a linear and a radial matrix.
    matrices: list[Array] = []
    reductions = []
    for kernel, reference in zip(setup.kernels, setup.reference, strict=True):
        rows = kernel.transform(features)
        matrices += kernel.matrices(rows, rows)
        reductions.append(Reduction.of(kernel, rows, reference))
    is_text = np.repeat([kernel.is_text for kernel in setup.kernels], 2)
    base_amplitudes = variance_factor * np.where(is_text, TEXT_AMPLITUDE, 1)
    kernel_matrices = base_amplitudes[:, None, None] * np.array(matrices)
    chosen = average_hyperparameters(
        process, kernel_matrices, is_text, source_averages, prior, variance_factor, train_masks
    )

    students = []  # one for each fold, and last the final one
    for train, hyper in zip(train_masks, chosen, strict=True):
        fold_process = replace(process.subset(train), intercept_variance=hyper.intercept_variance)
        dual = np.zeros((response.n_scores, 0))
        if train.any():
            covariance = np.tensordot(hyper.amplitudes, kernel_matrices, 1)[train][:, train]
            mean = np.tensordot(hyper.teacher_weights, fold_process.teacher_scores, 1)
            (dual,), _ = fold_process.posterior_mode(
                covariance, mean[None], np.ones((1, train.sum()))
            )
        # The covariates and the intercept are linear terms, so they become plain weights.
        extra_weights = (fold_process.covariates * dual).sum(axis=(1, 2)) @ covariate_weights
        intercept = fold_process.intercept_variance * dual.sum(axis=1, keepdims=True)
        amplitudes = (base_amplitudes * hyper.amplitudes).reshape(-1, 2)
        all_duals = np.zeros((response.n_scores, len(train)))
        all_duals[:, train] = dual
        student = Student(
            teachers,
            teacher_weights=hyper.teacher_weights + extra_weights,
            bias=intercept - np.tensordot(extra_weights, setup.mean_teacher_scores, 1),
            expansions=[
                r.expansion(all_duals, a) for r, a in zip(reductions, amplitudes, strict=True)
            ],
        )
        students.append(student)

    return as_candidate(students, problem, split, is_scored)


def _hyperprior(teachers: TeacherEnsemble) -> Hyperprior:
    if not teachers.response.is_classification:
        return NUMBER_PRIOR
    return TEXT_PRIOR if teachers.is_text_task else TABLE_PRIOR


def _source_averages(teachers: TeacherEnsemble) -> Array:
    """Rows of weights that average the teachers: all, then the old model, then each source's."""
    source = np.array([teacher.source for teacher in teachers.members], int)
    single_sources = np.unique(source[(source >= 0) | (source == OLD_MODEL_SOURCE)])
    belongs = np.vstack([source < 0, source == single_sources[:, None]])
    weights = belongs * teachers.prior_weights
    return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30))


def _covariate_weights(
    teachers: TeacherEnsemble, source_averages: Array, prior: Hyperprior
) -> Array:
    """The sums of teachers' scores that the labels may reweight: (covariates, teachers).

    The first is the teachers' mean. The others are each teacher's, and each single source's,
    difference from it. Each is scaled by its coefficient's prior standard deviation.
    """
    source = np.array([teacher.source for teacher in teachers.members], int)
    single_teachers = np.eye(len(source))[np.isin(source, [ALL_SOURCES, SURROGATE_SOURCE])]
    differences = np.vstack([single_teachers, source_averages[1:]]) - source_averages[0]
    return np.vstack(
        [
            np.sqrt(prior.mean_slope_variance) * source_averages[:1],
            np.sqrt(prior.difference_slope_variance) * differences,
        ]
    )


def _trust_in_sources(problem: Problem, teachers: TeacherEnsemble, labels: Labels) -> Array:
    """For each source, how much of its teachers' correlation with labels holds on the target."""
    layout, trust = problem.layout, np.ones(len(problem.layout.sources))
    if not layout.has_real_source:
        return trust[:0]
    if len(labels) < MIN_LABELS_FOR_TRUST or np.ptp(labels.y) == 0:
        return trust
    ideal = layout.response.ideal_predictions
    for number, domain in enumerate(layout.sources):
        source = number if len(layout.sources) > 1 else ALL_SOURCES
        model = _mean_of_teachers(teachers.of_source(source))
        rows = domain.start + evenly_spaced(domain.stop - domain.start, SAMPLE_ROWS // 4)
        on_source = label_correlation(model.predict(problem.X[rows]), ideal(layout.source_y[rows]))
        on_target = label_correlation(model.predict(problem.features_of(labels)), ideal(labels.y))
        trust[number] = np.clip(on_target / max(on_source, 0.1), 0, 1)
    return trust


def _mean_of_teachers(teachers: TeacherEnsemble) -> Student:
    """A predictor that averages their scores: a student with no kernel."""
    return Student(teachers, teachers.prior_weights, np.zeros((teachers.response.n_scores, 1)), [])


STUDENTS = Step(
    "students",
    lambda fit: fit_students(fit, fit[TEACHERS], fit.splits, fit[LABEL_SHIFT]),
    stage="student",
)
