"""Squared Euclidean distances between dense or sparse rows."""

import numpy as np

from kccadaml.arrays import Array, Matrix, spread

MEDIAN_SAMPLE = 600
COMMON_SHARE, MOST_COMMON_COLUMNS = 0.04, 1000


def squared_norms(X: Matrix) -> Array:
    if isinstance(X, np.ndarray):
        return np.asarray(np.vecdot(X, X))
    return np.asarray(X.power(2).sum(axis=1)).ravel()


def inner_products(left: Matrix, right: Matrix) -> Array:
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return np.asarray(left @ right.T)
    # A few common columns cause nearly all of a sparse product's work, and BLAS is faster there.
    counts = np.bincount(right.indices, minlength=right.shape[1])
    common = counts > COMMON_SHARE * right.shape[0]
    common[np.argsort(-counts, kind="stable")[MOST_COMMON_COLUMNS:]] = False
    products = left[:, common].toarray() @ right[:, common].toarray().T
    products += (left[:, ~common] @ right[:, ~common].T).toarray()
    return np.asarray(products)


def squared_distances(left: Matrix, right: Matrix) -> Array:
    distances = inner_products(left, right)
    distances *= -2
    distances += squared_norms(left)[:, None]
    distances += squared_norms(right)
    return np.asarray(np.maximum(distances, 0, out=distances))


def median_squared_distance(X: Matrix) -> float:
    sample = X[spread(X.shape[0], MEDIAN_SAMPLE)].astype(np.float64)
    return distinct_median(sample, squared_distances(sample, sample))


def distinct_median(sample: Matrix, distances: Array) -> float:
    """The median over pairs of distinct rows, so that duplicates cannot make it zero."""
    distinct = distances[distances > 1e-12 * squared_norms(sample)[:, None]]
    return float(np.median(distinct)) if len(distinct) else 1.0
