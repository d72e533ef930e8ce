"""Steps 2 and 3 for every fit: ŵ_T, the learned pairing and w_KCCA (eq. 9, 19, 20)."""

from collections.abc import Sequence

import numpy as np

from kccadaml.numerics.anchors import Anchors
from kccadaml.arrays import Array, class_codes, per_class, softmax
from kccadaml.numerics.base.layout import Labels, Layout, Split
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.graph import Graph
from kccadaml.numerics.kcca.guide import fit_guides, guide_share
from kccadaml.numerics.kcca.pairing import Recipe, pair
from kccadaml.numerics.kcca.ridge import Ridge, factorise
from kccadaml.numerics.kcca.smoother import make_smoother
from kccadaml.numerics.kcca.source_ridge import factorise_source
from kccadaml.numerics.kcca.trust import estimate_trust, source_prediction
from kccadaml.runner import Runner
from kccadaml.numerics.supervised import PENALTIES, fit_target

FULL_RECIPE = Recipe()


def fit_anchors(
    gram: Gram,
    graph: Graph,
    layout: Layout,
    source_weights: Array,
    splits: Sequence[Split],
    run: Runner,
    recipe: Recipe = FULL_RECIPE,
) -> list[Anchors]:
    fits = [labels for split in splits for labels in split.training]
    alone = [factorise_source(gram, [rows]) for rows in layout.sources]
    predictions = np.array([source_prediction(gram, layout, source) for source in alone])
    trust = np.array([estimate_trust(gram, layout, predictions, labels) for labels in fits])
    trust *= recipe.use_source
    edges = np.cumsum([0, *(split.n_folds + 1 for split in splits)])
    fits_of = list(zip(splits, map(slice, edges, edges[1:]), strict=True))
    guides = [w for split, own in fits_of for w in fit_guides(gram, layout, split, trust[own])]
    weights = np.zeros((len(fits), layout.n_classes, gram.design.shape[1]), np.float32)
    pairing = np.zeros((len(fits), layout.n_classes, layout.n_target), np.float16)
    # Fits that keep the same source domains share one factorisation.
    for kept in np.unique(trust > 0, axis=0):
        which = np.flatnonzero(((trust > 0) == kept).all(axis=1))
        sources = [rows for rows, keep in zip(layout.sources, kept, strict=True) if keep]
        source = alone[kept.argmax()] if len(sources) == 1 else factorise_source(gram, sources)
        shared = (gram, graph, layout, factorise(gram, layout.target, source), recipe)
        results = run(correlate, shared, [(fits[i], trust[i], guides[i]) for i in which])
        weights[which], pairing[which] = zip(*results, strict=True)
    weights *= source_margin(gram, layout, source_weights)
    if layout.n_classes == 2:
        weights = np.diff(weights, axis=1)
    return [
        Anchors(
            fit_target(gram, layout, split, PENALTIES[:1])[0],
            weights[own],
            pairing[own],
            trust[own],
            _held_out_correlation(gram, layout, split, weights[own]),
        )
        for split, own in fits_of
    ]


def correlate(
    gram: Gram,
    graph: Graph,
    layout: Layout,
    ridge: Ridge,
    recipe: Recipe,
    fit: tuple[Labels, Array, Array | None],
) -> tuple[Array, Array]:
    """One fit's weights and pairing.

    With a ridge, eq. 20's maximiser is the regression on the paired source scores.
    """
    labels, trust, guide = fit
    smoother = make_smoother(gram, layout, ridge, graph.copies, trust, labels)
    if layout.n_target > len(labels) and recipe.use_unlabelled:
        scores = smoother.start if guide is None else gram.scores(guide, layout.target)
        say = guide_share(layout, trust), softmax(per_class(scores))
        codes = pair(layout, smoother, graph, labels, say, recipe)
    else:
        # Rows paired with what the labelled rows predict for them add nothing to the fit.
        codes = smoother.start.copy()
        codes[:, labels.rows] = class_codes(labels.y, layout.n_classes)
    return smoother.weights(codes), (codes + 1 / layout.n_classes).astype(np.float16)


def source_margin(gram: Gram, layout: Layout, source_weights: Array) -> float:
    """The factor that turns a class's code into its mean source score under w_S."""
    codes = class_codes(layout.source_y, layout.n_classes)
    scores = per_class(gram.scores(source_weights, layout.source))
    return max(1.0, float((scores * codes).sum() / (codes * codes).sum()))


def _held_out_correlation(gram: Gram, layout: Layout, split: Split, weights: Array) -> Array:
    if not split.n_folds:
        return np.zeros(0)
    scores = per_class(gram.held_out_scores(weights, layout, split)).ravel()
    codes = class_codes(split.validation.labels.y, layout.n_classes).ravel()
    return np.array([scores @ codes / (np.linalg.norm(scores) * np.linalg.norm(codes) + 1e-12)])
