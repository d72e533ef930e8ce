"""What is predicted, classes or a number, and all arithmetic that differs between the two.

As in a generalised linear model, a learner computes scores, and an inverse link turns them into
predictions. The row axis is always last:

    scores       (..., n_scores, rows)   logits, or the standardised label
    predictions  (..., n_outputs, rows)  each class's probability, or the value in the label's units
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kccadaml.core.arrays import Array, centred_one_hot, one_hot, softmax

MAX_TEMPERATURE_STEPS = 25
MAX_LOSS_MULTIPLE = (
    2.0  # of the mean row's loss: a number's label counts for no more in a likelihood
)


class Response(ABC):
    """The training loss is the log-loss for classes, and half the squared error for a number."""

    is_classification: ClassVar[bool]
    # The prior variance, in scores, of a constant shift of the label between the domains.
    shift_variance: ClassVar[float]

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @property
    def n_scores(self) -> int:
        """Two classes share one score, the second one's logit, as in the paper."""
        return 1 if self.n_outputs == 2 else self.n_outputs

    # Labels `y`, (rows,), in the forms that the learners need.

    @abstractmethod
    def cast_labels(self, y: Array) -> Array:
        """Class numbers as integers, or values as floats."""

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """Each row's group in a stratified sample, from 0 to n_outputs - 1."""

    @abstractmethod
    def label_codes(self, y: Array) -> Array:
        """What least squares regresses on, (outputs, rows): centred one-hot or standardised."""

    @abstractmethod
    def loss_targets(self, y: Array) -> Array:
        """(scores, rows), such that the training loss's gradient is inverse_link(scores) - this."""

    @abstractmethod
    def ideal_predictions(self, y: Array) -> Array:
        """The predictions that would be exactly right, (outputs, rows)."""

    # Between scores and predictions.

    @abstractmethod
    def inverse_link(self, scores: Array) -> Array:
        """The sigmoid, the softmax or the identity, as a new array of the same shape."""

    @abstractmethod
    def predictions(self, scores: Array) -> Array:
        """(..., outputs, rows)."""

    @abstractmethod
    def to_scores(self, predictions: Array, smoothing: float) -> Array:
        """The inverse of `predictions`. `smoothing` is added to probabilities before their log."""

    @abstractmethod
    def point_predictions(self, scores: Array) -> Array:
        """The likeliest class or the value, (..., rows)."""

    def expand_scores(self, scores: Array) -> Array:
        """One score for each output: the logit s of two classes becomes -s/2 and s/2."""
        if self.n_scores == self.n_outputs:
            return scores
        return np.concatenate([-scores / 2, scores / 2], axis=-2)

    def reduce_scores(self, per_output: Array) -> Array:
        """The inverse of `expand_scores`."""
        return per_output if self.n_scores == self.n_outputs else np.diff(per_output, axis=-2)

    # The training loss and its derivatives in the scores. `mean` is inverse_link(scores).

    @abstractmethod
    def training_losses(self, scores: Array, y: Array) -> Array:
        """(..., rows)."""

    @abstractmethod
    def hessian_diagonal(self, mean: Array) -> Array:
        """(..., scores, rows)."""

    @abstractmethod
    def second_derivative_along(self, mean: Array, direction: Array) -> Array:
        """d' H d for each row: (problems, rows), from arrays of (problems, scores, rows)."""

    @abstractmethod
    def log_likelihoods(self, losses: Array, y: Array, weights: Array, unseen: float) -> Array:
        """Of rival models, (models,), from their training `losses`, (models, rows).

        `unseen` is the variance of a number that these rows are too few to show.
        """

    # Validation. `shares` are row weights that sum to one.

    @abstractmethod
    def squared_losses(self, predictions: Array, y: Array) -> Array:
        """Each row's Brier score, or its squared error in scores: (..., rows)."""

    @abstractmethod
    def squared_distances(self, ours: Array, theirs: Array) -> Array:
        """By how much their expected squared loss exceeds ours, if we are right: (rows,)."""

    @abstractmethod
    def error(self, scores: Array, y: Array, shares: Array) -> Array:
        """The error rate in percent, or the RMSE in the label's units: (...)."""

    @abstractmethod
    def loss_difference_variance(self, ours: Array, theirs: Array) -> Array:
        """The variance that our predictions imply for the two models' difference in squared loss.

        Predictions are (outputs, rows), and the result is (rows,).
        """

    @abstractmethod
    def fit_inverse_temperature(
        self, scores: Array, y: Array, shares: Array, count: float, start: Array | None = None
    ) -> Array:
        """For each model in `scores` (models, scores, rows), the factor that calibrates it.

        `count` is the number of independent labels. `start` only saves iterations.
        """


