"""Statistics for rows that come in groups, such as one patient's visits.

`groups` holds each row's group number. None means that the rows are independent.
"""

import numpy as np

from kccadaml.core.arrays import Array

MIN_GROUPS = 3  # or rows, for a test


def group_codes(groups: Array | None, n_rows: int) -> Array:
    """Each row's group, numbered from 0 with no gaps."""
    return np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]


def group_sums(values: Array, groups: Array | None) -> Array:
    """(..., rows) to (..., groups)."""
    if groups is None or not len(groups):
        return values
    order = np.argsort(groups, kind="stable")
    starts = np.unique(groups[order], return_index=True)[1]
    return np.add.reduceat(values[..., order], starts, axis=-1)


def effective_count(weights: Array, groups: Array | None = None) -> float:
    """Kish's effective sample size, counted in groups."""
    totals = group_sums(weights, groups)
    return float(totals.sum() ** 2 / (totals**2).sum())


def variance_of_mean(values: Array, weights: Array, groups: Array | None) -> float:
    """The cluster-robust variance of a weighted mean. For plain rows it is s² / n."""
    shares, count = weights / weights.sum(), effective_count(weights, groups)
    deviations = group_sums((values - values @ shares) * shares, groups)
    return float(deviations @ deviations) * count / max(count - 1, 0.1)


def effective_rows(values: Array, weights: Array, groups: Array | None) -> float:
    """How many independent rows would give the mean of `values` as precisely.

    It lies between the number of groups and that of rows. Constant values have no variance
    to estimate it from, and get the number of groups.
    """
    rows, n_groups = effective_count(weights), effective_count(weights, groups)
    if groups is None or n_groups < 1.5 or np.ptp(values) == 0:
        return n_groups
    independent, clustered = (variance_of_mean(values, weights, by) for by in (None, groups))
    return float(np.clip(rows * independent / (clustered + 1e-300), n_groups, rows))


def intraclass_correlation(values: Array, groups: Array) -> float | None:
    """The share of the variance of `values`, (outputs, rows), that a group's rows have in common.

    It is the one-way ANOVA estimate, or None if there is one group or no group has two rows.
    """
    sizes, n_rows = group_sums(np.ones(len(groups)), groups), len(groups)
    if not 1 < len(sizes) < n_rows:
        return None
    centred = values - values.mean(axis=1, keepdims=True, dtype=np.float64)
    explained = float((group_sums(centred, groups) ** 2 / sizes).sum())
    between = explained / (len(sizes) - 1)
    within = (float((centred**2).sum()) - explained) / (n_rows - len(sizes))
    typical_size = (n_rows - sizes @ sizes / n_rows) / (len(sizes) - 1)
    total = between + (typical_size - 1) * within
    return float(np.clip((between - within) / total, 0, 1)) if total > 0 else None


def design_effects(groups: Array, copies: Array, correlation: float) -> Array:
    """Kish's design effect for each row: 1 + (its group's size - 1) * correlation.

    `copies` counts the original rows that each merged row stands for.
    """
    codes = group_codes(groups, len(groups))
    return np.asarray(1 + np.maximum(np.bincount(codes, copies)[codes] - 1, 0) * correlation)


def leave_group_out(inverse: Array, values: Array, groups: Array | None) -> Array:
    """For each group g, solve inverse[g, g] x = values[..., g].

    If `inverse` is that of a kernel matrix plus its ridge, and `values` are the regression's dual
    coefficients, x is each row's residual from a fit that saw none of its group.
    """
    if groups is None:
        return np.asarray(values / inverse.diagonal())
    codes, solved = group_codes(groups, len(groups)), np.zeros(values.shape)
    sizes, order = np.bincount(codes), np.argsort(codes, kind="stable")
    for size in np.unique(sizes):
        rows = order[sizes[codes[order]] == size].reshape(-1, size)
        blocks = inverse[rows[:, :, None], rows[:, None, :]]
        solved[..., rows] = np.linalg.solve(blocks, values[..., rows, None])[..., 0]
    return solved
