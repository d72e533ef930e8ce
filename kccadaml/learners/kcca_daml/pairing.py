"""Learn what each target row is paired with in the source: a mixture of classes, or a value.

For classes, the pairing P, (classes, target rows), alternates with scores that leave each row's
own guess out. It is run under several holds on the class shares, and the labels weigh the runs.
"""

import numpy as np

from kccadaml.arrays import Array, class_codes, softmax
from kccadaml.kernels.graph import Graph
from kccadaml.learners.kcca_daml import constants
from kccadaml.learners.kcca_daml.regression import Regression
from kccadaml.problem import Labels, Layout
from kccadaml.responses import Classes


def pair(layout: Layout, regression: Regression, graph: Graph, guide=None) -> Array:
    """The codes that the target rows are paired with, (outputs, target rows)."""
    labels, n_classes = regression.labels, layout.response.n_outputs
    if not isinstance(layout.response, Classes) or len(labels) == layout.n_target:
        # Values form no clusters for rounds to sharpen: each row keeps the one expected of it.
        return regression.pinned(regression.start.copy())
    expected = _expected_shares(layout, regression.seeds)
    scores = _standardised(_start(regression, graph))
    share, guided = (guide[0], _standardised(guide[1])) if guide else (0, 0)
    scores += share * (guided - scores)
    scores = np.repeat(scores[None], len(constants.HOLDS), axis=0)
    for _ in range(constants.ROUNDS):
        codes = regression.pinned(_assign(scores, expected) - 1 / n_classes)
        scores = (1 - constants.GRAPH_SHARE) * _standardised(regression.leave_one_out(codes))
        codes[..., labels.rows] *= 1 + (constants.LABEL_WEIGHT - 1) * labels.weights
        scores += constants.GRAPH_SHARE * _standardised(graph.near(codes))
        scores += share * 0.5 * (guided - scores)
    runs = _assign(scores, expected)
    pairing = np.tensordot(_run_weights(runs, labels), runs, axes=1).astype(np.float32)
    return regression.pinned(pairing - 1 / n_classes)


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
    """Softmax with one offset a class, which damped Sinkhorn steps move towards `expected`.

    Scores and the result are (holds, classes, rows).
    """
    n_classes, n_rows = scores.shape[1:]
    p = softmax(constants.SHARPNESS * (4 / n_classes) ** 0.25 * _standardised(scores))
    offsets = np.zeros((len(scores), 1, n_classes), np.float32)
    for _ in range(constants.SINKHORN_STEPS):
        factors = np.exp(offsets)
        shares = factors * ((1 / (factors @ p)) @ p.transpose(0, 2, 1)) / n_rows
        offsets = constants.HOLDS[:, None, None] * (offsets + np.log(expected / (shares + 1e-9)))
    p *= np.exp(offsets).transpose(0, 2, 1)
    p /= p.sum(axis=1, keepdims=True)
    return p


def _run_weights(runs: Array, labels: Labels) -> Array:
    """Favour the run under which each labelled row is likeliest, given its class.

    Dividing by the class's share makes this independent of how the labelled rows were drawn.
    """
    lift = runs[:, labels.y, labels.rows] / (runs.mean(axis=2)[:, labels.y] + 1e-3)
    evidence = np.log(0.9 * lift + 0.1) @ labels.weights / np.sqrt(max(1, len(labels)))
    log_posterior = constants.HOLD_EVIDENCE * evidence + constants.HOLD_LOG_PRIOR
    return np.asarray(softmax(log_posterior[:, None])[:, 0])


def _standardised(scores: Array) -> Array:
    scores = scores - scores.mean(axis=-2, keepdims=True)
    scores /= np.sqrt(np.square(scores).mean(axis=(-2, -1), keepdims=True)) + 1e-12
    return np.asarray(scores)
