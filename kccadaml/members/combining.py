"""Average several candidates, with weights that their held-out predictions decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array, Matrix, evenly_spaced, row_blocks
from kccadaml.core.problem import Candidate, Predictor, Split
from kccadaml.core.responses import Response
from kccadaml.learners.tails import NO_TAIL, Tail

# Statistical constants.
SMOOTHING = 0.003  # of probabilities, so that no member alone can rule a class out
MIN_WEIGHT = 0.03  # a lighter member is dropped, which saves its time in prediction
# Limits on time.
DRAWS, MAX_CELLS = 400, 20_000


@dataclass(frozen=True)
class Prior:
    """A spike and a slab: the weights have one stated value, or else are Dirichlet."""

    shares: Mapping[str, float]  # in proportion to the slab's mean
    concentration: float
    spike: tuple[Mapping[str, float], float] | None = None  # that value, and its probability
    tail: Tail = NO_TAIL


@dataclass(frozen=True)
class Mixture:
    """The weighted mean of the members' scores."""

    response: Response
    members: list[Predictor]
    weights: Array
    smoothing: float = SMOOTHING

    def predict(self, X: Matrix) -> Array:
        predictions = [member.predict(X) for member in self.members]
        return mix(self.response, predictions, self.weights, self.smoothing)


def mix(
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
    """The combined candidate, and its members' weights."""
    held_out, weights = stack(response, split, members, prior, smoothing)
    return mixture_of(response, members, weights, held_out, smoothing), weights


def stack(
    response: Response,
    split: Split,
    members: Mapping[str, Candidate],
    prior: Prior,
    smoothing: float,
) -> tuple[Array, dict[str, float]]:
    """Bayesian stacking: the combined held-out predictions, and the members' weights.

    The weights' posterior mean, given the held-out labels, is found by importance sampling. The
    predictions are nested: each fold is predicted with the weights that its training rows give.
    """
    labels, fold = split.validation.labels, split.validation.fold
    held_out = np.array([member.held_out for member in members.values()], np.float64)
    draws, log_prior = _draw(prior, list(members))
    rows = evenly_spaced(len(labels), max(100, MAX_CELLS // response.n_scores))
    scores = response.to_scores(held_out[..., rows], smoothing)
    losses = np.zeros((len(draws), len(rows)))
    for block in row_blocks(len(draws), scores[0].size):
        losses[block] = response.training_losses(
            np.tensordot(draws[block], scores, 1), labels.y[rows]
        )

    def posterior_weights(train: Array) -> Array:
        counts = np.where(train[rows], labels.weights[rows], 0)
        unseen = prior.tail.unseen_variance(labels.y[train])
        log_posterior = log_prior + response.log_likelihoods(losses, labels.y[rows], counts, unseen)
        weights = np.exp(log_posterior - log_posterior.max()) @ draws
        weights[weights < MIN_WEIGHT * weights.sum()] = 0
        return np.asarray(weights / weights.sum())

    combined_held_out = np.zeros(held_out.shape[1:])
    for number, train in enumerate(split.validation.train_masks[:-1]):
        test = fold == number
        combined_held_out[:, test] = mix(
            response, list(held_out[..., test]), posterior_weights(train), smoothing
        )
    return combined_held_out, dict(zip(members, posterior_weights(fold >= 0).tolist(), strict=True))


def _draw(prior: Prior, names: Sequence[str]) -> tuple[Array, Array]:
    """Weights, (draws, members), and the log of each draw's prior odds."""
    shares = np.array([prior.shares.get(name, 0.0) for name in names])
    draws = np.random.default_rng(0).dirichlet(prior.concentration * shares / shares.sum(), DRAWS)
    if not prior.spike:
        return draws, np.zeros(DRAWS)
    weights, chance = prior.spike
    log_odds = np.r_[np.zeros(DRAWS), np.log(DRAWS * chance / (1 - chance))]
    return np.vstack([draws, [weights.get(name, 0.0) for name in names]]), log_odds


def mixture_of(
    response: Response,
    members: Mapping[str, Candidate],
    weights: Mapping[str, float],
    held_out: Array,
    smoothing: float,
) -> Candidate:
    kept = [members[name] for name, weight in weights.items() if weight]
    positive = np.array([weight for weight in weights.values() if weight])
    mixture = Mixture(response, [member.predictor for member in kept], positive, smoothing)
    targets = [member.target for member in kept if member.target is not None]
    target = mix(response, targets, positive, smoothing) if targets else None
    return Candidate(mixture, held_out, target)
