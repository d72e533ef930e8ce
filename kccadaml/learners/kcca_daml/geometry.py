"""All that is computed from the rows before any target label is seen: kernel, Gram matrix, graph.

A large problem is learned from a sample of its rows, to which the labelled target rows are added
once they are known. Weights are then on Nyström landmarks, so they can score any row.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from kccadaml.arrays import Array, Matrix, evenly_spaced
from kccadaml.groups import group_codes
from kccadaml.kernels import limits
from kccadaml.kernels.gram import Gram, build_gram, landmark_design, plan_landmarks, require_memory
from kccadaml.kernels.graph import Graph, build_graph
from kccadaml.kernels.kernel import fit_kernel
from kccadaml.kernels.predictor import Basis, KernelPredictor
from kccadaml.learners.choice import Choice
from kccadaml.learners.kcca_daml.constants import CLUSTER_NEIGHBOURS, MANY_FEATURES
from kccadaml.parallel.runner import Runner, serial
from kccadaml.problem import Candidate, Layout, Problem, Split, Splits

if TYPE_CHECKING:  # most stages that use a geometry read no parameters, and need no pydantic
    from kccadaml.settings import KernelOptions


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
    basis: Basis
    gram_layout: Layout  # of the rows that `gram` covers
    target: Matrix | None  # all target rows, where `gram` covers only a sample
    clustering: float  # see `_clustering_score`

    def training_sample(self, splits: Iterable[Split] = (), run: Runner = serial) -> TrainingSample:
        """The Gram matrix's rows, and any labelled rows that its sample missed."""
        layout, gram, splits = self.gram_layout, self.gram, list(splits)
        covered = evenly_spaced(self.layout.n_target, layout.n_target)
        if self.target is None or gram.whitening is None or not splits:
            return TrainingSample(layout, gram, splits, covered)
        rows = np.unique(np.concatenate([covered, *(split.labels.rows for split in splits)]))
        size, kernel = layout.n_source + len(rows), self.basis.kernel
        require_memory(self.target, size, layout.response.n_outputs, len(gram.basis))
        design = np.empty((size, gram.design.shape[1]), np.float32)
        design[layout.source] = gram.design[layout.source]
        new, target_design = ~np.isin(rows, covered), design[layout.n_source :]
        target_design[~new] = gram.design[layout.target]
        landmarks = kernel.fast_points(self.basis.rows)
        points = kernel.points(self.target[rows[new]], landmarks.dense.dtype, like=landmarks)
        target_design[new] = landmark_design(kernel, points, landmarks, gram.whitening, run)
        renumbered = [
            replace(s, labels=replace(s.labels, rows=np.searchsorted(rows, s.labels.rows)))
            for s in splits
        ]
        layout, gram = replace(layout, n_target=len(rows)), replace(gram, design=design)
        return TrainingSample(layout, gram, renumbered, rows)

    def graph_of(self, sample: TrainingSample, run: Runner) -> Graph:
        if self.graph is not None:
            return self.graph
        assert self.target is not None
        X = self.target[sample.target_rows]
        return build_graph(X, self.basis.kernel.fast_points(X), run)

    def predictor(self, weights: Array) -> KernelPredictor:
        """The model with these weights, (scores, basis). It uses float32 where that is safe."""
        weights, kernel = self.gram.basis_weights(weights), self.basis.kernel
        if (
            not self.gram.exact
            and len(self.gram.design) >= limits.SINGLE_ROWS
            and kernel.name == "rbf"
            and np.linalg.norm(weights, axis=1).max() < limits.SINGLE_WEIGHT_NORM
        ):
            weights = weights.astype(kernel.fast_points(self.basis.rows).dense.dtype)
        return KernelPredictor(self.basis, weights, self.layout.response)

    def target_scores(self, weights: Array, rows: slice = slice(None)) -> Array:
        """(..., scores, target rows), from weights (..., scores, basis)."""
        if self.target is None:
            design = self.gram.design[self.gram_layout.target]
            return replace(self.gram, design=design).scores(weights, rows)
        flat = self.predictor(weights.reshape(-1, weights.shape[-1]))
        return flat.scores(self.target[rows]).reshape(*weights.shape[:-1], -1)

    def candidate(self, weights: Array, choice: Choice, splits: Splits) -> Candidate:
        """Calibrate the final fit's weights under the chosen setting, and wrap them."""
        weights, target = choice.inverse_temperature * weights, None
        if splits.has_hidden_labels:
            target = self.layout.response.predictions(self.target_scores(weights).astype(float))
        return Candidate(self.predictor(weights), choice.held_out, target)


