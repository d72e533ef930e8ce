"""Clip mistyped labels of a number for training, since one would rule a squared loss.

Two kinds of far label are left alone: those of a domain on another level, which is a shift, and
those that a column explains, which are signal. The evidence always uses the labels as given.
"""

import logging

import numpy as np
from scipy.special import gammaln

from kccadaml.arrays import Array, Matrix, as_dense, spread
from kccadaml.columns.wild import FAR, GAP, bulk_range, require_finite_scale

SIGNIFICANCE = 0.01  # over all features, for one to explain far labels
MOST_FEATURES, MOST_ROWS, MOST_FAR_ROWS = 200, 20_000, 2000  # that are tried

log = logging.getLogger(__name__)


def clip_labels(X: Matrix, y: Array, domain: Array, name: str) -> Array:
    """`y` is NaN where unknown."""
    known = ~np.isnan(y)
    low, high = _ordinary_range(y[known], domain[known])
    ordinary = np.flatnonzero((low <= y) & (y <= high))
    lowest, highest = np.full(len(y), y[ordinary].min()), np.full(len(y), y[ordinary].max())
    for far in (np.flatnonzero(y < low), np.flatnonzero(y > high)):
        if len(explained := _explained(X, far, ordinary)):
            # One of these can be mistyped too.
            lowest[explained], highest[explained] = _range_of_few(y[explained], y[ordinary])
    clipped = np.clip(y, lowest, highest)
    require_finite_scale(clipped, lambda row: f"The label {name!r}")
    if len(outliers := np.flatnonzero(known & (clipped != y))):
        more = f", as are {len(outliers) - 1} more" if len(outliers) > 1 else ""
        log.warning(
            "The label %r: %.10g is far outside the usual %.6g to %.6g, and no column explains it. "
            "It is clipped for training%s. If it is mistyped, correct or empty it.",
            *(name, y[outliers[0]], y[ordinary].min(), y[ordinary].max(), more),
        )
    return np.asarray(clipped)


def _ordinary_range(y: Array, domain: Array) -> tuple[float, float]:
    """A label is ordinary if it is so among all labels, or within its own domain."""
    if (overall := bulk_range(y)) is None:
        return -np.inf, np.inf
    usual = y[(overall[0] <= y) & (y <= overall[1])]
    domains = (y[domain == number] for number in np.unique(domain))
    lows, highs = zip(overall, *(_range_of_few(labels, usual) for labels in domains), strict=True)
    return min(lows), max(highs)


def _range_of_few(labels: Array, usual: Array) -> tuple[float, float]:
    """`bulk_range`, also for a few labels: those that are not far from the middle half of them.

    `usual` labels give the least span, and decide between two labels that disagree.
    """
    if found := bulk_range(labels):
        return found
    centre = np.median(usual)
    by_size = labels[np.argsort(np.abs(labels - centre), kind="stable")]
    trimmed = max(1, len(labels) // 4) if len(labels) > 1 else 0
    bulk = by_size[len(labels) // 4 : len(labels) - trimmed]
    beyond = np.maximum(bulk.min() - labels, labels - bulk.max())
    past_a_gap = np.abs(labels - centre) / GAP > np.abs(bulk - centre).max()
    kept = labels[~((beyond / FAR > max(np.ptp(bulk), np.ptp(usual))) & past_a_gap)]
    return float(kept.min()), float(kept.max())


def _explained(X: Matrix, far: Array, ordinary: Array) -> Array:
    """The `far` rows that lie, beyond chance, at one end of a single feature.

    For the k far rows nearest that end, among m rows in all, Fisher's p-value is at most
    C(far, k) C(m, k) / C(rows, k). The far rows must also be a fifth of those m.
    """
    if len(far) < 2:
        return far[:0]
    tried = X[far[spread(len(far), MOST_FAR_ROWS)]]
    others = X[ordinary[spread(len(ordinary), MOST_ROWS)]]
    # Of very many features, such as terms, try those that most far rows have.
    filled = np.asarray((tried != 0).sum(axis=0)).ravel()
    shift = np.abs(filled / tried.shape[0] - np.asarray((others != 0).mean(axis=0)).ravel())
    features = np.argsort(-shift, kind="stable")[
        : None if isinstance(X, np.ndarray) else MOST_FEATURES
    ]
    tried, others = as_dense(tried[:, features]), as_dense(others[:, features])
    k, rows = np.arange(1, len(tried) + 1), len(tried) + len(others)
    best, explained = np.log(SIGNIFICANCE / (2 * X.shape[1] * len(tried))), far[:0]
    for place, sign in ((place, sign) for place in range(len(features)) for sign in (1, -1)):
        cuts = np.sort(sign * tried[:, place])
        beside = np.searchsorted(np.sort(sign * others[:, place]), cuts, "right")
        log_p = _log_choose(len(k), k) + _log_choose(k + beside, k) - _log_choose(rows, k)
        log_p[beside * len(ordinary) / len(others) > 4 * k * len(far) / len(k)] = 0
        if log_p.min() < best:
            best, values = log_p.min(), as_dense(X[far][:, [features[place]]])[:, 0]
            explained = far[sign * values <= cuts[log_p.argmin()]]
    return explained


def _log_choose(n: Array | int, k: Array) -> Array:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
