"""Least squares on fixed features, factorised once for many functions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_solve, cholesky

from kccadaml.core.arrays import Array, Matrix, as_dense, row_blocks

BLOCK_ELEMENTS = 500_000


@dataclass(frozen=True)
class LeastSquares:
    """The features are a dense block, and then any sparse one. Each is (rows, features).

    With more features than rows, it solves the dual problem.
    """

    dense: Array
    sparse: Matrix | None
    factor: Array  # Cholesky's, of the features' Gram matrix, or in the dual of the rows'

    @classmethod
    def of(cls, dense: Array, sparse: Matrix | None, ridge: float) -> Self:
        """`ridge` is in units of a row's mean squared norm."""
        dense = dense.astype(np.float64, copy=False)
        if sparse is not None and dense.shape[1] + sparse.shape[1] < len(dense):
            dense, sparse = np.hstack([dense, as_dense(sparse)]), None
        gram = dense @ dense.T if _is_dual(dense, sparse) else dense.T @ dense
        if sparse is not None:
            for rows in row_blocks(len(gram), len(gram), BLOCK_ELEMENTS):
                gram[rows] += (sparse[rows] @ sparse.T).toarray()
        gram[np.diag_indices(len(gram))] += ridge * gram.trace() / len(dense) + 1e-12
        return cls(dense, sparse, cholesky(gram.T, overwrite_a=True, check_finite=False))

    def _solve(self, values: Array) -> Array:
        """Times the Gram matrix's inverse."""
        return np.asarray(cho_solve((self.factor, False), values.T, check_finite=False).T)

    def coefficients(self, values: Array) -> Array:
        """(functions, features), from their values, (functions, rows)."""
        if not _is_dual(self.dense, self.sparse):
            return self._solve(values @ self.dense)
        dual = self._solve(values)
        return np.hstack([dual @ block for block in (self.dense, self.sparse) if block is not None])

    def hat_matrix(self, dense: Array, sparse: Matrix | None) -> Array:
        """(other rows, rows): it takes a function's values to the fitted ones on other rows."""
        if self.sparse is None and sparse is not None:
            dense = np.hstack([dense, as_dense(sparse)])
        if not _is_dual(self.dense, self.sparse):
            return np.asarray(self._solve(dense) @ self.dense.T)
        products = dense @ self.dense.T
        if self.sparse is not None:
            products += (sparse @ self.sparse.T).toarray()
        return self._solve(products)


def _is_dual(dense: Array, sparse: Matrix | None) -> bool:
    return sparse is not None or dense.shape[1] > len(dense)
