"""Gradient boosting on histograms, for any response. One tree serves every class.

scikit-learn's histogram boosting takes no initial scores, grows a tree for each class, and keeps
its trees private. Its exact trees take four times as long as these.
X is always (rows, features) in float32.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.responses import Response
from kccadaml.learners.trees import (
    MAX_ROWS_PER_TREE,
    SymmetricTrees,
    Trees,
    concatenate_trees,
    subsample,
)

# Statistical constants.
MIN_LEAF_ROWS = 8  # among those that a tree is grown on; symmetric trees have no such limit
ROW_SHARE = 0.5  # that one tree is grown on
FEATURE_SHARE = 0.7  # that one tree tries; each of its leaves tries that share of those
MAX_STEP = 4.0  # of Newton's method, where the loss is nearly flat
DEPTHS = (4, 8)  # the least and the greatest; it rises by one with four times the rows
# Limits on time and memory.
FULL_ROWS = 2000  # with fewer, there are fewer and larger steps
MAX_THRESHOLDS = 255  # of a feature, so that a value's rank among them fits a byte
BINS = 24  # of one tree's histograms; each tree merges the ranks in its own way
MAX_FEATURES_PER_TREE = 48
MAX_SPLIT_OUTPUTS = 6  # with more classes, splits are chosen on random projections of them


class Schedule(NamedTuple):
    rounds: int
    total_learning_rate: float  # the rate of one round is this over `rounds`
    symmetric: bool = False
    l2: float = 3.0  # the penalty on a leaf's value, added to its summed Hessian


@dataclass(frozen=True)
class Boosted:
    trees: Trees | SymmetricTrees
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

    `initial_scores` is (scores, rows) or (scores, 1). Each round adds one tree. Its splits are
    chosen on a subsample, and its leaves' values are fitted on all rows.
    """
    rng, targets, ranks = np.random.default_rng(seed), response.loss_targets(y), _Ranks.fit(X)
    scores = np.broadcast_to(initial_scores, targets.shape).astype(np.float64)
    depth = int(np.clip(round(np.log2(len(X)) / 2), *DEPTHS))
    rounds = int(np.ceil(schedule.rounds * np.clip(np.sqrt(len(X) / FULL_ROWS), 1 / 3, 1)))
    learning_rate, importances = schedule.total_learning_rate / rounds, np.zeros(X.shape[1])
    grown, values = [], []
    for _ in range(rounds):
        fitted = response.inverse_link(scores)
        negative_gradient, hessian = targets - fitted, response.hessian_diagonal(fitted)
        sample = _Sample.draw(rng, ranks, negative_gradient, hessian, sample_weight, schedule.l2)
        tree = (_grow_symmetric if schedule.symmetric else _grow)(rng, ranks, sample, depth)
        np.add.at(importances, tree.feature, tree.gain)
        numerator, denominator = (
            np.array([np.bincount(tree.row_nodes, row, tree.size) for row in sample_weight * rows])
            for rows in (negative_gradient, hessian)
        )
        steps = numerator / (denominator + schedule.l2)
        if response.is_classification:
            steps = np.clip(steps, -MAX_STEP, MAX_STEP)
        steps = (learning_rate * steps).astype(np.float32)
        scores += steps.take(tree.row_nodes, axis=1)
        grown.append((tree.feature, ranks.thresholds[tree.feature, tree.cut], tree.left))
        values.append(steps.T)
    if schedule.symmetric:
        features, thresholds, _ = map(np.array, zip(*grown, strict=True))
        return Boosted(SymmetricTrees(features, thresholds, np.array(values)), importances)
    root = np.zeros(1, np.int32)
    parts = [Trees(root, *tree, value) for tree, value in zip(grown, values, strict=True)]
    return Boosted(concatenate_trees(parts), importances)


