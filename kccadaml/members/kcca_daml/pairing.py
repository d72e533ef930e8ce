"""Learn what each target row is paired with in the source: a mixture of classes, or a value.

For classes this is self-training with soft pseudo-labels P, (classes, target rows). Each round
scores every row from the other rows' pseudo-labels, and then updates P:

    scores = (1 - g) * leave-one-out ridge regression of P + g * the mean of P over graph neighbours
    P      = softmax(inverse temperature * scores), moved towards the expected class shares

Here g is GRAPH_SHARE, and the scores and both their terms are standardised. A labelled row keeps
its true label, which counts LABEL_WEIGHT times in the graph's term. With a large source, a pooled
logistic regression is mixed into the scores too.
"""

from dataclasses import dataclass, replace

import numpy as np

from kccadaml.core.arrays import Array, centred_one_hot, softmax
from kccadaml.core.problem import Labels, Layout, Split
from kccadaml.kernels.constants import PENALTIES
from kccadaml.kernels.gram import Gram
from kccadaml.kernels.graph import Graph
from kccadaml.kernels.logistic import fit_subsets
from kccadaml.members.kcca_daml import constants
from kccadaml.members.kcca_daml.regression import PairingRegression


@dataclass(frozen=True)
class PooledLogistic:
    """A logistic fit to a large source and the target's labels, which is mixed into the scores.

    A least-squares fit to very many source rows hardly responds to a few labels, so the rounds
    would drift back to the source's boundary. Under log-loss, rows far from the boundary have no
    gradient, so the labels can move it.
    """

    weights: Array  # (scores, basis)
    share: float  # of the pairing's scores, from 0 to 1


def learn_pairing(
    layout: Layout, regression: PairingRegression, graph: Graph, pooled: PooledLogistic | None
) -> Array:
    """The codes that the target rows are paired with, (outputs, target rows)."""
    labels, response = regression.labels, layout.response
    # Values form no clusters for self-training to sharpen, so each row keeps its prediction.
    if not response.is_classification or len(labels) == layout.n_target:
        return regression.with_known_labels(regression.initial_scores.copy())
    class_shares = _expected_class_shares(layout, regression.seed_labels)

    def codes_from(scores: Array) -> Array:
        centred = _pseudo_labels(scores, class_shares) - 1 / response.n_outputs
        return regression.with_known_labels(centred)

    scores = _standardised(_first_round_scores(regression, graph))
    pooled_share, pooled_scores = 0.0, np.zeros_like(scores)
    if pooled is not None:
        probabilities = response.predictions(regression.gram.scores(pooled.weights, layout.target))
        pooled_share, pooled_scores = pooled.share, _standardised(probabilities)
    scores += pooled_share * (pooled_scores - scores)
    for _ in range(constants.ROUNDS):
        codes = codes_from(scores)
        scores = (1 - constants.GRAPH_SHARE) * _standardised(regression.leave_one_out(codes))
        codes[:, labels.rows] *= 1 + (constants.LABEL_WEIGHT - 1) * labels.weights
        scores += constants.GRAPH_SHARE * _standardised(graph.neighbour_mean(codes))
        scores += pooled_share * constants.POOLED_SHARE_IN_ROUNDS * (pooled_scores - scores)
    return codes_from(scores)


def fit_pooled_logistic(
    gram: Gram, layout: Layout, split: Split, trust: Array
) -> list[PooledLogistic | None]:
    """A `PooledLogistic` for each fold and the final fit, or all None if the sources are small.

    `trust` is (fits, sources).
    """
    trusted_rows = np.maximum(np.where(trust > 0, layout.source_sizes, 0).sum(axis=1), 1)
    shares = trust.max(axis=1) * np.maximum(0, 1 - constants.LARGE_SOURCE / trusted_rows)
    if not shares.any() or not layout.response.is_classification:
        return [None] * len(trust)
    labels = replace(split.labels, weights=constants.POOLED_LABEL_WEIGHT * split.labels.weights)
    masks = np.hstack([np.repeat(trust > 0, layout.source_sizes, axis=1), split.train_masks])
    middle_penalty = PENALTIES[1]
    (weights,) = fit_subsets(gram, layout.response, layout.pooled(labels), masks, [middle_penalty])
    return list(map(PooledLogistic, weights, shares.tolist()))


def _first_round_scores(regression: PairingRegression, graph: Graph) -> Array:
    """The regression's first scores, mixed with the labels propagated over the graph."""
    seeds, labels = np.zeros_like(regression.initial_scores), regression.seed_labels
    class_totals = np.bincount(labels.y, labels.weights)[labels.y] + 1e-9
    seeds[:, labels.rows] = centred_one_hot(labels.y, len(seeds)) * labels.weights / class_totals
    propagated, share = graph.propagate(seeds), constants.START_GRAPH_SHARE
    propagated -= propagated.mean(axis=1, keepdims=True)
    regressed = _standardised(regression.initial_scores)
    return (1 - share) * regressed + share * _standardised(propagated)


def _expected_class_shares(layout: Layout, labels: Labels) -> Array:
    """The labelled rows' class shares, shrunk towards the source's and towards equal ones."""
    n_classes = layout.response.n_outputs
    source = np.bincount(layout.source_y, layout.source_row_weights, n_classes)
    counts = np.bincount(labels.y, labels.weights, n_classes).astype(float)
    counts += constants.SOURCE_SHARE_WEIGHT * max(len(labels), n_classes) * source / source.sum()
    counts += np.where(counts > 0, 1, 1e-6)
    return np.asarray(counts / counts.sum(), np.float32)


def _pseudo_labels(scores: Array, class_shares: Array) -> Array:
    """P, (classes, rows): the softmax of `scores`, moved towards `class_shares`, (classes,).

    Damped Sinkhorn steps find a factor for each class that brings P's mean near those shares.
    """
    n_classes, n_rows = scores.shape
    # With more classes, a row's highest standardised score is larger, so it is scaled less.
    inverse_temperature = constants.INVERSE_TEMPERATURE * (4 / n_classes) ** 0.25
    P = softmax(inverse_temperature * _standardised(scores))
    factors = np.ones(n_classes, P.dtype)
    for _ in range(constants.SINKHORN_STEPS):
        shares = factors * (P @ (1 / (factors @ P))) / n_rows
        factors = (factors * class_shares / (shares + 1e-9)) ** constants.SINKHORN_DAMPING
    P *= factors[:, None]
    P /= P.sum(axis=0)
    return P


def _standardised(scores: Array) -> Array:
    """Centred over the classes, and scaled to a root mean square of one."""
    scores = scores - scores.mean(axis=0)
    scores /= np.sqrt(np.square(scores).mean()) + 1e-12
    return np.asarray(scores)
