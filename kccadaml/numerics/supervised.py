"""Kernel logistic regression on labelled rows: w_S (eq. 8), ŵ_T (eq. 9) and the baselines."""

from collections.abc import Sequence

import numpy as np

from kccadaml.arrays import Array, Rows
from kccadaml.numerics.base.layout import Layout, Split
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.logistic.loss import targets
from kccadaml.numerics.logistic.solver import minimise
from kccadaml.numerics.operators import analyse, on_features

# Each is divided by the number of rows. The first is the method's own; baselines try them all.
PENALTIES = (0.01, 0.1, 1.0)
TOLERANCE = 1e-4
BATCH_ELEMENTS = 8_000_000
MOST_RANK = 128  # of the preconditioner


def fit_subsets(
    gram: Gram, rows: Rows, y: Array, n_classes: int, used: Array, penalties: Sequence[float]
) -> Array:
    """Weights (penalties, subsets, scores, basis). Each row of `used` weighs `rows`."""
    truth = targets(y, n_classes)
    shape = (len(penalties), len(used), len(truth), gram.design.shape[1])
    if not len(y):
        return np.zeros(shape, np.float32)
    if gram.exact or len(y) <= shape[-1]:
        operator = analyse(
            gram.product(rows), len(y), rank=int(np.clip(len(y) // 16, 16, MOST_RANK))
        )
    else:
        operator = on_features(gram.blocks(rows), MOST_RANK)
    counts = np.maximum(used.sum(axis=1), 1)
    penalty = np.outer(penalties, 1 / counts).ravel()
    subset = np.tile(np.arange(len(used)), len(penalties))
    batches = min(len(penalty), -(-len(penalty) * truth.size // BATCH_ELEMENTS))
    weights = []
    for some in np.array_split(np.arange(len(penalty)), batches):
        row_weights = used[subset[some]] / counts[subset[some], None]
        solution = minimise(operator, truth, penalty[some], None, row_weights, TOLERANCE)
        found = solution.coefficients
        weights.append(found if operator.features else gram.lift(found, rows))
    return np.concatenate(weights).reshape(shape)


def fit_source(gram: Gram, layout: Layout) -> Array:
    """Weights (penalties, scores, basis) on the source rows. The first is w_S."""
    used = np.ones((1, layout.n_source), bool)
    return fit_subsets(gram, layout.source, layout.source_y, layout.n_classes, used, PENALTIES)[
        :, 0
    ]


def fit_target(gram: Gram, layout: Layout, split: Split, penalties: Sequence[float]) -> Array:
    """Weights (penalties, fits, scores, basis) on the labelled target rows of each fit."""
    rows = layout.n_source + split.labels.rows
    return fit_subsets(gram, rows, split.labels.y, layout.n_classes, split.seen, penalties)
