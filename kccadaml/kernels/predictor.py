"""A fitted kernel model: all that prediction needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array, Matrix, row_blocks
from kccadaml.core.responses import Response
from kccadaml.kernels import limits
from kccadaml.kernels.kernel import Kernel, Points


@dataclass(frozen=True)
class Basis:
    """The kernel with the training rows that a model keeps. One fit's predictors share it."""

    kernel: Kernel
    rows: Matrix

    def points(self, dtype: np.dtype[Any]) -> Points:
        """The scaled rows, cached: on text, scaling them would dominate one row's prediction."""
        if dtype not in self._points:
            self._points[dtype] = self.kernel.points(self.rows, dtype)
        return self._points[dtype]

    @cached_property
    def _points(self) -> dict[np.dtype[Any], Points]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "rows": self.rows}  # no worker or pickle needs the points


@dataclass(frozen=True)
class KernelPredictor:
    basis: Basis
    weights: Array  # (scores, basis rows); their dtype sets the precision of prediction
    response: Response

    def scores(self, X: Matrix) -> Array:
        """(scores, rows), a block of rows at a time."""
        kernel, dtype = self.basis.kernel, np.result_type(self.weights, np.float32)
        basis = self.basis.points(dtype)
        scores = np.empty((len(self.weights), X.shape[0]))
        for rows in row_blocks(X.shape[0], 1, 4 * limits.BLOCK_ROWS):
            values = kernel.matrix(kernel.points(X[rows], dtype, like=basis), basis)
            scores[:, rows] = self.weights @ values.T
        return scores

    def predict(self, X: Matrix) -> Array:
        """(outputs, rows)."""
        return self.response.predictions(self.scores(X))
