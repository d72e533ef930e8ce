"""Learn which source class each target row is paired with.

The pairing P, (classes, target rows), alternates with scores that leave each row's own guess
out. It is run under several holds on the class shares, and the labelled rows weigh the runs.
"""

from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array, class_codes, softmax
from kccadaml.numerics.base.layout import Labels, Layout
from kccadaml.numerics.graph import Graph
from kccadaml.numerics.kcca.smoother import Smoother

# Sinkhorn damping: 1 forces the expected shares, and 0 ignores them.
HOLDS = np.array([0.88, 0.6, 0.25], np.float32)
HOLD_LOG_PRIOR = np.array([-2.0, -1.3, 0.0])
HOLD_EVIDENCE = 4.5
SINKHORN_STEPS = 15
SHARPNESS = 4.0
SOURCE_SHARE_WEIGHT = 0.35
GUIDE_IN_ROUNDS = 0.5
LABEL_WEIGHT = 4  # in the graph, against a guess


@dataclass(frozen=True)
class Recipe:
    """The parts that the ablation switches off."""

    rounds: int = 10
    start_graph_share: float = 0.5
    graph_share: float = 0.35
    use_source: bool = True
    use_unlabelled: bool = True


def pair(
    layout: Layout,
    smoother: Smoother,
    graph: Graph,
    labels: Labels,
    guide: tuple[float, Array],
    recipe: Recipe,
) -> Array:
    """The pairing's centred codes, P - 1/classes, with labelled rows pinned to their class.

    `guide` is a share from 0 to 1, and class probabilities that get that much of a say.
    """
    share, guided = guide[0], _standardised(guide[1])
    known = class_codes(labels.y, layout.n_classes)
    expected = _expected_shares(layout, smoother.seeds)
    scores = _start(smoother, graph, recipe.start_graph_share)
    scores = _standardised(scores)
    scores += share * (guided - scores)
    scores = np.repeat(scores[None], len(HOLDS), axis=0)
    for _ in range(recipe.rounds):
        codes = _assign(scores, expected) - 1 / layout.n_classes
        codes[..., labels.rows] = known
        scores = (1 - recipe.graph_share) * _standardised(smoother.leave_one_out(codes))
        codes[..., labels.rows] *= LABEL_WEIGHT
        scores += recipe.graph_share * _standardised(graph.near(codes))
        scores += share * GUIDE_IN_ROUNDS * (guided - scores)
    runs = _assign(scores, expected)
    codes = np.tensordot(_run_weights(runs, labels), runs, axes=1) - 1 / layout.n_classes
    codes[:, labels.rows] = known
    return np.asarray(codes, np.float32)


def _start(smoother: Smoother, graph: Graph, share: float) -> Array:
    seeds, labels = np.zeros_like(smoother.start), smoother.seeds
    seeds[:, labels.rows] = class_codes(labels.y, len(seeds)) / np.bincount(labels.y)[labels.y]
    reached = graph.far(seeds)
    reached -= reached.mean(axis=1, keepdims=True)
    return (1 - share) * _standardised(smoother.start) + share * _standardised(reached)


def _expected_shares(layout: Layout, labels: Labels) -> Array:
    """The labelled rows' class shares, drawn towards the source's and towards even ones."""
    source = np.bincount(layout.source_y, minlength=layout.n_classes) / layout.n_source
    counts = np.bincount(labels.y, minlength=layout.n_classes).astype(float)
    counts += SOURCE_SHARE_WEIGHT * max(len(labels), layout.n_classes) * source
    counts += np.where(counts > 0, 1, 1e-6)
    return np.asarray(counts / counts.sum(), np.float32)


def _assign(scores: Array, expected: Array) -> Array:
    """Softmax with one offset a class, which damped Sinkhorn steps move towards `expected`."""
    n_classes, n_rows = scores.shape[1:]
    p = softmax(SHARPNESS * (4 / n_classes) ** 0.25 * _standardised(scores))
    offsets = np.zeros((len(HOLDS), 1, n_classes), np.float32)
    for _ in range(SINKHORN_STEPS):
        factors = np.exp(offsets)
        shares = factors * ((1 / (factors @ p)) @ p.transpose(0, 2, 1)) / n_rows
        offsets = HOLDS[:, None, None] * (offsets + np.log(expected / (shares + 1e-9)))
    p *= np.exp(offsets).transpose(0, 2, 1)
    p /= p.sum(axis=1, keepdims=True)
    return p


def _run_weights(runs: Array, labels: Labels) -> Array:
    """Favour the run under which each labelled row is likeliest, given its class.

    Dividing by the class's share makes this independent of how the labelled rows were drawn.
    """
    lift = runs[:, labels.y, labels.rows] / (runs.mean(axis=2)[:, labels.y] + 1e-3)
    evidence = np.log(0.9 * lift + 0.1).sum(axis=1) / np.sqrt(max(1, len(labels)))
    return np.asarray(softmax((HOLD_EVIDENCE * evidence + HOLD_LOG_PRIOR)[:, None])[:, 0])


def _standardised(scores: Array) -> Array:
    scores = scores - scores.mean(axis=-2, keepdims=True)
    scores /= np.sqrt(np.square(scores).mean(axis=(-2, -1), keepdims=True)) + 1e-12
    return np.asarray(scores)
