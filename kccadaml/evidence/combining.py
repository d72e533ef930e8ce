"""Average several candidates, with weights that their held-out predictions decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array, Matrix, evenly_spaced, row_blocks
from kccadaml.problem import Candidate, Predictor, Split
from kccadaml.responses import Response

# Statistical.
DOUBT = 0.003  # no member alone can rule a class out
CONCENTRATION = 3.0  # of the Dirichlet prior on the weights
MIN_WEIGHT = 0.03  # a lighter member is dropped, which saves its time in prediction
# Time.
DRAWS, MAX_CELLS = 400, 20_000


@dataclass(frozen=True)
class Mixture:
    """The weighted mean of the members' scores."""

    response: Response
    members: list[Predictor]
    weights: Array

    def predict(self, X: Matrix) -> Array:
        return _mix(self.response, [member.predict(X) for member in self.members], self.weights)


def _mix(response: Response, predictions: Sequence[Array], weights: Array) -> Array:
    scores = response.to_scores(np.array(predictions, np.float64), DOUBT)
    return response.predictions(np.tensordot(weights, scores, 1))


def combine(
    response: Response, split: Split, members: Mapping[str, Candidate], prior: Mapping[str, float]
) -> tuple[Candidate, dict[str, float]]:
    """The posterior mean of the weights, given the held-out labels.

    The result's own held-out predictions use weights from the rows that each fold may see.
    """
    labels, fold = split.validation.labels, split.validation.fold
    held_out = np.array([own.held_out for own in members.values()], np.float64)
    shares = np.array([prior[name] for name in members])
    draws = np.random.default_rng(0).dirichlet(CONCENTRATION * shares / shares.sum(), DRAWS)
    rows = evenly_spaced(len(labels), max(100, MAX_CELLS // response.n_scores))
    scores, losses = response.to_scores(held_out[..., rows], DOUBT), np.zeros((DRAWS, len(rows)))
    for some in row_blocks(DRAWS, scores[0].size):
        losses[some] = response.training_losses(
            np.tensordot(draws[some], scores, 1), labels.y[rows]
        )

    def weigh(seen: Array) -> Array:
        counts = labels.weights[rows] * seen[rows]
        likelihood = response.log_likelihood(losses @ counts, counts.sum())
        weights = np.exp(likelihood - likelihood.max()) @ draws
        weights[weights < MIN_WEIGHT * weights.sum()] = 0
        return np.asarray(weights / weights.sum())

    own_held_out = np.zeros(held_out.shape[1:])
    for number, seen in enumerate(split.validation.train_masks[:-1]):
        held = fold == number
        own_held_out[:, held] = _mix(response, list(held_out[..., held]), weigh(seen))
    weights = weigh(fold >= 0)
    kept = [own for own, weight in zip(members.values(), weights, strict=True) if weight]
    mixture = Mixture(response, [own.predictor for own in kept], weights[weights > 0])
    targets = [own.target for own in kept if own.target is not None]
    target = _mix(response, targets, mixture.weights) if targets else None
    return Candidate(mixture, own_held_out, target), dict(
        zip(members, weights.tolist(), strict=True)
    )
