"""Kernel ridge regression on source and target rows, factorised once for every fold and split.

It minimises  sum_i (f(x_i) - code_i)² / ridge_i + |f|²  over the kernel's functions f. A row's
code is its label as least squares sees it, and its ridge is the variance of its noise.

With the source rows eliminated, the fit on the target rows is governed by one matrix A, the
target block of the inverse of K + ridge: A times the target's residuals under the source's fit
gives the dual coefficients, and dividing those by A's diagonal gives leave-one-out residuals.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_lapack_funcs

from kccadaml.core.arrays import Array, Rows, row_blocks
from kccadaml.kernels import constants
from kccadaml.kernels.gram import Gram
from kccadaml.kernels.solver import multiply


@dataclass(frozen=True)
class SourceRidge:
    """The regression on the rows of some source domains."""

    rows: Rows
    ridges: Array  # of each of those rows
    whitening: Array  # the inverse of the Cholesky factor of the normal equations
    precision: Array | None  # those equations' matrix, with landmarks

    def weights(self, gram: Gram, codes: Array) -> Array:
        """(outputs, basis), from codes (outputs, rows)."""
        if gram.exact:
            return gram.to_weights(self._solve(codes), self.rows)
        return self._solve(self.right_side(gram, codes))

    def right_side(self, gram: Gram, codes: Array) -> Array:
        """The right-hand side of the normal equations, with landmarks."""
        return gram.to_weights(codes / self.ridges, self.rows)

    def _solve(self, values: Array) -> Array:
        whitened = multiply(values.astype(self.whitening.dtype), self.whitening.T)
        return multiply(whitened, self.whitening).astype(np.float32)


def factorise_source(gram: Gram, domains: list[slice], row_weights: Array) -> SourceRidge:
    """`row_weights` is of all source rows. A row of weight w acts as w copies."""
    index = np.concatenate([np.arange(0), *(np.arange(d.start, d.stop) for d in domains)])
    first = int(index[0]) if len(index) else 0
    is_contiguous = not len(index) or index[-1] - first == len(index) - 1
    # A slice copies nothing.
    rows: Rows = slice(first, first + len(index)) if is_contiguous else index
    ridges = (constants.SOURCE_RIDGE + gram.residual) / np.maximum(row_weights[rows], 1e-9)
    ridges = ridges.astype(np.float32)
    if gram.exact:
        return SourceRidge(
            rows, ridges, _inverse_factor(gram.kernel_block(rows, rows), ridges), None
        )
    precision = np.eye(gram.design.shape[1]) + _second_moment(gram.design[rows], 1 / ridges)
    return SourceRidge(rows, ridges, _inverse_factor(precision, 0), precision)


@dataclass(frozen=True)
class ExactRidge:
    """The regression on the source and the target, with the exact kernel."""

    source: SourceRidge
    target: slice
    inverse: Array  # A
    diagonal: Array

    def dual_coefficients(self, gram: Gram, residuals: Array) -> Array:
        """`residuals` A, (..., target rows)."""
        return multiply(residuals, self.inverse.T)

    def rows_of_inverse(self, gram: Gram, rows: Array) -> Array:
        return np.asarray(self.inverse[rows])

    def weights(self, gram: Gram, codes: Array, target_codes: Array) -> Array:
        """The fit to the source rows' codes and the target's, (outputs, basis)."""
        residuals = target_codes - gram.scores(self.source.weights(gram, codes), self.target)
        target_part = gram.to_weights(self.dual_coefficients(gram, residuals), self.target)
        source_residuals = codes - gram.scores(target_part, self.source.rows)
        return np.asarray(target_part + self.source.weights(gram, source_residuals))


@dataclass(frozen=True)
class LandmarkRidge:
    """The same operations by the Woodbury identity, on matrices of the landmarks' size."""

    source: SourceRidge
    target: slice
    covariance: Array  # of the weights, given all rows
    diagonal: Array

    def dual_coefficients(self, gram: Gram, residuals: Array) -> Array:
        return self._scaled_residuals(gram, residuals, gram.to_weights(residuals, self.target))

    def rows_of_inverse(self, gram: Gram, rows: Array) -> Array:
        result = self._scaled_residuals(gram, np.zeros(1), gram.design[self.target][rows])
        result[np.arange(len(rows)), rows] += 1 / target_ridge(gram)
        return result

    def weights(self, gram: Gram, codes: Array, target_codes: Array) -> Array:
        right_side = gram.to_weights(target_codes, self.target) / target_ridge(gram)
        return multiply(right_side + self.source.right_side(gram, codes), self.covariance)

    def _scaled_residuals(self, gram: Gram, values: Array, right_side: Array) -> Array:
        """(values - the fit with this right-hand side) / ridge, on the target rows."""
        ridge = target_ridge(gram)
        fit = gram.scores(multiply(right_side, self.covariance) / ridge, self.target)
        np.subtract(values, fit, out=fit)
        fit /= ridge
        return fit


