"""Kernels between rows: distances, the kernel itself, the columns' scales, and fitting them.

The rbf kernel of an adapted model is the mean of two Gaussians: one on the columns, and one on
the "view". That is a row's projection on the target's leading principal components, scaled to
about unit length.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from kccadaml.core.arrays import Array, Matrix, Rows, as_dense, evenly_spaced, row_blocks
from kccadaml.core.groups import group_sums, leave_group_out
from kccadaml.core.problem import Layout
from kccadaml.kernels import constants, limits
from kccadaml.kernels.solver import make_operator, multiply


@dataclass(frozen=True)
class Points:
    """Scaled rows. Common columns are dense and centred; rare (mostly zero) ones stay sparse."""

    dense: Array
    rare: Matrix | None  # as wide as the rows, and empty in the common columns
    common: Rows  # the indices of the columns in `dense`
    centre: Array  # the means that have not been subtracted from `rare`
    view: Array  # each row's direction in the leading principal components

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Rows) -> "Points":
        rare = None if self.rare is None else self.rare[rows]
        return Points(self.dense[rows], rare, self.common, self.centre, self.view[rows])

    @property
    def squared_norms(self) -> Array:
        return squared_norms(self.dense) + (0 if self.rare is None else squared_norms(self.rare))

    def project(self, axes: Array) -> Array:
        """The centred rows' coordinates, (rows, axes), on `axes` (columns, axes)."""
        axes = axes.astype(self.dense.dtype)
        coordinates = self.dense @ axes[self.common]
        if self.rare is not None:
            coordinates += self.rare @ axes - self.centre @ axes
        return np.asarray(coordinates)

    def plus_rare_products(self, other: "Points", values: Array, factor: float) -> Array:
        """Add `factor` times the rare columns' inner products to `values`, (rows, other's)."""
        if self.rare is not None and other.rare is not None and self.rare.nnz:
            values += ((factor * self.rare) @ other.rare.T).toarray()
        return values

    def negative_distances(self, other: "Points") -> Array:
        """Minus the squared distances on the columns, (rows, other's rows)."""
        values = _negative_distances(
            self.dense, other.dense, self.squared_norms, other.squared_norms
        )
        return self.plus_rare_products(other, values, 2)


def squared_norms(X: Matrix) -> Array:
    if isinstance(X, np.ndarray):
        return np.asarray(np.vecdot(X, X))
    return np.asarray(X.power(2).sum(axis=1)).ravel()


def squared_distances(left: Matrix, right: Matrix) -> Array:
    """(left rows, right rows), for dense or sparse rows."""
    distances = squared_norms(left)[:, None] + squared_norms(right) - 2 * as_dense(left @ right.T)
    return np.asarray(np.maximum(distances, 0))


def negative_squared_distances(left: Array, right: Array) -> Array:
    """Faster than `squared_distances`, for dense rows. Rounding may leave some above zero."""
    return _negative_distances(left, right, squared_norms(left), squared_norms(right))


def _negative_distances(left: Array, right: Array, left_norms: Array, right_norms: Array) -> Array:
    """2 l.r - |l|² - |r|² as one product, which saves two passes over the result."""
    first = np.column_stack([2 * left, -left_norms, np.ones_like(left_norms)])
    second = np.column_stack([right, np.ones_like(right_norms), -right_norms])
    return np.asarray(first @ second.T)


def _gaussian(negative_distances: Array) -> Array:
    # The floor keeps subnormal numbers, which are very slow, out of later products.
    return np.asarray(
        np.exp(np.clip(negative_distances, -40, 0, out=negative_distances), out=negative_distances)
    )


