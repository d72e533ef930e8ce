"""Algorithm 1: Fletcher-Reeves conjugate gradients with a line search, on many problems at once.

Each problem minimises, over coefficients b and for the response's loss,

    sum_i sample_weight_i * loss(offset_i + (b K)_i, y_i) + penalty * b K b'

With K a Gram matrix this is eq. 8 and 9; with K its square it is eq. 13. Inner products are taken
under K, so the iterates are those of the method run on the weights themselves. An iteration costs
one product with K, and the line search none. K is an `Operator`, known only by its products.
The "image" of a vector v is v K.
"""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.responses import Response
from kccadaml.kernels import limits

Product = Callable[[Array], Array]

TOLERANCE = 1e-7  # the paper's
WOLFE_CURVATURE = 0.1  # the strong Wolfe condition; Fletcher-Reeves needs it below a half
MAX_TRIALS, MAX_SCORE_CHANGE = 30, 100  # in one line search
NOT_CONVERGED = (
    "The solver stopped at its cap of %d iterations, so the fit may be a little off. "
    "A stronger penalty, or columns on similar scales, would let it finish."
)


def multiply(vectors: Array, matrix: Matrix) -> Array:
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


def factored_product(factor: Matrix, scales: Array | float, vectors: Array) -> Array:
    """The product with `factor diag(scales) factor'`, which is never formed."""
    return multiply(multiply(vectors, factor) * scales, factor.T).astype(vectors.dtype, copy=False)


def dense_product(matrix: Array) -> Product:
    """The product with a matrix that is held whole."""
    return partial(multiply, matrix=matrix)


def _orthonormal(vectors: Array, images: Array, floor: float) -> Array:
    """The map that makes `vectors` orthonormal under K, given `images` = vectors K.

    Directions below `floor` times the largest are rounding noise, and are dropped.
    """
    values, axes = np.linalg.eigh(vectors @ images.T)
    kept = values > floor * max(values[-1], 1e-200)
    return np.asarray((axes[:, kept] / np.sqrt(values[kept])).T)


@dataclass(frozen=True)
class Operator:
    """A matrix K, with its leading eigenvectors Q as a preconditioner.

    Q is (rank, size), and scaled so that Q K Q' = I and Q K K Q' = diag(eigenvalues).

    Where K = Z Z' and Z has more rows than columns, `features` holds Z in blocks of rows.
    The problem is then solved in the primal: coefficients weigh Z's columns, and `product` is the
    identity.
    """

    product: Product
    eigenvectors: Array
    images: Array  # Q K
    eigenvalues: Array
    features: Sequence[Array] = ()

    def from_rows(self, vectors: Array) -> Array:
        """vectors Z in the primal, and else `vectors`."""
        if not self.features:
            return vectors
        parts = np.split(vectors, np.cumsum([len(block) for block in self.features])[:-1], axis=-1)
        return np.asarray(sum(map(multiply, parts, self.features)))

    def to_rows(self, vectors: Array) -> Array:
        """vectors Z' in the primal, and else `vectors`."""
        if not self.features:
            return vectors
        return np.concatenate([multiply(vectors, block.T) for block in self.features], axis=-1)

    def plus_constant(self, constant: float) -> "Operator":
        """K + constant, for a centred K, whose eigenvectors are all orthogonal to the new one."""
        size = self.eigenvectors.shape[1]
        images = np.vstack([np.full(size, np.sqrt(constant)), self.images])
        eigenvectors = self.eigenvectors - self.eigenvectors.mean(axis=1, keepdims=True)
        return Operator(
            lambda vectors: self.product(vectors) + constant * vectors.sum(-1, keepdims=True),
            np.vstack([images[0] / (constant * size), eigenvectors]),
            images,
            np.concatenate([[constant * size], self.eigenvalues]),
        )


def feature_operator(blocks: Sequence[Array], rank: int) -> Operator:
    """Z Z' for Z in `blocks` of rows. The eigenvectors only precondition, so a sample is enough."""
    size = sum(map(len, blocks))
    sample = np.vstack([block[:: math.ceil(size / limits.PRECONDITIONER_ROWS)] for block in blocks])
    leading = make_operator(
        dense_product(sample.T @ sample * (size / len(sample))), sample.shape[1], rank
    )
    axes = leading.images / np.sqrt(leading.eigenvalues)[:, None]
    return Operator(np.asarray, axes, axes, leading.eigenvalues, blocks)


