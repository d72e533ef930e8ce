"""Algorithm 1: Fletcher-Reeves conjugate gradients with a line search, on many problems at once.

Each problem minimises, over coefficients b,

    sum_i weight_i * logloss(offset_i + (b K)_i, y_i) + penalty * b K b'

With K a Gram matrix this is kernel logistic regression (eq. 8, 9); with K its square it is
eq. 13. Inner products are taken under K, so the iterates are those of the method run on the
weights themselves. An iteration costs one product with K, and the line search none.
"""

from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from kccadaml.arrays import Array
from kccadaml.numerics.logistic.loss import curvature_along, probabilities
from kccadaml.numerics.operators import Operator, times

TOLERANCE = 1e-7
SINGLE_PRECISION_TOLERANCE = 1e-5
WOLFE = 0.1  # Fletcher-Reeves needs the slope cut below a half
MOST_TRIALS = 30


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
    p: Array
    errors: Array  # row_weights * (p - targets)
    direction: Array
    image: Array  # direction K
    downhill_image: Array
    curvature: Array  # as the preconditioner last saw it
    descent: Array

    def keep(self, which: Array) -> "_Batch":
        return _Batch(*(getattr(self, field.name)[which] for field in fields(self)))


def minimise(
    operator: Operator,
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
    dtype = np.float32 if tolerance >= SINGLE_PRECISION_TOLERANCE else np.float64
    count, shape = len(penalty), (len(penalty), *targets.shape)
    weights = np.full((count, shape[2]), 1 / shape[2]) if row_weights is None else row_weights
    weights = weights.astype(dtype)[:, None, :]
    targets = targets.astype(dtype)
    scores = np.zeros(shape, dtype) if offset is None else offset.astype(dtype)
    p = probabilities(scores)
    zeros = partial(np.zeros, (*shape[:2], operator.directions.shape[1]), dtype)
    batch = _Batch(
        index=np.arange(count),
        ridge=2 * penalty.astype(dtype),
        row_weights=weights,
        coefficients=zeros(),
        scores=scores,
        p=p,
        errors=weights * (p - targets),
        direction=zeros(),
        image=zeros(),
        downhill_image=zeros(),
        curvature=np.zeros(shape[:2], dtype),
        descent=np.full(count, np.inf, dtype),
    )
    solution = Solution(zeros(), np.zeros(count, int))
    leading = operator.directions.astype(dtype), operator.images.astype(dtype)
    for iteration in range(max_iterations + 1):
        gradient = _each(batch.ridge) * batch.coefficients
        gradient += operator.from_rows(batch.errors)
        image = operator.product(gradient)
        norm = np.sqrt(np.abs(_dot(gradient, image)))
        done = (norm <= tolerance) | (iteration == max_iterations)
        if done.any():
            finished = batch.index[done]
            solution.coefficients[finished] = batch.coefficients[done]
            solution.iterations[finished] = iteration
            if done.all():
                break
            batch, gradient, image = batch.keep(~done), gradient[~done], image[~done]
        _turn(batch, gradient, image, *leading, operator.values / shape[2])
        _advance(batch, _dot(gradient, batch.image), operator.to_rows(batch.image), targets)
    return solution


def _turn(
    batch: _Batch, gradient: Array, image: Array, directions: Array, images: Array, values: Array
) -> None:
    """Set the next search direction (eq. 24, 25), with K's leading directions damped."""
    curvature = np.einsum("pkn,pn->pk", batch.p * (1 - batch.p), batch.row_weights[:, 0])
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


def _advance(batch: _Batch, slope: Array, moves: Array, targets: Array) -> None:
    """Move to the minimum along each direction (eq. 29), by Newton steps within a bracket."""
    penalty_slope = batch.ridge * _dot(batch.coefficients, batch.image)
    penalty_bend = batch.ridge * np.abs(_dot(batch.direction, batch.image))
    step, current = np.zeros_like(slope), slope.copy()
    low, high = np.zeros_like(slope), np.full_like(slope, np.inf)
    todo: slice | Array = slice(None)
    for _ in range(MOST_TRIALS):
        image, weights = moves[todo], batch.row_weights[todo]
        bend = curvature_along(batch.p[todo], image, weights) + penalty_bend[todo]
        trial = step[todo] - current[todo] / np.maximum(bend, np.finfo(bend.dtype).tiny)
        outside = (trial < low[todo]) | (trial >= high[todo])
        middle = np.where(np.isfinite(high[todo]), (low[todo] + high[todo]) / 2, low[todo])
        trial = np.where(outside, middle, trial)
        batch.scores[todo] += _each(trial - step[todo]) * image
        step[todo] = trial
        batch.p[todo] = p = probabilities(batch.scores[todo])
        p -= targets
        p *= weights
        batch.errors[todo] = p
        current[todo] = _dot(p, image) + penalty_slope[todo] + trial * penalty_bend[todo]
        low, high = np.where(current < 0, step, low), np.where(current < 0, high, step)
        todo = np.flatnonzero((np.abs(current) > -WOLFE * slope) & (slope < 0))
        if not len(todo):
            break
    batch.coefficients += _each(step) * batch.direction


def _dot(left: Array, right: Array) -> Array:
    return np.asarray(np.vecdot(left.reshape(len(left), -1), right.reshape(len(right), -1)))


def _each(values: Array) -> Array:
    return values[:, None, None]