@dataclass(frozen=True)
class Kernel:
    name: str
    scale: Array
    centre: Array  # of the scaled columns; zero for the cosine kernel
    components: Array  # (columns, components), scaled to a median squared length of one
    view_scale: float = 1.0
    constant: float = 0.0  # added to the kernel, in place of an intercept

    def points(self, X: Matrix, dtype: Any = np.float64, like: Points | None = None) -> Points:
        """Scale the rows. To compare them with other points, pass those as `like`."""
        common = _common_columns(X) if like is None else like.common
        scale, centre, rare = self.scale[common], self.centre[common], None
        dense = np.empty((X.shape[0], len(scale)), dtype)
        bound = largest_value(dtype)
        for rows in row_blocks(len(dense), len(scale), limits.CACHE_ELEMENTS * 10):
            # Centre before rounding, or a large offset would swallow the column.
            block = X[rows] if isinstance(common, slice) else X[rows][:, common]
            block = as_dense(block) * scale
            block -= centre
            np.clip(block, -bound, bound, out=dense[rows], casting="same_kind")
        is_rare = np.ones(len(self.scale), bool)
        is_rare[common] = False
        if is_rare.any():
            rare = sparse.csr_matrix(X, dtype=np.float64, copy=True)
            rare_scale = np.where(is_rare, self.scale, 0)
            rare.data = np.clip(rare.data * rare_scale[rare.indices], -bound, bound)
            rare.eliminate_zeros()
            rare = rare.astype(dtype)
        rare_centre = np.where(is_rare, self.centre, 0).astype(dtype)
        points = Points(dense, rare, common, rare_centre, np.empty(0))
        view = points.project(self.components)
        view *= self.view_scale / np.sqrt(squared_norms(view) + constants.VIEW_SOFTNESS)[:, None]
        return replace(points, view=view)

    def fast_points(self, X: Matrix) -> Points:
        """`points` in float32, unless some row's norm is too large for accurate distances."""
        points = self.points(X, np.float32)
        near = points.squared_norms.max(initial=0) < limits.FLOAT32_SQUARED_NORM
        return points if near else self.points(X)

    def matrix(self, left: Points, right: Points) -> Array:
        """Kernel values, (left, right)."""
        if self.name == "rbf":
            values = _gaussian(left.negative_distances(right))
            if self.components.size:
                values += _gaussian(negative_squared_distances(left.view, right.view))
                values *= 0.5
        else:
            values = self._of_inner_products(left, right)
        values += self.constant
        return values

    def envelope(self, points: Points) -> Array:
        """For each row, the factor of the kernel's first-order term, which is an inner product."""
        norms = points.squared_norms + points.centre @ points.centre
        if points.rare is not None:
            norms -= 2 * (points.rare @ points.centre)
        if self.name == "rbf":
            return np.asarray(_gaussian(-norms) * (norms < 40))  # its floor is no zero
        return _reciprocal(np.sqrt(norms)) if self.name == "cosine" else np.ones_like(norms)

    def _of_inner_products(self, left: Points, right: Points) -> Array:
        inner = left.plus_rare_products(right, left.dense @ right.dense.T, 1)
        if right.rare is not None:
            inner -= left.project(right.centre[:, None])
            inner -= right.rare @ left.centre
        if self.name == "polynomial":
            return np.asarray((1 + inner / constants.DEGREE) ** constants.DEGREE)
        if self.name == "cosine":
            lengths = np.sqrt(left.squared_norms), np.sqrt(right.squared_norms)
            inner *= _reciprocal(lengths[0])[:, None]
            inner *= _reciprocal(lengths[1])
        return inner


def largest_value(dtype: Any) -> float:
    """Of a scaled column, so that a polynomial of an outlier stays finite."""
    return float(np.finfo(dtype).max ** 0.12)


def _common_columns(X: Matrix) -> Rows:
    if isinstance(X, np.ndarray):
        return slice(None)
    counts = np.bincount(X.indices, minlength=X.shape[1])
    commonest = np.argsort(-counts, kind="stable")[: limits.COMMON_COLUMNS]
    return np.sort(commonest[counts[commonest] > limits.COMMON_SHARE * X.shape[0]])


def plain_kernel(
    name: str, X: Matrix, scale: Array, gamma: float | None, median_distance: float
) -> Kernel:
    """A kernel on the columns alone. Without `gamma`, its width follows the median distance."""
    kernel = Kernel(name, scale, _column_means(X) * scale, np.empty((X.shape[1], 0)))
    if gamma is None:
        sample = kernel.points(X[evenly_spaced(X.shape[0], limits.MEDIAN_ROWS)])
        gamma = median_distance / _distinct_median(
            -sample.negative_distances(sample), sample.squared_norms
        )
    centre = np.zeros_like(kernel.centre) if name == "cosine" else kernel.centre * np.sqrt(gamma)
    return replace(kernel, scale=scale * np.sqrt(gamma), centre=centre)


