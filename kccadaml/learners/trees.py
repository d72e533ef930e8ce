"""Forests and boosting. scikit-learn grows each tree, and only its plain arrays are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kccadaml.arrays import Array, row_blocks
from kccadaml.responses import Response

# Statistical.
FOREST_TREES, FOREST_LEAF = 40, 3  # the leaf in rows
FOREST_LEAVES = 1024  # keeps prediction and the model file small when the source is large
FEWEST_LEAVES, MOST_LEAVES, BOOSTING_LEAF = 10, 64, 10  # boosted trees grow with the rows
BOOSTING_RIDGE = 3.0  # on a leaf's value, in rows of full curvature
BOOSTING_SHARE = 0.5  # of the rows that one tree is grown on
FEATURE_SHARE = 0.5  # of the features that one split tries
# Time and memory.
MOST_ROWS_A_TREE = 12_000
MOST_FEATURES_A_SPLIT = 32
BLOCK_NODES = 60_000  # rows x trees walked at once, which then fit the cache
STEPS_BETWEEN_SWEEPS = 4


@dataclass(frozen=True)
class Trees:
    """All trees' nodes in one list. A row's result is the sum of its leaves' values."""

    roots: Array
    feature: Array
    threshold: Array  # a greater value goes right; infinite at a leaf
    left: Array  # the right child follows it; a leaf points to itself
    values: Array  # (nodes, outputs)

    def __post_init__(self) -> None:
        """A model file may hold anything, and the walk below checks no index."""
        nodes = np.arange(len(self.left))
        last = self.left + (self.threshold < np.inf)
        if ((self.left <= nodes) & (last != nodes)).any() or last.max() > nodes[-1]:
            raise ValueError("these are no trees")

    def leaves(self, X: Array) -> Array:
        """(trees, rows), for single-precision rows. All walk down their trees together."""
        cells, left = np.ascontiguousarray(X.T).ravel(), self.left.astype(np.intp)
        starts, is_inner = self.feature.astype(np.intp) * len(X), left != np.arange(len(left))
        node, row = (
            np.repeat(self.roots.astype(np.intp), len(X)),
            np.tile(np.arange(len(X)), len(self.roots)),
        )
        found, place = node.copy(), np.arange(len(node))
        while len(node):
            for _ in range(STEPS_BETWEEN_SWEEPS):
                cell = _at(starts, node)
                cell += row
                right = _at(cells, cell) > _at(self.threshold, node)
                node = _at(left, node)
                node += right
            found[place] = node
            going = np.flatnonzero(_at(is_inner, node))
            node, place, row = _at(node, going), _at(place, going), _at(row, going)
        return found.reshape(len(self.roots), len(X))

    def total(self, X: Array) -> Array:
        """(outputs, rows)."""
        if not 0 <= self.feature.min() <= self.feature.max() < X.shape[1]:
            raise ValueError("these trees are for other features")
        total = np.zeros((self.values.shape[1], len(X)))
        for rows in row_blocks(len(X), len(self.roots), max(BLOCK_NODES, len(self.left))):
            total[:, rows] = self.values.take(self.leaves(X[rows]), axis=0).sum(0, np.float64).T
        return total

    def going_left_from(self, first: int) -> "Trees":
        """For rows that lack the features from `first` on, which count as their lowest."""
        lacking = self.feature >= first
        feature, threshold = self.feature * ~lacking, np.where(lacking, np.inf, self.threshold)
        return replace(self, feature=feature, threshold=threshold)


def _at(values: Array, index: Array) -> Array:
    return values.take(index, mode="wrap")  # a third faster than checking bounds


def join(parts: Sequence[Trees], factor: float = 1.0) -> Trees:
    starts = np.cumsum([0, *(len(part.left) for part in parts)], dtype=np.int32)
    return Trees(
        np.concatenate([part.roots + start for part, start in zip(parts, starts, strict=False)]),
        np.concatenate([part.feature for part in parts]),
        np.concatenate([part.threshold for part in parts]),
        np.concatenate([part.left + start for part, start in zip(parts, starts, strict=False)]),
        np.concatenate([part.values for part in parts]) * np.float32(factor),
    )


