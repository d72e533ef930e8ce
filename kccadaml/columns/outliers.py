"""Find wild cells, such as 9999 for "unknown", and hold them to their column's ordinary range."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array, Matrix, evenly_spaced
from kccadaml.errors import InputError

# A cell is wild if it lies FAR spans beyond the bulk, and past a GAP, which a long tail lacks.
FAR, GAP = 10, 3
TRIMMED = 0.02  # of the values at each end, to leave the bulk
MIN_VALUES = 10  # besides the commonest, to tell a bulk by
LARGEST = 1e30  # single precision has room for sums of these
POOL = 2000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OutlierBounds:
    """Each column's bounds. They are ±LARGEST unless it had a wild cell."""

    low: Array
    high: Array

    def apply(self, X: Matrix) -> Matrix:
        if isinstance(X, np.ndarray):
            outside = (self.low > X).any() or (self.high < X).any()
            return np.clip(X, self.low, self.high) if outside else X
        held = X.copy()
        held.data = np.clip(X.data, self.low[X.indices], self.high[X.indices])
        return held


def inlier_range(domains: Sequence[Array], place: Callable[[int], str]) -> tuple[float, float]:
    """Bounds for one column, given each domain's values. `place` names a cell for the note."""
    values = np.concatenate(domains)
    low, high = bulk_range(values) or (-np.inf, np.inf)
    # A domain in another unit is a shift, not a fault.
    for own in filter(None, map(bulk_range, domains) if np.isfinite([low, high]).any() else ()):
        low, high = min(low, own[0]), max(high, own[1])
    wild = (values < low) | (values > high)
    tame = values[~wild & ~np.isnan(values)]
    require_within_limit(np.where(wild, 0, values), place)
    if not wild.any():
        return -LARGEST, LARGEST
    first, more = int(wild.argmax()), int(wild.sum()) - 1
    log.warning(
        "%s: %.10g is far outside the usual %.6g to %.6g, and is held to that range%s. "
        "If it means unknown, empty it.",
        *(
            place(first),
            values[first],
            tame.min(),
            tame.max(),
            f", as are {more} more" * (more > 0),
        ),
    )
    return float(tame.min()), float(tame.max())


def require_within_limit(values: Array, place: Callable[[int], str]) -> None:
    if len(cells := np.flatnonzero(np.abs(values) > LARGEST)):
        raise InputError(
            f"{place(int(cells[0]))}: {values[cells[0]]:g} is beyond the limit of {LARGEST:g}. "
            "Correct it, or give the column in a larger unit."
        )


def bulk_range(values: Array, trimmed: float = TRIMMED) -> tuple[float, float] | None:
    """The last ordinary value at each end, or None where there are too few to tell."""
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
    ordinary = values[cuts[0] : len(values) - cuts[1]]
    return float(ordinary[0]), float(ordinary[-1])


def find_outlier_bounds(
    X: Matrix, in_source: Array, names: Sequence[str] | None = None
) -> OutlierBounds:
    """For a matrix. A column with hardly any values is judged by the others'."""
    fences = OutlierBounds(np.full(X.shape[1], -LARGEST), np.full(X.shape[1], LARGEST))
    dense = isinstance(X, np.ndarray)
    stored = X[evenly_spaced(len(X), POOL)].ravel() if dense else X.data
    pool = np.sort(stored[(stored != 0) & ~np.isnan(stored)]).astype(np.float64)
    pool, columns = pool[evenly_spaced(len(pool), POOL)], X if dense else X.tocsc()
    pool = np.clip(pool, *(bulk_range(pool) or (-LARGEST, LARGEST)))
    rows = np.r_[np.flatnonzero(in_source), np.flatnonzero(~in_source)]
    for column in range(X.shape[1]) if dense else _suspects(X, pool):
        values = columns[:, column] if dense else columns[:, [column]].toarray()[:, 0]
        values = values[rows].astype(np.float64)
        domains = np.split(values, [np.count_nonzero(in_source)])
        if np.count_nonzero(values != np.nanmedian(values[:POOL])) < MIN_VALUES:
            domains.append(pool)
        name = repr(names[column]) if names is not None else column

        def place(cell: int, name: str | int = name) -> str:
            return f"X, row {rows[min(cell, len(rows) - 1)]}, column {name}"

        fences.low[column], fences.high[column] = inlier_range(domains, place)
    return fences


def _suspects(X: Matrix, pool: Array) -> list[int]:
    """The sparse columns worth a look, of perhaps a hundred thousand."""
    sizes, count = np.abs(X.data), np.bincount(X.indices, minlength=X.shape[1])
    logs = np.bincount(X.indices, np.log(sizes + 1e-300), X.shape[1])
    usual = np.exp(logs / np.maximum(count, 1))
    usual[count < MIN_VALUES] = np.abs(pool).max(initial=0)
    largest = abs(X).max(axis=0).toarray().ravel()
    odd = (largest / FAR > usual) | (count > X.shape[0] / 2) | (largest > LARGEST)
    return list(np.flatnonzero(odd).tolist())
