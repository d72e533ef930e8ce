"""The kernel between all rows: exact, or through landmarks (Nyström) where that pays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array, Matrix, Rows, evenly_spaced, row_blocks
from kccadaml.core.errors import option
from kccadaml.core.problem import Layout
from kccadaml.kernels import constants, limits
from kccadaml.kernels.kernel import Kernel, Points
from kccadaml.kernels.solver import Product, dense_product, factored_product, multiply
from kccadaml.runtime.runner import Runner


@dataclass(frozen=True)
class Gram:
    """The design matrix of the kernel models: scores are `weights @ design.T`.

    Exact: `design` is the Gram matrix K, and there is one weight a row. With landmarks:
    K is about `design @ design.T`, where a row's design is its kernel with them times `whitening`.
    """

    design: Array
    basis: Array  # indices of the rows that the kernel is expanded on: all, or the landmarks
    whitening: Array | None = None
    residual: float = 0.0  # the mean error of the landmarks' approximation on K's diagonal
    eigenvalues: Array | None = None  # of the whole K, as the landmarks estimate them

    @property
    def exact(self) -> bool:
        return self.whitening is None

    @property
    def penalty_scale(self) -> Array | float:
        """Eq. 13's penalty is sum_j (w - w_DAML)_j² / penalty_scale_j.

        With landmarks, this scale makes it match the penalty on an exact kernel's weights.
        """
        return 1.0 if self.eigenvalues is None else self.eigenvalues

    def scores(self, weights: Array, rows: Rows) -> Array:
        """(..., rows), from weights (..., basis)."""
        return multiply(weights, self.design[rows].T)

    def to_weights(self, coefficients: Array, rows: Rows) -> Array:
        """The weights of the function sum_i coefficient_i k(row_i, .)."""
        if not self.exact:
            return multiply(coefficients, self.design[rows])
        weights = np.zeros((*coefficients.shape[:-1], len(self.design)), coefficients.dtype)
        weights[..., rows] = coefficients
        return weights

    def kernel_block(self, left: Rows, right: Rows) -> Array:
        """K's block, (left, right)."""
        if self.exact:
            return np.asarray(self.design[left][:, right])
        return np.asarray(self.design[left] @ self.design[right].T)

    def blocks(self, rows: Rows) -> list[Array]:
        """`design[rows]` in two blocks. The first is a view of the leading rows, not a copy."""
        index = np.arange(len(self.design))[rows]
        in_place = int(np.logical_and.accumulate(index == np.arange(len(index))).sum())
        return [self.design[:in_place], self.design[index[in_place:]]]

    def product(self, rows: Rows) -> Product:
        """Multiplication by K[rows, rows]."""
        if self.exact:
            return dense_product(np.ascontiguousarray(self.kernel_block(rows, rows)))
        return partial(factored_product, self.design[rows], 1.0)

    def squared_product(self, rows: Rows, few_uses: bool) -> Product:
        """Multiplication by (K K)[rows, rows]."""
        design = self.design[rows]
        if self.exact and not few_uses:
            return dense_product(design @ design.T)
        return partial(factored_product, design, self.penalty_scale)


def held_out_scores(weights: Array, designs: Sequence[Array]) -> Array:
    """(..., scores, held-out rows), from the folds' designs and (..., fits, scores, basis)."""
    parts = [multiply(weights[..., fold, :, :], design.T) for fold, design in enumerate(designs)]
    no_rows = weights[..., 0, :, :0]
    return np.concatenate([no_rows, *parts], axis=-1)


