"""Decision trees as plain arrays, and forests of them, which scikit-learn grows.

The arrays can be stored without pickle, and predict without importing scikit-learn.
X is always (rows, features) in float32.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kccadaml.core.arrays import Array, row_blocks

FEATURE_SUBSAMPLE = 0.5  # the share of the features that one split tries
# Limits on time and memory.
MAX_ROWS_PER_TREE = 12_000
MAX_FEATURES_PER_SPLIT = 32
BLOCK_NODES = 420_000  # rows x trees that are predicted at once, and fit the CPU's cache
TOP_NODES = 127  # of each tree; see `Trees.leaves`
STEPS_PER_COMPACTION = 4  # between two removals of the rows that have reached a leaf


@dataclass(frozen=True)
class Trees:
    """Several trees' nodes, in arrays of (nodes,). A row gets the sum of its leaves' values."""

    roots: Array  # (trees,)
    feature: Array
    threshold: Array  # a greater value goes right; infinite at a leaf
    left: Array  # the left child, which the right child follows; a leaf points to itself
    values: Array  # (nodes, outputs)

    def __post_init__(self) -> None:
        """Check the children, since a model file may be damaged and `leaves` checks no index."""
        nodes, ends = np.arange(len(self.left)), np.append(self.roots[1:], len(self.left))
        if self.roots[0] != 0 or (ends <= self.roots).any():
            raise ValueError("the roots are not among the nodes, in order")
        # A step goes to a later node of its tree, or stays at a leaf, so that no row can loop.
        is_leaf = (self.left == nodes) & (self.threshold == np.inf)
        is_split = (self.left > nodes) & (self.left + 1 < np.repeat(ends, ends - self.roots))
        if not (is_leaf | is_split).all():
            raise ValueError("the nodes do not form trees")

    def predict(self, X: Array) -> Array:
        """(outputs, rows)."""
        if not 0 <= self.feature.min() <= self.feature.max() < X.shape[1]:
            raise ValueError("these trees are for other features")
        total = np.zeros((self.values.shape[1], len(X)))
        for rows in row_blocks(len(X), len(self.roots), max(BLOCK_NODES, len(self.left))):
            total[:, rows] = self.values.take(self.leaves(X[rows]), axis=0).sum(0, np.float64).T
        return total

    def keeping_features(self, count: int) -> "Trees":
        """For rows with only the first `count` features. Splits on later ones always go left."""
        dropped = self.feature >= count
        feature = np.where(dropped, 0, self.feature)
        return replace(self, feature=feature, threshold=np.where(dropped, np.inf, self.threshold))

    def leaves(self, X: Array) -> Array:
        """Each row's leaf in each tree, (trees, rows).

        Near the root, it is fastest to test every split on all rows, which reads whole columns.
        That covers most boosted trees, at a quarter of the cost of following each row's path.
        Below TOP_NODES there are too many splits for it, so rows follow their paths from there.
        """
        columns = np.ascontiguousarray(X.T)
        nodes = self.roots.astype(np.intp)[:, None] + self._descend_top(columns)
        if np.diff(self.roots, append=len(self.left)).max() > TOP_NODES:
            self._descend_to_leaves(columns, nodes.reshape(-1))
        return nodes

    def _descend_top(self, columns: Array) -> Array:
        """Each row's last node among a tree's first TOP_NODES, counted from its root."""
        # Bytes and no branches, for speed: current += (current == node) * (distance to the child).
        current = np.zeros((len(self.roots), columns.shape[1]), np.uint8)
        for node, to_left_child, feature, threshold in zip(*self._top_splits, strict=True):
            move = (columns.take(feature[:, 0], axis=0) > threshold).view(np.uint8)
            move += to_left_child
            move *= (current == node).view(np.uint8)  # only the rows at this node move
            current += move
        return current

    @cached_property
    def _top_splits(self) -> list[Array]:
        """The node, distance to its left child, feature and threshold: each (splits, trees, 1).

        Nodes count from their root, and fit a byte. A tree with fewer splits is padded with splits
        at node TOP_NODES, where no row ever is.
        """
        tree = np.repeat(np.arange(len(self.roots)), np.diff(self.roots, append=len(self.left)))
        node, left = np.arange(len(tree)) - self.roots[tree], self.left - self.roots[tree]
        splits = np.flatnonzero((node < left) & (left < TOP_NODES))
        first_of_tree = np.searchsorted(tree[splits], tree[splits])
        rank_in_tree = np.arange(len(splits)) - first_of_tree
        shape = rank_in_tree.max(initial=-1) + 1, len(self.roots), 1

        def padded(values: Array, padding: int = 0) -> Array:
            result = np.full(shape, padding, values.dtype)
            result[rank_in_tree, tree[splits], 0] = values[splits]
            return result

        return [
            padded(node.astype(np.uint8), TOP_NODES),
            padded((left - node).astype(np.uint8)),
            padded(self.feature),
            padded(self.threshold),
        ]

    def _descend_to_leaves(self, columns: Array, nodes: Array) -> None:
        """Move each entry of `nodes`, the flattened (trees, rows), down to its leaf in place."""
        values, left, n_rows = columns.ravel(), self.left.astype(np.intp), columns.shape[1]
        column_starts = self.feature.astype(np.intp) * n_rows
        is_split = left != np.arange(len(left))
        active = np.flatnonzero(_take(is_split, nodes))
        node, row = _take(nodes, active), active % n_rows
        while len(node):
            for _ in range(STEPS_PER_COMPACTION):
                index = _take(column_starts, node)
                index += row
                goes_right = _take(values, index) > _take(self.threshold, node)
                node = _take(left, node)
                node += goes_right
            nodes[active] = node
            left_over = np.flatnonzero(_take(is_split, node))
            node, active, row = (_take(array, left_over) for array in (node, active, row))


def _take(values: Array, index: Array) -> Array:
    return values.take(index, mode="wrap")  # a third faster than checking bounds


def concatenate_trees(parts: Sequence[Trees], factor: float = 1.0) -> Trees:
    """Trees whose prediction is `factor` times the sum of the parts'."""
    starts = np.cumsum([0, *(len(part.left) for part in parts)], dtype=np.int32)
    return Trees(
        np.concatenate([part.roots + start for part, start in zip(parts, starts, strict=False)]),
        np.concatenate([part.feature for part in parts]),
        np.concatenate([part.threshold for part in parts]),
        np.concatenate([part.left + start for part, start in zip(parts, starts, strict=False)]),
        np.concatenate([part.values for part in parts]) * np.float32(factor),
    )


