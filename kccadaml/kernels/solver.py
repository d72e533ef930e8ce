"""Algorithm 1: Fletcher-Reeves conjugate gradients with a line search, on many problems at once.

Each problem minimises, over coefficients b and for the response's loss,

    sum_i weight_i * loss(offset_i + (b K)_i, y_i) + penalty * b K b'

With K a Gram matrix this is eq. 8 and 9; with K its square it is eq. 13. Inner products are taken
under K, so the iterates are those of the method run on the weights themselves. An iteration costs
one product with K, and the line search none. K is an `Operator`, known only by its products.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from kccadaml.arrays import Array, Matrix
from kccadaml.kernels import limits
from kccadaml.responses import Response

Product = Callable[[Array], Array]

TOLERANCE = 1e-7  # the paper's
WOLFE = 0.1  # Fletcher-Reeves needs the slope cut below a half
MOST_TRIALS, LONGEST_MOVE = 30, 100  # of a line search; the move is in scores
CAPPED = (
    "The solver stopped at its cap of %d iterations, so the fit may be a little off. "
    "A stronger penalty, or columns on like scales, would let it finish."
)


def times(vectors: Array, matrix: Matrix) -> Array:
    """`vectors @ matrix` as one product, in the matrix's precision so that it is not copied."""
    flat = vectors.reshape(int(np.prod(vectors.shape[:-1])), vectors.shape[-1])
    flat = flat.astype(matrix.dtype, copy=False)
    if not isinstance(matrix, np.ndarray) or not 1 < len(flat) <= limits.FEW_VECTORS:
        product = np.asarray(flat @ matrix)
    elif len(flat) == 2 and matrix.nbytes < limits.CACHE_BYTES:
        product = np.array([vector @ matrix for vector in flat])  # BLAS would repack the matrix
    else:
        product = np.ascontiguousarray((matrix.T @ flat.T).T)  # BLAS threads this way round better
    return product.reshape(*vectors.shape[:-1], matrix.shape[1]).astype(vectors.dtype, copy=False)


def factored(factor: Matrix, metric: Array | float, vectors: Array) -> Array:
    """The product with `factor diag(metric) factor'`, which is never formed."""
    return times(times(vectors, factor) * metric, factor.T).astype(vectors.dtype, copy=False)


def dense(matrix: Array) -> Product:
    """The product with a matrix that is held whole."""
    return partial(times, matrix=matrix)


