"""Find a number's outlying labels, since one would dominate a squared loss.

Each domain is judged around its own level, so a shift is no outlier. The learners get outliers
clipped. Where a feature explains them they are signal, and `learners/segments.py` adds them back.
The evidence uses the labels as given, less any that `evidence/allowances.py` takes for typos.
"""

import logging
from itertools import product

import numpy as np
from scipy.special import gammaln

from kccadaml.columns.outliers import FAR, GAP, TRIMMED, bulk_range, require_within_limit
from kccadaml.core.arrays import Array, Matrix, as_dense, evenly_spaced
from kccadaml.core.hashing import row_hashes
from kccadaml.core.problem import Rules, Segment
from kccadaml.task.typos import typo_replacements

SIGNIFICANCE = 0.01  # over all features, for one to explain outliers
LARGEST_SEGMENT = 0.15  # of the rows; so many far labels are clipped only if they are explained
MAX_RULES = 8
MIN_SHARE = 0.2  # of a segment's rows that are outliers
MIN_FOR_A_SPAN = 5  # labels; with fewer, the domain's unit is guessed from its median
MAX_TERMS, MAX_ROWS, MAX_SEGMENT_ROWS = 200, 20_000, 2000  # bound the time

log = logging.getLogger(__name__)


def clip_labels(
    X: Matrix, y: Array, domain: Array, name: str, old_values: Array | None = None
) -> tuple[Array, list[Segment]]:
    """The labels for the learners, and the segments that explain outliers. Unknown ones are NaN.

    `old_values` are an old model's predictions. They have the segments' excess in them already, so
    with those there are no segments, and the learners get explained outliers whole.
    """
    known, segments = np.flatnonzero(~np.isnan(y)), list[Segment]()
    if not len(known):
        return y, segments
    # The tighter clipping finds more outliers, but is applied only to those that a rule explains.
    clipped, tight = y.copy(), y.copy()
    clipped[known] = _clipped(y[known], domain[known], TRIMMED)
    tight[known] = _clipped(y[known], domain[known], LARGEST_SEGMENT)
    kept = clipped.copy()  # the labels with only their unexplained outliers clipped
    if (tight != y)[known].any():
        known = known[np.lexsort((y[known], row_hashes(X[known], 0)))]  # ignore the file's order
    inliers = known[tight[known] == y[known]]
    for outlier_rows in (known[y[known] < tight[known]], known[y[known] > tight[known]]):
        if rules := _explaining_rules(X, outlier_rows, inliers):
            inside = rules.matches(X)
            explained = outlier_rows[inside[outlier_rows]]
            # An explained outlier can be mistyped too, so the excess gets bounds of its own.
            low, high = _inlier_range((y - tight)[explained], np.ptp(y[inliers]), TRIMMED)
            excess = np.clip(y - tight, min(low, 0), max(high, 0))
            clipped[explained] = tight[explained]
            kept[explained] = np.where(excess == y - tight, y, tight + excess)[explained]
            rows = known[inside[known] & (domain[known] >= 0)]
            rows = rows[evenly_spaced(len(rows), MAX_SEGMENT_ROWS)]
            segments.append(Segment(rules, min(low, 0), max(high, 0), X[rows], excess[rows]))
    if old_values is not None:
        # An outlier that the old model foresaw is kept, up to GAP times the foreseen excess.
        limit = kept + GAP * np.nan_to_num(old_values - kept)
        clipped = kept = np.clip(y, np.minimum(kept, limit), np.maximum(kept, limit))
        segments = []
    require_within_limit(kept, lambda row: f"The label {name!r}")
    unexplained = np.flatnonzero((domain < 0) & ~np.isnan(y))
    for segment in segments:
        unexplained = unexplained[~segment.rules.matches(X[unexplained])]
    typos, replacements = typo_replacements(
        X, np.where(domain < 0, y, clipped), domain, unexplained, name, old_values
    )
    clipped, kept = clipped.copy(), np.where(np.isin(np.arange(len(y)), typos), y, kept)
    clipped[typos] = replacements
    if len(outliers := known[kept[known] != y[known]]):
        usual = y[inliers[domain[inliers] == domain[outliers[0]]]]
        more = f", as are {len(outliers) - 1} more" if len(outliers) > 1 else ""
        log.warning(
            "The label %r: %.10g is far outside the usual %.6g to %.6g, and no column explains it. "
            "It is clipped for training%s. If it is mistyped, correct or empty it.",
            *(name, y[outliers[0]], usual.min(), usual.max(), more),
        )
    return clipped, segments


