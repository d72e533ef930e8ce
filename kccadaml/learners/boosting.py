"""Gradient boosting by XGBoost, for any response. One tree serves every class.

The result is converted to plain arrays, so that neither a model file nor prediction needs XGBoost.
X is always (rows, features) in float32.
"""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.errors import InputError
from kccadaml.core.responses import Response
from kccadaml.learners.trees import Trees, concatenate_trees

# Statistical constants.
ROW_SHARE = 0.5  # that one tree is grown on; a row of more weight has a greater chance
FEATURE_SHARE = 0.65  # that one node tries
MAX_STEP = 4.0  # of Newton's method, where the loss is nearly flat
DEPTHS = (4, 7)  # the least and the greatest; it rises by one with four times the rows
SMALL_ROWS = 600  # with fewer, smaller leaves and gains are allowed
# Limits on time and memory.
MAX_FEATURES_PER_TREE = 48
# XGBoost makes histograms of every feature, even of those that a tree may not try. So with more
# features x scores than this, it gets a few features at a time, for a few rounds.
MAX_WIDTH, ROUNDS_PER_SUBSET = 300, 3
BINNED_ROWS = 20_000  # that set the bins' edges
BINS, HISTOGRAM_CELLS = (32, 256), 768  # of a feature; its histogram has bins x scores cells


class Schedule(NamedTuple):
    rounds: int
    total_learning_rate: float  # the rate of one round is this over `rounds`
    min_leaf: float  # of its summed Hessian, which for a number is its rows' weight
    l2: float = 3.0  # the penalty on a leaf's value, added to that sum
    min_gain: float = 0.0  # twice the fall in loss that a split must bring


@dataclass(frozen=True)
class Boosted:
    trees: Trees
    feature_importances: Array  # each feature's summed gain


