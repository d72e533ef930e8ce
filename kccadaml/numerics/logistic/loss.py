"""The logistic loss: one score and a sigmoid for two classes, a softmax for more."""

import numpy as np

from kccadaml.arrays import Array, one_hot, score_count, softmax


def targets(y: Array, n_classes: int) -> Array:
    """What `probabilities` should equal, shape (scores, rows)."""
    return one_hot(y, n_classes)[-score_count(n_classes) :]


def probabilities(scores: Array) -> Array:
    """The loss's gradient in the scores is this minus `targets`."""
    if scores.shape[-2] > 1:
        return softmax(scores)
    halves = np.tanh(scores * 0.5)
    halves += 1
    halves *= 0.5
    return np.asarray(halves)


def curvature_along(p: Array, direction: Array, row_weights: Array) -> Array:
    """The weighted loss's second derivative along `direction`, for each problem."""
    weighted = p * direction
    mean = weighted.sum(axis=1)
    variance = np.einsum("pkn,pkn->pn", weighted, direction) - mean * mean
    return np.asarray(np.maximum(np.einsum("pn,pn->p", variance, row_weights[:, 0]), 0))
