"""Array types and the small operations that every step shares."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a NumPy array or a SciPy CSR matrix
Rows: TypeAlias = slice | Array

BLOCK_ELEMENTS = 4_000_000


def evenly_spaced(total: int, limit: int) -> Array:
    """At most `limit` evenly spaced indices below `total`.

    A problem's rows are sorted by their hashes, so this draws a repeatable random sample of them.
    """
    if total <= limit:
        return np.arange(total)
    return np.arange(limit) * total // limit


def row_blocks(rows: int, width: int, elements: int = BLOCK_ELEMENTS) -> Iterator[slice]:
    """Slices of rows that keep a rows x `width` block near `elements` in size."""
    step = max(1, elements // max(1, width))
    for start in range(0, rows, step):
        yield slice(start, min(start + step, rows))


def bin_numbers(edges: Array, values: Array) -> Array:
    """How many of the `edges`, at most 255, are at or below each value.

    For so few edges, comparing with all is several times faster than a binary search.
    """
    return np.asarray((edges[:, None] <= values).view(np.uint8).sum(axis=0, dtype=np.uint8))


def one_hot(y: Array, n_classes: int, dtype: Any = np.float32) -> Array:
    """(classes, rows), from class numbers (rows,)."""
    return np.asarray(np.arange(n_classes)[:, None] == y, dtype=dtype)


def centred_one_hot(y: Array, n_classes: int) -> Array:
    return one_hot(y, n_classes) - 1 / n_classes


def softmax(scores: Array) -> Array:
    """Over the class axis of (..., classes, rows)."""
    shifted = scores - scores.max(axis=-2, keepdims=True)
    # The floor keeps subnormal numbers, which are very slow, out of later products.
    np.maximum(shifted, -40, out=shifted)
    np.exp(shifted, out=shifted)
    shifted /= shifted.sum(axis=-2, keepdims=True)
    return np.asarray(shifted)


def as_dense(X: Matrix) -> Array:
    return np.asarray(X.toarray() if hasattr(X, "toarray") else X)


def append_columns(X: Matrix, columns: Array) -> Matrix:
    if isinstance(X, np.ndarray):
        return np.hstack([X, columns])
    from scipy import sparse  # slow to import, and several stages never need it

    return sparse.hstack([X, sparse.csr_matrix(columns)], format="csr")


def stack_rows(blocks: Sequence[Matrix]) -> Matrix:
    if isinstance(blocks[0], np.ndarray):
        return np.vstack(blocks)
    from scipy import sparse

    return sparse.vstack(blocks, format="csr")


def run_starts(values: Array) -> Array:
    """A mask of the entries that begin a run of equal values."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def ranks_within(groups: Array) -> Array:
    """Each entry's place among the equal ones, from 0."""
    order = np.argsort(groups, kind="stable")
    places = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return np.asarray(places[np.argsort(order)])


def centred(values: Array) -> Array:
    """Each output of (outputs, rows), less its mean."""
    return np.asarray(values - values.mean(axis=1, keepdims=True))


def label_correlation(predictions: Array, ideal_predictions: Array) -> float:
    """Pearson's, of two arrays of (outputs, rows), with each output centred."""
    predicted, observed = centred(predictions).ravel(), centred(ideal_predictions).ravel()
    norms = np.linalg.norm(predicted) * np.linalg.norm(observed)
    return float(predicted @ observed / (norms + 1e-300))