def _distinct_median(distances: Array, norms: Array) -> float:
    """The median over pairs of distinct rows, so that duplicates cannot make it zero."""
    distinct = distances[distances > 1e-12 * norms[:, None]]
    return float(np.median(distinct)) if len(distinct) else 1.0


def fit_kernel(
    X: Matrix, layout: Layout, name: str, scaling: str, is_used: Array
) -> tuple[Kernel, Matrix]:
    """The kernel of an adapted model, fitted to the target, and X with far values clipped.

    It ignores the columns outside the mask `is_used`.
    """
    scale, rows = np.zeros(X.shape[1]), _reference_rows(layout)
    scale[is_used] = choose_scale(X if is_used.all() else X[:, is_used], layout, scaling)
    X = _clip_far_values(X, X[rows[evenly_spaced(len(rows), limits.MEDIAN_ROWS)]], scale, name)
    reference = X[rows]
    kernel = plain_kernel(name, reference, scale, None, constants.MEDIAN_DISTANCE)
    components = _principal_axes(kernel.points(reference, np.float32))
    kernel = replace(kernel, components=components, constant=constants.CONSTANT)
    view = kernel.points(reference[evenly_spaced(len(rows), limits.MEDIAN_ROWS)]).view
    width = _distinct_median(squared_distances(view, view), squared_norms(view))
    return replace(kernel, view_scale=float(np.sqrt(constants.VIEW_MEDIAN_DISTANCE / width))), X


def _reference_rows(layout: Layout) -> Array:
    """The rows that the kernel is fitted to: the target's, and source rows if those are few."""
    target = layout.n_source + evenly_spaced(layout.n_target, limits.REFERENCE_ROWS)
    missing = max(0, constants.MIN_REFERENCE_ROWS - layout.n_target)
    source = evenly_spaced(layout.n_source, missing) if missing else target[:0]
    return np.concatenate([source, target])


def _clip_far_values(X: Matrix, sample: Matrix, scale: Array, name: str) -> Matrix:
    """Clip values at CLIP_DISTANCES times the sample's typical distance from its median row."""
    common, median = _common_columns(sample), np.zeros(X.shape[1])
    median[common] = np.median(as_dense(sample[:, common]), axis=0)
    points = Kernel(name, scale, median * scale, np.empty((len(scale), 0))).points(sample)
    distances = points.squared_norms[points.squared_norms > 0]
    if not len(distances):
        return X
    radius = constants.CLIP_DISTANCES[name] * np.sqrt(2 * np.median(distances)) * _reciprocal(scale)
    low, high = _column_ranges(X)
    outlying = np.flatnonzero((scale > 0) & (np.maximum(high - median, median - low) > radius))
    if not len(outlying):
        return X
    clipped = np.clip(
        as_dense(X[:, outlying]), (median - radius)[outlying], (median + radius)[outlying]
    )
    if isinstance(X, np.ndarray):
        X = X.astype(np.float64)
        X[:, outlying] = clipped
        return X
    order = np.arange(X.shape[1])
    order[outlying] = X.shape[1] + np.arange(len(outlying))
    return sparse.hstack([X, sparse.csr_matrix(clipped)], format="csr")[:, order]


def _principal_axes(points: Points) -> Array:
    """Leading principal axes, (columns, components). Sparse rows are centred implicitly."""

    def covariance(vectors: Array) -> Array:
        coordinates = points.project(vectors.T).T
        coordinates -= coordinates.mean(axis=1, keepdims=True)
        images = np.zeros_like(vectors)
        if points.rare is not None:
            images += multiply(coordinates, points.rare)
        images[:, points.common] = coordinates @ points.dense
        return images

    count = constants.COMPONENTS
    leading = make_operator(covariance, len(points.centre), count + 10, passes=4)
    deviations = leading.eigenvalues[:count] ** 0.25
    axes = leading.images[:count].T / deviations ** (2 + constants.WHITENING)
    lengths = squared_norms(points.project(axes).astype(np.float64))
    return np.asarray(axes / np.sqrt(np.median(lengths[lengths > 0])) if lengths.any() else axes)