@dataclass(frozen=True)
class _Ranks:
    """A value exceeds its feature's threshold number `cut` if its rank is above `cut`."""

    thresholds: Array  # (features, MAX_THRESHOLDS + 1), padded with infinity
    counts: Array  # of each feature's finite thresholds
    ranks: Array  # (features, rows)

    @classmethod
    def fit(cls, X: Array) -> Self:
        thresholds = np.full((X.shape[1], MAX_THRESHOLDS + 1), np.inf, np.float32)
        ranks = np.empty(X.shape[::-1], np.uint8)
        sample = np.sort(X[evenly_spaced(len(X), 4 * MAX_ROWS_PER_TREE)].T, axis=1)
        for feature, values in enumerate(sample):
            found = _thresholds(values)
            thresholds[feature, : len(found)] = found
            ranks[feature] = np.searchsorted(found, X[:, feature])
        return cls(thresholds, np.isfinite(thresholds).sum(axis=1), ranks)


def _thresholds(sorted_values: Array) -> Array:
    """Midpoints between distinct values. Most are at quantiles; the rest resolve a long tail."""
    distinct = np.unique(sorted_values)
    midpoints = distinct[:-1] / 2 + distinct[1:] / 2
    midpoints = np.where(midpoints < distinct[1:], midpoints, distinct[:-1])  # despite rounding
    if len(midpoints) <= MAX_THRESHOLDS:
        return midpoints
    n_even = MAX_THRESHOLDS // 3
    quantiles = sorted_values[evenly_spaced(len(sorted_values), MAX_THRESHOLDS - n_even)]
    wanted = np.r_[quantiles, np.linspace(distinct[0], distinct[-1], n_even)]
    below = np.searchsorted(distinct, wanted, "right") - 1
    return np.asarray(midpoints[np.unique(np.clip(below, 0, len(midpoints) - 1))])


