"""Kernel logistic regression with a free intercept."""

import numpy as np

from kccadaml.arrays import Array, Matrix
from kccadaml.numerics.geometry.gram_blocks import exact_gram
from kccadaml.numerics.kernel.distances import squared_norms
from kccadaml.numerics.kernel.kernels import Kernel
from kccadaml.numerics.logistic.loss import targets
from kccadaml.numerics.logistic.solver import minimise
from kccadaml.numerics.memory import require
from kccadaml.numerics.operators import Product, analyse, dense, factored
from kccadaml.runner import serial

# A constant this many times the kernel's top eigenvalue leaves the intercept all but unpenalised.
FREEDOM = 1e3
SMALL = 1000  # rows


def fit_with_intercept(
    kernel: Kernel,
    X: Matrix,
    y: Array,
    n_classes: int,
    penalty: float,
    tolerance: float,
    max_iterations: int,
) -> tuple[Array, Array, int]:
    """Coefficients on the rows, intercepts, and the iterations used."""
    product = _kernel_product(kernel, X, penalty)

    def centred(vectors: Array) -> Array:
        return _less_mean(product(_less_mean(vectors)))

    leading = analyse(centred, len(y), rank=int(np.clip(len(y) // 32, 16, 64)), passes=0)
    constant = FREEDOM * max(leading.values.max(initial=0), penalty * len(y))
    solution = minimise(
        leading.plus_constant(constant),
        targets(y, n_classes),
        np.array([penalty]),
        tolerance=tolerance,
        max_iterations=max_iterations,
    )
    coefficients = _less_mean(solution.coefficients[0])
    intercept = constant * solution.coefficients[0].sum(axis=1) - product(coefficients).mean(axis=1)
    return coefficients, intercept, int(solution.iterations[0])


def _kernel_product(kernel: Kernel, X: Matrix, penalty: float) -> Product:
    points, size = kernel.points(X), X.shape[0]
    if kernel.name == "linear" and 2 * X.size < size**2:
        columns, centre = points.columns, points.centre
        offsets = columns @ centre
        # Sparse columns are not centred yet; on centred vectors that only shifts the result.
        return lambda vectors: factored(columns, 1.0, vectors) - (vectors @ offsets)[..., None]
    require(
        9 * size**2,
        f"{size:,} rows with an exact kernel",
        "Use fewer rows, or KCCADAMLClassifier with n_landmarks.",
    )
    # Single precision is twice as fast, where its rounding is far below the penalty.
    rounding = np.finfo(np.float32).eps * (1 + squared_norms(points.columns).max())
    if kernel.name == "rbf" and size > SMALL and rounding < penalty / 10:
        points = kernel.points(X, np.float32)
    return dense(exact_gram(kernel, points, serial))


def _less_mean(vectors: Array) -> Array:
    return np.asarray(vectors - vectors.mean(axis=-1, keepdims=True))
