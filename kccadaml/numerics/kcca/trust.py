"""How far to trust each source domain, judged on the labelled target rows.

The target's class codes are modelled as a Gaussian process around `trust` times the source's
prediction. Trust is the posterior mean of that factor, between 0 and 1.
"""

import numpy as np

from kccadaml.arrays import Array, class_codes, spread
from kccadaml.numerics.base.layout import Labels, Layout
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.kcca.ridge import LABELLED_RIDGE
from kccadaml.numerics.kcca.source_ridge import SourceRidge

LEVELS = np.linspace(0, 1, 11)
EXPLAINED = 0.65  # the share of the target's variance that a fully trusted source accounts for
CAUTION = 1.5  # log prior odds of no trust against full trust
FLOOR = 0.2  # a source trusted less is left out
MOST_LABELS = 500


def source_prediction(gram: Gram, layout: Layout, source: SourceRidge) -> Array:
    """What one source domain alone says of the target rows: (classes, target rows)."""
    codes = class_codes(layout.source_y[source.rows], layout.n_classes)
    return gram.scores(source.weights(gram, codes), layout.target)


def estimate_trust(gram: Gram, layout: Layout, predictions: Array, labels: Labels) -> Array:
    """One number for each source domain. With no labels to judge by, all are trusted."""
    if not len(labels):
        return np.ones(len(predictions), np.float32)
    if (labels.y == labels.y[0]).all():
        # One class fits a constant as well as any source, so only ask which way each leans.
        own = predictions[:, labels.y[0]]
        return np.asarray(own[:, labels.rows].mean(axis=1) >= own.mean(axis=1), np.float32)
    labels = labels[spread(len(labels), MOST_LABELS)]
    rows = layout.n_source + labels.rows
    values, axes = np.linalg.eigh(gram.between(rows, rows).astype(np.float64))
    # A class with no label has a constant code, which would speak against any source.
    present, y = np.unique(labels.y, return_inverse=True)
    codes = class_codes(y, len(present)) @ axes
    predicted = predictions[:, None, :, labels.rows][:, :, present] @ axes
    predicted -= predicted.mean(axis=2, keepdims=True)
    variance = np.outer(own_share(LEVELS), np.maximum(values, 0) + gram.residual) + LABELLED_RIDGE
    misfit = (((codes - LEVELS[:, None, None] * predicted) ** 2).sum(axis=2) / variance).sum(axis=2)
    # The marginal likelihood, with the process's overall scale profiled out.
    evidence = -len(labels) * np.log(misfit + 1e-12) - np.log(variance).sum(axis=1)
    evidence -= CAUTION * LEVELS
    posterior = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    trust = posterior @ LEVELS / posterior.sum(axis=1)
    return np.where(trust < FLOOR, 0, trust).astype(np.float32)


def own_share(trust: Array) -> Array:
    """The share of the kernel's variance that the source leaves for the target to settle."""
    return np.asarray(1 - EXPLAINED * trust**2)
