"""A fit as cached steps, and the one interface of the combined model's members.

A step asks the fit for what it needs, as in `fit[TEACHERS]`. In memory that is computed on first
use. In the pipeline it is read from the file of the stage that computed it. So what a step needs
is said once, beside its own code. The stage's dependencies in dvc.yaml must cover it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.grid import Grid
from kccadaml.core.problem import (
    Candidate,
    Labels,
    Predictor,
    Problem,
    Split,
    Splits,
    UserEstimator,
)
from kccadaml.core.settings import KernelOptions, OutputOptions, make_grid
from kccadaml.runtime.runner import Runner, serial

Value = TypeVar("Value")


@dataclass(frozen=True)
class FitOptions:
    kernel: KernelOptions = field(default_factory=KernelOptions)
    grid: Grid = field(default_factory=make_grid)
    output: OutputOptions = field(default_factory=OutputOptions)
    # From Python only.
    user_estimators: Sequence[UserEstimator] = ()
    class_weights: Array | None = None


@dataclass(frozen=True, eq=False)
class Step(Generic[Value]):
    name: str  # no other step has it
    compute: Callable[["Fit"], Value]
    stage: str | None = None  # the one that stores it; None if it is quick to compute again


@dataclass(frozen=True, eq=False, kw_only=True)
class Member(Step[list[Candidate]]):
    """A learner of the combined model: a step that gives a candidate for each split.

    It sits out a task by giving none, or by a prior weight of zero. One that fits something has
    the stage "student".
    """

    title: str  # on the report page
    prior: Callable[["Fit", Split], float]  # its weight before any label is seen


class Fit:
    """A problem and its splits, with the results of the steps so far."""

    def __init__(
        self, problem: Problem, splits: Splits, options: FitOptions, run: Runner = serial
    ) -> None:
        self.problem, self.splits, self.options, self.run = problem, splits, options, run
        self.results: dict[str, Any] = {}

    def __getitem__(self, step: Step[Value]) -> Value:
        if step.name not in self.results:
            self.results[step.name] = self._obtain(step)
        result: Value = self.results[step.name]
        return result

    def compute(self, steps: Sequence[Step[Any]]) -> dict[str, Any]:
        return {step.name: self[step] for step in steps}

    def _obtain(self, step: Step[Value]) -> Value:
        return step.compute(self)


def cross_fit(fit: Fit, learn: Callable[[Labels, bool], Predictor]) -> list[Candidate]:
    """For each split, call `learn(labels, is_final)` for each fold, and last with all labels."""
    tasks = [
        partial(learn, labels, number == split.n_folds)
        for split in fit.splits
        for number, labels in enumerate(split.training)
    ]
    predictors, is_scored = iter(fit.run(tasks)), fit.splits.has_hidden_labels
    return [
        as_candidate(list(islice(predictors, split.n_folds + 1)), fit.problem, split, is_scored)
        for split in fit.splits
    ]


def as_candidate(
    predictors: Sequence[Predictor], problem: Problem, split: Split, is_scored: bool
) -> Candidate:
    """From each fold's predictor and then the final one. If `is_scored`, it predicts the target."""
    *of_folds, final = predictors
    held_out = [
        predictor.predict(problem.features_of(labels))
        for predictor, labels in zip(of_folds, split.held_out, strict=True)
    ]
    no_rows = np.zeros((problem.layout.response.n_outputs, 0))
    on_target = final.predict(problem.X[problem.layout.target]) if is_scored else None
    return Candidate(final, np.hstack([no_rows, *held_out]), on_target)
