"""A number's noise, from the source's out-of-fold residuals: its tail, and where it is large.

A few dozen target labels seldom include a rare large error. The source has thousands of rows.
"""

from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array
from kccadaml.learners.design import Design
from kccadaml.learners.lessons import (
    BENT_STRENGTH,
    FOLDS,
    TEXT_STRENGTH,
    Lesson,
    cross_fit,
    lesson_of,
)
from kccadaml.learners.trees import ForestShape, Trees, boost, grow_forest, join
from kccadaml.problem import Problem
from kccadaml.responses import Number

MOST_ROWS = 4000
ROUNDS, TOTAL_RATE = 30, 8.0  # of the boosting whose residuals are taken
SIZE_FOREST = ForestShape(trees=8, leaf_rows=10, leaves=40)  # of each fold; predicts their size
SIZE_FLOOR = 0.1  # of the mean residual, added to each predicted size
FEWEST_ROWS = 30


@dataclass(frozen=True)
class Noise:
    """Residuals are absolute values with a mean of one."""

    residuals: Array
    standardised: Array  # the same, each divided by its predicted size
    design: Design
    forest: Trees | None  # its total, plus SIZE_FLOOR, is a row's predicted size


def fit_noise(problem: Problem) -> Noise | None:
    """None for classes."""
    if not isinstance(problem.layout.response, Number):
        return None
    design = Design.fit(problem.X, problem.roles)
    source = lesson_of(problem, design, problem.layout.source, MOST_ROWS)
    residuals = np.abs(_residuals(source)) if len(source.y) >= FEWEST_ROWS else np.zeros(0)
    if not residuals.any():  # nothing is known, so assume normal noise
        normal = _unit_mean(np.abs(np.random.default_rng(0).normal(size=MOST_ROWS)))
        return Noise(normal, normal, design, None)
    residuals = _unit_mean(residuals)
    if not design.has_table:
        return Noise(residuals, residuals, design, None)
    table, fold = source.forms.table, source.folds(FOLDS)
    sizes, forests = np.zeros(len(residuals)), []
    for number in range(FOLDS):
        train = fold != number
        rows = table[train], residuals[None, train], source.weights[train]
        forests.append(grow_forest(*rows, number, SIZE_FOREST)[0])
        sizes[~train] = forests[-1].total(table[~train])[0]
    standardised = _unit_mean(residuals / (sizes + SIZE_FLOOR))
    return Noise(residuals, standardised, design, join(forests, 1 / FOLDS))


def _residuals(source: Lesson) -> Array:
    """Out of fold, of the best mix of a linear model and boosting."""
    design, y = source.forms.design, source.response.codes(source.y)[0]
    form = ("text", TEXT_STRENGTH) if design.has_text else ("bent", BENT_STRENGTH)
    linear = cross_fit(source, *form)[1][0]
    if not design.has_table:
        return np.asarray(y - linear)
    table, fold, boosted = source.forms.table, source.folds(FOLDS), np.zeros(len(y))
    for number in range(FOLDS):
        train = fold != number
        rows = table[train], source.response, source.y[train], source.weights[train]
        trees = boost(*rows, np.zeros((1, train.sum()), np.float32), ROUNDS, TOTAL_RATE, seed=0)
        boosted[~train] = trees.total(table[~train])[0]
    step = boosted - linear
    return np.asarray(
        y - linear - np.clip((y - linear) @ step / (step @ step + 1e-30), 0, 1) * step
    )


def _unit_mean(values: Array) -> Array:
    return np.asarray(values / values.mean())
