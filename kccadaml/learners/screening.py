"""Univariate feature screening, for wide tables where most columns are unrelated to the label.

Thousands of useless columns would swamp the linear models, the kernels, and each tree's sample.
"""

import numpy as np
from scipy.special import chdtrc

from kccadaml.core.arrays import Array, row_blocks

MIN_NUMBERS = 100  # a narrower table keeps them all
FALSE_DISCOVERY_RATE = 0.2
MAX_KEPT_SHARE = 0.5  # if more pass, the signal is spread out, and all are kept


def useful_columns(X: Array, label_codes: Array) -> Array:
    """A mask of X's columns. `label_codes` is (outputs, rows), from `Response.label_codes`.

    Each column is tested for a linear and a U-shaped effect of its ranks, and selected by Benjamini
    and Hochberg's rule. A column that is constant here may vary in the target, so it is kept.
    """
    from scipy.stats import false_discovery_control  # slow to import, and few tables are wide

    # Whitened, so that each correlation below is standard normal for a useless column.
    axes, sizes, _ = np.linalg.svd((label_codes.T - label_codes.mean(axis=1)), full_matrices=False)
    axes = axes[:, sizes > 1e-4 * sizes[0]]
    statistics = np.concatenate(
        [_chi_squared(X[:, columns], axes) for columns in row_blocks(X.shape[1], len(X))]
    )
    p_values = chdtrc(2 * max(1, axes.shape[1]), statistics)
    passed = false_discovery_control(p_values) <= FALSE_DISCOVERY_RATE
    if not 0 < passed.sum() <= MAX_KEPT_SHARE * X.shape[1]:
        return np.ones(X.shape[1], bool)
    return np.asarray(passed | (np.ptp(X, axis=0) == 0))


def _chi_squared(X: Array, axes: Array) -> Array:
    from scipy.stats import rankdata

    line = _standardised(rankdata(X.T, axis=1).astype(np.float64))
    bend = _standardised(line**2 - line * np.mean(line**3, axis=1, keepdims=True))
    return np.asarray(((line @ axes) ** 2 + (bend @ axes) ** 2).sum(axis=1))


def _standardised(rows: Array) -> Array:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return np.asarray(centred / (centred.std(axis=1, keepdims=True) + 1e-6))
