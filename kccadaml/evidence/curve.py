"""How the loss falls as the target gains labels, measured on the student, which refits fast."""

from dataclasses import dataclass

import numpy as np

from kccadaml.learners.student import Studied, fit_students
from kccadaml.learners.teachers import Panel
from kccadaml.problem import Problem, Split, Splits
from kccadaml.runner import Runner

FEWEST_LABELS = 12


@dataclass(frozen=True)
class Point:
    labels: int
    with_source: float
    without_source: float | None


def trace_curve(
    problem: Problem, teachers: Panel, students: list[Studied], splits: Splits, run: Runner
) -> list[Point]:
    """For the first split. Every point is the mean loss on the same held-out rows."""
    split, response = splits.each[0], problem.layout.response
    labels = split.validation.labels
    if len(labels) < FEWEST_LABELS or split.n_folds < 4:
        return []
    # Whole folds are regrouped, so that copies of a row stay together.
    fold = split.validation.fold
    halves = [Split(labels[fold % 2 == half], fold[fold % 2 == half] // 2 % 2) for half in (0, 1)]
    smaller = [*halves, Split(labels, fold % 2)]
    fitted = list(zip(smaller, fit_students(problem, teachers, Splits(smaller), run), strict=True))

    def point(count: float, parts: list[tuple[Split, Studied]]) -> Point:
        y = np.concatenate([own.validation.labels.y for own, _ in parts])
        pairs = [(own.student.held_out, own.target_only.held_out) for _, own in parts]
        losses = response.losses(np.concatenate(pairs, axis=-1), y).mean(axis=1)
        return Point(round(count), *losses.tolist())

    return [
        Point(0, float(response.losses(students[0].source_only.held_out, labels.y).mean()), None),
        point(len(labels) / 4, fitted[:2]),
        point(len(labels) / 2, fitted[2:]),
        point(len(split.labels) - len(labels) / split.n_folds, [(split, students[0])]),
    ]