def build_geometry(problem: Problem, options: "KernelOptions", run: Runner) -> Geometry:
    """Fit the kernel, and compute its Gram matrix and the target's neighbour graph."""
    X, layout, target = problem.X, problem.layout, None
    wanted = options.n_landmarks
    # Asking for the exact kernel, or for very many landmarks, turns sampling off.
    if wanted == "auto" or (wanted is not None and wanted < limits.TARGET_ROWS):
        rows, layout = _sample_rows(layout)
        X = X[rows] if len(rows) < X.shape[0] else X
    kernel, X = fit_kernel(X, layout, options.kernel, options.scale)
    n_landmarks = plan_landmarks(kernel, X, options.n_landmarks)
    require_memory(X, X.shape[0], layout.response.n_outputs, n_landmarks)
    points, graph = kernel.fast_points(X), None
    if layout.n_target < problem.layout.n_target:
        target = problem.X[problem.layout.target]
    else:
        graph = build_graph(X[layout.target], points[layout.target], run)
    gram = build_gram(kernel, points, layout, n_landmarks, run)
    basis, clustering = Basis(kernel, X[gram.basis]), _clustering_score(gram, layout, X.shape[1])
    return Geometry(problem.layout, gram, graph, basis, layout, target, clustering)


def _clustering_score(gram: Gram, layout: Layout, n_features: int) -> float:
    """How far the source's classes form clusters, which is where the pairing gains.

    It is the log odds ratio of two neighbours sharing a class, against any two rows doing so. With
    few features, any smooth boundary gives a high ratio, so there it is discounted.
    """
    rows = evenly_spaced(layout.n_source, limits.TRIAL_ROWS)
    if not layout.response.is_classification or len(rows) <= 2 * CLUSTER_NEIGHBOURS:
        return 0.0
    kernel, y = gram.kernel_block(rows, rows), layout.source_y[rows]
    distances = kernel.diagonal() - 2 * kernel
    entities = group_codes(layout.groups_of(rows), len(rows))
    distances[entities[:, None] == entities] = np.inf
    neighbours = np.argsort(distances, axis=1, kind="stable")[:, :CLUSTER_NEIGHBOURS]
    shares = np.clip([np.mean(y[neighbours] == y[:, None]), np.mean(y == y[:, None])], 0.02, 0.98)
    odds = np.log(shares / (1 - shares))
    return float((odds[0] - odds[1]) * min(1, np.log(n_features) / np.log(MANY_FEATURES)))


def _sample_rows(layout: Layout) -> tuple[Array, Layout]:
    """Sample the rows. Rare source classes are oversampled, and weighted down to compensate."""
    target = layout.n_source + evenly_spaced(layout.n_target, limits.TARGET_ROWS)
    share = min(1, limits.SOURCE_ROWS / layout.n_source)
    domain = np.repeat(np.arange(len(layout.source_sizes)), layout.source_sizes)
    strata = domain * layout.response.n_outputs + layout.response.strata(layout.source_y)
    factors, order = np.zeros(layout.n_source), np.argsort(strata, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        kept = members[
            evenly_spaced(len(members), max(round(share * len(members)), limits.ROWS_PER_CLASS))
        ]
        factors[kept] = share * len(members) / len(kept)
    source = np.flatnonzero(factors)
    weights = (layout.source_row_weights * factors)[source]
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
