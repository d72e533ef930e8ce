"""A fitted kernel model: all that prediction needs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array, Matrix, row_blocks
from kccadaml.core.responses import Response
from kccadaml.kernels import limits
from kccadaml.kernels.kernel import Kernel, Points


@dataclass(frozen=True)
class Basis:
    """The kernel with the points that it is expanded on. One fit's predictors share it."""

    kernel: Kernel
    rows: Matrix
    views: Array | None = None  # in place of the rows' own

    def points(self, dtype: np.dtype[Any]) -> Points:
        """The scaled rows, cached: on text, scaling them would dominate one row's prediction."""
        if dtype not in self._points:
            points = self.kernel.points(self.rows, dtype)
            views = points.view if self.views is None else self.views.astype(dtype)
            self._points[dtype] = replace(points, view=views)
        return self._points[dtype]

    @cached_property
    def _points(self) -> dict[np.dtype[Any], Points]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """No worker or pickle needs the points."""
        return {"kernel": self.kernel, "rows": self.rows, "views": self.views}


@dataclass(frozen=True)
class KernelPredictor:
    """scores = weights . k(x, basis) + envelope(x) * (slopes . x + bias), on the scaled row x."""

    basis: Basis
    weights: Array  # (scores, basis rows); their dtype sets the precision of prediction
    response: Response
    slopes: Array | None = None  # (scores, columns + 1); the last is the bias

    def scores(self, X: Matrix) -> Array:
        """(scores, rows), a block of rows at a time."""
        kernel, dtype = self.basis.kernel, np.result_type(self.weights, np.float32)
        basis = self.basis.points(dtype)
        scores = np.empty((len(self.weights), X.shape[0]))
        for rows in row_blocks(X.shape[0], 1, 4 * limits.BLOCK_ROWS):
            points = kernel.points(X[rows], dtype, like=basis)
            scores[:, rows] = self.weights @ kernel.matrix(points, basis).T
            if self.slopes is not None:
                linear = points.project(self.slopes[:, :-1].T) + self.slopes[:, -1]
                scores[:, rows] += kernel.envelope(points) * linear.T
        return scores

    def predict(self, X: Matrix) -> Array:
        """(outputs, rows)."""
        return self.response.predictions(self.scores(X))
