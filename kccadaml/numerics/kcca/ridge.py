"""Kernel ridge regression on source and target rows, factorised once for every fold and split.

With the source rows eliminated, the fit on the target rows is governed by one matrix A, the
target block of the inverse of K + ridge: `A` times a target's misfit gives its coefficients,
and dividing by A's diagonal gives leave-one-out residuals.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular

from kccadaml.numerics.base.arrays import Array, Rows, row_blocks
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.operators import times

SOURCE_RIDGE, LABELLED_RIDGE, UNLABELLED_RIDGE = 0.07, 0.05, 0.7


@dataclass(frozen=True)
class ExactRidge:
    source: Rows
    target: slice
    source_factor: Array  # Cholesky factor of the source block
    inverse: Array  # A
    diagonal: Array

    def source_weights(self, gram: Gram, codes: Array) -> Array:
        """The fit to the source rows alone."""
        return gram.lift(_solve(self.source_factor, codes), self.source)

    def coefficients(self, gram: Gram, misfit: Array) -> Array:
        return times(misfit, self.inverse)

    def rows_of_inverse(self, gram: Gram, rows: Array) -> Array:
        return np.asarray(self.inverse[rows])

    def weights(self, gram: Gram, codes: Array, target_codes: Array) -> Array:
        """The fit to all rows."""
        misfit = target_codes - gram.scores(self.source_weights(gram, codes), self.target)
        own = gram.lift(self.coefficients(gram, misfit), self.target)
        rest = codes - gram.scores(own, slice(0, self.target.start))[:, self.source]
        return np.asarray(own + self.source_weights(gram, rest))


@dataclass(frozen=True)
class LandmarkRidge:
    """The same operations by the Woodbury identity, on matrices of the landmarks' size."""

    source: Rows
    target: slice
    source_factor: Array
    covariance: Array  # of the weights, given all rows
    diagonal: Array

    def source_weights(self, gram: Gram, codes: Array) -> Array:
        return _solve(self.source_factor, self._source_moment(gram, codes)).astype(np.float32)

    def coefficients(self, gram: Gram, misfit: Array) -> Array:
        return self._less_fit(gram, misfit, gram.lift(misfit, self.target))

    def rows_of_inverse(self, gram: Gram, rows: Array) -> Array:
        result = self._less_fit(gram, np.zeros(1), gram.design[self.target][rows])
        result[np.arange(len(rows)), rows] += 1 / target_ridge(gram)
        return result

    def weights(self, gram: Gram, codes: Array, target_codes: Array) -> Array:
        moment = gram.lift(target_codes, self.target) / target_ridge(gram)
        return times(moment + self._source_moment(gram, codes), self.covariance)

    def _source_moment(self, gram: Gram, codes: Array) -> Array:
        padded = np.zeros((len(codes), self.target.start), np.float32)
        padded[:, self.source] = codes / (SOURCE_RIDGE + gram.residual)
        return gram.lift(padded, slice(0, self.target.start))

    def _less_fit(self, gram: Gram, values: Array, moment: Array) -> Array:
        ridge = target_ridge(gram)
        fit = gram.scores(times(moment, self.covariance) / ridge, self.target)
        np.subtract(values, fit, out=fit)
        fit /= ridge
        return fit


Ridge = ExactRidge | LandmarkRidge


def target_ridge(gram: Gram) -> float:
    return UNLABELLED_RIDGE + gram.residual


def factorise(gram: Gram, target: slice, sources: list[slice]) -> Ridge:
    """Prepare the regression on the `target` rows and the chosen source domains."""
    source = np.concatenate([np.arange(0)] + [np.arange(s.start, s.stop) for s in sources])
    if gram.exact:
        return _factorise_exact(gram, target, source)
    precision = np.eye(gram.design.shape[1])
    for rows in sources:
        precision += _second_moment(gram.design[rows]) / (SOURCE_RIDGE + gram.residual)
    source_factor = _cholesky(precision, 0)
    design, ridge = gram.design[target], target_ridge(gram)
    covariance = _inverse(_cholesky(precision + _second_moment(design) / ridge, 0))
    single, leverage = covariance.astype(np.float32), np.empty(len(design), np.float32)
    for rows in row_blocks(*design.shape):
        leverage[rows] = np.vecdot(design[rows] @ single, design[rows]) / ridge
    diagonal = np.maximum(1 - leverage, 1e-4) / ridge
    return LandmarkRidge(source, target, source_factor, covariance, diagonal)


def _factorise_exact(gram: Gram, target: slice, source: Array) -> ExactRidge:
    rows = gram.design[source]
    source_factor = _cholesky(rows.take(source, axis=1), SOURCE_RIDGE)
    explained = solve_triangular(source_factor, rows[:, target], lower=True, check_finite=False)
    left = gram.between(target, target) - explained.T @ explained
    inverse = _inverse(_cholesky(left, UNLABELLED_RIDGE))
    return ExactRidge(source, target, source_factor, inverse, inverse.diagonal().copy())


def _second_moment(design: Array) -> Array:
    total = np.zeros((design.shape[1], design.shape[1]))
    for rows in row_blocks(len(design), len(total), elements=20_000_000):
        total += design[rows].T @ design[rows]
    return total


def _cholesky(matrix: Array, ridge: float) -> Array:
    """Rounding can outweigh the ridge under a kernel with far outliers: then raise the ridge."""
    diagonal = matrix.diagonal().copy()
    for jitter in (0, 1e-5, 1e-3, 1e-1):
        np.fill_diagonal(matrix, diagonal + ridge + jitter * np.abs(diagonal).max(initial=0))
        try:
            return np.asarray(cholesky(matrix.T, lower=True, check_finite=False))
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("The kernel matrix is not positive semi-definite.")


def _inverse(factor: Array) -> Array:
    if not len(factor):
        return factor
    lower = lapack.get_lapack_funcs("potri", (factor,))(factor, lower=True)[0]
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return np.asarray(inverse)


def _solve(factor: Array, rows: Array) -> Array:
    return np.asarray(cho_solve((factor, True), rows.T, check_finite=False).T)