def _orthonormal(vectors: Array, images: Array, floor: float) -> Array:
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
    """Z Z' for Z in `blocks` of rows. The directions only precondition, so a sample serves."""
    size = sum(map(len, blocks))
    sample = np.vstack([block[:: -(-size // limits.PRECONDITIONER_ROWS)] for block in blocks])
    leading = analyse(dense(sample.T @ sample * (size / len(sample))), sample.shape[1], rank)
    axes = leading.images / np.sqrt(leading.values)[:, None]
    return Operator(np.asarray, axes, axes, leading.values, blocks)


def analyse(product: Product, size: int, rank: int, passes: int = 1) -> Operator:
    """Find the leading directions of a matrix by randomised subspace iteration."""
    vectors = np.random.default_rng(0).standard_normal((min(rank, size), size))
    for _ in range(passes):
        vectors = np.linalg.qr(product(vectors).T)[0].T
    images = product(vectors)
    whiten = _orthonormal(vectors, images, floor=1e-7)
    vectors, images = whiten @ vectors, whiten @ images
    values, axes = np.linalg.eigh(images @ images.T)
    rotate = axes.T[::-1]
    return Operator(product, rotate @ vectors, rotate @ images, values[::-1].copy())


@dataclass(frozen=True)
class Solution:
    coefficients: Array  # (problems, scores, rows or the operator's features)
    iterations: Array


@dataclass
class _Batch:
    """The problems not yet solved. Every field has one entry a problem."""

    index: Array
    ridge: Array  # twice the penalty
    row_weights: Array
    coefficients: Array
    scores: Array
    expected: Array
    errors: Array  # row_weights * (expected - targets)
    direction: Array
    image: Array  # direction K
    downhill_image: Array
    curvature: Array  # as the preconditioner last saw it
    descent: Array

    def keep(self, which: Array) -> "_Batch":
        return _Batch(*(getattr(self, field.name)[which] for field in fields(self)))


def minimise(
    operator: Operator,
    response: Response,
    targets: Array,
    penalty: Array,
    offset: Array | None = None,
    row_weights: Array | None = None,
    tolerance: float = TOLERANCE,
    max_iterations: int = 1000,
) -> Solution:
    """Solve one problem for each penalty, until its gradient's norm is below `tolerance`.

    `targets` is (scores, rows), `offset` (problems, scores, rows) and `row_weights`
    (problems, rows), by default 1 / rows.
    """
    dtype = np.float32 if tolerance >= limits.SINGLE_TOLERANCE else np.float64
    count, shape = len(penalty), (len(penalty), *targets.shape)
    weights = np.full((count, shape[2]), 1 / shape[2]) if row_weights is None else row_weights
    weights = weights.astype(dtype)[:, None, :]
    targets = targets.astype(dtype)
    scores = np.zeros(shape, dtype) if offset is None else offset.astype(dtype)
    expected = response.expected(scores)
    zeros = partial(np.zeros, (*shape[:2], operator.directions.shape[1]), dtype)
    batch = _Batch(
        index=np.arange(count),
        ridge=2 * penalty.astype(dtype),
        row_weights=weights,
        coefficients=zeros(),
        scores=scores,
        expected=expected,
        errors=weights * (expected - targets),
        direction=zeros(),
        image=zeros(),
        downhill_image=zeros(),
        curvature=np.zeros(shape[:2], dtype),
        descent=np.full(count, np.inf, dtype),
    )
    # Huge offsets are rounded coarsely, and their gradients with them.
    goal = tolerance * np.maximum(1, _largest(scores) / LONGEST_MOVE)
    solution = Solution(zeros(), np.zeros(count, int))
    leading = operator.directions.astype(dtype), operator.images.astype(dtype)
    for iteration in range(max_iterations + 1):
        gradient = _each(batch.ridge) * batch.coefficients
        gradient += operator.from_rows(batch.errors)
        image = operator.product(gradient)
        norm = np.sqrt(np.abs(_dot(gradient, image)))
        solved = norm <= goal[batch.index]
        done = solved | (iteration == max_iterations)
        if iteration == max_iterations and not solved.all():
            logging.getLogger(__name__).warning(CAPPED, max_iterations)
        if done.any():
            finished = batch.index[done]
            solution.coefficients[finished] = batch.coefficients[done]
            solution.iterations[finished] = iteration
            if done.all():
                break
            batch, gradient, image = batch.keep(~done), gradient[~done], image[~done]
        _turn(batch, response, gradient, image, *leading, operator.values / shape[2])
        slope = _dot(gradient, batch.image)
        _advance(batch, response, slope, operator.to_rows(batch.image), targets)
    return solution


def _turn(
    batch: _Batch,
    response: Response,
    gradient: Array,
    image: Array,
    directions: Array,
    images: Array,
    values: Array,
) -> None:
    """Set the next search direction (eq. 24, 25), with K's leading directions damped."""
    curvature = np.einsum("pkn,pn->pk", response.curvature(batch.expected), batch.row_weights[:, 0])
    now, before = curvature.sum(axis=1), batch.curvature.sum(axis=1)
    restart = (now > 2 * before) | (now < before / 2)
    batch.curvature[restart] = curvature[restart]
    stiffness = batch.curvature[:, :, None] * values + _each(batch.ridge)
    damping = (1 - stiffness[:, :, -1:] / stiffness).astype(gradient.dtype)
    excess = times(gradient, images.T) * damping
    downhill, downhill_image = times(excess, directions), times(excess, images)
    downhill -= gradient
    downhill_image -= image
    descent = -_dot(gradient, downhill_image)
    # Plain Fletcher-Reeves jams after a poor step. Taking off the overlap with the last
    # gradient, which is zero on a quadratic, lets it restart by itself.
    overlap = np.clip(-_dot(gradient, batch.downhill_image), 0, descent)
    momentum = np.where(restart, 0, (descent - overlap) / batch.descent)
    momentum[momentum * _dot(gradient, batch.image) > descent / 2] = 0  # it must stay downhill
    batch.direction *= _each(momentum)
    batch.direction += downhill
    batch.image *= _each(momentum)
    batch.image += downhill_image
    batch.downhill_image = downhill_image
    batch.descent = np.where(descent > 0, descent, np.inf)


def _advance(batch: _Batch, response: Response, slope: Array, moves: Array, targets: Array) -> None:
    """Move to the minimum along each direction (eq. 29), by Newton steps within a bracket."""
    penalty_slope = batch.ridge * _dot(batch.coefficients, batch.image)
    penalty_bend = batch.ridge * np.abs(_dot(batch.direction, batch.image))
    step, current = np.zeros_like(slope), slope.copy()
    low, high = np.zeros_like(slope), np.full_like(slope, np.inf)
    # Saturated scores have no curvature, and Newton's step from them would have no end.
    longest = (LONGEST_MOVE + _largest(batch.scores)) / np.maximum(_largest(moves), 1e-20)
    todo: slice | Array = slice(None)
    for _ in range(MOST_TRIALS):
        image, weights = moves[todo], batch.row_weights[todo]
        bends = response.curvature_along(batch.expected[todo], image)
        bend = np.maximum(np.vecdot(bends, weights[:, 0]), 0) + penalty_bend[todo]
        least = np.abs(current[todo]) / longest[todo] + np.finfo(bend.dtype).tiny
        trial = step[todo] - current[todo] / np.maximum(bend, least)
        outside = (trial < low[todo]) | (trial >= high[todo])
        middle = np.where(np.isfinite(high[todo]), (low[todo] + high[todo]) / 2, low[todo])
        trial = np.where(outside, middle, trial)
        batch.scores[todo] += _each(trial - step[todo]) * image
        step[todo] = trial
        batch.expected[todo] = errors = response.expected(batch.scores[todo])
        errors -= targets
        errors *= weights
        batch.errors[todo] = errors
        current[todo] = _dot(errors, image) + penalty_slope[todo] + trial * penalty_bend[todo]
        low, high = np.where(current < 0, step, low), np.where(current < 0, high, step)
        todo = np.flatnonzero((np.abs(current) > -WOLFE * slope) & (slope < 0))
        if not len(todo):
            break
    batch.coefficients += _each(step) * batch.direction


def _dot(left: Array, right: Array) -> Array:
    return np.asarray(np.vecdot(left.reshape(len(left), -1), right.reshape(len(right), -1)))


def _largest(values: Array) -> Array:
    return np.asarray(np.abs(values).max(axis=(1, 2)))


def _each(values: Array) -> Array:
    return values[:, None, None]
