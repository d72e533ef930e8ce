"""Fit every learner, in memory. The pipeline's stages call the same steps, one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kccadaml.core.grid import Grid
from kccadaml.core.problem import Candidate, Problem, Splits
from kccadaml.core.settings import KernelOptions
from kccadaml.learners.features import Preprocessor
from kccadaml.learners.noise import NoiseModel, fit_noise
from kccadaml.learners.old_model import OldModelFit, fit_old_model
from kccadaml.learners.teacher_models import UserEstimator
from kccadaml.learners.teachers import fit_teachers
from kccadaml.members.kcca_daml.baselines import fit_kernel_baselines
from kccadaml.members.kcca_daml.geometry import build_geometry
from kccadaml.members.kcca_daml.step1_source import fit_source
from kccadaml.members.kcca_daml.step3_kcca import fit_kcca
from kccadaml.members.kcca_daml.step5_adapt import GridSearch, search_grid
from kccadaml.members.pooled import fit_pooled
from kccadaml.members.score_forest import fit_score_forests
from kccadaml.members.student import StudentFit, fit_students
from kccadaml.runtime.runner import Runner, run_both


@dataclass(frozen=True)
class KernelFits:
    """KCCA-DAML and its baselines. Here and below, a list has one entry for each split."""

    searches: list[GridSearch]
    baselines: list[dict[str, Candidate]]
    clustering: float  # how far the source's classes form clusters


@dataclass(frozen=True)
class TeacherBasedFits:
    students: list[StudentFit]
    pooled: list[Candidate]  # empty with no real source
    score_forests: list[Candidate]  # empty with one, and for classes

    @property
    def preprocessor(self) -> Preprocessor:
        """Parts that share this object are stored with one copy of it."""
        return self.students[0].teachers.preprocessor


@dataclass(frozen=True)
class LearnerFits:
    problem: Problem
    splits: Splits
    kernel: KernelFits
    teacher_based: TeacherBasedFits | None  # None where only the paper's method was fitted
    noise: NoiseModel | None  # None for classes
    old_model: OldModelFit | None

    def only_kcca_daml(self) -> "LearnerFits":
        return replace(self, teacher_based=None)


def fit_learners(
    problem: Problem,
    splits: Splits,
    kernel_options: KernelOptions,
    grid: Grid,
    user_estimators: Sequence[UserEstimator],
    only_kcca_daml: bool,
    run: Runner,
    run_branches: Runner,
) -> LearnerFits:
    """`run` gets each step's tasks, and `run_branches` the two independent chains of steps."""

    def kernel_branch() -> tuple[KernelFits, NoiseModel | None]:
        # The noise model depends on neither branch, so it could run in either.
        return fit_kernel_learners(problem, splits, kernel_options, grid, run), fit_noise(problem)

    def teacher_branch() -> TeacherBasedFits | None:
        if only_kcca_daml:
            return None
        return fit_teacher_based_learners(problem, splits, user_estimators, run)

    kernel_and_noise, teacher_based = run_both(run_branches, kernel_branch, teacher_branch)
    kernel, noise = kernel_and_noise
    old_model = fit_old_model(problem, teacher_based.preprocessor if teacher_based else None)
    return LearnerFits(problem, splits, kernel, teacher_based, noise, old_model)


def fit_kernel_learners(
    problem: Problem, splits: Splits, options: KernelOptions, grid: Grid, run: Runner
) -> KernelFits:
    geometry = build_geometry(problem, options, run)
    source_weights = fit_source(geometry)  # step 1
    kcca_fits = fit_kcca(geometry, source_weights, splits, run)  # steps 2 and 3
    searches = search_grid(geometry, kcca_fits, splits, grid, run)  # steps 4 and 5
    baselines = fit_kernel_baselines(geometry, source_weights, splits, run)
    return KernelFits(searches, baselines, geometry.clustering)


def fit_teacher_based_learners(
    problem: Problem, splits: Splits, user_estimators: Sequence[UserEstimator], run: Runner
) -> TeacherBasedFits:
    teachers = fit_teachers(problem, run, user_estimators)
    students = fit_students(problem, teachers, splits, run)
    pooled = fit_pooled(problem, teachers, splits, run)
    return TeacherBasedFits(students, pooled, fit_score_forests(problem, teachers, splits, run))
