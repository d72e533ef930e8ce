"""Logistic or ridge regression with an intercept, under several weightings of the rows at once.

The design matrix X is given as `blocks` of columns, each dense or sparse.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import matmul

import numpy as np

from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.responses import Response
from kccadaml.kernels.solver import make_operator, minimise, multiply

INTERCEPT_SCALING = 3.0  # a constant feature this large leaves the intercept nearly unpenalised
TOLERANCE = 3e-4  # on the mean loss's gradient
PRECONDITIONER_RANK = 24


@dataclass(frozen=True)
class LinearModel:
    weights: Array  # (scores, features)
    bias: Array  # (scores, 1)

    def scores(self, blocks: Sequence[Matrix]) -> Array:
        """(scores, rows). In float64, so that rounding does not depend on the batch of rows."""
        return _times_transposed(self.weights.astype(np.float64), blocks, matmul) + self.bias


def fit_linear(
    blocks: Sequence[Matrix], response: Response, y: Array, sample_weights: Array, C: float
) -> list[LinearModel]:
    """Minimise  sum_i sample_weight_i * loss(w . x_i, y_i) + |w|² / (2 C).

    `sample_weights` is (models, rows), with one model fitted for each of its rows. The solver
    works on dual coefficients b, where w = b X.
    """
    blocks = [*blocks, np.full((len(y), 1), INTERCEPT_SCALING, np.float32)]

    def primal(dual: Array) -> Array:
        return np.concatenate([multiply(dual, block) for block in blocks], axis=-1)

    def times_gram_matrix(dual: Array) -> Array:
        return _times_transposed(primal(dual), blocks, multiply)

    operator = make_operator(times_gram_matrix, len(y), PRECONDITIONER_RANK)
    totals = np.maximum(sample_weights.sum(axis=1), 1e-9)
    solution = minimise(
        operator,
        response,
        response.loss_targets(y),
        penalty=1 / (2 * C * totals),
        sample_weight=sample_weights / totals[:, None],
        tolerance=TOLERANCE,
    )
    return [
        LinearModel(weights[:, :-1], INTERCEPT_SCALING * weights[:, -1:])
        for weights in primal(solution.coefficients)
    ]


def _times_transposed(
    weights: Array, blocks: Sequence[Matrix], product: Callable[[Array, Matrix], Array]
) -> Array:
    """weights X', from (..., features) to (..., rows)."""
    parts = np.split(weights, np.cumsum([block.shape[1] for block in blocks])[:-1], axis=-1)
    return np.asarray(
        sum(product(part, block.T) for part, block in zip(parts, blocks, strict=True))
    )
