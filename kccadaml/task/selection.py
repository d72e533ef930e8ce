"""Set a quick model against the labels, for biased samples that no column shows by itself.

Rows may have been labelled because of their label, as known frauds are. Or they are the first of
a drifting series, whose order only the ids keep.
"""

import numpy as np
from scipy.special import ndtr, stdtr

from kccadaml.core.arrays import Array, centred, one_hot
from kccadaml.task.domains import Domains
from kccadaml.task.quick_model import ridge_predictions, sample_of_source
from kccadaml.task.sampling import LABELS, MIN_ROWS, TIME, Finding, is_one_stretch

SIGNIFICANCE = 1e-4
# People list the rows of a class that is no clear majority. Labels that are all of one, beyond
# this chance, are suspect already and need less proof.
MAJORITY, ONE_CLASS_CHANCE, ONE_CLASS_SIGNIFICANCE = 0.6, 1e-3, 0.05
TREND_SIGNIFICANCE = 1e-3  # the rows are known to be one stretch by then


def find_selection(domains: Domains, rows: Array, labelled: Array) -> list[Finding]:
    """`rows` are target rows of the domains, and `labelled` is a mask of them."""
    if min(labelled.sum(), (~labelled).sum()) < MIN_ROWS:
        return []
    y, predicted = domains.y[rows[labelled]], _predictions(domains, rows)
    residuals = _codes(domains, y) - predicted[:, labelled]
    for name, serials in domains.context.serials.items():
        order = serials[rows]
        if np.isnan(order).any() or not is_one_stretch(order, labelled):
            continue
        # Labelled rows are often just put first, so the order counts only if their errors drift.
        order = np.argsort(order[labelled], kind="stable")
        if not _is_sorted(y[order], bool(domains.schema.classes)) and _drift(residuals[:, order]):
            return [{"kind": TIME, "column": name}]
    z = _rank_sum_z(predicted, labelled)
    # An old model's scores may stand out because it saw the labels, which is tested apart.
    is_selected = bool(domains.source_names) and 2 * len(z) * ndtr(-abs(z).max()) < SIGNIFICANCE
    if is_list_of_one_class(domains, y):
        is_selected |= ndtr(-z[int(y[0])]) < ONE_CLASS_SIGNIFICANCE
    return [{"kind": LABELS, "column": None}] if is_selected else []


def is_list_of_one_class(domains: Domains, y: Array) -> bool:
    """Whether these labels are all of one class, which the source would not lead one to expect."""
    if not domains.schema.classes or len(np.unique(y)) != 1:
        return False
    if not domains.source_names and (old := domains.old_scores()):
        share = np.nanmean(old.predictions[int(y[0])])
    else:
        share = np.mean(domains.y[domains.domain >= 0] == y[0])
    return bool(share < MAJORITY and share ** len(y) < ONE_CLASS_CHANCE)


def _codes(domains: Domains, y: Array) -> Array:
    classes = domains.schema.classes
    return one_hot(y.astype(int), len(classes)) if classes else y[None]


def _predictions(domains: Domains, rows: Array) -> Array:
    """(outputs, rows), from the source or else the old model."""
    if not domains.source_names and (old := domains.old_scores()):
        scores = old.predictions[:, rows]
        return np.nan_to_num(np.where(np.isnan(scores), np.nanmean(old.predictions), scores))
    X, source = domains.X, sample_of_source(domains.X, domains.y, domains.domain)
    return ridge_predictions(X[source], _codes(domains, domains.y[source]), X[rows])[1]


def _rank_sum_z(values: Array, labelled: Array) -> Array:
    """Mann and Whitney's z-score of each output: positive if the labelled rows' are higher."""
    ranks = centred(np.array([_ranks(output) for output in values]))
    variance = (ranks**2).mean(axis=1) * labelled.sum() * (~labelled).sum() / (len(labelled) - 1)
    return np.asarray(ranks[:, labelled].sum(axis=1) / np.sqrt(variance + 1e-300))


def _ranks(values: Array) -> Array:
    """Ties get their mean rank. SciPy's `rankdata` is slow to import."""
    in_order = np.sort(values)
    return (np.searchsorted(in_order, values) + np.searchsorted(in_order, values, "right")) / 2


def _is_sorted(y: Array, are_classes: bool) -> bool:
    """Whether the rows were numbered after sorting by the label."""
    steps = np.diff(y)
    is_grouped = are_classes and np.count_nonzero(steps) < len(np.unique(y))
    return bool(is_grouped or (steps >= 0).all() or (steps <= 0).all())


def _drift(residuals: Array) -> bool:
    """A t-test of each output's correlation with its position."""
    residuals, count = centred(residuals), residuals.shape[1]
    position = np.arange(count) - (count - 1) / 2
    norms = np.linalg.norm(residuals, axis=1) * np.linalg.norm(position)
    r = min(float(np.abs(residuals @ position / (norms + 1e-300)).max()), 1 - 1e-9)
    p_value = 2 * stdtr(count - 2, -r * np.sqrt((count - 2) / (1 - r**2)))
    return bool(len(residuals) * p_value < TREND_SIGNIFICANCE)