def fit_boosting(
    X: Array,
    response: Response,
    y: Array,
    sample_weight: Array,
    initial_scores: Array,
    schedule: Schedule,
    seed: int = 0,
) -> Boosted:
    """Minimise  sum_i sample_weight_i * loss(initial_scores_i + trees(x_i), y_i)  by Newton steps.

    `initial_scores` is (scores, rows) or (scores, 1). Each round adds one tree.
    """
    rng, width = np.random.default_rng(seed), X.shape[1]
    grow = partial(_grow, response, y, sample_weight, rng)
    if width <= max(MAX_FEATURES_PER_TREE, MAX_WIDTH // response.n_scores):
        return grow(X, initial_scores, schedule)
    n_subsets = -(-schedule.rounds // ROUNDS_PER_SUBSET)
    each = schedule._replace(
        rounds=ROUNDS_PER_SUBSET, total_learning_rate=schedule.total_learning_rate / n_subsets
    )
    parts, gains, scores, waiting = [], np.zeros(width), initial_scores, rng.permutation(width)
    for _ in range(n_subsets):
        subset, waiting = waiting[:MAX_FEATURES_PER_TREE], np.roll(waiting, -MAX_FEATURES_PER_TREE)
        part = grow(X[:, subset], scores, each)
        parts.append(replace(part.trees, feature=subset.astype(np.int32)[part.trees.feature]))
        gains[subset] += part.feature_importances
        scores = scores + part.trees.predict(X[:, subset])
    return Boosted(concatenate_trees(parts), gains)


def _grow(
    response: Response,
    y: Array,
    sample_weight: Array,
    rng: np.random.Generator,
    X: Array,
    initial_scores: Array,
    schedule: Schedule,
) -> Boosted:
    xgboost, targets = _library(), response.loss_targets(y)
    bins = int(np.clip(HISTOGRAM_CELLS // len(targets), *BINS))
    # XGBoost's own subsample would drop half of the few, heavy target rows.
    chances = np.clip(ROW_SHARE * sample_weight, min(1, 20 / len(X)), 1).astype(np.float32)
    weights_if_drawn = (sample_weight / chances).astype(np.float32)
    start = initial_scores.astype(np.float32)

    def derivatives(added: Array, _: object) -> tuple[Array, Array]:
        fitted = response.inverse_link(start + added.reshape(len(X), -1).T)
        weights = weights_if_drawn * (rng.random(len(X), np.float32) < chances)
        return ((fitted - targets) * weights).T, (response.hessian_diagonal(fitted) * weights).T

    leniency = min(1, len(X) / SMALL_ROWS)
    parameters = {
        "multi_strategy": "multi_output_tree" if len(targets) > 1 else "one_output_per_tree",
        "learning_rate": schedule.total_learning_rate / schedule.rounds,
        "max_depth": int(np.clip(round(np.log2(len(X)) / 2) - 1, *DEPTHS)),
        "min_child_weight": schedule.min_leaf * leniency,
        "min_split_loss": schedule.min_gain * leniency,
        "reg_lambda": schedule.l2,
        "max_delta_step": MAX_STEP if response.is_classification else 0,
        "colsample_bytree": min(1, MAX_FEATURES_PER_TREE / X.shape[1]),
        "colsample_bynode": max(FEATURE_SHARE, min(1, 2 / X.shape[1])),
        "max_bin": bins,
        "base_score": 0,
        "seed": int(rng.integers(2**31)),
        "nthread": 1,  # tasks fill the cores, and the result does not depend on their number
    }
    if len(X) <= BINNED_ROWS:
        data = xgboost.DMatrix(X, targets.T, nthread=1)
    else:  # this takes a byte for each cell
        binned = partial(xgboost.QuantileDMatrix, max_bin=bins, nthread=1)
        data = binned(X, targets.T, ref=binned(X[evenly_spaced(len(X), BINNED_ROWS)]))
    booster = xgboost.train(parameters, data, schedule.rounds, obj=derivatives)
    stored = json.loads(booster.save_raw("json"))
    grown = stored["learner"]["gradient_booster"]["model"]["trees"]
    trees = concatenate_trees([_as_arrays(tree, len(targets)) for tree in grown])
    gains = np.concatenate([tree["loss_changes"] for tree in grown]) * np.isfinite(trees.threshold)
    return Boosted(_cutting_at_midpoints(trees, X), np.bincount(trees.feature, gains, X.shape[1]))


def _library() -> Any:
    """It is slow to import, and prediction needs none of it."""
    try:
        import xgboost
    except (ImportError, ValueError) as error:  # its own error is a ValueError
        raise InputError(
            "XGBoost cannot be loaded. On macOS it needs `brew install libomp`. Elsewhere, run "
            "`pip install --force-reinstall --no-deps xgboost-cpu`."
        ) from error
    return xgboost


def _as_arrays(tree: dict[str, Any], n_scores: int) -> Trees:
    """From XGBoost's JSON, where a right child follows the left one too."""
    left, cuts = np.array(tree["left_children"]), np.array(tree["split_conditions"], np.float32)
    is_leaf, values = left < 0, np.zeros((len(left), n_scores), np.float32)
    if n_scores == 1:
        values[is_leaf, 0] = cuts[is_leaf]
    else:
        leaf_numbers = np.array(tree["right_children"])[is_leaf]
        values[is_leaf] = np.reshape(tree["leaf_weights"], (-1, n_scores))[leaf_numbers]
    return Trees(
        np.zeros(1, np.int32),
        np.where(is_leaf, 0, tree["split_indices"]).astype(np.int32),
        np.where(is_leaf, np.float32(np.inf), cuts),
        np.where(is_leaf, np.arange(len(left)), left).astype(np.int32),
        values,
    )


def _cutting_at_midpoints(trees: Trees, X: Array) -> Trees:
    """XGBoost cuts at the least value that goes right, which rounding could send left."""
    threshold, is_split = trees.threshold.copy(), np.isfinite(trees.threshold)
    for feature in np.unique(trees.feature[is_split]):
        nodes, values = is_split & (trees.feature == feature), np.sort(X[:, feature])
        above = threshold[nodes]
        below = np.r_[-np.inf, values].astype(np.float32)[np.searchsorted(values, above)]
        middle = below / 2 + above / 2
        threshold[nodes] = np.where(middle < above, middle, below)
    return replace(trees, threshold=threshold)
