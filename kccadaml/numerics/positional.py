"""Step 3 as printed: eq. 19 pairs source row i with target row i. Only the order study uses it."""

from dataclasses import replace

import numpy as np

from kccadaml.numerics.anchors import Anchors
from kccadaml.arrays import Array
from kccadaml.numerics.base.layout import Layout
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.kcca.ridge import factorise
from kccadaml.numerics.kcca.source_ridge import factorise_source


def positional_weights(
    gram: Gram, layout: Layout, source_weights: Array, source_order: Array, target_order: Array
) -> Array:
    """w_KCCA for rows in these orders. Where sizes differ, like positions are in proportion."""
    source_scores = gram.scores(source_weights, layout.source)[:, source_order]
    partners = np.arange(layout.n_target) * layout.n_source // layout.n_target
    paired = source_scores[:, partners][:, np.argsort(target_order)]
    ridge = factorise(gram, layout.target, factorise_source(gram, []))
    return ridge.weights(gram, paired[:, :0], paired)


def with_kcca_weights(anchors: Anchors, weights: Array) -> Anchors:
    """No labelled target row enters these weights, so every fold has the same."""
    return replace(anchors, kcca_weights=np.broadcast_to(weights, anchors.kcca_weights.shape))
