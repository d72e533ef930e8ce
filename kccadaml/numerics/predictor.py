"""A fitted kernel model: all that prediction needs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kccadaml.arrays import Array, Matrix, row_blocks
from kccadaml.numerics.kernel.kernels import Kernel
from kccadaml.numerics.selection.calibration import class_probabilities


@dataclass(frozen=True)
class Predictor:
    kernel: Kernel
    basis: Matrix  # training rows
    weights: Array  # (scores, basis)

    def scores(self, X: Matrix) -> Array:
        """(scores, rows), a block of rows at a time."""
        dense = isinstance(self.basis, np.ndarray)
        basis = self.kernel.points(self.basis)
        scores = np.zeros((len(self.weights), X.shape[0]))
        for rows in row_blocks(X.shape[0], max(len(basis), X.shape[1] * dense)):
            if dense:
                block = X[rows].toarray() if sparse.issparse(X) else X[rows]
            else:
                block = sparse.csr_matrix(X[rows])
            scores[:, rows] = self.weights @ self.kernel.matrix(self.kernel.points(block), basis).T
        return scores

    def probabilities(self, X: Matrix) -> Array:
        """(classes, rows)."""
        return class_probabilities(self.scores(X))
