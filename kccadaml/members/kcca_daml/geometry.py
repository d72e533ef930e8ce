"""All that is computed from the rows before any target label is seen: kernel, Gram matrix, graph.

A large problem is learned from a sample of its rows, to which the labelled target rows are added
once they are known. Weights are then on Nyström features, so they can score any row. Rows are thus
numbered in up to three ways, each with its `Layout`:

    Geometry.layout          all rows
    Geometry.sampled_layout  the sample that `gram` covers
    TrainingSample.layout    that sample, and the labelled target rows that it missed

For a small problem, all three are the same.

The steps fit weights on training rows. Whatever is shipped or scored, held-out predictions too, is
those weights' reduced set, which holds no row.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from kccadaml.core.arrays import Array, Matrix, evenly_spaced, one_hot, row_blocks
from kccadaml.core.groups import group_codes
from kccadaml.core.problem import Candidate, Layout, Problem, Split, Splits, is_column_feature
from kccadaml.core.settings import KernelOptions
from kccadaml.kernels import limits
from kccadaml.kernels.gram import Gram, build_gram, landmark_design, plan_landmarks, require_memory
from kccadaml.kernels.graph import Graph, build_graph
from kccadaml.kernels.kernel import fit_kernel
from kccadaml.kernels.predictor import Basis, KernelPredictor
from kccadaml.kernels.reduced_set import ReducedSet
from kccadaml.members.kcca_daml.choice import Choice
from kccadaml.members.kcca_daml.constants import (
    CLUSTER_NEIGHBOURS,
    MANY_FEATURES,
    REDUCED_SOURCE_WEIGHT,
)
from kccadaml.members.steps import Step
from kccadaml.runtime.runner import Runner, serial


@dataclass(frozen=True)
class TrainingSample:
    """The rows that the steps learn from. The layout and the splits count rows as `gram` does."""

    layout: Layout
    gram: Gram
    splits: list[Split]
    target_rows: Array  # each one's number among all target rows


@dataclass(frozen=True)
class Geometry:
    layout: Layout  # of all rows
    gram: Gram
    graph: Graph | None  # None if the target is sampled: then `graph_of` builds it
    basis: Basis  # the training rows that the weights are on
    sampled_layout: Layout  # of the rows that `gram` covers
    target_X: Matrix  # all target rows' features
    reduced: ReducedSet
    reference: Array  # the rows of `gram` that it matches
    clustering: float  # see `_clustering_score`

    def training_sample(self, splits: Iterable[Split] = (), run: Runner = serial) -> TrainingSample:
        """The Gram matrix's rows, and any labelled rows that its sample missed."""
        layout, gram, splits = self.sampled_layout, self.gram, list(splits)
        covered = evenly_spaced(self.layout.n_target, layout.n_target)
        if self.graph is not None or gram.whitening is None or not splits:
            return TrainingSample(layout, gram, splits, covered)
        rows = np.unique(np.concatenate([covered, *(split.labels.rows for split in splits)]))
        size, kernel = layout.n_source + len(rows), self.basis.kernel
        require_memory(self.target_X, size, layout.response.n_outputs, len(gram.basis))
        design = np.empty((size, gram.design.shape[1]), np.float32)
        design[layout.source] = gram.design[layout.source]
        new = ~np.isin(rows, covered)
        target_design = design[layout.n_source :]  # a view, so writing to it fills `design`
        target_design[~new] = gram.design[layout.target]
        landmarks = kernel.fast_points(self.basis.rows)
        points = kernel.points(self.target_X[rows[new]], landmarks.dense.dtype, like=landmarks)
        target_design[new] = landmark_design(kernel, points, landmarks, gram.whitening, run)
        renumbered = [_renumbered(split, rows) for split in splits]
        layout, gram = replace(layout, n_target=len(rows)), replace(gram, design=design)
        return TrainingSample(layout, gram, renumbered, rows)

    def graph_of(self, sample: TrainingSample, run: Runner) -> Graph:
        if self.graph is not None:
            return self.graph
        X = self.target_X[sample.target_rows]
        return build_graph(X, self.basis.kernel.fast_points(X), run)

    def predictor(self, weights: Array) -> KernelPredictor:
        """The reduced set of the model with these weights, (scores, basis)."""
        scores = self.gram.scores(weights, self.reference)
        return self.reduced.predictor(scores, self.layout.response)

    def held_out_designs(self, split: Split) -> list[Array]:
        """For each fold, (held-out rows, basis): it takes weights to their `predictor`'s scores."""
        rows, reference = split.validation.labels.rows, self.gram.design[self.reference]
        design = np.empty((len(rows), reference.shape[1]), np.float32)
        for block in row_blocks(len(rows), len(reference)):
            hat = self.reduced.hat_matrix(self.target_X[rows[block]])
            design[block] = hat.astype(np.float32) @ reference
        return [design[split.validation.fold == fold] for fold in range(split.n_folds)]

    def target_scores(self, weights: Array, rows: slice = slice(None)) -> Array:
        """(..., scores, target rows), from weights (..., scores, basis)."""
        flat = self.predictor(weights.reshape(-1, weights.shape[-1]))
        return flat.scores(self.target_X[rows]).reshape(*weights.shape[:-1], -1)

    def candidate(self, weights: Array, choice: Choice, splits: Splits) -> Candidate:
        """Calibrate the final fit's weights under the chosen setting, and wrap them."""
        predictor = self.predictor(choice.inverse_temperature * weights)
        target = predictor.predict(self.target_X) if splits.has_hidden_labels else None
        return Candidate(predictor, choice.held_out, target)


