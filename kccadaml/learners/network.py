"""A few small neural networks, trained side by side and averaged.

Unlike trees they are smooth, and unlike a linear model they find interactions, so they often carry
over best to rows that the source does not cover. scikit-learn's network has neither a decaying rate
under Adam nor decoupled weight decay, and trains one network at a time.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kccadaml.core.arrays import Array, row_blocks
from kccadaml.core.responses import Response

NETWORKS, HIDDEN_UNITS = 4, (48, 48)
LEARNING_RATE, WEIGHT_DECAY = 0.015, 0.6  # of AdamW; the rate falls linearly to zero
MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.99
BATCH_ROWS, EPOCHS, STEPS = 128, 20, (50, 1500)  # the fewest and the most steps
BLOCK_ELEMENTS = 100_000


@dataclass(frozen=True)
class Network:
    """An ensemble of ReLU networks. Each layer's arrays have an entry for each network."""

    centre: Array  # of the inputs
    weights: list[Array]  # (networks, inputs, outputs)
    biases: list[Array]  # (networks, 1, outputs)

    def scores(self, X: Array) -> Array:
        """(scores, rows). In float64, so that rounding does not depend on the batch of rows."""
        scores = np.empty((self.biases[-1].shape[2], len(X)))
        for rows in row_blocks(len(X), self.biases[0].size, BLOCK_ELEMENTS):
            scores[:, rows] = self.activations(X[rows].astype(np.float64))[-1].mean(axis=0).T
        return scores

    def activations(self, X: Array) -> list[Array]:
        """The centred inputs, each hidden layer's outputs, and the scores."""
        layers = [X - self.centre]
        for weights, bias in zip(self.weights, self.biases, strict=True):
            outputs = layers[-1] @ weights
            outputs += bias
            is_hidden = len(layers) < len(self.weights)
            layers.append(np.maximum(outputs, 0, out=outputs) if is_hidden else outputs)
        return layers

    def gradients(self, X: Array, targets: Array, response: Response) -> list[Array]:
        """The gradients of each network's mean loss on its own batch: weights, then biases.

        X is (networks, rows, features), and `targets` (networks, rows, scores).
        """
        *layers, scores = self.activations(X)
        error = (response.inverse_link(scores.mT).mT - targets) / X.shape[1]
        of_weights, of_biases = [], []
        for inputs, weights in zip(layers[::-1], self.weights[::-1], strict=True):
            of_weights.append(inputs.mT @ error)
            of_biases.append(error.sum(axis=1, keepdims=True))
            if inputs is not layers[0]:
                error = (error @ weights.mT) * (inputs > 0)
        return of_weights[::-1] + of_biases[::-1]


def fit_network(X: Array, response: Response, y: Array, sample_weight: Array) -> Network:
    """Minimise the response's loss by AdamW. Rows are drawn in proportion to their weights."""
    rng, targets = np.random.default_rng(0), response.loss_targets(y).T
    network = _initial_network(rng, X, response.n_scores)
    parameters = network.weights + network.biases
    means, squares = ([np.zeros_like(values) for values in parameters] for _ in range(2))
    steps = int(np.clip(EPOCHS * len(X) / BATCH_ROWS, *STEPS))
    probabilities = sample_weight / sample_weight.sum()
    batches = rng.choice(len(X), (steps, NETWORKS, BATCH_ROWS), p=probabilities)
    for step, rows in enumerate(batches):
        rate = LEARNING_RATE * (1 - step / steps)
        debiasing = (1 - SQUARES_MOMENTUM ** (step + 1)) ** 0.5 / (1 - MOMENTUM ** (step + 1))
        gradients = network.gradients(X[rows], targets[rows], response)
        for weights in network.weights:
            weights *= 1 - rate * WEIGHT_DECAY
        for values, gradient, mean, square in zip(
            parameters, gradients, means, squares, strict=True
        ):
            gradient += 1e-15  # or a dead unit's averages become subnormal, which is very slow
            mean += (1 - MOMENTUM) * (gradient - mean)
            square += (1 - SQUARES_MOMENTUM) * (gradient * gradient - square)
            values -= rate * debiasing * mean / (np.sqrt(square) + 1e-8)
    return network


def _initial_network(rng: np.random.Generator, X: Array, n_scores: int) -> Network:
    """The first layer starts nearly linear, with its kinks spread out. The last starts at zero."""
    sizes = list(pairwise([X.shape[1], *HIDDEN_UNITS, n_scores]))
    weights = [
        rng.standard_normal((NETWORKS, *size), np.float32) / size[0] ** 0.5 for size in sizes
    ]
    biases = [np.zeros((NETWORKS, 1, outputs), np.float32) for _, outputs in sizes]
    weights[0] /= 2
    biases[0] += rng.standard_normal(biases[0].shape, np.float32) / 2
    weights[-1] *= 0
    return Network(X.mean(axis=0), weights, biases)
