"""Temperature scaling, and measures of how well probabilities match outcomes."""

import numpy as np

from kccadaml.arrays import Array, one_hot, per_class, softmax

BINS = 10


def fit_sharpness(scores: Array, y: Array) -> Array:
    """For each set of scores (sets, scores, rows), the factor that minimises its log-loss.

    As in Platt's method the labels count as slightly unsure, so that a handful of correct
    rows cannot claim certainty.
    """
    scores = per_class(scores).astype(np.float64)
    if not len(y):
        return np.ones(len(scores))
    n_classes, doubt = scores.shape[1], 1 / (len(y) + 2)
    wanted = (1 - doubt) * one_hot(y, n_classes) + doubt / n_classes
    observed = (scores * wanted).sum(axis=(1, 2))
    # Newton's method, with each step held within a factor of two.
    sharpness = np.zeros(len(scores))
    for _ in range(25):
        weighted = softmax(sharpness[:, None, None] * scores) * scores
        mean = weighted.sum(axis=1)
        variance = ((weighted * scores).sum(axis=1) - mean**2).sum(axis=1)
        step = (observed - mean.sum(axis=1)) / (variance + 1e-12)
        sharpness = np.clip(sharpness + step, np.maximum(sharpness / 2, 0.01), 2 * sharpness + 0.2)
        if (np.abs(step) < 1e-4 * sharpness).all():
            break
    return sharpness


def class_probabilities(scores: Array) -> Array:
    return softmax(per_class(scores))


def log_loss(probabilities: Array, y: Array) -> float:
    """A class that the model has never seen costs much, but not infinitely much."""
    given = (probabilities * one_hot(y, len(probabilities))).sum(axis=0)
    return float(-np.log(np.maximum(given, 1e-15)).mean())


def calibration_error(probabilities: Array, y: Array) -> float:
    """The mean gap, in percent, between confidence and accuracy over ten equal-width bins."""
    confidence = probabilities.max(axis=0)
    gaps = confidence - (probabilities.argmax(axis=0) == y)
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return float(100 * np.abs(np.bincount(bins, gaps)).sum() / len(y))