class ForestShape(NamedTuple):
    n_trees: int
    min_leaf_rows: int
    max_leaves: int
    tries_all_features: bool = False


def fit_forest(
    X: Array, outputs: Array, sample_weight: Array, seed: int, shape: ForestShape
) -> tuple[Trees, Array]:
    """Extremely randomised trees for `outputs`, (outputs, rows), and the features' importances."""
    rng, trees, importances = np.random.default_rng(seed), [], np.zeros(X.shape[1])
    max_features = min(MAX_FEATURES_PER_SPLIT, int(np.ceil(FEATURE_SUBSAMPLE * X.shape[1])))
    state = np.random.RandomState(0)  # reseeded: a new one would take a fifth of a tree's time
    for _ in range(shape.n_trees):
        rows, weights = np.arange(len(X)), sample_weight
        if len(X) > MAX_ROWS_PER_TREE:
            chances = np.minimum(1, sample_weight * MAX_ROWS_PER_TREE / len(X))
            rows = np.flatnonzero(rng.random(len(X)) < chances)
            weights = sample_weight[rows] / np.maximum(chances[rows], 1e-3)
        state.seed(int(rng.integers(2**31)))
        tree, estimator = _fit_tree(
            X[rows],
            outputs[:, rows],
            weights,
            state,
            splitter="random",
            max_features=None if shape.tries_all_features else max_features,
            min_samples_leaf=shape.min_leaf_rows,
            max_leaf_nodes=shape.max_leaves,
        )
        trees.append(tree)
        importances += estimator.feature_importances_ / shape.n_trees
    return concatenate_trees(trees, 1 / shape.n_trees), importances


def _fit_tree(
    X: Array, outputs: Array, weights: Array, random_state: np.random.RandomState, **options: Any
) -> tuple[Trees, Any]:
    """One least-squares tree for `outputs`, (outputs, rows): as arrays, and as an estimator."""
    from sklearn import config_context  # it takes a second to import, and prediction needs none
    from sklearn.tree import DecisionTreeRegressor

    with config_context(skip_parameter_validation=True):
        estimator = DecisionTreeRegressor(random_state=random_state, **options)
        tree = estimator.fit(X, outputs.T, weights, check_input=False).tree_
    # Thresholds are rounded down, so that each float32 value stays on its side.
    is_leaf, rounded = tree.children_left < 0, tree.threshold.astype(np.float32)
    rounded = np.where(rounded > tree.threshold, np.nextafter(rounded, -np.inf), rounded)
    # With `max_leaf_nodes`, scikit-learn numbers each right child directly after the left one.
    arrays = Trees(
        np.zeros(1, np.int32),
        np.where(is_leaf, 0, tree.feature).astype(np.int32),
        np.where(is_leaf, np.inf, rounded).astype(np.float32),
        np.where(is_leaf, np.arange(len(is_leaf)), tree.children_left).astype(np.int32),
        # Only leaves' values are read, and zeros take no room in a model file.
        np.where(is_leaf[:, None], tree.value[:, :, 0], 0).astype(np.float32),
    )
    return arrays, estimator