def _clipped(y: Array, domain: Array, trimmed: float) -> Array:
    """An outlier is far from its domain's median, by that domain's spread and by that of all."""
    members = [np.flatnonzero(domain == number) for number in np.unique(domain)]
    source_median = np.median(y[domain >= 0] if (domain >= 0).any() else y)
    deviations = y.copy()
    medians = [_median(y[rows], source_median) for rows in members]
    for rows, median in zip(members, medians, strict=True):
        deviations[rows] -= median
    low, high = bulk_range(deviations, trimmed) or (-np.inf, np.inf)
    clipped, span = y.copy(), high - low
    for rows, median in zip(members, medians, strict=True):
        unit = abs(median / source_median) if source_median and len(rows) < MIN_FOR_A_SPAN else 1
        domain_low, domain_high = _inlier_range(deviations[rows], span * max(1, unit), trimmed)
        inside = (min(low, domain_low) <= deviations[rows]) & (
            deviations[rows] <= max(high, domain_high)
        )
        clipped[rows] = np.clip(y[rows], y[rows[inside]].min(), y[rows[inside]].max())
    return clipped


def _median(labels: Array, source_median: float) -> float:
    """The median. Of two middle labels, one of which may be mistyped, that nearer the source's."""
    middle = np.sort(labels)[[(len(labels) - 1) // 2, len(labels) // 2]]
    return float(middle[np.abs(middle - source_median).argmin()])


def _inlier_range(values: Array, least_span: float, trimmed: float) -> tuple[float, float]:
    """`bulk_range`, also for a few values: those that are not far beyond most of the others."""
    if found := bulk_range(values, trimmed):
        return found
    by_size = values[np.argsort(np.abs(values), kind="stable")]
    most = by_size[: max(1, len(values) - max(1, len(values) // 4))]
    beyond = np.maximum(most.min() - values, values - most.max())
    past_a_gap = np.abs(values) / GAP > np.abs(most).max()
    kept = values[~((beyond / FAR > max(np.ptp(most), least_span)) & past_a_gap)]
    return float(kept.min()), float(kept.max())


def _explaining_rules(X: Matrix, outlier_rows: Array, inliers: Array) -> Rules | None:
    """Find rules greedily, each for those outliers that no earlier rule matches."""
    found: list[tuple[int, int, float]] = []
    rules = None
    while len(found) < MAX_RULES and (rule := _explaining_rule(X, outlier_rows, inliers)):
        found.append(rule)
        rules = Rules(*map(np.array, zip(*found, strict=True)))
        outlier_rows = outlier_rows[~rules.matches(X[outlier_rows])]
    return rules


def _explaining_rule(
    X: Matrix, outlier_rows: Array, inliers: Array
) -> tuple[int, int, float] | None:
    """A feature, sign and cut such that sign * feature <= cut matches the outliers beyond chance.

    If a cut keeps m rows, of which k are outliers, the p-value of Fisher's exact test is at most
    C(outliers, k) C(m, k) / C(rows, k). Every k is tried, with a Bonferroni correction.
    """
    if len(outlier_rows) < 2:
        return None
    outlier_X = X[outlier_rows[evenly_spaced(len(outlier_rows), MAX_ROWS)]]
    inlier_X = X[inliers[evenly_spaced(len(inliers), MAX_ROWS)]]
    features = np.arange(X.shape[1])
    if not isinstance(X, np.ndarray) and len(features) > MAX_TERMS:
        filled = np.asarray((outlier_X != 0).sum(axis=0)).ravel()
        features = np.argsort(-filled, kind="stable")[:MAX_TERMS]
    outlier_X, inlier_X = as_dense(outlier_X[:, features]), as_dense(inlier_X[:, features])
    k, n_rows = np.arange(1, len(outlier_X) + 1), len(outlier_X) + len(inlier_X)
    lowest_log_p, rule = np.log(SIGNIFICANCE / (2 * X.shape[1] * len(outlier_X))), None
    for position, sign in product(range(len(features)), (1, -1)):
        cuts = np.sort(sign * outlier_X[:, position])
        inlier_values = np.sort(sign * inlier_X[:, position])
        inliers_within = np.searchsorted(inlier_values, cuts, "right")
        log_p = _log_choose(len(k), k) + _log_choose(k + inliers_within, k) - _log_choose(n_rows, k)
        # Scale the samples' counts up, and rule out the cuts that keep too many inliers.
        n_outliers = k * len(outlier_rows) / len(k)
        n_inliers = inliers_within * len(inliers) / len(inlier_values)
        log_p[n_outliers < MIN_SHARE * (n_outliers + n_inliers)] = 0
        if log_p[best := log_p.argmin()] < lowest_log_p:
            next_inlier = inlier_values[min(inliers_within[best], len(inlier_values) - 1)]
            lowest_log_p = log_p[best]
            rule = int(features[position]), sign, float((cuts[best] + next_inlier) / 2)
    return rule


def _log_choose(n: Array | int, k: Array) -> Array:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
