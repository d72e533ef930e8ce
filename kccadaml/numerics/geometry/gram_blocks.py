"""Compute the Gram matrix, or its landmark factor, a block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from kccadaml.arrays import Array, row_blocks, spread
from kccadaml.numerics.base.layout import Layout
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.kernel.kernels import Kernel, Points
from kccadaml.runner import Runner

BLOCKS_AT_ONCE, BLOCK_ROWS = 16, 500


def build_gram(
    kernel: Kernel, points: Points, layout: Layout, n_landmarks: int | None, run: Runner
) -> Gram:
    if n_landmarks is None:
        return Gram(exact_gram(kernel, points, run), np.arange(len(points)))
    basis = _landmarks(layout, n_landmarks)
    landmarks = points[basis]
    among = kernel.matrix(landmarks, landmarks).astype(np.float64)
    values, axes = np.linalg.eigh(among)
    kept = values > 1e-7 * values[-1]  # below this lies the rounding of single precision
    whitening = axes[:, kept] / np.sqrt(values[kept])
    design = _factor(kernel, points, landmarks, whitening.astype(np.float32), run)
    sample = np.random.default_rng(0).choice(len(points), min(len(points), 500), replace=False)
    missed = kernel.matrix(points[sample], points[sample]).diagonal()
    missed = missed - (design[sample] ** 2).sum(axis=1)
    return Gram(design, basis, whitening, max(0.0, float(missed.mean())))


def _landmarks(layout: Layout, count: int) -> Array:
    """Two thirds from the target, where the model is used, as far as the rows allow."""
    from_source = min(layout.n_source, max(count // 3, count - layout.n_target))
    from_target = layout.n_source + spread(layout.n_target, count - from_source)
    return np.concatenate([spread(layout.n_source, max(1, from_source))[:from_source], from_target])


def exact_gram(kernel: Kernel, points: Points, run: Runner) -> Array:
    matrix = np.empty((len(points), len(points)), points.columns.dtype)
    blocks = list(row_blocks(len(points), 1, BLOCK_ROWS))
    for rows, part in zip(
        blocks, _in_turns(run, gram_block, (kernel, points), blocks), strict=True
    ):
        matrix[rows, : rows.stop] = part
        matrix[: rows.start, rows] = part[:, : rows.start].T
    return matrix


def _factor(kernel: Kernel, points: Points, basis: Points, whitening: Array, run: Runner) -> Array:
    design = np.empty((len(points), whitening.shape[1]), np.float32)
    blocks = list(row_blocks(len(points), len(basis)))
    parts = _in_turns(run, landmark_block, (kernel, basis, whitening), (points[b] for b in blocks))
    for rows, part in zip(blocks, parts, strict=True):
        design[rows] = part
    return design


def _in_turns(
    run: Runner, function: Callable[..., Array], shared: Sequence[Any], items: Iterable[Any]
) -> Iterator[Array]:
    """A few blocks at a time, so that the matrix is never held twice."""
    waiting = iter(items)
    while some := list(islice(waiting, BLOCKS_AT_ONCE)):
        yield from run(function, shared, some)


def gram_block(kernel: Kernel, points: Points, rows: slice) -> Array:
    return kernel.matrix(points[rows], points[: rows.stop])


def landmark_block(kernel: Kernel, basis: Points, whitening: Array, points: Points) -> Array:
    return np.asarray(kernel.matrix(points, basis) @ whitening)
