"""Add back the rare large labels that a feature explains, such as a few wholesale orders.

Fitted with the other rows, they would dominate a squared loss. So the learners fit clipped labels,
and a small forest fits the excess, label minus clipped label, on that segment's rows alone.
`task/label_outliers.py` finds the segments.
"""

from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array, Matrix, as_dense
from kccadaml.core.problem import Candidate, Predictor, Problem, Role, Rules, Segment, Split
from kccadaml.learners.trees import ForestShape, Trees, fit_forest

FOREST_SHAPE = ForestShape(n_trees=20, min_leaf_rows=2, max_leaves=64, tries_all_features=True)
PRIOR_LABELS = 0.5  # the forest's scale counts as this many of the target's labels in a segment
MAX_FEATURES = 300  # that the forest gets, beside those in the rules
MIN_VARIATION = 0.1  # the least coefficient of variation that is assumed of an excess


@dataclass(frozen=True)
class ExcessModel:
    """The forest's prediction times `scale` on the rows that match the rules, and else zero."""

    rules: Rules
    features: Array  # the indices of those that the forest uses
    forest: Trees
    scale: float

    def predict(self, X: Matrix) -> Array:
        rows, excess = np.flatnonzero(self.rules.matches(X)), np.zeros((1, X.shape[0]))
        # Done even if no row matches, so that a bad index in a model file fails on opening it.
        selected = _select(X[rows], self.features)
        if len(rows):
            excess[:, rows] = self.scale * self.forest.predict(selected)
        return excess


@dataclass(frozen=True)
class SumPredictor:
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
        inside = segment.rules.matches(X) if use_target else np.zeros(X.shape[0], bool)
        excess = _excess(segment, split)
        *folds, final = (
            _fit_excess(problem, segment, use_source, X[train & inside], excess[train & inside])
            for train in split.train_masks
        )
        for fold, model in enumerate(folds):
            if model:
                held_out[:, split.validation.fold == fold] += model.predict(X[split.fold == fold])
        if final:
            parts.append(final)
    target = candidate.target
    if target is not None:
        target = target + sum(part.predict(problem.X[problem.layout.target]) for part in parts[1:])
    return Candidate(SumPredictor(parts), held_out, target)


def _fit_excess(
    problem: Problem, segment: Segment, use_source: bool, X: Matrix, excess: Array
) -> ExcessModel | None:
    """Fit a forest on the domain with more rows in the segment, and scale it to the target's.

    X and `excess` are those of the labelled target rows in the segment.
    """
    rows, training_excess = X, excess
    source = segment.source_excess
    if use_source and source.any() and (len(source) >= len(excess) or not excess.any()):
        rows, training_excess = segment.source_X, source
    if not training_excess.any():
        return None
    table_features = np.flatnonzero(np.isin(problem.roles, [Role.NUMBER, Role.FLAG]))
    features = np.union1d(table_features[:MAX_FEATURES], segment.rules.features)
    mean_excess = float(training_excess.mean())
    table, ones = _select(rows, features), np.ones(len(training_excess))
    forest = fit_forest(table, training_excess[None] / mean_excess, ones, 0, FOREST_SHAPE)[0]
    fitted = forest.predict(_select(X, features))
    # The forest predicts multiples of the mean excess. Its scale is the target's observed excess
    # over the fitted one, shrunk towards that mean.
    scale = (excess.sum() + PRIOR_LABELS * mean_excess) / (fitted.sum() + PRIOR_LABELS)
    return ExcessModel(segment.rules, features, forest, float(scale))


def explained_labels(problem: Problem, split: Split) -> Array:
    """A mask of the labelled rows that lie in a segment, with an excess within its range."""
    X = problem.features_of(split.labels)
    explained, difference = np.zeros(len(split.labels), bool), split.raw_labels.y - split.labels.y
    for segment in problem.segments:
        in_range = (segment.low <= difference) & (difference <= segment.high)
        explained |= segment.rules.matches(X) & in_range
    return explained


def excess_variation(problem: Problem, split: Split) -> float:
    """The largest coefficient of variation of a segment's excess."""
    variations = [
        float(excess.std() / abs(excess.mean()))
        for _, excess, _ in _observed_excesses(problem, split)
    ]
    return max([MIN_VARIATION, *variations])


def unmeasured_error(problem: Problem, split: Split) -> tuple[float, float]:
    """The mean squared error on segments that validation misses: as expected, and at worst.

    Summed over the segments, where `share` is the fraction of rows that lie in one:

        expected = (share of the target - share of the held-out rows, if positive) * var(excess)
        worst    = expected + share of the target * mean(excess²) / (1 + n)²

    The last term is a squared bias. It supposes that the source is wrong about the whole excess,
    and that the target's n labels in the segment shrink that bias to 1 / (1 + n) of it.
    """
    expected = worst = 0.0
    held_out = problem.features_of(split.validation.labels)
    for segment, excess, n_labels in _observed_excesses(problem, split):
        share = segment.rules.matches(problem.X)[problem.layout.target].mean()
        expected += max(0.0, share - segment.rules.matches(held_out).mean()) * np.var(excess)
        worst += share * np.mean(excess**2) / (1 + n_labels) ** 2
    return expected, expected + worst


def _observed_excesses(problem: Problem, split: Split) -> list[tuple[Segment, Array, int]]:
    """Each segment that has an excess, with all its values and the number of its target labels."""
    X, found = problem.features_of(split.labels), []
    for segment in problem.segments:
        target = _excess(segment, split)[segment.rules.matches(X)]
        if (excess := np.r_[segment.source_excess, target]).any():
            found.append((segment, excess, len(target)))
    return found


def _excess(segment: Segment, split: Split) -> Array:
    """Each labelled row's label minus its clipped label, within the segment's plausible range."""
    return np.asarray(np.clip(split.raw_labels.y - split.labels.y, segment.low, segment.high))


def _select(X: Matrix, features: Array) -> Array:
    return np.ascontiguousarray(as_dense(X[:, features]), np.float32)
