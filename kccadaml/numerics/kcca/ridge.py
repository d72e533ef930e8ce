"""Kernel ridge regression on source and target rows, factorised once for every fold and split.

With the source rows eliminated, the fit on the target rows is governed by one matrix A, the
target block of the inverse of K + ridge: `A` times a target's misfit gives its coefficients,
and dividing by A's diagonal gives leave-one-out residuals.
"""

from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array, row_blocks
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.kcca.cholesky import inverse
from kccadaml.numerics.kcca.source_ridge import SourceRidge, second_moment
from kccadaml.numerics.operators import times

LABELLED_RIDGE, UNLABELLED_RIDGE = 0.05, 0.7


@dataclass(frozen=True)
class ExactRidge:
    source: SourceRidge
    target: slice
    inverse: Array  # A
    diagonal: Array

    def coefficients(self, gram: Gram, misfit: Array) -> Array:
        return times(misfit, self.inverse.T)

    def rows_of_inverse(self, gram: Gram, rows: Array) -> Array:
        return np.asarray(self.inverse[rows])

    def weights(self, gram: Gram, codes: Array, target_codes: Array) -> Array:
        """The fit to all rows."""
        misfit = target_codes - gram.scores(self.source.weights(gram, codes), self.target)
        own = gram.lift(self.coefficients(gram, misfit), self.target)
        rest = codes - gram.scores(own, self.source.rows)
        return np.asarray(own + self.source.weights(gram, rest))


@dataclass(frozen=True)
class LandmarkRidge:
    """The same operations by the Woodbury identity, on matrices of the landmarks' size."""

    source: SourceRidge
    target: slice
    covariance: Array  # of the weights, given all rows
    diagonal: Array

    def coefficients(self, gram: Gram, misfit: Array) -> Array:
        return self._less_fit(gram, misfit, gram.lift(misfit, self.target))

    def rows_of_inverse(self, gram: Gram, rows: Array) -> Array:
        result = self._less_fit(gram, np.zeros(1), gram.design[self.target][rows])
        result[np.arange(len(rows)), rows] += 1 / target_ridge(gram)
        return result

    def weights(self, gram: Gram, codes: Array, target_codes: Array) -> Array:
        moment = gram.lift(target_codes, self.target) / target_ridge(gram)
        return times(moment + self.source.moment(gram, codes), self.covariance)

    def _less_fit(self, gram: Gram, values: Array, moment: Array) -> Array:
        ridge = target_ridge(gram)
        fit = gram.scores(times(moment, self.covariance) / ridge, self.target)
        np.subtract(values, fit, out=fit)
        fit /= ridge
        return fit


Ridge = ExactRidge | LandmarkRidge


def target_ridge(gram: Gram) -> float:
    return UNLABELLED_RIDGE + gram.residual


def factorise(gram: Gram, target: slice, source: SourceRidge) -> Ridge:
    if source.precision is None:
        explained = source.whitening @ gram.between(source.rows, target)
        whole = inverse(gram.between(target, target) - explained.T @ explained, UNLABELLED_RIDGE)
        return ExactRidge(source, target, whole, whole.diagonal().copy())
    design, ridge = gram.design[target], target_ridge(gram)
    covariance = inverse(source.precision + second_moment(design) / ridge, 0)
    single, leverage = covariance.astype(np.float32), np.empty(len(design), np.float32)
    for rows in row_blocks(*design.shape):
        leverage[rows] = np.vecdot(design[rows] @ single, design[rows]) / ridge
    return LandmarkRidge(source, target, covariance, np.maximum(1 - leverage, 1e-4) / ridge)