Ridge = ExactRidge | LandmarkRidge


def target_ridge(gram: Gram) -> float:
    return constants.UNLABELLED_RIDGE + gram.residual


def factorise_joint(gram: Gram, target: slice, source: SourceRidge) -> Ridge:
    """Add the target rows to a source's regression."""
    if source.precision is None:
        explained = source.whitening @ gram.kernel_block(source.rows, target)
        inverse = _inverse(
            gram.kernel_block(target, target) - explained.T @ explained, constants.UNLABELLED_RIDGE
        )
        return ExactRidge(source, target, inverse, inverse.diagonal().copy())
    design, ridge = gram.design[target], target_ridge(gram)
    covariance = _inverse(
        source.precision + _second_moment(design, np.full(len(design), 1 / ridge)), 0
    )
    covariance_32, leverage = covariance.astype(np.float32), np.empty(len(design), np.float32)
    for rows in row_blocks(*design.shape):
        leverage[rows] = np.vecdot(design[rows] @ covariance_32, design[rows]) / ridge
    return LandmarkRidge(source, target, covariance, np.maximum(1 - leverage, 1e-4) / ridge)


def _second_moment(design: Array, weights: Array) -> Array:
    """Z' diag(weights) Z, summed in double precision."""
    total, roots = np.zeros((design.shape[1],) * 2), np.sqrt(weights, dtype=np.float32)
    for rows in row_blocks(len(design), len(total)):
        block = design[rows] * roots[rows, None]
        total += block.T @ block
    return total


def _inverse_factor(matrix: Array, ridge: Array | float) -> Array:
    """The lower triangular W with W' W = (matrix + diag(ridge))^-1."""
    return _after_cholesky("trtri", matrix, ridge)


def _inverse(matrix: Array, ridge: float) -> Array:
    lower = _after_cholesky("potri", matrix, ridge)
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return np.asarray(inverse)


def _after_cholesky(routine: str, matrix: Array, ridge: Array | float) -> Array:
    """Factorise, and apply a LAPACK routine to the factor.

    Inverses are formed outright so that folds need only NumPy's products. SciPy has a second
    pool of BLAS threads, and alternating between the two makes each wait for the other.
    """
    if not len(matrix):
        return matrix.copy()
    cholesky, finish = get_lapack_funcs(("potrf", routine), (matrix,))
    diagonal = matrix.diagonal()
    # Rounding can outweigh a small ridge: then raise it. The last makes the diagonal dominant.
    for jitter in (0, 1e-6, 1e-4, 1e-2, 2 * len(matrix)):
        padded, extra = matrix.copy().T, jitter * np.abs(matrix).max() if jitter else 0
        np.fill_diagonal(padded, diagonal + ridge + extra)
        factor, failed = cholesky(padded, lower=True, overwrite_a=True)
        if not failed:
            break
    return np.asarray(finish(factor, lower=True, overwrite_c=True)[0])