@dataclass(frozen=True)
class _Sample:
    """The rows and features that one tree is grown on, with their values in coarse bins."""

    rows: Array
    features: Array
    cuts: Array  # (BINS - 1, features): the threshold's number after each bin
    cells: Array  # (features, rows): bin * features + the feature's position
    gradients: Array  # (outputs, features * rows), weighted and repeated for each feature
    hessian: Array  # (features * rows,); the classes share it
    chance_gain: float  # about what a split gains on noise alone
    l2: float

    @classmethod
    def draw(
        cls,
        rng: np.random.Generator,
        ranks: _Ranks,
        gradient: Array,
        hessian: Array,
        weights: Array,
        l2: float,
    ) -> Self:
        rows, weights = subsample(rng, weights, ROW_SHARE)
        varying = np.flatnonzero(ranks.counts) if ranks.counts.any() else np.zeros(1, int)
        count = min(int(np.ceil(FEATURE_SHARE * len(varying))), MAX_FEATURES_PER_TREE)
        features = rng.permutation(varying)[:count]
        # Random offsets let the trees together cut at every threshold.
        width = np.maximum(1, -(-ranks.counts[features] // (BINS - 1)))
        offset = rng.integers(width)
        cuts = np.minimum(np.arange(1, BINS)[:, None] * width - offset - 1, MAX_THRESHOLDS)
        bins = ranks.ranks[features].take(rows, axis=1) + offset[:, None].astype(np.uint16)
        bins //= width[:, None].astype(np.uint16)
        gradient, hessian = gradient[:, rows], hessian[:, rows].mean(axis=0) * weights
        if len(gradient) > MAX_SPLIT_OUTPUTS:
            gradient = rng.normal(size=(MAX_SPLIT_OUTPUTS, len(gradient))) @ gradient
            gradient /= np.sqrt(MAX_SPLIT_OUTPUTS)
        return cls(
            rows,
            features,
            cuts,
            bins * np.intp(count) + np.arange(count)[:, None],
            np.tile(gradient * weights, count),
            np.tile(hessian, count),
            float((gradient**2).mean(axis=0) @ weights / (hessian.sum() + l2)),
            l2,
        )

    def split_gains(self, row_leaves: Array, n_leaves: int, min_rows: int = 0) -> Array:
        """The fall in loss, up to a factor, from each split: (BINS - 1, features, leaves)."""
        index = (self.cells * n_leaves + row_leaves[self.rows]).ravel()
        shape = BINS, len(self.features), n_leaves

        def cumulative(values: Array | None) -> Array:
            histogram = np.bincount(index, values, shape[0] * shape[1] * shape[2])
            return np.asarray(_UP_TO_BIN @ histogram.reshape(BINS, -1)).reshape(shape)

        hessian, gradients = cumulative(self.hessian), [cumulative(g) for g in self.gradients]
        left = sum(g**2 for g in gradients) / (hessian + self.l2)
        right_hessian = hessian[-1] - hessian[:-1]
        right = sum((g[-1] - g[:-1]) ** 2 for g in gradients) / (right_hessian + self.l2)
        gains = left[:-1] + right - left[-1]
        if min_rows:
            counts = cumulative(None)
            gains[np.minimum(counts[:-1], counts[-1] - counts[:-1]) < min_rows] = 0
        return np.asarray(gains)


_UP_TO_BIN = np.tri(BINS)  # a product with it is a cumulative sum, and several times faster


class _Grown(NamedTuple):
    """One tree. The first four have an entry for each node, or for each symmetric level."""

    feature: Array
    cut: Array
    left: Array
    gain: Array
    size: int  # of its values
    row_nodes: Array  # each row's index among those


def _grow(rng: np.random.Generator, ranks: _Ranks, sample: _Sample, passes: int) -> _Grown:
    """Each pass splits the better half of the leaves, which is nearly best first."""
    size, n_rows = 2 ** (passes + 1), ranks.ranks.shape[1]
    feature, cut = np.zeros(size, np.int32), np.full(size, MAX_THRESHOLDS)
    left, gain = np.arange(size, dtype=np.int32), np.zeros(size)
    row_leaves, leaf_nodes = np.zeros(n_rows, np.intp), np.zeros(1, np.intp)
    min_rows, all_rows = min(MIN_LEAF_ROWS, 1 + n_rows // 40), np.arange(n_rows)
    for _ in range(passes):
        n_leaves = len(leaf_nodes)
        gains = sample.split_gains(row_leaves, n_leaves, min_rows)
        if n_leaves > 1:
            gains *= rng.random(gains.shape[1:]) < FEATURE_SHARE
        gains = gains.reshape(-1, n_leaves)
        best, best_gains = gains.argmax(axis=0), gains.max(axis=0)
        split = np.argsort(-best_gains, kind="stable")[: (n_leaves + 1) // 2]
        split = split[best_gains[split] > 0]
        nodes, children = leaf_nodes[split], 2 * (n_leaves + np.arange(len(split))) - 1
        feature[nodes] = sample.features[best[split] % len(sample.features)]
        cut[nodes], left[nodes] = sample.cuts.ravel()[best[split]], children
        gain[nodes] = best_gains[split]
        # A left child keeps its parent's number among the leaves, and a right one gets a new one.
        right_step = np.zeros(n_leaves, np.intp)
        right_step[split] = n_leaves + np.arange(len(split)) - split
        starts = feature[leaf_nodes].astype(np.intp) * n_rows
        goes_right = ranks.ranks.take(starts[row_leaves] + all_rows) > cut[leaf_nodes][row_leaves]
        row_leaves += goes_right * right_step[row_leaves]
        leaf_nodes[split] = children
        leaf_nodes = np.concatenate([leaf_nodes, children + 1])
    size = 2 * len(leaf_nodes) - 1
    return _Grown(
        feature[:size], cut[:size], left[:size], gain[:size], size, leaf_nodes[row_leaves]
    )


def _grow_symmetric(rng: np.random.Generator, ranks: _Ranks, sample: _Sample, depth: int) -> _Grown:
    """All nodes of a level get the split that is best for them together, as in CatBoost."""
    feature, cut, gain = np.zeros(depth, np.int32), np.zeros(depth, int), np.zeros(depth)
    row_leaves = np.zeros(ranks.ranks.shape[1], np.intp)
    for level in range(depth):
        gains = sample.split_gains(row_leaves, 2**level).sum(axis=2).ravel()
        # Noise makes the trees differ. A split that moves no row gains nothing, and is skipped.
        noisy = gains + sample.chance_gain * rng.normal(size=len(gains))
        best = np.where(np.abs(gains) > 1e-6 * sample.chance_gain, noisy, -np.inf).argmax()
        feature[level] = sample.features[best % len(sample.features)]
        cut[level], gain[level] = sample.cuts.ravel()[best], max(gains[best], 0)
        row_leaves = 2 * row_leaves + (ranks.ranks[feature[level]] > cut[level])
    return _Grown(feature, cut, np.zeros(0, np.int32), gain, 2**depth, row_leaves)
