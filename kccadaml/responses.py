"""What is predicted: classes or a number.

Learners work in scores, (..., scores, rows), and hand on predictions, (..., outputs, rows):
each class's probability, or one value in the label's units.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kccadaml.arrays import Array, class_codes, one_hot, per_class, score_count, softmax

MOST_CLASSES = 1000


@dataclass(frozen=True)
class Classes:
    """Labels are class numbers. Two classes share one score, as in the paper."""

    n_outputs: int

    @property
    def n_scores(self) -> int:
        return score_count(self.n_outputs)

    def labels(self, y: Array) -> Array:
        return y.astype(np.int64)

    def codes(self, y: Array) -> Array:
        """Labels for least squares, (outputs, rows), centred on zero."""
        return class_codes(y, self.n_outputs)

    def targets(self, y: Array) -> Array:
        """What `expected` should equal, (scores, rows)."""
        return one_hot(y, self.n_outputs)[-self.n_scores :]

    def expected(self, scores: Array) -> Array:
        """A new array. The training loss's gradient in the scores is this less `targets`."""
        if scores.shape[-2] > 1:
            return softmax(scores)
        halves = np.tanh(scores * 0.5)
        halves += 1
        halves *= 0.5
        return np.asarray(halves)

    def curvature(self, expected: Array) -> Array:
        """The diagonal of the training loss's Hessian in the scores."""
        return np.asarray(expected * (1 - expected))

    def curvature_along(self, expected: Array, direction: Array) -> Array:
        """Each row's second derivative along `direction`, (problems, rows)."""
        weighted = expected * direction
        mean = weighted.sum(axis=1)
        return np.asarray(np.einsum("pkn,pkn->pn", weighted, direction) - mean * mean)

    def training_losses(self, scores: Array, y: Array) -> Array:
        """Each row's log-loss, (..., rows)."""
        return -np.log(self.predictions(scores)[..., y, np.arange(len(y))])

    def log_likelihood(self, total_loss: Array, count: Array | float) -> Array:
        """Of `count` labels with this much training loss in all."""
        return -total_loss

    def predictions(self, scores: Array) -> Array:
        return softmax(per_class(scores))

    def scores(self, predictions: Array, doubt: float) -> Array:
        """The inverse of `predictions`, but no class is taken for less likely than `doubt`."""
        logs = np.log(predictions + doubt * 2 / self.n_outputs)
        if self.n_scores == 1:
            return np.diff(logs, axis=-2)
        return np.asarray(logs - logs.mean(axis=-2, keepdims=True))

    def outputs(self, y: Array) -> Array:
        """The predictions that would be exactly right."""
        return one_hot(y, self.n_outputs)

    def losses(self, predictions: Array, y: Array) -> Array:
        """Each row's Brier score, (..., rows). A class beyond the known ones is always missed."""
        misses = predictions - one_hot(y, self.n_outputs)
        return np.asarray((misses**2).sum(axis=-2) + (y >= self.n_outputs))


@dataclass(frozen=True)
class Number:
    """Scores are labels less `centre`, over `scale`. The training loss is half the square."""

    centre: float
    scale: float

    n_outputs = n_scores = 1

    def labels(self, y: Array) -> Array:
        return y.astype(np.float64)

    def codes(self, y: Array) -> Array:
        return ((y - self.centre) / self.scale).astype(np.float32)[None]

    def targets(self, y: Array) -> Array:
        return self.codes(y)

    def expected(self, scores: Array) -> Array:
        return scores.copy()

    def curvature(self, expected: Array) -> Array:
        return np.ones_like(expected)

    def curvature_along(self, expected: Array, direction: Array) -> Array:
        return np.asarray(direction[:, 0] ** 2)

    def predictions(self, scores: Array) -> Array:
        return self.centre + self.scale * scores.astype(np.float64)

    def scores(self, predictions: Array, doubt: float) -> Array:
        return (predictions - self.centre) / self.scale

    def outputs(self, y: Array) -> Array:
        return y[None]

    def training_losses(self, scores: Array, y: Array) -> Array:
        return self.losses(self.predictions(scores), y) / 2

    def log_likelihood(self, total_loss: Array, count: Array | float) -> Array:
        """With the noise's size, which is unknown, at its likeliest."""
        return np.asarray(-count / 2 * np.log(total_loss + 1e-30))

    def losses(self, predictions: Array, y: Array) -> Array:
        """Each row's squared error in scores, (..., rows)."""
        return np.asarray(((predictions[..., 0, :] - y) / self.scale) ** 2)


Response: TypeAlias = Classes | Number