def make_operator(product: Product, size: int, rank: int, passes: int = 1) -> Operator:
    """Find the leading eigenvectors of a matrix by randomised subspace iteration."""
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
class _State:
    """The problems not yet solved. Each field's first axis is the problem."""

    index: Array
    ridge: Array  # twice the penalty
    sample_weight: Array
    coefficients: Array
    scores: Array
    fitted: Array  # inverse_link(scores)
    score_gradient: Array  # sample_weight * (fitted - targets)
    direction: Array
    image: Array  # direction K
    descent_image: Array  # of the last preconditioned negative gradient
    mean_hessian: Array  # as the preconditioner last saw it
    descent: Array  # the last gradient's squared norm under the preconditioner

    def keep(self, which: Array) -> "_State":
        return _State(*(getattr(self, field.name)[which] for field in fields(self)))


def minimise(
    operator: Operator,
    response: Response,
    targets: Array,
    penalty: Array,
    offset: Array | None = None,
    sample_weight: Array | None = None,
    tolerance: float = TOLERANCE,
    max_iterations: int = 1000,
) -> Solution:
    """Minimise  sum_i sample_weight_i * loss(offset_i + (b K)_i, y_i) + penalty * b K b'  over b.

    targets        (scores, rows), from `response.loss_targets(y)`; all problems share them
    penalty        (problems,)
    offset         (problems, scores, rows); by default zero
    sample_weight  (problems, rows); by default 1 / rows

    A problem is solved once its gradient's norm is below `tolerance`.
    """
    dtype = np.float32 if tolerance >= limits.FLOAT32_TOLERANCE else np.float64
    count, shape = len(penalty), (len(penalty), *targets.shape)
    weights = np.full((count, shape[2]), 1 / shape[2]) if sample_weight is None else sample_weight
    weights = weights.astype(dtype)[:, None, :]
    targets = targets.astype(dtype)
    scores = np.zeros(shape, dtype) if offset is None else offset.astype(dtype)
    fitted = response.inverse_link(scores)
    zeros = partial(np.zeros, (*shape[:2], operator.eigenvectors.shape[1]), dtype)
    state = _State(
        index=np.arange(count),
        ridge=2 * penalty.astype(dtype),
        sample_weight=weights,
        coefficients=zeros(),
        scores=scores,
        fitted=fitted,
        score_gradient=weights * (fitted - targets),
        direction=zeros(),
        image=zeros(),
        descent_image=zeros(),
        mean_hessian=np.zeros(shape[:2], dtype),
        descent=np.full(count, np.inf, dtype),
    )
    # Huge offsets are rounded coarsely, and their gradients with them.
    threshold = tolerance * np.maximum(1, _largest(scores) / MAX_SCORE_CHANGE)
    solution = Solution(zeros(), np.zeros(count, int))
    leading = operator.eigenvectors.astype(dtype), operator.images.astype(dtype)
    for iteration in range(max_iterations + 1):
        gradient = _per_problem(state.ridge) * state.coefficients
        gradient += operator.from_rows(state.score_gradient)
        image = operator.product(gradient)
        norm = np.sqrt(np.abs(_dot(gradient, image)))
        solved = norm <= threshold[state.index]
        done = solved | (iteration == max_iterations)
        if iteration == max_iterations and not solved.all():
            logging.getLogger(__name__).warning(NOT_CONVERGED, max_iterations)
        if done.any():
            finished = state.index[done]
            solution.coefficients[finished] = state.coefficients[done]
            solution.iterations[finished] = iteration
            if done.all():
                break
            state, gradient, image = state.keep(~done), gradient[~done], image[~done]
        _update_direction(
            state, response, gradient, image, *leading, operator.eigenvalues / shape[2]
        )
        slope = _dot(gradient, state.image)
        _line_search(state, response, slope, operator.to_rows(state.image), targets)
    return solution


