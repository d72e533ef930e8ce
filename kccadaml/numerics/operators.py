"""Symmetric positive semi-definite matrices, known by their products."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from kccadaml.arrays import Array, Matrix

Product = Callable[[Array], Array]
FEW_VECTORS, CACHE_BYTES = 48, 32_000_000
FEATURE_SAMPLE = 10_000


def times(vectors: Array, matrix: Matrix) -> Array:
    """`vectors @ matrix` as one product, in the matrix's precision so that it is not copied."""
    flat = vectors.reshape(int(np.prod(vectors.shape[:-1])), vectors.shape[-1])
    flat = flat.astype(matrix.dtype, copy=False)
    if not isinstance(matrix, np.ndarray) or not 1 < len(flat) <= FEW_VECTORS:
        product = np.asarray(flat @ matrix)
    elif len(flat) == 2 and matrix.nbytes < CACHE_BYTES:
        product = np.array([vector @ matrix for vector in flat])  # BLAS would repack the matrix
    else:
        product = np.ascontiguousarray((matrix.T @ flat.T).T)  # BLAS threads this way round better
    return product.reshape(*vectors.shape[:-1], matrix.shape[1]).astype(vectors.dtype, copy=False)


def factored(factor: Matrix, metric: Array | float, vectors: Array) -> Array:
    """The product with `factor diag(metric) factor'`, which is never formed."""
    return times(times(vectors, factor) * metric, factor.T).astype(vectors.dtype, copy=False)


def dense(matrix: Array) -> Product:
    return partial(times, matrix=matrix)


def orthonormal(vectors: Array, images: Array, floor: float) -> Array:
    """The map that makes `vectors` orthonormal under K, given `images` = vectors K.

    Directions below `floor` times the largest are rounding noise, and are dropped.
    """
    values, axes = np.linalg.eigh(vectors @ images.T)
    kept = values > floor * max(values[-1], 1e-200)
    return np.asarray((axes[:, kept] / np.sqrt(values[kept])).T)


@dataclass(frozen=True)
class Operator:
    """A matrix K with its leading directions Q, where Q K Q' = I and Q K K Q' = diag(values).

    Where K = Z Z' and Z has more rows than columns, `features` holds Z in blocks of rows.
    Coefficients then weigh Z's columns, and `product` is the identity.
    """

    product: Product
    directions: Array
    images: Array
    values: Array
    features: Sequence[Array] = ()

    def from_rows(self, vectors: Array) -> Array:
        if not self.features:
            return vectors
        parts = np.split(vectors, np.cumsum([len(block) for block in self.features])[:-1], axis=-1)
        return np.asarray(sum(map(times, parts, self.features)))

    def to_rows(self, vectors: Array) -> Array:
        if not self.features:
            return vectors
        return np.concatenate([times(vectors, block.T) for block in self.features], axis=-1)

    def plus_constant(self, constant: float) -> "Operator":
        """K + constant, for a centred K, whose directions are all orthogonal to the new one."""
        size = self.directions.shape[1]
        images = np.vstack([np.full(size, np.sqrt(constant)), self.images])
        directions = self.directions - self.directions.mean(axis=1, keepdims=True)
        return Operator(
            lambda vectors: self.product(vectors) + constant * vectors.sum(-1, keepdims=True),
            np.vstack([images[0] / (constant * size), directions]),
            images,
            np.concatenate([[constant * size], self.values]),
        )


def on_features(blocks: Sequence[Array], rank: int) -> Operator:
    """The directions only precondition, so a sample of the rows serves to find them."""
    size = sum(map(len, blocks))
    sample = np.vstack([block[:: -(-size // FEATURE_SAMPLE)] for block in blocks])
    leading = analyse(dense(sample.T @ sample * (size / len(sample))), sample.shape[1], rank)
    axes = leading.images / np.sqrt(leading.values)[:, None]
    return Operator(np.asarray, axes, axes, leading.values, blocks)


def analyse(product: Product, size: int, rank: int, passes: int = 1) -> Operator:
    """Find the leading directions of a matrix by randomised subspace iteration."""
    vectors = np.random.default_rng(0).standard_normal((min(rank, size), size))
    for _ in range(passes):
        vectors = np.linalg.qr(product(vectors).T)[0].T
    images = product(vectors)
    whiten = orthonormal(vectors, images, floor=1e-7)
    vectors, images = whiten @ vectors, whiten @ images
    values, axes = np.linalg.eigh(images @ images.T)
    rotate = axes.T[::-1]
    return Operator(product, rotate @ vectors, rotate @ images, values[::-1].copy())