def choose_scale(X: Matrix, layout: Layout, scaling: str) -> Array:
    """A factor for each column, so that none dominates the distances through its unit.

    A default is kept unless another scaling clearly predicts left-out source labels better.
    """
    low, high = _column_ranges(X)
    extent, sample = high - low, X[evenly_spaced(X.shape[0], limits.REFERENCE_ROWS)]
    # The floor is the least deviation that this range allows, in case the sample misses an outlier.
    deviation = np.maximum(column_deviations(sample), extent / np.sqrt(2 * X.shape[0]))
    options = {
        "none": np.ones(X.shape[1]),
        "standard": _reciprocal(np.where(extent > 0, deviation, 0)),
        "range": _reciprocal(extent),
    }
    if scaling != "auto":
        return options[scaling]
    # Rare terms make every sparse matrix look uneven, but their range does not.
    mostly_zero = (sample != 0).sum() < constants.MOSTLY_ZERO * np.prod(sample.shape)
    widths = (extent if mostly_zero else deviation)[extent > 0]
    typical = np.quantile(widths, 0.5, method="lower") if len(widths) else 0
    uneven = widths.max(initial=0) > constants.UNEVEN * typical
    names = ("range", "standard", "none") if uneven else ("none", "range", "standard")
    return best_scale(X, layout, [options[name] for name in names])


def best_scale(X: Matrix, layout: Layout, scales: Sequence[Array]) -> Array:
    """The first of `scales`, unless another clearly predicts left-out source labels better."""
    rows = evenly_spaced(layout.n_source, limits.TRIAL_ROWS)
    codes = layout.response.label_codes(layout.source_y[rows])
    groups = layout.groups_of(rows)
    losses = np.array([_leave_one_out_loss(X[rows], scale, codes, groups) for scale in scales])
    losses = group_sums(losses, groups)
    gains = losses[0] - losses
    noise = constants.SCALING_Z * gains.std(axis=1) / np.sqrt(gains.shape[1]) + 1e-6
    clear_gains = np.where(gains.mean(axis=1) > noise, gains.mean(axis=1), 0)
    return scales[int(clear_gains.argmax())]


def _leave_one_out_loss(X: Matrix, scale: Array, codes: Array, groups: Array | None) -> Array:
    """Each row's squared error under a kernel ridge regression on the other entities' rows."""
    points = plain_kernel("rbf", X, scale, 1.0, 1.0).points(X)
    negative_distances = points.negative_distances(points)
    kernel = _gaussian(
        negative_distances / _distinct_median(-negative_distances, points.squared_norms)
    )
    inverse = np.linalg.inv(kernel + constants.TRIAL_RIDGE * np.eye(len(kernel)))
    return np.asarray((leave_group_out(inverse, codes @ inverse, groups) ** 2).sum(axis=0))


def _column_means(X: Matrix) -> Array:
    if isinstance(X, np.ndarray):
        return np.asarray(X.mean(axis=0, dtype=np.float64))
    return np.bincount(X.indices, X.data, X.shape[1]) / int(X.shape[0])


def column_deviations(X: Matrix) -> Array:
    if isinstance(X, np.ndarray):
        return np.asarray(X.std(axis=0, dtype=np.float64))
    means, zeros = _column_means(X), X.shape[0] - np.bincount(X.indices, minlength=X.shape[1])
    stored = np.bincount(X.indices, (X.data - means[X.indices]) ** 2, X.shape[1])
    return np.asarray(np.sqrt((stored + zeros * means**2) / X.shape[0]))


def _column_ranges(X: Matrix) -> tuple[Array, Array]:
    low, high = (as_dense(bound).ravel().astype(float) for bound in (X.min(axis=0), X.max(axis=0)))
    return low, high


def _reciprocal(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
