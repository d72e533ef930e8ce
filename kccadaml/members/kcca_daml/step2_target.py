"""Step 2: ŵ_T, the kernel model of the labelled target rows (eq. 9)."""

from collections.abc import Sequence
from dataclasses import replace

from kccadaml.core.arrays import Array
from kccadaml.core.problem import Layout, Split
from kccadaml.kernels.gram import Gram
from kccadaml.kernels.logistic import fit_subsets


def fit_target(gram: Gram, layout: Layout, split: Split, penalties: Sequence[float]) -> Array:
    """Weights (penalties, fits, scores, basis), from each fit's training rows."""
    labels = replace(split.labels, rows=layout.n_source + split.labels.rows)
    return fit_subsets(gram, layout.response, labels, split.train_masks, penalties)
