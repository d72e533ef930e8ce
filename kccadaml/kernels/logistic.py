"""Kernel logistic regression, or kernel ridge regression where the response is a number."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.problem import Labels
from kccadaml.core.responses import Classes, Response
from kccadaml.kernels import constants, limits
from kccadaml.kernels.gram import Gram, exact_gram
from kccadaml.kernels.kernel import Kernel, Points
from kccadaml.kernels.solver import (
    Product,
    dense_product,
    factored_product,
    feature_operator,
    make_operator,
    minimise,
)
from kccadaml.runtime.runner import serial


def fit_subsets(
    gram: Gram,
    response: Response,
    labels: Labels,
    masks: Array,
    penalties: Sequence[float],
    targets: Array | None = None,
) -> Array:
    """Minimise  sum_i weight_i loss(f(x_i), y_i) + penalty |f|²  on subsets of the labels.

    `labels.rows` index the Gram matrix, and `masks` is (subsets, labels).
    Soft labels are given as `targets`. Returns weights (penalties, subsets, scores, basis).
    """
    targets, size = response.loss_targets(labels.y) if targets is None else targets, len(labels)
    shape = (len(penalties), len(masks), len(targets), gram.design.shape[1])
    if not size:
        return np.zeros(shape, np.float32)
    if gram.exact or size <= shape[-1]:
        rank = int(np.clip(size // 16, 16, limits.PRECONDITIONER_RANK))
        operator = make_operator(gram.product(labels.rows), size, rank)
    else:
        rank = int(np.clip(shape[-1] // 6, 32, limits.PRECONDITIONER_RANK))
        operator = feature_operator(gram.blocks(labels.rows), rank)
    totals = np.maximum(masks @ labels.weights, 1)
    penalty = np.outer(penalties, 1 / totals).ravel()
    subset = np.tile(np.arange(len(masks)), len(penalties))
    batches = min(len(penalty), math.ceil(len(penalty) * targets.size / limits.BATCH_ELEMENTS))
    weights = []
    for batch in np.array_split(np.arange(len(penalty)), batches):
        sample_weight = masks[subset[batch]] * labels.weights / totals[subset[batch], None]
        coefficients = minimise(
            operator,
            response,
            targets,
            penalty[batch],
            None,
            sample_weight,
            constants.FIT_TOLERANCE,
        ).coefficients
        is_primal = bool(operator.features)
        weights.append(coefficients if is_primal else gram.to_weights(coefficients, labels.rows))
    return np.concatenate(weights).reshape(shape)


def fit_with_intercept(
    kernel: Kernel,
    X: Matrix,
    y: Array,
    n_classes: int,
    penalty: float,
    tolerance: float,
    max_iterations: int,
) -> tuple[Array, Array, int]:
    """Minimise the mean log-loss + `penalty` |f|², with an intercept that is not penalised.

    Returns coefficients (scores, rows), intercepts (scores,) and the number of iterations.
    """
    product = _kernel_product(kernel, X, penalty)

    def centred(vectors: Array) -> Array:
        return _centre(product(_centre(vectors)))

    leading = make_operator(centred, len(y), rank=int(np.clip(len(y) // 32, 16, 64)), passes=0)
    constant = constants.FREE_INTERCEPT * max(leading.eigenvalues.max(initial=0), penalty * len(y))
    solution = minimise(
        leading.plus_constant(constant),
        Classes(n_classes),
        Classes(n_classes).loss_targets(y),
        np.array([penalty]),
        tolerance=tolerance,
        max_iterations=max_iterations,
    )
    coefficients = _centre(solution.coefficients[0])
    intercept = constant * solution.coefficients[0].sum(axis=1) - product(coefficients).mean(axis=1)
    return coefficients, intercept, int(solution.iterations[0])


def _kernel_product(kernel: Kernel, X: Matrix, penalty: float) -> Product:
    points, size = kernel.points(X), X.shape[0]
    if kernel.name == "linear" and 2 * X.size < size**2:
        return partial(_linear_product, points)
    limits.require_free_memory(
        9 * size**2,
        f"{size:,} rows with an exact kernel",
        "Use fewer rows, or KCCADAMLClassifier with n_landmarks.",
    )
    # Single precision is twice as fast, where its rounding is far below the penalty.
    rounding = np.finfo(np.float32).eps * (1 + points.squared_norms.max())
    if kernel.name == "rbf" and size > limits.FLOAT32_ROWS and rounding < penalty / 10:
        points = kernel.points(X, np.float32)
    return dense_product(exact_gram(kernel, points, points.dense.dtype, serial))


def _linear_product(points: Points, vectors: Array) -> Array:
    """For vectors that sum to zero, on which the rare columns' centre only shifts the result."""
    product = factored_product(points.dense, 1.0, vectors)
    if points.rare is not None:
        product += factored_product(points.rare, 1.0, vectors)
        product -= (vectors @ (points.rare @ points.centre))[..., None]
    return product


def _centre(vectors: Array) -> Array:
    return np.asarray(vectors - vectors.mean(axis=-1, keepdims=True))
