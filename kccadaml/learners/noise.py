"""Model a number's noise from the source's out-of-fold residuals: its tail, and where it is large.

A few dozen target labels seldom include a rare large error. The source has thousands of rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from kccadaml.core.arrays import Array
from kccadaml.core.problem import Problem
from kccadaml.learners.boosting import Schedule, fit_boosting
from kccadaml.learners.features import Preprocessor
from kccadaml.learners.training_set import (
    SOURCE_FOLDS,
    TrainingSet,
    cross_fit_linear,
    source_training_set,
)
from kccadaml.learners.trees import ForestShape, Trees, concatenate_trees, fit_forest

MIN_ROWS, MAX_ROWS = 30, 4000
# Its residuals are taken. Smaller leaves would fit more of a tail than a few target labels can.
BOOSTING = Schedule(rounds=30, total_learning_rate=8.0, min_leaf=16)
SCALE_FOREST = ForestShape(n_trees=8, min_leaf_rows=10, max_leaves=40)  # for each fold
TYPICAL_DEGREES_OF_FREEDOM = 4  # of Student's t, for the tails of real tables' residuals
SCALE_FLOOR = 0.1  # of the mean absolute residual, added to each predicted scale


@dataclass(frozen=True)
class NoiseModel:
    residuals: Array  # absolute values, scaled to a mean of one
    standardised: Array  # each divided by its predicted scale, and scaled likewise
    preprocessor: Preprocessor
    forest: Trees | None  # its prediction plus SCALE_FLOOR is the scale of a row's residual
    rmse: float = 0.0  # of the source's residuals in scores, if they are known


def fit_noise(problem: Problem) -> NoiseModel | None:
    """Fit a forest to the absolute residuals. Classes have no noise model."""
    if problem.layout.response.is_classification:
        return None
    preprocessor = Preprocessor.for_problem(problem)
    data = source_training_set(problem, preprocessor, problem.layout.source, MAX_ROWS)
    if not problem.layout.has_real_source:  # a stand-in's labels are predictions, with no noise
        levels = 0.5 + (np.arange(MAX_ROWS) + 0.5) / (2 * MAX_ROWS)
        typical = _unit_mean(stdtrit(TYPICAL_DEGREES_OF_FREEDOM, levels))
        return NoiseModel(typical, typical, preprocessor, None)
    residuals = np.abs(_out_of_fold_residuals(data)) if len(data) >= MIN_ROWS else np.zeros(0)
    if not residuals.any():  # nothing is known, so assume normal noise
        normal = _unit_mean(np.abs(np.random.default_rng(0).normal(size=MAX_ROWS)))
        return NoiseModel(normal, normal, preprocessor, None)
    rmse, residuals = float(np.sqrt(np.mean(residuals**2))), _unit_mean(residuals)
    if not preprocessor.has_table:
        return NoiseModel(residuals, residuals, preprocessor, None, rmse)
    table, folds = data.features.table, data.folds
    scales, forests = np.zeros(len(residuals)), []
    for fold in range(SOURCE_FOLDS):
        train = folds != fold
        forest, _ = fit_forest(
            table[train],
            residuals[None, train],
            data.sample_weight[train],
            seed=fold,
            shape=SCALE_FOREST,
        )
        scales[~train] = forest.predict(table[~train])[0]
        forests.append(forest)
    standardised = _unit_mean(residuals / (scales + SCALE_FLOOR))
    mean_forest = concatenate_trees(forests, 1 / SOURCE_FOLDS)
    return NoiseModel(residuals, standardised, preprocessor, mean_forest, rmse)


def _out_of_fold_residuals(data: TrainingSet) -> Array:
    """The residuals of the best convex mix of a linear model and boosting, in scores: (rows,)."""
    preprocessor, y = data.features.preprocessor, data.response.label_codes(data.y)[0]
    _, (linear,) = cross_fit_linear(data, "text" if preprocessor.has_text else "additive")
    if not preprocessor.has_table:
        return np.asarray(y - linear)
    table, folds, boosted = data.features.table, data.folds, np.zeros(len(y))
    for fold in range(SOURCE_FOLDS):
        train = folds != fold
        trees = fit_boosting(
            table[train],
            data.response,
            data.y[train],
            data.sample_weight[train],
            initial_scores=np.zeros((1, 1), np.float32),
            schedule=BOOSTING,
        ).trees
        boosted[~train] = trees.predict(table[~train])[0]
    difference = boosted - linear
    boosting_share = np.clip((y - linear) @ difference / (difference @ difference + 1e-30), 0, 1)
    return np.asarray(y - linear - boosting_share * difference)


def _unit_mean(values: Array) -> Array:
    return np.asarray(values / values.mean())
