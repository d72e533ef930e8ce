"""Compute the Gram matrix, or its landmark factor, a block of rows at a time."""

import numpy as np

from kccadaml.numerics.base.arrays import Array, row_blocks, spread
from kccadaml.numerics.base.layout import Layout
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.kernel.kernels import Kernel, Points
from kccadaml.numerics.runner import Runner

BLOCKS_AT_ONCE = 16


def build_gram(
    kernel: Kernel, points: Points, layout: Layout, n_landmarks: int | None, run: Runner
) -> Gram:
    if n_landmarks is None:
        return Gram(_design(kernel, points, points, None, run), np.arange(len(points)))
    basis = _landmarks(layout, n_landmarks)
    landmarks = points[basis]
    among = kernel.matrix(landmarks, landmarks).astype(np.float64)
    values, axes = np.linalg.eigh(among)
    kept = values > 1e-7 * values[-1]  # below this lies the rounding of single precision
    whitening = axes[:, kept] / np.sqrt(values[kept])
    design = _design(kernel, points, landmarks, whitening.astype(np.float32), run)
    sample = np.random.default_rng(0).choice(len(points), min(len(points), 500), replace=False)
    missed = kernel.matrix(points[sample], points[sample]).diagonal()
    missed = missed - (design[sample] ** 2).sum(axis=1)
    return Gram(design, basis, whitening, max(0.0, float(missed.mean())))


def _landmarks(layout: Layout, count: int) -> Array:
    """Two thirds from the target, where the model is used, as far as the rows allow."""
    from_source = min(layout.n_source, max(count // 3, count - layout.n_target))
    from_target = layout.n_source + spread(layout.n_target, count - from_source)
    return np.concatenate([spread(layout.n_source, max(1, from_source))[:from_source], from_target])


def _design(
    kernel: Kernel, points: Points, basis: Points, whitening: Array | None, run: Runner
) -> Array:
    width = len(basis) if whitening is None else whitening.shape[1]
    design = np.empty((len(points), width), np.float32)
    blocks = list(row_blocks(len(points), len(basis)))
    shared = (kernel, basis, whitening)
    # A few blocks at a time, so that the matrix is never held twice.
    for first in range(0, len(blocks), BLOCKS_AT_ONCE):
        some = blocks[first : first + BLOCKS_AT_ONCE]
        parts = run(gram_block, shared, [points[rows] for rows in some])
        for rows, part in zip(some, parts, strict=True):
            design[rows] = part
    return design


def gram_block(kernel: Kernel, basis: Points, whitening: Array | None, points: Points) -> Array:
    values = kernel.matrix(points, basis)
    return values if whitening is None else values @ whitening
