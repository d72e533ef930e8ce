"""Forests and boosting. scikit-learn grows each tree, and only its plain arrays are kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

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
BLOCK_NODES = 200_000  # rows x trees walked at once, which then fit the cache
STEPS_BETWEEN_SWEEPS = 4
FIRST_NODES = 127  # of a tree; past these, walking is cheaper than trying every split
IDLE = (FIRST_NODES, 0, 0, 0)  # a split at a node that no row has reached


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

    @cached_property
    def _first_splits(self) -> list[Array]:
        """Node, step to its left child, feature and threshold, each (splits, trees, 1).

        Nodes count from their tree's root and fit a byte. A tree with fewer gets idle splits.
        """
        tree = np.searchsorted(self.roots, np.arange(len(self.left)), "right") - 1
        node, left = np.arange(len(tree)) - self.roots[tree], self.left - self.roots[tree]
        own = np.flatnonzero((node < left) & (left < FIRST_NODES))
        turn = np.arange(len(own)) - np.searchsorted(tree[own], tree[own])
        shape = turn.max(initial=-1) + 1, len(self.roots), 1
        parts = node.astype(np.uint8), (left - node).astype(np.uint8), self.feature, self.threshold
        splits = [np.full(shape, idle, p.dtype) for idle, p in zip(IDLE, parts, strict=True)]
        for split, part in zip(splits, parts, strict=True):
            split[turn, tree[own], 0] = part[own]
        return splits

    def leaves(self, X: Array) -> Array:
        """(trees, rows), for single-precision rows.

        Trying a split on every row is far cheaper than looking up each row's own, so the first
        splits, often all of a boosted tree's, are tried in turn. Rows walk the rest.
        """
        columns, reached = np.ascontiguousarray(X.T), np.zeros((len(self.roots), len(X)), np.uint8)
        for node, step, feature, threshold in zip(*self._first_splits, strict=True):
            move = (columns.take(feature[:, 0], axis=0) > threshold).view(np.uint8)
            move += step
            move *= (reached == node).view(np.uint8)
            reached += move
        found = self.roots.astype(np.intp)[:, None] + reached
        if np.diff(self.roots, append=len(self.left)).max() > FIRST_NODES:
            self._walk(columns, found.reshape(-1))
        return found

    def _walk(self, columns: Array, found: Array) -> None:
        """Move each tree's and row's node in `found` down to its leaf."""
        cells, left, n_rows = columns.ravel(), self.left.astype(np.intp), columns.shape[1]
        starts, is_inner = self.feature.astype(np.intp) * n_rows, left != np.arange(len(left))
        place = np.flatnonzero(_at(is_inner, found))
        node, row = _at(found, place), place % n_rows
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


def _grow(
    X: Array, wanted: Array, weights: Array, state: np.random.RandomState, **shape: Any
) -> tuple[Trees, Any]:
    """One least-squares tree on `wanted` (outputs, rows), and scikit-learn's form of it."""
    from sklearn import config_context  # a second to import, which prediction is spared
    from sklearn.tree import DecisionTreeRegressor

    with config_context(skip_parameter_validation=True):
        model = DecisionTreeRegressor(random_state=state, **shape)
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


def _states(rng: np.random.Generator) -> Iterator[np.random.RandomState]:
    """One for each tree. Making a new one would take a fifth of a small tree's time."""
    state = np.random.RandomState(0)
    while True:
        state.seed(int(rng.integers(2**31)))
        yield state


def _sample(rng: np.random.Generator, weights: Array, share: float) -> tuple[Array, Array]:
    """Rows drawn in proportion to their weights, and weights that undo the draw."""
    chance = np.minimum(1, weights * min(share, MOST_ROWS_A_TREE / len(weights)))
    rows = np.flatnonzero((rng.random(len(weights)) < chance) | (len(weights) < 4 * BOOSTING_LEAF))
    rows = rows if len(rows) else np.arange(len(weights))
    return rows, np.maximum(weights[rows], weights[rows] / np.maximum(chance[rows], 1e-3))


def _features_a_split(X: Array) -> int:
    return min(MOST_FEATURES_A_SPLIT, int(np.ceil(FEATURE_SHARE * X.shape[1])))


class ForestShape(NamedTuple):
    trees: int
    leaf_rows: int  # at least
    leaves: int  # at most
    tries_all_features: bool = False


def grow_forest(
    X: Array, wanted: Array, weights: Array, seed: int, shape: ForestShape | None = None
) -> tuple[Trees, Array]:
    """Extremely randomised trees whose total is their mean, and each feature's importance."""
    shape = shape or ForestShape(FOREST_TREES, FOREST_LEAF, FOREST_LEAVES)
    rng, parts, importance = np.random.default_rng(seed), [], np.zeros(X.shape[1])
    states = _states(rng)
    for _ in range(shape.trees):
        rows, own = np.arange(len(X)), weights
        if len(X) > MOST_ROWS_A_TREE:
            rows, own = _sample(rng, weights, 1)
        tree, model = _grow(
            X[rows],
            wanted[:, rows],
            own,
            next(states),
            splitter="random",
            max_features=None if shape.tries_all_features else _features_a_split(X),
            min_samples_leaf=shape.leaf_rows,
            max_leaf_nodes=shape.leaves,
        )
        parts.append(tree)
        importance += model.feature_importances_ / shape.trees
    return join(parts, 1 / shape.trees), importance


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
    parts, rate, states = [], reach / rounds, _states(rng)
    for _ in range(rounds):
        expected = response.expected(scores)
        pull, bend = targets - expected, response.curvature(expected)
        stiffness = np.maximum(bend.mean(axis=0), 0.01)
        rows, own = _sample(rng, weights, BOOSTING_SHARE)
        tree, model = _grow(
            X[rows],
            pull[:, rows] / stiffness[rows],
            own * stiffness[rows],
            next(states),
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
