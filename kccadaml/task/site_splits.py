"""Validate for the target's own mix of sites, however unevenly they were labelled."""

from dataclasses import replace

import numpy as np
from scipy.special import betaln

from kccadaml.core.arrays import Array, ranks_within
from kccadaml.core.problem import Split
from kccadaml.task.folds import by_entity

# A site's share of labelled rows has a beta prior that counts as so many labels. The last value is
# even labelling, which is assumed unless another is ODDS times as likely.
PRIOR_LABELS, ODDS = np.array([0.03, 0.1, 0.3, 1, 3, 10, 1e6]), 10
MAX_MATCHES = 10  # unlabelled rows for each labelled one


def weighted_by_site(split: Split, sites: Array) -> Split:
    """Each held-out row counts by the inverse of its site's share of them: post-stratification.

    `sites` has each target row's. Also notes the share of the target that no such row stands for.
    """
    labels, is_held_out, sizes = split.raw_labels, split.fold >= 0, np.bincount(sites)
    own, n_held_out = sites[labels.rows], int(is_held_out.sum())
    if not 0 < n_held_out < len(sites):
        return split
    # The weights of suggested rows already undo a part of the unevenness.
    counted = is_held_out * (labels.weights if split.draws else 1)
    counts = np.bincount(own, counted * n_held_out / counted.sum(), len(sizes)).clip(max=sizes)
    share = n_held_out / len(sites)
    a, b = (
        PRIOR_LABELS[:, None] * np.array([share, 1 - share])[:, None, None] / min(share, 1 - share)
    )
    log_chances = (betaln(a + counts, b + sizes - counts) - betaln(a, b)).sum(axis=1)
    if (best := int(log_chances.argmax())) == len(a) - 1 or (
        log_chances[best] < log_chances[-1] + np.log(ODDS)
    ):
        return split
    factors = (a[best] + b[best] + sizes) / (a[best] + counts)
    weights = labels.weights * factors[own]
    weights *= labels.weights[is_held_out].sum() / weights[is_held_out].sum()
    split = replace(split, raw_labels=replace(labels, weights=weights))
    return split.noting(unlabelled_sites=float(max(0, 1 - counts @ factors / len(sites))))


def holding_out_sites(split: Split, sites: Array, n_folds: int) -> Split:
    """The same held-out rows, in folds that train on no row of their sites."""
    fold, training = by_entity(n_folds, sites[split.labels.rows], split.fold >= 0)
    return replace(split, fold=fold, train_masks=np.vstack([training, split.train_masks[-1]]))


def matched_by_site(labelled: Array, unlabelled: Array, sites: Array) -> tuple[Array, Array]:
    """Parts of these target rows that have the same mix of sites, so that they can be compared."""
    hits, misses = (
        np.bincount(sites[rows], minlength=sites.max() + 1) for rows in (labelled, unlabelled)
    )
    if not (has_both := (hits > 0) & (misses > 0)).any():
        return labelled[:0], unlabelled[:0]
    ratio = min(MAX_MATCHES, float(np.median(misses[has_both] / hits[has_both])))
    kept = np.minimum(hits, np.round(misses / ratio))
    return (
        labelled[ranks_within(sites[labelled]) < kept[sites[labelled]]],
        unlabelled[ranks_within(sites[unlabelled]) < np.round(ratio * kept)[sites[unlabelled]]],
    )
