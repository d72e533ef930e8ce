"""Hashes of rows, which order them by their content and tell equal ones."""

import numpy as np

from kccadaml.core.arrays import Array, Matrix, row_blocks


def row_hashes(X: Matrix, seed: int) -> Array:
    """A 64-bit hash of each row, the same for its sparse and dense forms."""
    salts = np.random.default_rng(seed).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    if not (isinstance(X, np.ndarray) and len(X)):
        return salted_hashes(X, salts)
    # Single precision would lose a column that varies little around a large value.
    low, high = X.min(axis=0), X.max(axis=0)
    return salted_hashes(X, salts, np.where((low < high) & (high - low < 1e-4 * abs(low)), low, 0))


def salted_hashes(X: Matrix, salts: Array, offset: Array | int = 0) -> Array:
    """`salts` has an odd number for each column. `offset` is taken off dense rows first."""
    if not X.shape[0]:
        return np.zeros(0, np.uint64)
    if isinstance(X, np.ndarray):
        blocks = row_blocks(len(X), X.shape[1], elements=100_000)
        return np.concatenate([_mix(X[rows] - offset, salts).sum(axis=1) for rows in blocks])
    running = np.concatenate([np.zeros(1, np.uint64), _mix(X.data, salts[X.indices]).cumsum()])
    return np.asarray(np.diff(running[X.indptr]))


def _mix(values: Array, salts: Array) -> Array:
    # Single precision ignores how many digits a file kept; adding zero turns -0.0 into 0.0.
    with np.errstate(over="ignore"):
        bits = (values.astype(np.float32) + 0).view(np.uint32).astype(np.uint64)
    bits *= salts
    bits ^= bits >> np.uint64(32)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(bits ^ (bits >> np.uint64(29)))
