"""Average several candidates, with weights that their held-out predictions decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array, Matrix, evenly_spaced, row_blocks
from kccadaml.core.problem import Candidate, Predictor, Split
from kccadaml.core.responses import Response

# Statistical constants.
SMOOTHING = 0.003  # of probabilities, so that no member alone can rule a class out
MIN_WEIGHT = 0.03  # a lighter member is dropped, which saves its time in prediction
# Limits on time.
DRAWS, MAX_CELLS = 400, 20_000


@dataclass(frozen=True)
class Prior:
    """A Dirichlet distribution of the members' weights."""

    shares: Mapping[str, float]  # in proportion to its mean
    concentration: float


@dataclass(frozen=True)
class Mixture:
    """The weighted mean of the members' scores."""

    response: Response
    members: list[Predictor]
    weights: Array
    smoothing: float = SMOOTHING

    def predict(self, X: Matrix) -> Array:
        predictions = [member.predict(X) for member in self.members]
        return _mix(self.response, predictions, self.weights, self.smoothing)


def _mix(
    response: Response, predictions: Sequence[Array], weights: Array, smoothing: float
) -> Array:
    scores = response.to_scores(np.array(predictions, np.float64), smoothing)
    return response.predictions(np.tensordot(weights, scores, 1))


def combine(
    response: Response,
    split: Split,
    members: Mapping[str, Candidate],
    prior: Prior,
    smoothing: float = SMOOTHING,
) -> tuple[Candidate, dict[str, float]]:
    """Bayesian stacking: the combined candidate, and its members' weights.

    The weights' posterior mean, given the held-out labels, is found by importance sampling. The
    result's held-out predictions are nested: each fold is predicted with the weights that its
    training rows give.
    """
    labels, fold = split.validation.labels, split.validation.fold
    held_out = np.array([member.held_out for member in members.values()], np.float64)
    shares = np.array([prior.shares[name] for name in members])
    draws = np.random.default_rng(0).dirichlet(prior.concentration * shares / shares.sum(), DRAWS)
    rows = evenly_spaced(len(labels), max(100, MAX_CELLS // response.n_scores))
    scores = response.to_scores(held_out[..., rows], smoothing)
    losses = np.zeros((DRAWS, len(rows)))
    for block in row_blocks(DRAWS, scores[0].size):
        losses[block] = response.training_losses(
            np.tensordot(draws[block], scores, 1), labels.y[rows]
        )

    def posterior_weights(train: Array) -> Array:
        counts = np.where(train[rows], labels.weights[rows], 0)
        likelihood = response.log_likelihoods(losses, counts)
        weights = np.exp(likelihood - likelihood.max()) @ draws
        weights[weights < MIN_WEIGHT * weights.sum()] = 0
        return np.asarray(weights / weights.sum())

    combined_held_out = np.zeros(held_out.shape[1:])
    for number, train in enumerate(split.validation.train_masks[:-1]):
        test = fold == number
        combined_held_out[:, test] = _mix(
            response, list(held_out[..., test]), posterior_weights(train), smoothing
        )
    weights = posterior_weights(fold >= 0)
    kept = [member for member, weight in zip(members.values(), weights, strict=True) if weight]
    predictors = [member.predictor for member in kept]
    mixture = Mixture(response, predictors, weights[weights > 0], smoothing)
    targets = [member.target for member in kept if member.target is not None]
    target = _mix(response, targets, mixture.weights, smoothing) if targets else None
    return Candidate(mixture, combined_held_out, target), dict(
        zip(members, weights.tolist(), strict=True)
    )
