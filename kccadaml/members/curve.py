"""How the loss falls as the target gains labels, measured on the student, which refits fast."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kccadaml.core.groups import group_codes
from kccadaml.core.problem import Candidate, Split, Splits
from kccadaml.members.steps import Fit, Step
from kccadaml.members.student import STUDENTS, fit_students

MIN_LABELS = 12
SHARES = (0.3, 0.6)  # of each fold's training rows, for the points before the last


@dataclass(frozen=True)
class CurvePoint:
    labels: int
    with_source: float
    without_source: float | None


def fit_learning_curve(fit: Fit) -> list[CurvePoint]:
    """Refit the student on fewer labels. Every point is the mean loss on the same held-out rows."""
    problem, split, full_fit = fit.problem, fit.splits[0], fit[STUDENTS][0]
    response, labels = problem.layout.response, split.validation.labels
    if len(labels) < MIN_LABELS or split.n_folds < 4:
        return []
    smaller = Splits([_with_fewer_labels(split, share) for share in SHARES])
    fitted = [*fit_students(fit, full_fit.teachers, smaller), full_fit]

    def loss(candidate: Candidate) -> float:
        losses = response.squared_losses(candidate.held_out, labels.y)
        return float(np.average(losses, weights=split.validation.raw_labels.weights))

    without_labels = full_fit.old_model or full_fit.source_only
    assert without_labels
    return [CurvePoint(0, loss(without_labels), None)] + [
        CurvePoint(
            round(used.train_masks[:-1].sum(axis=1).mean()),
            loss(fit.student),
            loss(fit.target_only),
        )
        for used, fit in zip([*smaller, split], fitted, strict=True)
    ]


def _with_fewer_labels(split: Split, share: float) -> Split:
    """The same folds, each of which trains on a random share of its rows or entities."""
    rng, train_masks = np.random.default_rng(0), np.zeros_like(split.train_masks)
    units = group_codes(split.labels.groups, len(split.labels))
    for number, allowed in enumerate(split.train_masks[:-1]):
        choices = rng.permutation(np.unique(units[allowed]))
        train_masks[number] = allowed & np.isin(units, choices[: math.ceil(share * len(choices))])
    return replace(split, train_masks=train_masks)  # the final fit is not needed, so it gets no row


LEARNING_CURVE = Step("learning_curve", fit_learning_curve, stage="student")
