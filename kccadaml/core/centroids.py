"""Points that stand in for training rows, so that a model holds none: microaggregation.

Each point is the mean of a group of similar rows. No row is in two groups, so the means cannot be
solved for the rows.
"""

import numpy as np
from scipy import sparse

from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.hashing import row_hashes

GROUP_ROWS = 5
MIN_SHARED_ROWS = 3  # that have a term or a value, for a model to keep it


def neighbour_groups(keys: Array, seed_keys: Array, closeness: Array) -> Array:
    """The rows nearest to each seed in turn, (groups, members), from `closeness` (seeds, rows).

    A group's rows have different keys, and not their seed's: it would be their most typical row,
    and could be read from their mean. Once the rows run out, the remaining seeds get no group.
    """
    distinct, firsts, copies = np.unique(keys, return_index=True, return_counts=True)
    size, groups = int(np.clip(len(distinct) - 1, MIN_SHARED_ROWS, GROUP_ROWS)), []
    for own, values in zip(seed_keys, closeness, strict=True):
        free = np.flatnonzero((copies > 0) & (distinct != own))
        if len(free) < size:
            break
        group = free[np.argpartition(-values[firsts[free]], size - 1)[:size]]
        copies[group] -= 1
        groups.append(firsts[group])
    return np.sort(np.array(groups, int).reshape(-1, size), axis=1)


def group_means(X: Matrix, groups: Array) -> Matrix:
    size = groups.shape[1]
    parts = np.full(groups.size, 1 / size), groups.ravel(), np.arange(0, groups.size + 1, size)
    return sparse.csr_matrix(parts, (len(groups), X.shape[0])) @ X


def without_rows_of(X: Array, points: Array) -> Array:
    """The points that do not round to a row of X, as a mean of five answers to a survey may.

    Where most of them do, so would any made-up row. That says nothing, and all are kept.
    """
    rounded = np.empty_like(points)
    for number, column in enumerate(np.sort(X, axis=0).T):
        midpoints = column[:-1] / 2 + column[1:] / 2
        rounded[:, number] = column[np.searchsorted(midpoints, points[:, number])]
    hashes = row_hashes(np.r_[X, rounded], 0)
    is_row = np.isin(hashes[len(X) :], hashes[: len(X)])
    return points[~is_row] if 2 * is_row.sum() < len(is_row) else points
