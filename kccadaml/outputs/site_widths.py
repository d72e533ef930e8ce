"""How wide each site's prediction intervals are, against those of the others.

    factor = the site's own size of errors, shrunk towards all sites' * sqrt(1 + r / (1 + n r))

The root is the doubt about the departure of a site with n labels, where r is the departures'
variance over the noise's. The errors with whole sites held out give r.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from kccadaml.core.arrays import Array
from kccadaml.core.settings import LEVEL

RATIOS = np.r_[0, np.geomspace(1e-3, 1e6, 200)]  # r
PRIOR_ROWS = np.geomspace(2, 256, 8)  # that all sites' size of errors counts as, at each site
SHAPES = 0.5, 1.75  # of absolute errors' gamma distribution: for heavy tails, and for normal ones


class SiteErrors(NamedTuple):
    """Absolute errors of the held-out rows, each over its row's scale."""

    own: Array  # by a model that had the site's other labels
    unlabelled: Array  # that had none of the site's
    new: Array  # that had not even met the site in the source or the old model


def site_widths(
    errors: SiteErrors, sites: Array, n_labels: Array, training_share: float, is_known: Array
) -> tuple[Array, Array]:
    """A factor for each site code; and one for each held-out row, from the other rows alone.

    `sites` has the held-out rows' codes. `n_labels` and `is_known` have an entry for each code.
    """
    in_folds = training_share * n_labels[sites]
    own, unlabelled, new = (each.mean() for each in errors)
    growths = _doubt(0, RATIOS) / _doubt(in_folds[:, None], RATIOS).mean(axis=0)
    ratio = float(np.interp(unlabelled / own, growths, RATIOS))
    if_new = (1 + ratio) * max(1, new / (unlabelled or own)) ** 2 - 1
    doubts, scaled = _doubt(in_folds, ratio), errors.own / _doubt(in_folds, ratio)
    scaled = scaled / scaled.mean()

    counts: Array = np.bincount(sites, minlength=len(n_labels))
    sums: Array = np.bincount(sites, scaled, len(n_labels))
    relative = scaled / (sums[sites] / counts[sites] + 1e-300)
    freedom = len(sites) - np.count_nonzero(counts)
    shape = float(np.clip(freedom / (((relative - 1) ** 2).sum() + 1e-9), *SHAPES))
    counts, sums, prior = shape * counts, shape * sums, PRIOR_ROWS[:, None]
    # Gamma errors, whose scale at each site has an inverse gamma prior.
    log_chances = gammaln(prior + 1 + counts) - gammaln(prior + 1) + (prior + 1) * np.log(prior)
    chances = softmax((log_chances - (prior + 1 + counts) * np.log(prior + sums)).sum(axis=1))

    def size(counts: Array, sums: Array) -> Array:
        """The predictive quantile, which is wider where the site's own scale is less sure."""
        quantiles = (prior + sums) * np.expm1(-np.log(1 - LEVEL) / (prior + 1 + counts))
        return np.asarray(np.exp(chances @ np.log(quantiles / -np.log(1 - LEVEL))))

    factors = size(counts, sums) * _doubt(n_labels, np.where(is_known, ratio, if_new))
    left_out = size(counts[sites] - shape, np.maximum(sums[sites] - shape * scaled, 0))
    return factors, left_out * doubts


def _doubt(n_labels: Array | float, ratio: Array | float) -> Array:
    return np.asarray(np.sqrt(1 + ratio / (1 + n_labels * ratio)))