@dataclass(frozen=True)
class Classes(Response):
    """Labels are class numbers, from 0."""

    n_classes: int

    is_classification = True
    shift_variance = 0.0

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    def cast_labels(self, y: Array) -> Array:
        return y.astype(np.int64)

    def strata(self, y: Array) -> Array:
        return y

    def label_codes(self, y: Array) -> Array:
        return centred_one_hot(y, self.n_classes)

    def loss_targets(self, y: Array) -> Array:
        return one_hot(y, self.n_classes)[-self.n_scores :]

    def ideal_predictions(self, y: Array) -> Array:
        return one_hot(y, self.n_classes)

    def inverse_link(self, scores: Array) -> Array:
        if self.n_scores > 1:
            return softmax(scores)
        sigmoid = np.tanh(scores * 0.5)  # this form cannot overflow
        sigmoid += 1
        sigmoid *= 0.5
        return np.asarray(sigmoid)

    def predictions(self, scores: Array) -> Array:
        return softmax(self.expand_scores(scores))

    def to_scores(self, predictions: Array, smoothing: float) -> Array:
        logs = np.log(predictions + smoothing * 2 / self.n_classes)
        if self.n_scores == 1:
            return self.reduce_scores(logs)
        return np.asarray(logs - logs.mean(axis=-2, keepdims=True))

    def point_predictions(self, scores: Array) -> Array:
        return np.asarray(self.expand_scores(scores).argmax(axis=-2), np.int16)

    def training_losses(self, scores: Array, y: Array) -> Array:
        return -np.log(self.predictions(scores)[..., y, np.arange(len(y))])

    def hessian_diagonal(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))

    def second_derivative_along(self, mean: Array, direction: Array) -> Array:
        weighted = mean * direction
        first_moment = weighted.sum(axis=1)
        second_moment = np.einsum("pkn,pkn->pn", weighted, direction)
        return np.asarray(second_moment - first_moment * first_moment)

    def log_likelihoods(self, losses: Array, y: Array, weights: Array, unseen: float) -> Array:
        return np.asarray(-losses @ weights)

    def squared_losses(self, predictions: Array, y: Array) -> Array:
        residuals = predictions - one_hot(y, self.n_classes)
        is_unseen_class = y >= self.n_classes  # its probability is zero, which costs 1 more
        return np.asarray((residuals**2).sum(axis=-2) + is_unseen_class.astype(residuals.dtype))

    def squared_distances(self, ours: Array, theirs: Array) -> Array:
        return np.asarray(((ours - theirs) ** 2).sum(axis=0))

    def error(self, scores: Array, y: Array, shares: Array) -> Array:
        return np.asarray(100 * (self.point_predictions(scores) != y) @ shares)

    def loss_difference_variance(self, ours: Array, theirs: Array) -> Array:
        by_class = 2 * (ours - theirs)  # the difference in Brier score, up to a constant
        return np.asarray((ours * by_class**2).sum(axis=0) - (ours * by_class).sum(axis=0) ** 2)

    def fit_inverse_temperature(
        self, scores: Array, y: Array, shares: Array, count: float, start: Array | None = None
    ) -> Array:
        """Minimise the log-loss of softmax(factor * scores), by Newton's method.

        The labels are smoothed as in Platt scaling, so that a handful of correct rows cannot
        drive the factor to infinity.
        """
        scores = self.expand_scores(scores).astype(np.float64)
        smoothing = 1 / (count + 2)
        smoothed = (1 - smoothing) * one_hot(y, self.n_classes) + smoothing / self.n_classes
        observed = (scores * smoothed).sum(axis=1) @ shares
        lowest = 0.01 / np.maximum(1, scores.std(axis=(1, 2)) / 10)
        factor = np.zeros(len(scores)) if start is None else start
        for _ in range(MAX_TEMPERATURE_STEPS):
            weighted = softmax(factor[:, None, None] * scores) * scores
            mean = weighted.sum(axis=1)
            gradient = mean @ shares - observed
            hessian = ((weighted * scores).sum(axis=1) - mean**2) @ shares
            previous = factor
            # A step may at most halve or double the factor.
            limits = np.maximum(previous / 2, lowest), 2 * previous + 0.2
            factor = np.clip(previous - gradient / (hessian + 1e-12), *limits)
            if (np.abs(factor - previous) < 1e-4 * factor).all():
                break
        return factor


