"""Kernels between rows.

The rbf kernel of an adapted model is the mean of two Gaussians: one on the columns, and one on
the direction of a row within the target's leading principal components, which drops most noise.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kccadaml.arrays import Array, Matrix, Rows, row_blocks
from kccadaml.numerics.kernel.distances import inner_products, squared_norms
from kccadaml.numerics.kernel.scaling import scaled

DEGREE = 3
VIEW_SOFTNESS = 0.1  # keeps rows near the centre from pointing anywhere at full length


@dataclass(frozen=True)
class Points:
    """Rows as a kernel sees them, scaled so that typical squared distances are near one."""

    columns: Matrix
    centre: Array  # what is left to subtract from `columns`, which sparse rows put off
    view: Array

    def __len__(self) -> int:
        return len(self.view)

    def __getitem__(self, rows: Rows) -> "Points":
        return Points(self.columns[rows], self.centre, self.view[rows])

    def along(self, axes: Array) -> Array:
        """The centred rows' coordinates on `axes`, given as columns."""
        axes = axes.astype(self.columns.dtype)
        return np.asarray(self.columns @ axes - self.centre @ axes)


@dataclass(frozen=True)
class Kernel:
    name: str
    scale: Array
    centre: Array  # of the scaled columns; zero for the cosine kernel
    components: Array  # (columns, components), scaled to a median squared length of one
    view_scale: float = 1.0
    constant: float = 0.0  # stands in for an intercept

    def points(self, X: Matrix, dtype: Any = np.float64) -> Points:
        if isinstance(X, np.ndarray):
            columns = np.empty(X.shape, dtype)
            # Centre before rounding, or a large offset would swallow the column.
            for rows in row_blocks(*X.shape):
                columns[rows] = scaled(X[rows], self.scale) - self.centre
            left = np.zeros(X.shape[1], dtype)
        else:
            columns, left = scaled(X, self.scale).astype(dtype), self.centre.astype(dtype)
        view = Points(columns, left, np.empty(0)).along(self.components)
        view *= self.view_scale / np.sqrt(squared_norms(view) + VIEW_SOFTNESS)[:, None]
        return Points(columns, left, view)

    def matrix(self, left: Points, right: Points) -> Array:
        """Kernel values, (left, right). Both sides are sparse, or both dense."""
        if self.name == "rbf":
            values = _gaussian(left.columns, right.columns)
            if self.components.size:
                values += _gaussian(left.view, right.view)
                values *= 0.5
        else:
            values = inner_products(left.columns, right.columns)
            values -= left.along(right.centre[:, None])
            values -= right.columns @ left.centre
            values = self._of_inner_products(values, left, right)
        values += self.constant
        return values

    def _of_inner_products(self, inner: Array, left: Points, right: Points) -> Array:
        if self.name == "polynomial":
            return np.asarray((1 + inner / DEGREE) ** DEGREE)
        if self.name == "cosine":
            inner /= _lengths(left)[:, None]
            inner /= _lengths(right)
        return inner


def _gaussian(left: Matrix, right: Matrix) -> Array:
    exponents = inner_products(2 * left, right)
    exponents -= squared_norms(left)[:, None]
    exponents -= squared_norms(right)
    # The floor keeps subnormal numbers, which are very slow, out of later products.
    return np.asarray(np.exp(np.clip(exponents, -40, 0, out=exponents), out=exponents))


def _lengths(points: Points) -> Array:
    lengths = np.sqrt(squared_norms(points.columns))
    return np.where(lengths > 0, lengths, 1)
