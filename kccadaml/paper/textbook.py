"""Two baselines after Zhou Zhihua's Machine Learning: logistic regression and back-propagation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import expit

from kccadaml.core.arrays import Array, Matrix, as_dense, one_hot, row_blocks
from kccadaml.core.problem import Labels, Problem, Splits
from kccadaml.core.responses import Response
from kccadaml.kernels.solver import factored_product, make_operator, minimise, multiply
from kccadaml.members.kcca_daml.geometry import GEOMETRY, Geometry
from kccadaml.members.steps import Step

HIDDEN_UNITS, LEARNING_RATE, UPDATES = 16, 0.5, 15_000
LINEAR_PENALTY = 0.01  # over the number of rows; separable rows have no maximum without it
BLOCK_ROWS = 128  # rows whose changes to the input weights are written together


def predict_textbook(
    problem: Problem, geometry: Geometry, splits: Splits
) -> list[dict[str, Array]]:
    """For each split, each model's class for every target row, after a fit to the pooled rows."""
    layout, response = problem.layout, problem.layout.response
    if not (splits.has_hidden_labels and response.is_classification and layout.has_real_source):
        return [{} for _ in splits]
    X = _inputs(problem, geometry)
    target, pooled = X[layout.target], [layout.pooled(split.labels) for split in splits]
    outputs = fit_networks(X, pooled, response.n_outputs).outputs(target)
    return [
        {
            "linear": response.point_predictions(
                multiply(fit_linear(X, labels, response), target.T)
            ),
            "network": values.argmax(axis=1),
        }
        for labels, values in zip(pooled, outputs, strict=True)
    ]


def _inputs(problem: Problem, geometry: Geometry) -> Matrix:
    """The rows on the kernel's scale, with a column of ones that folds the biases in."""
    kernel, ones = geometry.basis.kernel, np.ones((problem.X.shape[0], 1))
    if sparse.issparse(problem.X):
        scaled = problem.X @ sparse.diags_array(kernel.scale)
        return sparse.csr_matrix(sparse.hstack([scaled, ones]), dtype=np.float32)
    return np.hstack([problem.X * kernel.scale - kernel.centre, ones], dtype=np.float32)


def fit_linear(X: Matrix, labels: Labels, response: Response, tolerance: float = 1e-5) -> Array:
    """Coefficients (scores, columns) that maximise the lightly penalised likelihood."""
    X, total = X[labels.rows], labels.weights.sum()
    operator = make_operator(partial(factored_product, X, 1.0), len(labels), rank=32)
    penalty, shares = np.array([LINEAR_PENALTY / total]), labels.weights[None] / total
    targets = response.loss_targets(labels.y)
    solution = minimise(operator, response, targets, penalty, None, shares, tolerance)
    return multiply(solution.coefficients[0], X)


@dataclass
class Networks:
    """Networks of one hidden layer of sigmoid units, which are trained together."""

    input_weights: Array  # v, (networks, columns, hidden); the column of ones carries −γ
    output_weights: Array  # w, (networks, hidden, classes)
    output_thresholds: Array  # θ, (networks, 1, classes)

    def outputs(self, X: Matrix) -> Array:
        """(networks, rows, classes)."""
        hidden = expit(np.array([X @ values for values in self.input_weights]))
        return np.asarray(expit(hidden @ self.output_weights - self.output_thresholds))

    def learn(self, rows: Sequence[Matrix], one_hot_y: Array, rate: float) -> None:
        """For each network, take a gradient step on each of a few rows' squared errors in turn.

        A step moves v along its row, so it affects later rows through their inner products
        with that row. v itself can therefore be written once, with the very same result.
        """
        inputs = np.array([X @ v for X, v in zip(rows, self.input_weights, strict=True)])
        products = np.array([as_dense(X @ X.T) for X in rows])
        steps, w, thresholds = np.zeros_like(inputs), self.output_weights, self.output_thresholds
        for row in (slice(number, number + 1) for number in range(inputs.shape[1])):
            hidden = expit(inputs[:, row] + products[:, row] @ steps)
            output = expit(hidden @ w - thresholds)
            output_step = rate * output * (1 - output) * (one_hot_y[:, row] - output)  # η g
            steps[:, row] = hidden * (1 - hidden) * (output_step @ w.mT)  # η e
            w += hidden.mT * output_step
            thresholds -= output_step
        for X, v, values in zip(rows, self.input_weights, steps, strict=True):
            v += X.T @ values


def fit_networks(X: Matrix, label_sets: Sequence[Labels], n_classes: int) -> Networks:
    """Back-propagation, row by row, for a fixed number of updates or one pass if that is more.

    X's last column is ones. There is one network for each set of labels.
    """
    rng, size = np.random.default_rng(0), max(map(len, label_sets))
    v = rng.normal(scale=0.1, size=(X.shape[1], HIDDEN_UNITS))
    v[-1] = 0
    w = rng.normal(size=(HIDDEN_UNITS, n_classes)) / np.sqrt(HIDDEN_UNITS)
    start = v, w, np.zeros((1, n_classes))
    networks = Networks(
        *(np.repeat(values[None], len(label_sets), 0).astype(X.dtype) for values in start)
    )
    for _ in range(max(1, UPDATES // size)):
        shuffled = [labels[rng.permutation(size) % len(labels)] for labels in label_sets]
        one_hot_y = np.array([one_hot(labels.y, n_classes).T for labels in shuffled])
        for block in row_blocks(size, 1, BLOCK_ROWS):
            rows = [X[labels.rows[block]] for labels in shuffled]
            networks.learn(rows, one_hot_y[:, block], LEARNING_RATE)
    return networks


TEXTBOOK = Step(
    "textbook",
    lambda fit: predict_textbook(fit.problem, fit[GEOMETRY], fit.splits),
    stage="baselines",
)