def _update_direction(
    state: _State,
    response: Response,
    gradient: Array,
    image: Array,
    eigenvectors: Array,
    images: Array,
    eigenvalues: Array,
) -> None:
    """Set the next search direction (eq. 24, 25), preconditioned along K's leading eigenvectors."""
    mean_hessian = np.einsum(
        "pkn,pn->pk", response.hessian_diagonal(state.fitted), state.sample_weight[:, 0]
    )
    now, before = mean_hessian.sum(axis=1), state.mean_hessian.sum(axis=1)
    restart = (now > 2 * before) | (now < before / 2)
    state.mean_hessian[restart] = mean_hessian[restart]
    hessian_eigenvalues = state.mean_hessian[:, :, None] * eigenvalues + _per_problem(state.ridge)
    damping = (1 - hessian_eigenvalues[:, :, -1:] / hessian_eigenvalues).astype(gradient.dtype)
    excess = multiply(gradient, images.T) * damping
    descent_step, descent_image = multiply(excess, eigenvectors), multiply(excess, images)
    descent_step -= gradient
    descent_image -= image
    descent = -_dot(gradient, descent_image)
    # Plain Fletcher-Reeves stalls after a poor step. Subtracting the overlap with the last
    # gradient, which is zero on a quadratic, lets it restart by itself.
    overlap = np.clip(-_dot(gradient, state.descent_image), 0, descent)
    momentum = np.where(restart, 0, (descent - overlap) / state.descent)
    momentum[momentum * _dot(gradient, state.image) > descent / 2] = 0  # it must stay downhill
    state.direction *= _per_problem(momentum)
    state.direction += descent_step
    state.image *= _per_problem(momentum)
    state.image += descent_image
    state.descent_image = descent_image
    state.descent = np.where(descent > 0, descent, np.inf)


def _line_search(
    state: _State, response: Response, slope: Array, score_direction: Array, targets: Array
) -> None:
    """Move to the minimum along each direction (eq. 29), by Newton steps within a bracket."""
    penalty_slope = state.ridge * _dot(state.coefficients, state.image)
    penalty_curvature = state.ridge * np.abs(_dot(state.direction, state.image))
    step, derivative = np.zeros_like(slope), slope.copy()
    low, high = np.zeros_like(slope), np.full_like(slope, np.inf)
    # Saturated scores have no curvature, so Newton's step from them would be infinite.
    max_step = (MAX_SCORE_CHANGE + _largest(state.scores)) / np.maximum(
        _largest(score_direction), 1e-20
    )
    pending: slice | Array = slice(None)
    for _ in range(MAX_TRIALS):
        image, weights = score_direction[pending], state.sample_weight[pending]
        row_curvatures = response.second_derivative_along(state.fitted[pending], image)
        curvature = (
            np.maximum(np.vecdot(row_curvatures, weights[:, 0]), 0) + penalty_curvature[pending]
        )
        min_curvature = (
            np.abs(derivative[pending]) / max_step[pending] + np.finfo(curvature.dtype).tiny
        )
        trial = step[pending] - derivative[pending] / np.maximum(curvature, min_curvature)
        outside = (trial < low[pending]) | (trial >= high[pending])
        middle = np.where(
            np.isfinite(high[pending]), (low[pending] + high[pending]) / 2, low[pending]
        )
        trial = np.where(outside, middle, trial)
        state.scores[pending] += _per_problem(trial - step[pending]) * image
        step[pending] = trial
        state.fitted[pending] = score_gradient = response.inverse_link(state.scores[pending])
        score_gradient -= targets
        score_gradient *= weights
        state.score_gradient[pending] = score_gradient
        derivative[pending] = (
            _dot(score_gradient, image)
            + penalty_slope[pending]
            + trial * penalty_curvature[pending]
        )
        low, high = np.where(derivative < 0, step, low), np.where(derivative < 0, high, step)
        pending = np.flatnonzero((np.abs(derivative) > -WOLFE_CURVATURE * slope) & (slope < 0))
        if not len(pending):
            break
    state.coefficients += _per_problem(step) * state.direction


def _dot(left: Array, right: Array) -> Array:
    return np.asarray(np.vecdot(left.reshape(len(left), -1), right.reshape(len(right), -1)))


def _largest(values: Array) -> Array:
    return np.asarray(np.abs(values).max(axis=(1, 2)))


def _per_problem(values: Array) -> Array:
    return values[:, None, None]
