"""Kernel ridge regression on the rows of some source domains."""

from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array, Rows, row_blocks
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.kcca.cholesky import inverse_factor
from kccadaml.numerics.operators import times

SOURCE_RIDGE = 0.07


@dataclass(frozen=True)
class SourceRidge:
    rows: Rows
    whitening: Array  # the inverse of the Cholesky factor of the normal equations
    precision: Array | None  # those equations' matrix, with landmarks

    def weights(self, gram: Gram, codes: Array) -> Array:
        if gram.exact:
            return gram.lift(self._solve(codes), self.rows)
        return self._solve(self.moment(gram, codes))

    def moment(self, gram: Gram, codes: Array) -> Array:
        return gram.lift(codes / (SOURCE_RIDGE + gram.residual), self.rows)

    def _solve(self, values: Array) -> Array:
        whitened = times(values.astype(self.whitening.dtype), self.whitening.T)
        return times(whitened, self.whitening).astype(np.float32)


def factorise_source(gram: Gram, domains: list[slice]) -> SourceRidge:
    index = np.concatenate([np.arange(0), *(np.arange(d.start, d.stop) for d in domains)])
    first = int(index[0]) if len(index) else 0
    unbroken = not len(index) or index[-1] - first == len(index) - 1
    rows: Rows = slice(first, first + len(index)) if unbroken else index  # a slice copies nothing
    if gram.exact:
        return SourceRidge(rows, inverse_factor(gram.between(rows, rows), SOURCE_RIDGE), None)
    precision = np.eye(gram.design.shape[1])
    for domain in domains:
        precision += second_moment(gram.design[domain]) / (SOURCE_RIDGE + gram.residual)
    return SourceRidge(rows, inverse_factor(precision, 0), precision)


def second_moment(design: Array) -> Array:
    total = np.zeros((design.shape[1], design.shape[1]))
    for rows in row_blocks(len(design), len(total), elements=20_000_000):
        total += design[rows].T @ design[rows]
    return total