def _grow(X: Array, wanted: Array, weights: Array, seed: int, **shape: Any) -> tuple[Trees, Any]:
    """One least-squares tree on `wanted` (outputs, rows), and scikit-learn's form of it."""
    from sklearn import config_context  # a second to import, which prediction is spared
    from sklearn.tree import DecisionTreeRegressor

    with config_context(skip_parameter_validation=True):
        model = DecisionTreeRegressor(random_state=seed, **shape)
        tree = model.fit(X, wanted.T, weights, check_input=False).tree_
    # Growing the best leaf first, as a limit on leaves does, numbers two children in a row.
    is_leaf, rounded = tree.children_left < 0, tree.threshold.astype(np.float32)
    rounded = np.where(rounded > tree.threshold, np.nextafter(rounded, -np.inf), rounded)
    plain = Trees(
        np.zeros(1, np.int32),
        np.where(is_leaf, 0, tree.feature).astype(np.int32),
        np.where(is_leaf, np.inf, rounded).astype(np.float32),
        np.where(is_leaf, np.arange(len(is_leaf)), tree.children_left).astype(np.int32),
        tree.value[:, :, 0].astype(np.float32),
    )
    return plain, model


def _sample(rng: np.random.Generator, weights: Array, share: float) -> tuple[Array, Array]:
    """Rows drawn in proportion to their weights, and weights that undo the draw."""
    chance = np.minimum(1, weights * min(share, MOST_ROWS_A_TREE / len(weights)))
    rows = np.flatnonzero((rng.random(len(weights)) < chance) | (len(weights) < 4 * BOOSTING_LEAF))
    rows = rows if len(rows) else np.arange(len(weights))
    return rows, np.maximum(weights[rows], weights[rows] / np.maximum(chance[rows], 1e-3))


def _features_a_split(X: Array) -> int:
    return min(MOST_FEATURES_A_SPLIT, int(np.ceil(FEATURE_SHARE * X.shape[1])))


def grow_forest(X: Array, wanted: Array, weights: Array, seed: int) -> tuple[Trees, Array]:
    """Extremely randomised trees whose total is their mean, and each feature's importance."""
    rng, parts, importance = np.random.default_rng(seed), [], np.zeros(X.shape[1])
    for _ in range(FOREST_TREES):
        rows, own = np.arange(len(X)), weights
        if len(X) > MOST_ROWS_A_TREE:
            rows, own = _sample(rng, weights, 1)
        tree, model = _grow(
            X[rows],
            wanted[:, rows],
            own,
            int(rng.integers(2**31)),
            splitter="random",
            max_features=_features_a_split(X),
            min_samples_leaf=FOREST_LEAF,
            max_leaf_nodes=FOREST_LEAVES,
        )
        parts.append(tree)
        importance += model.feature_importances_ / FOREST_TREES
    return join(parts, 1 / FOREST_TREES), importance


def boost(
    X: Array,
    response: Response,
    y: Array,
    weights: Array,
    start: Array,
    rounds: int,
    reach: float,
    seed: int,
    random_cuts: bool = False,
) -> Trees:
    """Newton boosting of the response's loss from the scores `start`, (scores, rows).

    One tree a round serves every class. It is grown on a sample, and its leaves fitted on all.
    `reach` is the learning rate times the rounds.
    """
    rng, scores, targets = np.random.default_rng(seed), start.copy(), response.targets(y)
    leaves = int(np.clip(np.sqrt(len(X)) / 6, FEWEST_LEAVES, MOST_LEAVES) * (1 + random_cuts))
    parts, rate = [], reach / rounds
    for _ in range(rounds):
        expected = response.expected(scores)
        pull, bend = targets - expected, response.curvature(expected)
        stiffness = np.maximum(bend.mean(axis=0), 0.01)
        rows, own = _sample(rng, weights, BOOSTING_SHARE)
        tree, model = _grow(
            X[rows],
            pull[:, rows] / stiffness[rows],
            own * stiffness[rows],
            int(rng.integers(2**31)),
            max_features=_features_a_split(X),
            min_samples_leaf=min(BOOSTING_LEAF, 1 + len(X) // 20),
            max_leaf_nodes=leaves,
            splitter="random" if random_cuts else "best",
        )
        leaf, size = model.tree_.apply(X), len(tree.left)
        sums = [[np.bincount(leaf, row * weights, size) for row in part] for part in (pull, bend)]
        values = (rate * np.array(sums[0]) / (np.array(sums[1]) + BOOSTING_RIDGE)).astype(
            np.float32
        )
        scores += values[:, leaf]
        parts.append(replace(tree, values=values.T))
    return join(parts)