def _renumbered(split: Split, sampled_rows: Array) -> Split:
    """The same split, with its rows counted among these target rows."""
    rows = np.searchsorted(sampled_rows, split.labels.rows)
    labels, raw_labels = replace(split.labels, rows=rows), replace(split.raw_labels, rows=rows)
    return replace(split, labels=labels, raw_labels=raw_labels)


def build_geometry(problem: Problem, options: KernelOptions, run: Runner) -> Geometry:
    """Fit the kernel, and compute its Gram matrix and the target's neighbour graph."""
    X, layout = problem.X, problem.layout  # from here on, of the sample if one is drawn
    wanted = options.n_landmarks
    # Asking for the exact kernel, or for very many landmarks, turns sampling off.
    if wanted == "auto" or (wanted is not None and wanted < limits.TARGET_ROWS):
        rows, layout = _sample_rows(layout)
        X = X[rows] if len(rows) < X.shape[0] else X
    is_used = is_column_feature(problem.roles)
    kernel, X = fit_kernel(X, layout, options.kernel, options.scale, is_used)
    n_landmarks = plan_landmarks(kernel, X, options.n_landmarks)
    require_memory(X, X.shape[0], layout.response.n_outputs, n_landmarks)
    points = kernel.fast_points(X)
    graph, target_X = None, problem.X[problem.layout.target]
    if layout.n_target == problem.layout.n_target:
        target_X = X[layout.target]  # with far values clipped
        graph = build_graph(target_X, points[layout.target], run)
    gram = build_gram(kernel, points, layout, n_landmarks, run)
    clustering = _clustering_score(gram, layout, int(is_used.sum()))
    basis = Basis(kernel, X[gram.basis])
    reference = np.r_[
        layout.n_source + evenly_spaced(layout.n_target, limits.REDUCED_TARGET_ROWS),
        evenly_spaced(layout.n_source, limits.REDUCED_SOURCE_ROWS),
    ]
    weights = np.where(reference < layout.n_source, REDUCED_SOURCE_WEIGHT, 1.0)
    count = min(len(gram.basis), limits.REDUCED_POINTS)
    reduced = ReducedSet.of(kernel, X[reference], weights, problem.roles, count)
    return Geometry(
        problem.layout, gram, graph, basis, layout, target_X, reduced, reference, clustering
    )


def _clustering_score(gram: Gram, layout: Layout, n_features: int) -> float:
    """How far the source's classes form clusters, which is where the pairing gains.

    It is the log odds ratio of two neighbours sharing a class, against any two rows doing so. With
    few features, any smooth boundary gives a high ratio, so there it is discounted.
    """
    rows = evenly_spaced(layout.n_source, limits.TRIAL_ROWS)
    if not layout.response.is_classification or len(rows) <= 2 * CLUSTER_NEIGHBOURS:
        return 0.0
    kernel, y = gram.kernel_block(rows, rows), layout.source_y[rows]
    distances = kernel.diagonal() - 2 * kernel  # squared, less a constant for each row
    entities = group_codes(layout.groups_of(rows), len(rows))
    distances[entities[:, None] == entities] = np.inf
    neighbours = np.argsort(distances, axis=1, kind="stable")[:, :CLUSTER_NEIGHBOURS]
    # An old model's classes are smoother than true ones, so its probabilities are used.
    P = (
        one_hot(y, layout.response.n_outputs, float)
        if layout.soft_labels is None
        else layout.soft_labels[:, rows]
    )
    same_class = P.T @ P
    among_neighbours = np.take_along_axis(same_class, neighbours, axis=1)
    shares = np.clip([among_neighbours.mean(), same_class.mean()], 0.02, 0.98)
    log_odds = np.log(shares / (1 - shares))
    return float((log_odds[0] - log_odds[1]) * min(1, np.log(n_features) / np.log(MANY_FEATURES)))


def _sample_rows(layout: Layout) -> tuple[Array, Layout]:
    """A sample's row indices, and its layout.

    The source is stratified by domain and class. Rare classes are oversampled, and weighted down to
    compensate.
    """
    target = layout.n_source + evenly_spaced(layout.n_target, limits.TARGET_ROWS)
    share = min(1, limits.SOURCE_ROWS / layout.n_source)
    domain = np.repeat(np.arange(len(layout.source_sizes)), layout.source_sizes)
    strata = domain * layout.response.n_outputs + layout.response.strata(layout.source_y)
    weight_factors, order = np.zeros(layout.n_source), np.argsort(strata, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        kept = members[
            evenly_spaced(len(members), max(round(share * len(members)), limits.ROWS_PER_CLASS))
        ]
        weight_factors[kept] = share * len(members) / len(kept)
    source = np.flatnonzero(weight_factors > 0)
    weights = (layout.source_row_weights * weight_factors)[source]
    sizes = tuple(np.bincount(domain[source]).tolist())
    sampled = replace(
        layout,
        source_y=layout.source_y[source],
        source_row_weights=weights,
        source_sizes=sizes,
        n_target=len(target),
        source_groups=layout.groups_of(source),
    )
    return np.concatenate([source, target]), sampled


GEOMETRY = Step(
    "geometry", lambda fit: build_geometry(fit.problem, fit.options.kernel, fit.run), stage="gram"
)
