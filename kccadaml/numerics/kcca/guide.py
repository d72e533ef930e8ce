"""A logistic model that guides the pairing where the source is large.

A few labelled target rows cannot move a least-squares fit to very many source rows, and where
classes overlap, the rounds then drift from a boundary that those rows had settled. Under
log-loss, rows far from the boundary hold nothing back.
"""

import numpy as np

from kccadaml.arrays import Array
from kccadaml.numerics.base.layout import Layout, Split
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.supervised import PENALTIES, fit_subsets

LARGE_SOURCE = 5000  # rows; the guide's say grows from nothing here
TARGET_WEIGHT = 10  # of a labelled target row, against a source row


def guide_share(layout: Layout, trust: Array) -> float:
    trusted_rows = np.dot(trust > 0, layout.source_sizes)
    return float(trust.max() * max(0, 1 - LARGE_SOURCE / max(trusted_rows, 1)))


def fit_guides(gram: Gram, layout: Layout, split: Split, trust: Array) -> list[Array | None]:
    """Weights for each of a split's fits. `trust` is (fits, sources)."""
    if not any(guide_share(layout, own) for own in trust):
        return [None] * len(trust)
    used = np.hstack(
        [np.repeat(trust > 0, layout.source_sizes, axis=1), TARGET_WEIGHT * split.seen]
    )
    rows, y = layout.pooled(split.labels)
    return list(fit_subsets(gram, rows, y, layout.n_classes, used, PENALTIES[1:2])[0])
