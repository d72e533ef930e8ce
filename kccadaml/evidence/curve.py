"""How the loss falls as the target gains labels, measured on the student, which refits fast."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kccadaml.groups import group_codes
from kccadaml.learners.student import Studied, fit_students
from kccadaml.learners.teachers import Panel
from kccadaml.problem import Candidate, Problem, Split, Splits
from kccadaml.runner import Runner

FEWEST_LABELS = 12
SHARES = (0.3, 0.6)  # of each fold's training rows, for the points before the last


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
    smaller = Splits([_thinned(split, share) for share in SHARES])
    fitted = [*fit_students(problem, teachers, smaller, run), students[0]]

    def loss(candidate: Candidate) -> float:
        return float(response.losses(candidate.held_out, labels.y).mean())

    return [Point(0, loss(students[0].source_only), None)] + [
        Point(round(used.seen[:-1].sum(axis=1).mean()), loss(fit.student), loss(fit.target_only))
        for used, fit in zip([*smaller.each, split], fitted, strict=True)
    ]


def _thinned(split: Split, share: float) -> Split:
    """The same folds, each of which trains on a random share of its rows or entities."""
    rng, seen = np.random.default_rng(0), np.zeros_like(split.seen)
    units = group_codes(split.labels.groups, len(split.labels))
    for number, allowed in enumerate(split.seen[:-1]):
        choices = rng.permutation(np.unique(units[allowed]))
        seen[number] = allowed & np.isin(units, choices[: math.ceil(share * len(choices))])
    return replace(split, seen=seen)  # the final fit is not needed, so it gets no row
