"""How far to trust each source domain, judged on the labelled target rows.

The target's codes are modelled as a Gaussian process around `trust` times the source's
prediction. Trust is the posterior mean of that factor, between 0 and 1.
"""

import numpy as np

from kccadaml.arrays import Array, class_codes, spread
from kccadaml.kernels.constants import LABELLED_RIDGE
from kccadaml.kernels.gram import Gram
from kccadaml.learners.kcca_daml import constants
from kccadaml.problem import Labels, Layout
from kccadaml.responses import Classes


def estimate_trust(
    gram: Gram, layout: Layout, predictions: Array, labels: Labels
) -> tuple[Array, float]:
    """Each source's trust, and the ridge that suits the labels' noise.

    `predictions` is each source's own, (sources, outputs, target rows).
    """
    classes = isinstance(layout.response, Classes)
    if len(labels) < 2 - classes:  # nothing to judge by
        return np.ones(len(predictions), np.float32), LABELLED_RIDGE
    if classes and (labels.y == labels.y[0]).all():
        # One class fits a constant as well as any source, so only ask which way each leans.
        own = predictions[:, labels.y[0]]
        leans = own[:, labels.rows].mean(axis=1) >= own.mean(axis=1)
        return np.asarray(leans, np.float32), LABELLED_RIDGE
    labels = labels[spread(len(labels), constants.TRUST_LABELS)]
    rows, predicted = layout.n_source + labels.rows, predictions[..., labels.rows]
    kernel = gram.between(rows, rows).astype(np.float64)
    if classes:
        # A class with no label has a constant code, which would speak against any source.
        present, y = np.unique(labels.y, return_inverse=True)
        codes, predicted = class_codes(y, len(present)), predicted[:, present]
        predicted, ridges = predicted - predicted.mean(axis=1, keepdims=True), [LABELLED_RIDGE]
    else:
        codes, ridges = layout.response.codes(labels.y), list(constants.NUMBER_RIDGES)
        kernel += constants.LEVEL_VARIANCE
    roots = np.sqrt(labels.weights)
    values, axes = np.linalg.eigh(roots[:, None] * kernel * roots)
    axes *= roots[:, None]
    levels, values = constants.TRUST_LEVELS, np.maximum(values, 0) + gram.residual
    misses = codes @ axes - levels[:, None, None] * (predicted @ axes)[:, None]
    variance = np.outer(own_share(levels), values) + np.array(ridges)[:, None, None]
    misfit = ((misses**2).sum(axis=2)[:, None] / variance).sum(axis=-1)
    # The marginal likelihood (sources, ridges, levels), with the overall scale profiled out.
    evidence = -len(labels) * np.log(misfit + 1e-12) - np.log(variance).sum(axis=-1)
    evidence = evidence * (1 if classes else 0.5) - constants.TRUST_CAUTION * levels
    posterior = np.exp(evidence - evidence.max(axis=(1, 2), keepdims=True))
    posterior /= posterior.sum(axis=(1, 2), keepdims=True)
    trust = posterior.sum(axis=1) @ levels
    ridge = np.exp(posterior[trust.argmax()].sum(axis=1) @ np.log(ridges))
    return np.where(trust < constants.LEAST_TRUST, 0, trust).astype(np.float32), float(ridge)


def own_share(trust: Array) -> Array:
    """The share of the kernel's variance that the source leaves for the target to settle."""
    return np.asarray(1 - constants.EXPLAINED * trust**2)