def plan_landmarks(kernel: Kernel, X: Matrix, requested: int | str | None) -> int | None:
    """The number of landmarks to use, or None for the exact kernel."""
    rows = X.shape[0]
    if not isinstance(requested, str):
        return None if requested is None or requested >= rows else requested
    count = limits.WIDE_LANDMARKS
    if X.shape[1] <= limits.NARROW_COLUMNS:
        count = int(np.clip(rows // limits.ROWS_PER_LANDMARK, *limits.NARROW_LANDMARKS))
    if rows > limits.LANDMARK_SAVING * limits.FEWER_LANDMARKS[-1]:
        count = _enough_landmarks(kernel, X) or count
    return None if rows <= limits.LANDMARK_SAVING * count else count


def _enough_landmarks(kernel: Kernel, X: Matrix) -> int | None:
    """The first of FEWER_LANDMARKS whose approximation error is negligible, if any."""
    rows = evenly_spaced(X.shape[0], limits.FEWER_LANDMARKS[-1] * 5 // 4)
    points = kernel.points(X[np.random.default_rng(0).permutation(rows)])
    matrix = kernel.matrix(points, points)
    matrix /= matrix.diagonal().mean()
    # A squared Cholesky pivot is a row's residual when the rows before it are the landmarks.
    residuals = np.linalg.cholesky(matrix + 1e-4 * np.eye(len(matrix))).diagonal() ** 2
    for count in limits.FEWER_LANDMARKS:
        if residuals[count : count * 5 // 4].mean() < constants.NEGLIGIBLE_RESIDUAL:
            return count
    return None


def require_memory(X: Matrix, rows: int, n_outputs: int, n_landmarks: int | None) -> None:
    """Refuse a fit on `rows` rows like X's that cannot hold its kernel, scores and graph."""
    cells = (X.size if isinstance(X, np.ndarray) else 2 * X.nnz) * rows / X.shape[0]
    # These sizes in bytes are measured peaks.
    kernel = 14 * rows**2 if n_landmarks is None else (4 * rows + 48 * n_landmarks) * n_landmarks
    form = "exact kernels" if n_landmarks is None else f"{n_landmarks:,} landmarks"
    remedy = "a number such as 1000" if n_landmarks is None else "a lower number"
    limits.require_free_memory(
        12 * cells + kernel + rows * (1200 + 400 * n_outputs),
        f"{rows:,} rows with {form}",
        f"Give {option('n_landmarks')} {remedy}, or use fewer rows.",
    )


def build_gram(
    kernel: Kernel, points: Points, layout: Layout, n_landmarks: int | None, run: Runner
) -> Gram:
    """The exact matrix K, or with landmarks L the Nyström factor K[:, L] K[L, L]^(-1/2)."""
    if n_landmarks is None:
        return Gram(exact_gram(kernel, points, np.float32, run), np.arange(len(points)))
    basis = _landmarks(layout, n_landmarks)
    landmarks = points[basis]
    values, axes = np.linalg.eigh(kernel.matrix(landmarks, landmarks).astype(np.float64))
    kept = values > 1e-7 * values[-1]  # below this lies the rounding of single precision
    whitening = axes[:, kept] / np.sqrt(values[kept])
    design = landmark_design(kernel, points, landmarks, whitening, run)
    sample = np.random.default_rng(0).choice(len(points), min(len(points), 500), replace=False)
    residuals = kernel.matrix(points[sample], points[sample]).diagonal()
    residuals = residuals - (design[sample] ** 2).sum(axis=1)
    eigenvalues = (values[kept] * len(points) / len(basis)).astype(np.float32)
    return Gram(design, basis, whitening, max(0.0, float(residuals.mean())), eigenvalues)


def _landmarks(layout: Layout, count: int) -> Array:
    """The landmarks' row indices, mostly from the target."""
    requested = max(round(count * (1 - constants.TARGET_LANDMARKS)), count - layout.n_target)
    from_source = min(layout.n_source, requested)
    from_target = layout.n_source + evenly_spaced(layout.n_target, count - from_source)
    return np.concatenate([evenly_spaced(layout.n_source, from_source), from_target])


def exact_gram(kernel: Kernel, points: Points, dtype: Any, run: Runner) -> Array:
    """K, (rows, rows). Only its lower triangle is computed."""
    matrix = np.empty((len(points), len(points)), dtype)
    blocks = list(row_blocks(len(points), 1, 2 * limits.BLOCK_ROWS))
    parts = _in_batches(run, (partial(gram_block, kernel, points, rows) for rows in blocks))
    for rows, part in zip(blocks, parts, strict=True):
        matrix[rows, : rows.stop] = part
        matrix[: rows.start, rows] = part[:, : rows.start].T
    return matrix


def landmark_design(
    kernel: Kernel, points: Points, landmarks: Points, whitening: Array, run: Runner
) -> Array:
    """Z, (rows, features), such that Z Z' is about K."""
    design = np.empty((len(points), whitening.shape[1]), np.float32)
    blocks = list(row_blocks(len(points), 1, 8 * limits.BLOCK_ROWS))
    whitening = whitening.astype(points.dense.dtype)
    tasks = (partial(landmark_block, kernel, landmarks, whitening, points[rows]) for rows in blocks)
    parts = _in_batches(run, tasks)
    for rows, part in zip(blocks, parts, strict=True):
        design[rows] = part
    return design


def gram_block(kernel: Kernel, points: Points, rows: slice) -> Array:
    return kernel.matrix(points[rows], points[: rows.stop])


def landmark_block(kernel: Kernel, basis: Points, whitening: Array, points: Points) -> Array:
    return np.asarray(kernel.matrix(points, basis) @ whitening)


def _in_batches(run: Runner, tasks: Iterator[Callable[[], Array]]) -> Iterator[Array]:
    """Run a few blocks at a time, so that the matrix is never held twice."""
    while batch := list(islice(tasks, limits.BLOCKS_AT_ONCE)):
        yield from run(batch)
