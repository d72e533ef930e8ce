"""Linear models with an intercept, several weightings of the rows at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import matmul

import numpy as np

from kccadaml.arrays import Array, Matrix
from kccadaml.kernels.solver import analyse, minimise, times
from kccadaml.responses import Response

INTERCEPT = 3.0  # a constant feature this long leaves the intercept all but unpenalised
TOLERANCE = 3e-4  # on the mean loss's gradient
RANK = 24  # of the preconditioner


@dataclass(frozen=True)
class Linear:
    weights: Array  # (scores, features)
    bias: Array  # (scores, 1)

    def scores(self, blocks: Sequence[Matrix]) -> Array:
        """(scores, rows). In double precision, so that a row's do not depend on its neighbours."""
        return _project(self.weights.astype(np.float64), blocks, matmul) + self.bias


def _project(
    weights: Array, blocks: Sequence[Matrix], product: Callable[..., Array] = times
) -> Array:
    parts = np.split(weights, np.cumsum([block.shape[1] for block in blocks])[:-1], axis=-1)
    return np.asarray(sum(product(own, block.T) for own, block in zip(parts, blocks, strict=True)))


def fit_linear(
    blocks: Sequence[Matrix], response: Response, y: Array, weights: Array, strength: float
) -> list[Linear]:
    """For each row of `weights`, minimise sum_i weight_i loss_i + |w|² / (2 strength)."""
    blocks = [*blocks, np.full((len(y), 1), INTERCEPT, np.float32)]

    def lift(coefficients: Array) -> Array:
        return np.concatenate([times(coefficients, block) for block in blocks], axis=-1)

    operator = analyse(lambda vectors: _project(lift(vectors), blocks), len(y), RANK)
    totals = np.maximum(weights.sum(axis=1), 1e-9)
    penalty, shares = 1 / (2 * strength * totals), weights / totals[:, None]
    found = minimise(operator, response, response.targets(y), penalty, None, shares, TOLERANCE)
    return [Linear(own[:, :-1], INTERCEPT * own[:, -1:]) for own in lift(found.coefficients)]
