"""Add back the rare large labels that a feature explains, such as a few wholesale orders.

Fitted with the other rows, they would drown all else in a squared loss. So the learners fit the
clipped labels, and a small forest fits the excess, on the segment's rows alone.
"""

from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array, Matrix, as_dense
from kccadaml.learners.trees import ForestShape, Trees, grow_forest
from kccadaml.problem import Candidate, Predictor, Problem, Role, Rules, Segment, Split

FOREST_SHAPE = ForestShape(trees=20, leaf_rows=2, leaves=64, tries_all_features=True)
SOURCE_LABELS = 0.5  # against the target's labels in a segment, the source counts as this many
MOST_FEATURES = 300
LEAST_SPREAD = 0.1


@dataclass(frozen=True)
class Excess:
    """The forest's total times `scale` on the rows that the rules pick, and zero elsewhere."""

    rules: Rules
    features: Array  # the forest's
    forest: Trees
    scale: float

    def predict(self, X: Matrix) -> Array:
        rows, excess = np.flatnonzero(self.rules.pick(X)), np.zeros((1, X.shape[0]))
        if len(rows):
            excess[:, rows] = self.scale * self.forest.total(_table(X[rows], self.features))
        return excess


@dataclass(frozen=True)
class Sum:
    parts: list[Predictor]

    def predict(self, X: Matrix) -> Array:
        return np.asarray(sum(part.predict(X) for part in self.parts))


def add_excess(
    candidate: Candidate, problem: Problem, split: Split, use_source: bool, use_target: bool
) -> Candidate:
    """Add the segments' excess to a candidate's predictions, fold by fold.

    The source-only and target-only baselines learn it from their one domain.
    """
    X = problem.features_of(split.labels)
    parts, held_out = [candidate.predictor], candidate.held_out.astype(np.float64)
    for segment in problem.segments:
        inside, excess = segment.rules.pick(X) & use_target, _excess(segment, split)
        *folds, final = (
            _fit(problem, segment, use_source, X[seen & inside], excess[seen & inside])
            for seen in split.seen
        )
        for number, fitted in enumerate(folds):
            if fitted:
                held_out[:, split.validation.fold == number] += fitted.predict(
                    X[split.fold == number]
                )
        if final:
            parts.append(final)
    target = candidate.target
    if target is not None:
        target = target + sum(part.predict(problem.X[problem.layout.target]) for part in parts[1:])
    return Candidate(Sum(parts), held_out, target)


def _fit(
    problem: Problem, segment: Segment, use_source: bool, X: Matrix, excess: Array
) -> Excess | None:
    """The domain with more rows gives the forest, and the target's labels `excess` resize it."""
    rows, wanted = X, excess
    source = segment.source_excess
    if use_source and source.any() and (len(source) >= len(excess) or not excess.any()):
        rows, wanted = segment.source_X, source
    if not wanted.any():
        return None
    table_features = np.flatnonzero(problem.roles <= Role.FLAG)[:MOST_FEATURES]
    features, unit = np.union1d(table_features, segment.rules.features), float(wanted.mean())
    table, ones = _table(rows, features), np.ones(len(wanted))
    forest = grow_forest(table, wanted[None] / unit, ones, 0, FOREST_SHAPE)[0]
    fitted = forest.total(_table(X, features))
    scale = (excess.sum() + SOURCE_LABELS * unit) / (fitted.sum() + SOURCE_LABELS)
    return Excess(segment.rules, features, forest, float(scale))


def explained_labels(problem: Problem, split: Split) -> Array:
    """Which of the split's outliers lie in a segment, and within its range."""
    X = problem.features_of(split.labels)
    explained, difference = np.zeros(len(split.labels), bool), split.as_given.y - split.labels.y
    for segment in problem.segments:
        explained |= segment.rules.pick(X) & (_excess(segment, split) == difference)
    return explained


def relative_spread(problem: Problem, split: Split) -> float:
    """The standard deviation of a segment's excess, as a share of its mean."""
    spreads = [
        float(excess.std() / abs(excess.mean()))
        for _, excess, _ in _observed_excesses(problem, split)
    ]
    return max([LEAST_SPREAD, *spreads])


def unmeasured_error(problem: Problem, split: Split) -> tuple[float, float]:
    """The squared error on segments that the held-out rows miss: as expected, and at worst.

    At worst the source is wrong about the whole excess, which each target label makes less likely.
    """
    expected = worst = 0.0
    held_out = problem.features_of(split.validation.labels)
    for segment, excess, n_labels in _observed_excesses(problem, split):
        share = segment.rules.pick(problem.X)[problem.layout.target].mean()
        expected += max(0.0, share - segment.rules.pick(held_out).mean()) * np.var(excess)
        worst += share * np.mean(excess**2) / (1 + n_labels) ** 2
    return expected, expected + worst


def _observed_excesses(problem: Problem, split: Split) -> list[tuple[Segment, Array, int]]:
    """Each segment that has an excess, with all its values and the number of its target labels."""
    X, found = problem.features_of(split.labels), []
    for segment in problem.segments:
        target = _excess(segment, split)[segment.rules.pick(X)]
        if (excess := np.r_[segment.source_excess, target]).any():
            found.append((segment, excess, len(target)))
    return found


def _excess(segment: Segment, split: Split) -> Array:
    return np.asarray(np.clip(split.as_given.y - split.labels.y, segment.low, segment.high))


def _table(X: Matrix, features: Array) -> Array:
    return np.ascontiguousarray(as_dense(X[:, features]), np.float32)
