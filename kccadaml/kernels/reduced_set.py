"""Move a kernel model off its training rows: the reduced-set method (Burges, 1996).

Its scores on some reference rows are fitted by least squares, with the kernel at centroids of those
rows and a linear term. The centroids have no terms, since their words would give texts away. A
text counts through the linear term and its view instead.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from kccadaml.core.arrays import Array, Matrix, evenly_spaced
from kccadaml.core.centroids import group_means, neighbour_groups, without_rows_of
from kccadaml.core.hashing import row_hashes
from kccadaml.core.problem import Role
from kccadaml.core.responses import Response
from kccadaml.kernels import limits
from kccadaml.kernels.kernel import Kernel, Points, negative_squared_distances, squared_norms
from kccadaml.kernels.least_squares import LeastSquares
from kccadaml.kernels.predictor import Basis, KernelPredictor

# Given as free a hand as the kernel, the linear term would fit noise, which hurts on new rows.
LINEAR_SCALE, RIDGE = 0.1, 3e-6
# A further point is a centroid, plus a share of the difference between two of its neighbours, plus
# noise of so many standard deviations.
STEP, NEIGHBOURS, NOISE = 0.7, 10, 0.3
FAR = 5  # times the median norm; such a row would show in its centroid, and rule the fit
DOUBLE = np.dtype(np.float64)


@dataclass(frozen=True)
class ReducedSet:
    basis: Basis
    solver: LeastSquares  # on the reference rows
    weights: Array  # of their residuals
    allows_float32: bool  # whether that is accurate enough for their kernel

    @classmethod
    def of(cls, kernel: Kernel, X: Matrix, weights: Array, roles: Array, count: int) -> Self:
        """With `count` points, made from the reference rows X."""
        if sparse.issparse(X) and 2 * X.nnz > np.prod(X.shape):
            X = X.toarray()
        points = kernel.fast_points(X)
        pool = np.flatnonzero(_nearness(points.squared_norms) == 1)
        means = _points_among(X[pool], points[pool], count)
        centroids = means @ sparse.diags(((roles != Role.TERM) & (kernel.scale > 0)).astype(float))
        basis = Basis(kernel, centroids, kernel.points(means).view)
        dense, rare = _features(basis, X)
        weights = weights * _nearness(squared_norms(dense))
        rare = None if rare is None else sparse.diags(weights) @ rare
        solver = LeastSquares.of(dense * weights[:, None], rare, RIDGE)
        is_fast = len(points) >= limits.FLOAT32_ROWS and points.dense.dtype == np.float32
        return cls(basis, solver, weights, is_fast and kernel.name == "rbf")

    def predictor(self, scores: Array, response: Response) -> KernelPredictor:
        """The model that comes nearest to these scores, (scores, reference rows)."""
        like = self.basis.points(DOUBLE)
        coefficients = self.solver.coefficients(scores * self.weights)
        weights, linear = coefficients[:, : len(like)], LINEAR_SCALE * coefficients[:, len(like) :]
        common, rare = np.split(linear, [like.dense.shape[1]], axis=1)
        slopes = rare if rare.size else np.zeros((len(scores), len(like.centre)))
        slopes[:, like.common] = common
        bias = slopes @ like.centre[:, None]  # the rare columns were fitted uncentred
        if (
            self.allows_float32
            and np.linalg.norm(weights, axis=1).max() < limits.FLOAT32_WEIGHT_NORM
        ):
            weights = weights.astype(np.float32)
        slopes = np.hstack([slopes, bias], dtype=weights.dtype, casting="same_kind")
        return KernelPredictor(self.basis, np.ascontiguousarray(weights), response, slopes)

    def hat_matrix(self, X: Matrix) -> Array:
        """(rows, reference rows): it takes those rows' scores to the `predictor`'s on X."""
        return np.asarray(self.solver.hat_matrix(*_features(self.basis, X)) * self.weights)


def _nearness(norms: Array) -> Array:
    """From squared norms: 1, or for a far row the factor that brings it in."""
    limit = FAR**2 * (float(np.median(norms[norms > 0])) if norms.any() else 1.0)
    return np.asarray(np.sqrt(limit / np.maximum(norms, limit)))


def _points_among(X: Matrix, points: Points, count: int) -> Matrix:
    """Centroids; and where the rows give too few, further points that are made from those."""
    seeds, keys = evenly_spaced(len(points), count), row_hashes(X, 0)
    closeness = points[seeds].negative_distances(points)
    closeness += negative_squared_distances(points.view[seeds], points.view)
    groups = neighbour_groups(keys, keys[seeds], closeness)
    groups = groups if len(groups) else np.arange(len(keys))[None]
    among_groups = closeness[: len(groups), seeds[: len(groups)]]
    nearest = np.argsort(-among_groups, kind="stable")[:, :NEIGHBOURS]
    centroids, rng = group_means(X, groups), np.random.default_rng(0)
    own = np.arange(count - len(groups)) % len(groups)
    to, away = nearest[own, rng.integers(nearest.shape[1], size=(2, len(own)))]
    further = centroids[own] + STEP * (centroids[to] - centroids[away])
    if sparse.issparse(X):
        return sparse.vstack([centroids, further], "csr")
    further += NOISE * X.std(axis=0) * rng.normal(size=further.shape)
    return without_rows_of(X, np.r_[centroids, further])


def _features(basis: Basis, X: Matrix) -> tuple[Array, Matrix | None]:
    kernel, centroids = basis.kernel, basis.points(DOUBLE)
    points = kernel.points(X, like=centroids)
    linear = LINEAR_SCALE * kernel.envelope(points)[:, None]
    dense = np.hstack([kernel.matrix(points, centroids), linear * points.dense])
    return dense, None if points.rare is None else sparse.csr_matrix(points.rare.multiply(linear))