@dataclass(frozen=True)
class Number(Response):
    """Scores are (label - centre) / scale."""

    centre: float
    scale: float

    is_classification = False
    shift_variance = 1e4  # a nearly flat prior: the target's level may be anything

    @property
    def n_outputs(self) -> int:
        return 1

    def cast_labels(self, y: Array) -> Array:
        return y.astype(np.float64)

    def strata(self, y: Array) -> Array:
        return np.zeros(len(y), np.int64)

    def label_codes(self, y: Array) -> Array:
        return ((y - self.centre) / self.scale).astype(np.float32)[None]

    def loss_targets(self, y: Array) -> Array:
        return self.label_codes(y)

    def ideal_predictions(self, y: Array) -> Array:
        return y[None]

    def inverse_link(self, scores: Array) -> Array:
        return scores.copy()

    def predictions(self, scores: Array) -> Array:
        return self.centre + self.scale * scores.astype(np.float64)

    def to_scores(self, predictions: Array, smoothing: float) -> Array:
        return (predictions - self.centre) / self.scale

    def point_predictions(self, scores: Array) -> Array:
        return self.predictions(scores)[..., 0, :]

    def training_losses(self, scores: Array, y: Array) -> Array:
        return self.squared_losses(self.predictions(scores), y) / 2

    def hessian_diagonal(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def second_derivative_along(self, mean: Array, direction: Array) -> Array:
        return np.asarray(direction[:, 0] ** 2)

    def log_likelihoods(self, losses: Array, y: Array, weights: Array, unseen: float) -> Array:
        """Gaussian, with the unknown noise variance at its maximum-likelihood value.

        The rows are winsorised, since one label from a heavy tail would decide between the models.
        The best model is taken to explain as much of the unseen variance as of the seen.
        """
        count, row_losses = weights.sum(), losses.mean(axis=0) + 1e-30
        limit = MAX_LOSS_MULTIPLE * (row_losses @ weights) / (count or 1)
        winsorised = weights * np.minimum(1, limit / row_losses)
        seen = ((y - y @ weights / (count or 1)) / self.scale) ** 2 @ weights / 2
        unexplained = min(1, (losses @ weights).min() / (seen + 1e-30))
        unseen_loss = unexplained * count * unseen / self.scale**2 / 2
        return np.asarray(-count / 2 * np.log(losses @ winsorised + unseen_loss + 1e-30))

    def squared_losses(self, predictions: Array, y: Array) -> Array:
        return np.asarray(((predictions[..., 0, :] - y) / self.scale) ** 2)

    def squared_distances(self, ours: Array, theirs: Array) -> Array:
        return self.squared_losses(theirs, ours[0])

    def error(self, scores: Array, y: Array, shares: Array) -> Array:
        mean_loss = self.squared_losses(self.predictions(scores), y) @ shares
        return np.asarray(self.scale * np.sqrt(mean_loss))

    def loss_difference_variance(self, ours: Array, theirs: Array) -> Array:
        """Zero: a predicted value implies no distribution of the label."""
        return np.zeros(ours.shape[-1])

    def fit_inverse_temperature(
        self, scores: Array, y: Array, shares: Array, count: float, start: Array | None = None
    ) -> Array:
        """One: values are not rescaled."""
        return np.ones(len(scores))
