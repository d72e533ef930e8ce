"""A ridge regression on a sample of the source, for checks that must run before the learners."""

import numpy as np
from scipy import sparse
from scipy.linalg import inv

from kccadaml.core.arrays import Array, Matrix, as_dense, evenly_spaced
from kccadaml.core.hashing import row_hashes

SOURCE_ROWS = 1000
RIDGE = 3.0  # times a row's mean squared norm


def sample_of_source(X: Matrix, y: Array, domain: Array) -> Array:
    """Labelled source rows, whatever their order in the files."""
    rows = np.flatnonzero((domain >= 0) & ~np.isnan(y))
    rows = rows[np.lexsort((y[rows], row_hashes(X[rows], 0)))]
    return rows[evenly_spaced(len(rows), SOURCE_ROWS)]


def ridge_predictions(source_X: Matrix, codes: Array, X: Matrix) -> tuple[Array, Array]:
    """Leave-one-out predictions of the source's `codes`, (outputs, rows), and predictions for X."""
    if not sparse.issparse(X):
        centre, deviations = source_X.mean(axis=0), source_X.std(axis=0)
        scale = np.where(deviations, deviations, 1)
        source_X, X = (source_X - centre) / scale, (X - centre) / scale
    gram, mean = as_dense(source_X @ source_X.T), codes.mean(axis=1, keepdims=True)
    inverse = inv(gram + (RIDGE * gram.diagonal().mean() + 1e-9) * np.eye(len(gram)))
    dual = (codes - mean) @ inverse
    return codes - dual / inverse.diagonal(), mean + dual @ as_dense(source_X @ X.T)
