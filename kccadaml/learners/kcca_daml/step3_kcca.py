"""Step 3: w_KCCA, whose target scores correlate most with the paired source scores (eq. 19, 20).

Under a ridge, eq. 20's maximiser is the regression on the paired scores. Each fit judges the
sources (`trust`), sets up that regression (`regression`) and learns the pairs (`pairing`).
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kccadaml.arrays import Array, per_class
from kccadaml.kernels.constants import PENALTIES
from kccadaml.kernels.gram import Gram
from kccadaml.kernels.graph import Graph
from kccadaml.kernels.ridge import Ridge, SourceRidge, factorise, factorise_source
from kccadaml.learners.kcca_daml.geometry import Geometry
from kccadaml.learners.kcca_daml.pairing import Pooled, fit_large_source, pair
from kccadaml.learners.kcca_daml.regression import make_regression
from kccadaml.learners.kcca_daml.step2_target import fit_target
from kccadaml.learners.kcca_daml.trust import estimate_trust
from kccadaml.problem import Labels, Layout, Split, Splits
from kccadaml.responses import Classes
from kccadaml.runner import Runner


@dataclass(frozen=True)
class Correlated:
    """Steps 2 and 3 for each fold of one split, and last for its final fit."""

    target_weights: Array  # ŵ_T, (fits, scores, basis)
    kcca_weights: Array  # w_KCCA, likewise
    trust: Array  # (fits, sources)
    level: Array  # (fits,): by how many scores a number is higher in the target
    correlation: float | None  # of held-out scores with their labels' codes


@dataclass(frozen=True)
class Judged:
    """One fit, once its labels have judged the sources."""

    labels: Labels
    trust: Array
    label_ridge: float
    pooled: Pooled | None


def correlate_domains(
    geometry: Geometry, source: Array, splits: Splits, run: Runner
) -> list[Correlated]:
    """Steps 2 and 3. `source` is step 1's result."""
    sample = geometry.sample(splits.each, run)
    gram, layout, graph = sample.gram, sample.layout, geometry.graph_of(sample, run)
    row_weights = layout.source_row_weights
    alone = [factorise_source(gram, [rows], row_weights) for rows in layout.sources]
    predictions = np.array([_source_prediction(gram, layout, own) for own in alone])
    each = run(judge_sources, (gram, layout, predictions), sample.splits)
    fits = [fit for own in each for fit in own]
    trust, level = np.array([fit.trust for fit in fits]), np.zeros(len(fits), np.float32)
    weights = np.zeros((len(fits), layout.response.n_outputs, gram.design.shape[1]), np.float32)
    # Fits that keep the same source domains share one factorisation.
    for kept in np.unique(trust > 0, axis=0):
        which = np.flatnonzero(((trust > 0) == kept).all(axis=1))
        domains = [rows for rows, keep in zip(layout.sources, kept, strict=True) if keep]
        one = len(domains) == 1
        trusted = alone[kept.argmax()] if one else factorise_source(gram, domains, row_weights)
        shared = gram, graph, layout, factorise(gram, layout.target, trusted)
        results = run(pair_and_regress, shared, [fits[number] for number in which])
        weights[which], level[which] = zip(*results, strict=True)
    if isinstance(layout.response, Classes):
        weights *= _source_margin(gram, layout, source[0])
        weights = np.diff(weights, axis=1) if layout.response.n_scores == 1 else weights
    edges = np.cumsum([0, *map(len, each)])
    return [
        Correlated(
            fit_target(gram, layout, split, PENALTIES[:1])[0],
            weights[start:stop],
            trust[start:stop],
            level[start:stop],
            _held_out_correlation(gram, layout, split, weights[start:stop]),
        )
        for split, (start, stop) in zip(sample.splits, pairwise(edges), strict=True)
    ]


def judge_sources(gram: Gram, layout: Layout, predictions: Array, split: Split) -> list[Judged]:
    found = [estimate_trust(gram, layout, predictions, labels) for labels in split.training]
    trust, ridges = zip(*found, strict=True)
    pooled = fit_large_source(gram, layout, split, np.array(trust))
    return list(map(Judged, split.training, trust, ridges, pooled))


def pair_and_regress(
    gram: Gram, graph: Graph, layout: Layout, ridge: Ridge, fit: Judged
) -> tuple[Array, float]:
    """One fit's weights, (outputs, basis), and its change of level."""
    own = make_regression(gram, layout, ridge, graph.copies, fit.labels, fit.trust, fit.label_ridge)
    return own.weights(pair(layout, own, graph, fit.pooled)), own.level


def _source_prediction(gram: Gram, layout: Layout, source: SourceRidge) -> Array:
    """What one source domain alone says of the target rows: (outputs, target rows)."""
    codes = layout.response.codes(layout.source_y[source.rows])
    return gram.scores(source.weights(gram, codes), layout.target)


def _source_margin(gram: Gram, layout: Layout, source_weights: Array) -> float:
    """The factor that turns a class's code into its mean source score under w_S."""
    codes = layout.response.codes(layout.source_y)
    scores = per_class(gram.scores(source_weights, layout.source))
    weighted = codes * layout.source_row_weights
    return max(1.0, float((scores * weighted).sum() / (codes * weighted).sum()))


def _held_out_correlation(gram: Gram, layout: Layout, split: Split, weights: Array) -> float | None:
    if not split.n_folds:
        return None
    scores = gram.held_out_scores(weights, layout, split)
    codes = layout.response.codes(split.validation.labels.y)
    scores = per_class(scores) if isinstance(layout.response, Classes) else scores
    scores, codes = ((own - own.mean()).ravel() for own in (scores, codes))
    return float(scores @ codes / (np.linalg.norm(scores) * np.linalg.norm(codes) + 1e-12))
