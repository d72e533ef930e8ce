"""Put rows in an order that depends on their content alone.

Every later sample, fold and tie follows this order, so the order in which the rows arrived
cannot reach the model.
"""

import numpy as np

from kccadaml.arrays import Array, Matrix, row_blocks


def row_keys(X: Matrix, seed: int) -> Array:
    """A 64-bit hash of each row, the same for its sparse and dense forms."""
    salts = np.random.default_rng(seed).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    if isinstance(X, np.ndarray):
        blocks = row_blocks(len(X), X.shape[1], elements=100_000)
        # Single precision would lose a column that varies little around a large value.
        low, high = X.min(axis=0), X.max(axis=0)
        offset = np.where((low < high) & (high - low < 1e-4 * np.abs(low)), low, 0)
        return np.concatenate([_mix(X[rows] - offset, salts).sum(axis=1) for rows in blocks])
    running = np.concatenate([np.zeros(1, np.uint64), _mix(X.data, salts[X.indices]).cumsum()])
    return np.asarray(np.diff(running[X.indptr]))


def canonical_order(X: Matrix, y: Array, domain: Array, seed: int) -> tuple[Array, Array]:
    """The order, and the rows' hashes in that order.

    Source domains come first and the target last; identical rows are ordered by label.
    """
    keys = row_keys(X, seed)
    order = np.lexsort((y, keys, np.maximum(domain, -1), domain < 0))
    return order, keys[order]


def runs_of_copies(X: Matrix) -> tuple[Array, Array]:
    """Where each run of identical rows starts, and its length."""
    keys = row_keys(X, 0) if X.shape[0] else np.zeros(0, np.uint64)
    firsts = np.flatnonzero(np.diff(keys, prepend=~keys[:1]))
    return firsts, np.diff(firsts, append=len(keys))


def _mix(values: Array, salts: Array) -> Array:
    # Single precision ignores how many digits a file kept; adding zero turns -0.0 into 0.0.
    with np.errstate(over="ignore"):
        bits = (values.astype(np.float32) + 0).view(np.uint32).astype(np.uint64)
    bits *= salts
    bits ^= bits >> np.uint64(32)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(bits ^ (bits >> np.uint64(29)))
