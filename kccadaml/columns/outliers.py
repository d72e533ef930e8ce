"""Find outliers, such as 9999 for "unknown", and clip them to their column's other values."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array, Matrix, evenly_spaced
from kccadaml.core.errors import InputError

# The bulk is the values less a TRIMMED share at each end. An outlier lies FAR times the bulk's
# range beyond it, and GAP times as far from the median as the next value, unlike in a long tail.
FAR, GAP = 10, 3
TRIMMED = 0.02
MIN_VALUES = 10  # that differ from the median, to estimate a bulk
LARGEST = 1e30  # single precision has room for sums of these
POOL_SIZE = 2000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OutlierBounds:
    """Each column's bounds. They are ±LARGEST unless it had an outlier."""

    low: Array
    high: Array

    def apply(self, X: Matrix) -> Matrix:
        if isinstance(X, np.ndarray):
            outside = (self.low > X).any() or (self.high < X).any()
            return np.clip(X, self.low, self.high) if outside else X
        clipped = X.copy()
        clipped.data = np.clip(X.data, self.low[X.indices], self.high[X.indices])
        return clipped


def inlier_range(domains: Sequence[Array], locate: Callable[[int], str]) -> tuple[float, float]:
    """Bounds for one column, given each domain's values. `locate` names a cell for the note."""
    values = np.concatenate(domains)
    low, high = bulk_range(values) or (-np.inf, np.inf)
    # A domain in another unit is a shift, not a fault.
    if np.isfinite([low, high]).any():
        for domain_low, domain_high in filter(None, map(bulk_range, domains)):
            low, high = min(low, domain_low), max(high, domain_high)
    is_outlier = (values < low) | (values > high)
    inliers = values[~is_outlier & ~np.isnan(values)]
    require_within_limit(np.where(is_outlier, 0, values), locate)
    if not is_outlier.any():
        return -LARGEST, LARGEST
    first, n_more = int(is_outlier.argmax()), int(is_outlier.sum()) - 1
    more = f", as are {n_more} more" if n_more else ""
    log.warning(
        "%s: %.10g is far outside the usual %.6g to %.6g, and is clipped to that range%s. "
        "If it means unknown, empty it.",
        *(locate(first), values[first], inliers.min(), inliers.max(), more),
    )
    return float(inliers.min()), float(inliers.max())


def require_within_limit(values: Array, locate: Callable[[int], str]) -> None:
    if len(cells := np.flatnonzero(np.abs(values) > LARGEST)):
        raise InputError(
            f"{locate(int(cells[0]))}: {values[cells[0]]:g} is beyond the limit of {LARGEST:g}. "
            "Correct it, or give the column in a larger unit."
        )


def bulk_range(values: Array, trimmed: float = TRIMMED) -> tuple[float, float] | None:
    """The lowest and highest value that is no outlier, or None if there are too few to tell."""
    values = np.sort(values[~np.isnan(values)])
    middle = values[len(values) // 2] if len(values) else 0
    others = values[values != middle] / 2 - middle / 2  # halves cannot overflow
    if len(others) < MIN_VALUES:
        return None
    trim = max(2, int(trimmed * len(others)))
    span = max(others[-1 - trim], 0) - min(others[trim], 0)
    cuts = []
    for tail in (-others[trim::-1], others[-1 - trim :]):
        jumps = (tail[1:] / FAR > span + max(tail[0], 0) / FAR) & (tail[1:] / GAP > tail[:-1])
        cuts.append(trim - int(jumps.argmax()) if jumps.any() else 0)
    inliers = values[cuts[0] : len(values) - cuts[1]]
    return float(inliers[0]), float(inliers[-1])


def find_outlier_bounds(
    X: Matrix, in_source: Array, names: Sequence[str] | None = None
) -> OutlierBounds:
    """For a matrix. A nearly constant column is judged against a pool of all columns' values."""
    bounds = OutlierBounds(np.full(X.shape[1], -LARGEST), np.full(X.shape[1], LARGEST))
    dense = isinstance(X, np.ndarray)
    stored = X[evenly_spaced(len(X), POOL_SIZE)].ravel() if dense else X.data
    pool = np.sort(stored[(stored != 0) & ~np.isnan(stored)]).astype(np.float64)
    pool, columns = pool[evenly_spaced(len(pool), POOL_SIZE)], X if dense else X.tocsc()
    pool = np.clip(pool, *(bulk_range(pool) or (-LARGEST, LARGEST)))
    rows = np.r_[np.flatnonzero(in_source), np.flatnonzero(~in_source)]
    for column in range(X.shape[1]) if dense else _columns_to_check(X, pool):
        values = columns[:, column] if dense else columns[:, [column]].toarray()[:, 0]
        values = values[rows].astype(np.float64)
        domains = np.split(values, [np.count_nonzero(in_source)])
        if np.count_nonzero(values != np.nanmedian(values[:POOL_SIZE])) < MIN_VALUES:
            domains.append(pool)
        name = repr(names[column]) if names is not None else column

        def locate(cell: int, name: str | int = name) -> str:
            return f"X, row {rows[min(cell, len(rows) - 1)]}, column {name}"

        bounds.low[column], bounds.high[column] = inlier_range(domains, locate)
    return bounds


def _columns_to_check(X: Matrix, pool: Array) -> list[int]:
    """Of a sparse matrix's many columns, those that could have an outlier."""
    sizes, count = np.abs(X.data), np.bincount(X.indices, minlength=X.shape[1])
    logs = np.bincount(X.indices, np.log(sizes + 1e-300), X.shape[1])
    usual = np.exp(logs / np.maximum(count, 1))
    usual[count < MIN_VALUES] = np.abs(pool).max(initial=0)
    largest = abs(X).max(axis=0).toarray().ravel()
    suspect = (largest / FAR > usual) | (count > X.shape[0] / 2) | (largest > LARGEST)
    return list(np.flatnonzero(suspect).tolist())
