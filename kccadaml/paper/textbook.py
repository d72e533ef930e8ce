"""Two baselines after Zhou Zhihua's Machine Learning: logistic regression and back-propagation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import expit

from kccadaml.arrays import Array, Matrix, as_dense, one_hot, row_blocks, winners
from kccadaml.kernels.solver import analyse, factored, minimise, times
from kccadaml.learners.kcca_daml.geometry import Geometry
from kccadaml.problem import Labels, Problem, Splits
from kccadaml.responses import Classes

HIDDEN_UNITS, LEARNING_RATE, UPDATES = 16, 0.5, 15_000
LINEAR_PENALTY = 0.01  # over the number of rows; separable rows have no maximum without it
STRETCH = 128  # rows whose changes to the input weights are written together


def predict_textbook(
    problem: Problem, geometry: Geometry, splits: Splits
) -> list[dict[str, Array]]:
    """For each split, each model's class for every target row, after a fit to the pooled rows."""
    layout, response = problem.layout, problem.layout.response
    if not splits.hide_labels or not isinstance(response, Classes):
        return [{} for _ in splits.each]
    X = _inputs(problem, geometry)
    target, pooled = X[layout.target], [layout.pooled(split.labels) for split in splits.each]
    outputs = fit_networks(X, pooled, response.n_outputs).outputs(target)
    return [
        {
            "linear": winners(times(fit_linear(X, labels, response), target.T)),
            "network": own.argmax(axis=1),
        }
        for labels, own in zip(pooled, outputs, strict=True)
    ]


def _inputs(problem: Problem, geometry: Geometry) -> Matrix:
    """The rows on the kernel's scale, with a column of ones that folds the biases in."""
    kernel, ones = geometry.basis.kernel, np.ones((problem.X.shape[0], 1))
    if sparse.issparse(problem.X):
        scaled = problem.X @ sparse.diags_array(kernel.scale)
        return sparse.csr_matrix(sparse.hstack([scaled, ones]), dtype=np.float32)
    return np.hstack([problem.X * kernel.scale - kernel.centre, ones], dtype=np.float32)


def fit_linear(X: Matrix, labels: Labels, response: Classes, tolerance: float = 1e-5) -> Array:
    """Coefficients (scores, columns) that maximise the lightly penalised likelihood."""
    X, total = X[labels.rows], labels.weights.sum()
    operator = analyse(partial(factored, X, 1.0), len(labels), rank=32)
    penalty, shares = np.array([LINEAR_PENALTY / total]), labels.weights[None] / total
    targets = response.targets(labels.y)
    solution = minimise(operator, response, targets, penalty, None, shares, tolerance)
    return times(solution.coefficients[0], X)


@dataclass
class Networks:
    """Networks of one hidden layer of sigmoid units, which learn in step."""

    input_weights: Array  # v, (networks, columns, hidden); the column of ones carries −γ
    output_weights: Array  # w, (networks, hidden, classes)
    output_thresholds: Array  # θ, (networks, 1, classes)

    def outputs(self, X: Matrix) -> Array:
        """(networks, rows, classes)."""
        hidden = expit(np.array([X @ own for own in self.input_weights]))
        return np.asarray(expit(hidden @ self.output_weights - self.output_thresholds))

    def learn(self, rows: Sequence[Matrix], wanted: Array, rate: float) -> None:
        """One step down the squared error of each of a few rows in turn, for each network.

        A step moves v along its own row, so it reaches later rows through their inner products
        with that row. v itself can therefore be written once, with the very same result.
        """
        inputs = np.array([X @ v for X, v in zip(rows, self.input_weights, strict=True)])
        products = np.array([as_dense(X @ X.T) for X in rows])
        steps, w, thresholds = np.zeros_like(inputs), self.output_weights, self.output_thresholds
        for row in (slice(number, number + 1) for number in range(inputs.shape[1])):
            hidden = expit(inputs[:, row] + products[:, row] @ steps)
            output = expit(hidden @ w - thresholds)
            output_step = rate * output * (1 - output) * (wanted[:, row] - output)  # η g
            steps[:, row] = hidden * (1 - hidden) * (output_step @ w.mT)  # η e
            w += hidden.mT * output_step
            thresholds -= output_step
        for X, v, own in zip(rows, self.input_weights, steps, strict=True):
            v += X.T @ own


def fit_networks(X: Matrix, each: Sequence[Labels], n_classes: int) -> Networks:
    """Back-propagation, row by row, for a fixed number of updates or one pass if that is more.

    X's last column is ones. There is one network for each set of labels.
    """
    rng, size = np.random.default_rng(0), max(map(len, each))
    v = rng.normal(scale=0.1, size=(X.shape[1], HIDDEN_UNITS))
    v[-1] = 0
    w = rng.normal(size=(HIDDEN_UNITS, n_classes)) / np.sqrt(HIDDEN_UNITS)
    start = v, w, np.zeros((1, n_classes))
    networks = Networks(*(np.repeat(own[None], len(each), 0).astype(X.dtype) for own in start))
    for _ in range(max(1, UPDATES // size)):
        turns = [labels[rng.permutation(size) % len(labels)] for labels in each]
        wanted = np.array([one_hot(labels.y, n_classes).T for labels in turns])
        for some in row_blocks(size, 1, STRETCH):
            rows = [X[labels.rows[some]] for labels in turns]
            networks.learn(rows, wanted[:, some], LEARNING_RATE)
    return networks
