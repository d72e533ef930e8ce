"""How far to trust each source domain, judged on the labelled target rows.

The labelled target rows' codes are modelled as a Gaussian process around the source's prediction:

    mean        t * prediction
    covariance  scale * (unexplained_share(t) * (K + shift_variance) + diag(ridge / row weights))

The trust is the posterior mean of t over a grid from 0 to 1, or zero if that is below MIN_TRUST.
The scale is set to its maximum-likelihood value. For a number, the ridge is on a grid too, and a
large shift_variance lets the label's level change at no cost in trust.
"""

from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array, centred_one_hot, evenly_spaced
from kccadaml.core.problem import Labels, Layout
from kccadaml.kernels.constants import LABELLED_RIDGE
from kccadaml.kernels.gram import Gram
from kccadaml.members.kcca_daml import constants


@dataclass(frozen=True)
class Trust:
    by_source: Array  # (sources,)
    label_ridge: float = LABELLED_RIDGE  # the variance of the target labels' noise


def estimate_trust(gram: Gram, layout: Layout, predictions: Array, labels: Labels) -> Trust:
    """`predictions` has each source's predicted codes, (sources, outputs, target rows)."""
    response = layout.response
    if len(labels) < (1 if response.is_classification else 2):
        return Trust(np.ones(len(predictions), np.float32))
    if response.is_classification and (labels.y == labels.y[0]).all():
        # A constant fits one class as well as any source does. So only ask whether each source
        # scores that class higher on its labelled rows than on the others.
        scores = predictions[:, labels.y[0]]
        agrees = scores[:, labels.rows].mean(axis=1) >= scores.mean(axis=1)
        return Trust(np.asarray(agrees, np.float32))

    labels = labels[evenly_spaced(len(labels), constants.TRUST_LABELS)]
    rows, predicted = layout.n_source + labels.rows, predictions[..., labels.rows]
    kernel = gram.kernel_block(rows, rows).astype(np.float64) + response.shift_variance
    if response.is_classification:
        # A class with no label has a constant code, which would count against any source.
        present, y = np.unique(labels.y, return_inverse=True)
        codes, predicted = centred_one_hot(y, len(present)), predicted[:, present]
        predicted = predicted - predicted.mean(axis=1, keepdims=True)
        # A label is one observation however many classes there are, so it always counts alike.
        ridges, n_outputs = [LABELLED_RIDGE], 2
    else:
        codes = response.label_codes(labels.y)
        ridges, n_outputs = list(constants.NUMBER_RIDGES), 1

    # In the eigenbasis of the weighted kernel, the covariance is diagonal for every trust level.
    roots, levels = np.sqrt(labels.weights), constants.TRUST_LEVELS
    eigenvalues, eigenvectors = np.linalg.eigh(roots[:, None] * kernel * roots)
    eigenvalues, basis = np.maximum(eigenvalues, 0) + gram.residual, eigenvectors * roots[:, None]
    # Shapes: residuals (sources, levels, outputs, labels), variance (ridges, levels, labels).
    residuals = codes @ basis - levels[:, None, None] * (predicted @ basis)[:, None]
    variance = np.outer(unexplained_share(levels), eigenvalues) + np.array(ridges)[:, None, None]
    mahalanobis = ((residuals**2).sum(axis=2)[:, None] / variance).sum(axis=-1)

    # Twice one output's log marginal likelihood, with the scale profiled out. Like `mahalanobis`,
    # it is (sources, ridges, levels).
    twice_log_likelihood = -len(labels) * np.log(mahalanobis + 1e-12) - np.log(variance).sum(
        axis=-1
    )
    log_posterior = twice_log_likelihood * (n_outputs / 2) - constants.TRUST_PRIOR_LOG_ODDS * levels
    posterior = np.exp(log_posterior - log_posterior.max(axis=(1, 2), keepdims=True))
    posterior /= posterior.sum(axis=(1, 2), keepdims=True)
    trust = posterior.sum(axis=1) @ levels
    ridge = np.exp(posterior[trust.argmax()].sum(axis=1) @ np.log(ridges))
    return Trust(np.where(trust < constants.MIN_TRUST, 0, trust).astype(np.float32), float(ridge))


def unexplained_share(trust: Array) -> Array:
    """The share of the kernel's variance that a source with this trust leaves unexplained."""
    return np.asarray(1 - constants.EXPLAINED * trust**2)
