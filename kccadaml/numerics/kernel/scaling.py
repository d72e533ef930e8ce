"""Choose the columns' scales, so that no column rules the distances through its unit."""

from collections.abc import Sequence

import numpy as np

from kccadaml.arrays import Array, Matrix, class_codes, spread
from kccadaml.numerics.kernel.distances import distinct_median, squared_distances

SPREAD_SAMPLE, TRIAL_SAMPLE = 5000, 500
UNEVEN = 10  # the widest column against the typical one
CLEAR_WIN = 3  # standard errors


def scaled(X: Matrix, scale: Array) -> Matrix:
    if isinstance(X, np.ndarray):
        return X * scale
    result = X.astype(np.float64)
    result.data *= scale[result.indices]
    return result


def column_means(X: Matrix) -> Array:
    return np.asarray(X.mean(axis=0, dtype=np.float64)).ravel()


def column_variances(X: Matrix) -> Array:
    if isinstance(X, np.ndarray):
        return np.asarray(X.var(axis=0, dtype=np.float64))
    return np.asarray(np.maximum(column_means(X.multiply(X)) - column_means(X) ** 2, 0))


def choose_scale(X: Matrix, source_y: Array, scaling: str) -> Array:
    """A factor for each column. The source rows come first in `X`."""
    deviation, extent = _spreads(X)
    options = {
        "none": np.ones(X.shape[1]),
        "standard": _reciprocal(deviation),
        "range": _reciprocal(extent),
    }
    if scaling != "auto":
        return options[scaling]
    varying = deviation[deviation > 0]
    # Rare terms make every sparse matrix look uneven, but their range does not.
    widths = varying if isinstance(X, np.ndarray) else extent[deviation > 0]
    uneven = len(widths) > 0 and widths.max() > UNEVEN * np.quantile(widths, 0.5, method="lower")
    names = ("range", "standard", "none") if uneven else ("none", "range", "standard")
    return best_scale(X, source_y, [options[name] for name in names])


def best_scale(X: Matrix, source_y: Array, candidates: Sequence[Array]) -> Array:
    """The first candidate, unless another clearly predicts left-out source labels better."""
    rows = spread(len(source_y), TRIAL_SAMPLE)
    if len(rows) < 2:
        return candidates[0]
    sample, codes = X[rows], class_codes(source_y[rows], int(source_y.max()) + 1)
    losses = np.array([_leave_one_out_loss(scaled(sample, scale), codes) for scale in candidates])
    gains = losses[0] - losses
    clear = gains.mean(axis=1) > CLEAR_WIN * gains.std(axis=1) / np.sqrt(len(rows))
    return candidates[int(np.argmax(np.where(clear, gains.mean(axis=1), 0)))]


def _leave_one_out_loss(X: Matrix, codes: Array) -> Array:
    if isinstance(X, np.ndarray):
        X = X - X.mean(axis=0)
    distances = squared_distances(X, X)
    kernel = np.exp(-distances / distinct_median(X, distances))
    inverse = np.linalg.inv(kernel + 0.2 * np.eye(len(kernel)))
    return np.asarray(((codes @ inverse / inverse.diagonal()) ** 2).sum(axis=0))


def _spreads(X: Matrix) -> tuple[Array, Array]:
    """Each column's standard deviation and range; both are zero for a constant column."""
    if isinstance(X, np.ndarray):
        extent = np.ptp(X, axis=0).astype(np.float64)
        deviation = np.sqrt(column_variances(X[spread(len(X), SPREAD_SAMPLE)]))
    else:
        extent = (X.max(axis=0) - X.min(axis=0)).toarray().ravel().astype(np.float64)
        deviation = np.sqrt(column_variances(X))
    # No column of this range can vary less, though a sample may miss its one odd row.
    deviation = np.maximum(deviation, extent / np.sqrt(2 * X.shape[0]))
    return np.where(extent > 0, deviation, 0), extent


def _reciprocal(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
