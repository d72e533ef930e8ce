"""The kernel between all rows, exact or through landmarks (Nyström)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from kccadaml.arrays import Array, Rows
from kccadaml.numerics.base.layout import Layout, Split
from kccadaml.numerics.operators import Product, dense, factored, times


@dataclass(frozen=True)
class Gram:
    """Scores are `weights @ design.T`.

    Exact: `design` is the Gram matrix K, and there is one weight a row. With landmarks:
    K is about `design @ design.T`, and `whitening` turns weights into weights on `basis`.
    """

    design: Array
    basis: Array  # the rows that a model keeps
    whitening: Array | None = None
    residual: float = 0.0  # the mean of what landmarks miss of K's diagonal

    @property
    def exact(self) -> bool:
        return self.whitening is None

    @property
    def metric(self) -> Array | float:
        """Makes eq. 13's distance between landmark weights match that between exact ones."""
        if self.whitening is None:
            return 1.0
        eigenvalues = 1 / (self.whitening**2).sum(axis=0)
        return np.asarray(eigenvalues * len(self.design) / len(self.basis), np.float32)

    def scores(self, weights: Array, rows: Rows) -> Array:
        return times(weights, self.design[rows].T)

    def held_out_scores(self, weights: Array, layout: Layout, split: Split) -> Array:
        """Score each fold's rows with that fold's weights, (..., fits, scores, basis)."""
        parts = [
            self.scores(weights[..., fold, :, :], layout.n_source + labels.rows)
            for fold, labels in enumerate(split.held_out)
        ]
        return np.concatenate([weights[..., 0, :, :0], *parts], axis=-1)

    def lift(self, coefficients: Array, rows: Rows) -> Array:
        """The weights of the function sum_i coefficient_i k(row_i, .)."""
        if not self.exact:
            return times(coefficients, self.design[rows])
        weights = np.zeros((*coefficients.shape[:-1], len(self.design)), coefficients.dtype)
        weights[..., rows] = coefficients
        return weights

    def between(self, left: Rows, right: Rows) -> Array:
        if self.exact:
            return np.asarray(self.design[left][:, right])
        return np.asarray(self.design[left] @ self.design[right].T)

    def blocks(self, rows: Rows) -> list[Array]:
        """`design[rows]`, without a copy of those that are the first rows in order."""
        index = np.arange(len(self.design))[rows]
        in_place = int(np.logical_and.accumulate(index == np.arange(len(index))).sum())
        return [self.design[:in_place], self.design[index[in_place:]]]

    def product(self, rows: Rows) -> Product:
        """Multiplication by K among `rows`."""
        if self.exact:
            return dense(np.ascontiguousarray(self.between(rows, rows)))
        return partial(factored, self.design[rows], 1.0)

    def squared_product(self, rows: Rows, few_uses: bool) -> Product:
        """Multiplication by K K among `rows`, the inner sum running over all rows."""
        design = self.design[rows]
        if self.exact and not few_uses:
            return dense(design @ design.T)
        return partial(factored, design, self.metric)

    def basis_weights(self, weights: Array) -> Array:
        weights = weights.astype(np.float64)
        return weights if self.whitening is None else weights @ self.whitening.T
