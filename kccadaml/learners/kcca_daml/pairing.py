"""Learn what each target row is paired with in the source: a mixture of classes, or a value.

For classes, the pairing P, (classes, target rows), alternates with scores that leave each row's
own guess out.
"""

from dataclasses import dataclass, replace

import numpy as np

from kccadaml.arrays import Array, class_codes, softmax
from kccadaml.kernels.constants import PENALTIES
from kccadaml.kernels.gram import Gram
from kccadaml.kernels.graph import Graph
from kccadaml.kernels.logistic import fit_subsets
from kccadaml.learners.kcca_daml import constants
from kccadaml.learners.kcca_daml.regression import Regression
from kccadaml.problem import Labels, Layout, Split
from kccadaml.responses import Classes


@dataclass(frozen=True)
class Pooled:
    """A logistic fit to a large source and the labels, and its say in the pairing from 0 to 1.

    A few labels cannot move a least-squares fit to very many source rows, so the rounds would
    drift from a boundary that they had settled. Under log-loss, far rows hold nothing back.
    """

    weights: Array
    share: float


def pair(layout: Layout, regression: Regression, graph: Graph, pooled: Pooled | None) -> Array:
    """The codes that the target rows are paired with, (outputs, target rows)."""
    labels, n_classes = regression.labels, layout.response.n_outputs
    if not isinstance(layout.response, Classes) or len(labels) == layout.n_target:
        # Values form no clusters for rounds to sharpen: each row keeps the one expected of it.
        return regression.pinned(regression.start.copy())
    expected = _expected_shares(layout, regression.seeds)
    scores = _standardised(_start(regression, graph))
    share, steady = 0.0, np.zeros_like(scores)
    if pooled is not None:
        predictions = layout.response.predictions(
            regression.gram.scores(pooled.weights, layout.target)
        )
        share, steady = pooled.share, _standardised(predictions)
    scores += share * (steady - scores)
    for _ in range(constants.ROUNDS):
        codes = regression.pinned(_assign(scores, expected) - 1 / n_classes)
        scores = (1 - constants.GRAPH_SHARE) * _standardised(regression.leave_one_out(codes))
        codes[:, labels.rows] *= 1 + (constants.LABEL_WEIGHT - 1) * labels.weights
        scores += constants.GRAPH_SHARE * _standardised(graph.near(codes))
        scores += share * constants.POOLED_IN_ROUNDS * (steady - scores)
    return regression.pinned(_assign(scores, expected) - 1 / n_classes)


def fit_large_source(gram: Gram, layout: Layout, split: Split, trust: Array) -> list[Pooled | None]:
    """A pooled fit for each of a split's fits, where one is needed. `trust` is (fits, sources)."""
    trusted_rows = np.maximum((trust > 0) @ layout.source_sizes, 1)
    shares = trust.max(axis=1) * np.maximum(0, 1 - constants.LARGE_SOURCE / trusted_rows)
    if not shares.any() or not isinstance(layout.response, Classes):
        return [None] * len(trust)
    labels = replace(split.labels, weights=constants.POOLED_LABEL_WEIGHT * split.labels.weights)
    used = np.hstack([np.repeat(trust > 0, layout.source_sizes, axis=1), split.seen])
    weights = fit_subsets(gram, layout.response, layout.pooled(labels), used, PENALTIES[1:2])[0]
    return list(map(Pooled, weights, shares.tolist()))


def _start(regression: Regression, graph: Graph) -> Array:
    """The regression's first scores, mixed with the labels spread over the graph."""
    seeds, labels = np.zeros_like(regression.start), regression.seeds
    totals = np.bincount(labels.y, labels.weights)[labels.y] + 1e-9
    seeds[:, labels.rows] = class_codes(labels.y, len(seeds)) * labels.weights / totals
    reached, share = graph.far(seeds), constants.START_GRAPH_SHARE
    reached -= reached.mean(axis=1, keepdims=True)
    return (1 - share) * _standardised(regression.start) + share * _standardised(reached)


def _expected_shares(layout: Layout, labels: Labels) -> Array:
    """The labelled rows' class shares, drawn towards the source's and towards even ones."""
    n_classes = layout.response.n_outputs
    source = np.bincount(layout.source_y, layout.source_row_weights, n_classes)
    counts = np.bincount(labels.y, labels.weights, n_classes).astype(float)
    counts += constants.SOURCE_SHARE_WEIGHT * max(len(labels), n_classes) * source / source.sum()
    counts += np.where(counts > 0, 1, 1e-6)
    return np.asarray(counts / counts.sum(), np.float32)


def _assign(scores: Array, expected: Array) -> Array:
    """P: a softmax with one offset a class, which damped Sinkhorn steps move towards `expected`."""
    n_classes, n_rows = scores.shape
    p = softmax(constants.SHARPNESS * (4 / n_classes) ** 0.25 * _standardised(scores))
    factors = np.ones(n_classes, p.dtype)
    for _ in range(constants.SINKHORN_STEPS):
        shares = factors * (p @ (1 / (factors @ p))) / n_rows
        factors = (factors * expected / (shares + 1e-9)) ** constants.HOLD
    p *= factors[:, None]
    p /= p.sum(axis=0)
    return p


def _standardised(scores: Array) -> Array:
    scores = scores - scores.mean(axis=0)
    scores /= np.sqrt(np.square(scores).mean()) + 1e-12
    return np.asarray(scores)
