"""Two baselines after Zhou Zhihua's Machine Learning: logistic regression and back-propagation."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import expit

from kccadaml.arrays import Array, Matrix, one_hot, winners
from kccadaml.numerics.base.layout import Labels, Layout
from kccadaml.numerics.logistic.loss import targets
from kccadaml.numerics.logistic.solver import minimise
from kccadaml.numerics.operators import analyse, factored, times

HIDDEN_UNITS, LEARNING_RATE, UPDATES = 16, 0.5, 15_000
LINEAR_PENALTY = 0.01  # over the number of rows; separable rows have no maximum without it


def predict_textbook(X: Matrix, layout: Layout, labels: Labels) -> dict[str, Array]:
    """Each model's class for every target row, after a fit to the pooled labelled rows."""
    rows, y = layout.pooled(labels)
    linear = fit_linear(X[rows], y, layout.n_classes)
    network = fit_network(X[rows], y, layout.n_classes, seed=0)
    return {
        "linear": winners(times(linear, with_ones(X[layout.target]).T)),
        "network": network.outputs(X[layout.target]).argmax(axis=1),
    }


def fit_linear(X: Matrix, y: Array, n_classes: int, tolerance: float = 1e-5) -> Array:
    """Coefficients (scores, columns + 1), with the bias folded in as the last."""
    X = with_ones(X)
    operator = analyse(partial(factored, X, 1.0), len(y), rank=32)
    penalty = np.array([LINEAR_PENALTY / len(y)])
    solution = minimise(operator, targets(y, n_classes), penalty, tolerance=tolerance)
    return times(solution.coefficients[0], X)


def with_ones(X: Matrix) -> Matrix:
    ones = np.ones((X.shape[0], 1), X.dtype)
    return sparse.hstack([X, ones], format="csr") if sparse.issparse(X) else np.hstack([X, ones])


@dataclass
class Network:
    """One hidden layer of sigmoid units with thresholds."""

    input_weights: Array  # v, (columns, hidden)
    hidden_thresholds: Array  # γ
    output_weights: Array  # w, (hidden, classes)
    output_thresholds: Array  # θ

    def outputs(self, X: Matrix) -> Array:
        hidden = expit(X @ self.input_weights - self.hidden_thresholds)
        return np.asarray(expit(hidden @ self.output_weights - self.output_thresholds))

    def update(self, columns: Array | slice, values: Array, wanted: Array, rate: float) -> None:
        """One step down the squared error of one row, given as its non-zero columns."""
        hidden = expit(values @ self.input_weights[columns] - self.hidden_thresholds)
        output = expit(hidden @ self.output_weights - self.output_thresholds)
        output_step = rate * output * (1 - output) * (wanted - output)  # η g
        hidden_step = hidden * (1 - hidden) * (self.output_weights @ output_step)  # η e
        self.output_weights += hidden[:, None] * output_step
        self.output_thresholds -= output_step
        self.input_weights[columns] += values[:, None] * hidden_step
        self.hidden_thresholds -= hidden_step


def fit_network(X: Matrix, y: Array, n_classes: int, seed: int) -> Network:
    """Back-propagation, row by row, for a fixed number of updates or one pass if that is more."""
    rng = np.random.default_rng(seed)
    network = Network(
        rng.normal(scale=0.1, size=(X.shape[1], HIDDEN_UNITS)),
        np.zeros(HIDDEN_UNITS),
        rng.normal(size=(HIDDEN_UNITS, n_classes)) / np.sqrt(HIDDEN_UNITS),
        np.zeros(n_classes),
    )
    wanted = one_hot(y, n_classes).T
    for _ in range(max(1, UPDATES // len(y))):
        for row in rng.permutation(len(y)):
            if sparse.issparse(X):
                stored = slice(X.indptr[row], X.indptr[row + 1])
                network.update(X.indices[stored], X.data[stored], wanted[row], LEARNING_RATE)
            else:
                network.update(slice(None), X[row], wanted[row], LEARNING_RATE)
    return network
