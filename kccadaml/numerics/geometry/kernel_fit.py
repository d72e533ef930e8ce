"""Fit a kernel's scales, widths and components to the rows."""

from dataclasses import replace

import numpy as np

from kccadaml.arrays import Array, Matrix, spread
from kccadaml.numerics.base.layout import Layout
from kccadaml.numerics.kernel.distances import median_squared_distance, squared_norms
from kccadaml.numerics.kernel.kernels import Kernel, Points
from kccadaml.numerics.kernel.scaling import choose_scale, column_means, scaled
from kccadaml.numerics.operators import analyse, times

COMPONENTS = 30
WHITENING = 0.3  # a component is divided by its deviation to this power
FEWEST_REFERENCE_ROWS, MOST_REFERENCE_ROWS = 200, 5000
SHARPNESS, VIEW_SHARPNESS = 1.0, 1.2  # the median pair's squared distance, once scaled
CONSTANT = 0.15


def plain_kernel(
    name: str, X: Matrix, scale: Array, gamma: float | None, sharpness: float
) -> Kernel:
    """A kernel on the columns alone. Without `gamma`, its width follows the median distance."""
    kernel = Kernel(name, scale, column_means(scaled(X, scale)), np.empty((X.shape[1], 0)))
    if gamma is None:
        gamma = sharpness / median_squared_distance(kernel.points(X).columns)
    centre = kernel.centre * np.sqrt(gamma) * (name != "cosine")
    return replace(kernel, scale=scale * np.sqrt(gamma), centre=centre)


def fit_kernel(X: Matrix, layout: Layout, name: str, scaling: str) -> Kernel:
    """The kernel of an adapted model, shaped on the target rows. It sees no target label."""
    reference = X[_reference_rows(layout)]
    kernel = plain_kernel(
        name, reference, choose_scale(X, layout.source_y, scaling), None, SHARPNESS
    )
    components = _components(kernel.points(reference, np.float32))
    kernel = replace(kernel, components=components, constant=CONSTANT)
    width = median_squared_distance(kernel.points(reference).view)
    return replace(kernel, view_scale=float(np.sqrt(VIEW_SHARPNESS / width)))


def _reference_rows(layout: Layout) -> Array:
    """Target rows, made up with source rows when they are too few to show a shape."""
    target = layout.n_source + spread(layout.n_target, MOST_REFERENCE_ROWS)
    missing = max(0, FEWEST_REFERENCE_ROWS - layout.n_target)
    source = spread(layout.n_source, missing) if missing else target[:0]
    return np.concatenate([source, target])


def _components(points: Points) -> Array:
    """Leading principal axes. Centring is implicit, so that sparse rows stay sparse."""
    X = points.columns

    def covariance(vectors: Array) -> Array:
        coordinates = times(vectors, X.T)
        return times(coordinates - coordinates.mean(axis=1, keepdims=True), X)

    leading = analyse(covariance, X.shape[1], COMPONENTS + 10, passes=4)
    deviations = leading.values[:COMPONENTS] ** 0.25
    axes = leading.images[:COMPONENTS].T / deviations ** (2 + WHITENING)
    lengths = squared_norms(points.along(axes))
    return np.asarray(axes / np.sqrt(np.median(lengths[lengths > 0])) if lengths.any() else axes)
