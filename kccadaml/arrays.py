"""Array types and the small operations that every step shares."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a NumPy array or a SciPy CSR matrix
Rows: TypeAlias = slice | Array

BLOCK_ELEMENTS = 4_000_000


def spread(total: int, most: int) -> Array:
    """At most `most` evenly spaced positions: a random sample, as rows are in hash order."""
    if total <= most:
        return np.arange(total)
    return np.arange(most) * total // most


def row_blocks(rows: int, width: int, elements: int = BLOCK_ELEMENTS) -> Iterator[slice]:
    """Slices of rows that keep a rows x `width` block near `elements` in size."""
    step = max(1, elements // max(1, width))
    for start in range(0, rows, step):
        yield slice(start, min(start + step, rows))


def one_hot(y: Array, n_classes: int, dtype: Any = np.float32) -> Array:
    return np.asarray(np.arange(n_classes)[:, None] == y, dtype=dtype)


def class_codes(y: Array, n_classes: int) -> Array:
    """One-hot classes centred on zero."""
    return one_hot(y, n_classes) - 1 / n_classes


def softmax(scores: Array) -> Array:
    shifted = scores - scores.max(axis=-2, keepdims=True)
    # The floor keeps subnormal numbers, which are very slow, out of later products.
    np.maximum(shifted, -40, out=shifted)
    np.exp(shifted, out=shifted)
    shifted /= shifted.sum(axis=-2, keepdims=True)
    return np.asarray(shifted)


def score_count(n_classes: int) -> int:
    """Two classes share one score, as in the paper; more get one each."""
    return 1 if n_classes == 2 else n_classes


def per_class(scores: Array) -> Array:
    """Scores with a row for every class, also where two classes share one."""
    return np.concatenate([-scores / 2, scores / 2], axis=-2) if scores.shape[-2] == 1 else scores


def winners(scores: Array) -> Array:
    return np.asarray(per_class(scores).argmax(axis=-2))


def as_dense(X: Matrix) -> Array:
    return np.asarray(X.toarray() if hasattr(X, "toarray") else X)
