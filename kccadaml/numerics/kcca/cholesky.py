"""Inverses of positive definite matrices.

They are formed outright so that folds need only NumPy's products. SciPy has a second pool of
BLAS threads, and alternating between the two makes each wait for the other.
"""

import numpy as np
from scipy.linalg import get_lapack_funcs

from kccadaml.arrays import Array


def inverse_factor(matrix: Array, ridge: float) -> Array:
    """The lower triangular W with W' W = (matrix + ridge I)^-1."""
    return _then("trtri", matrix, ridge)


def inverse(matrix: Array, ridge: float) -> Array:
    lower = _then("potri", matrix, ridge)
    whole = lower + lower.T
    np.fill_diagonal(whole, lower.diagonal())
    return np.asarray(whole)


def _then(routine: str, matrix: Array, ridge: float) -> Array:
    """Factorise, and apply a LAPACK routine to the factor."""
    if not len(matrix):
        return matrix.copy()
    cholesky, finish = get_lapack_funcs(("potrf", routine), (matrix,))
    diagonal = matrix.diagonal()
    # Rounding can outweigh the ridge under a kernel with far outliers: then raise the ridge.
    for jitter in (0, 1e-5, 1e-3, 1e-1):
        padded = matrix.copy().T
        np.fill_diagonal(padded, diagonal + ridge + jitter * np.abs(diagonal).max())
        factor, failed = cholesky(padded, lower=True, overwrite_a=True)
        if not failed:
            return np.asarray(finish(factor, lower=True, overwrite_c=True)[0])
    raise np.linalg.LinAlgError("The kernel matrix is not positive semi-definite.")
