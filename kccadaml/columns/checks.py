"""Drop the columns that would mislead a fit, and name those that are doubtful.

Every check works on a column's `Encoded.summary`, which has one number for each cell.
"""

import logging

import numpy as np
from scipy.special import bdtrc

from kccadaml.columns.column import Column
from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.errors import option

NEARLY_NONE = 0.05  # of the rows
MAX_LEAK_ROWS = 50_000  # that are sorted to find a leak
MIN_ROWS = 20  # for a warning about a column
SIGNIFICANCE = 1e-4  # for a column to be filled in more often beside a label
MIN_FILL_RATIO = 3  # of the labelled rows' share of filled cells to the unlabelled rows'

log = logging.getLogger(__name__)


def reason_to_drop(
    column: Column, summary: Array, y: Array, in_source: Array, for_classes: bool
) -> str | None:
    """Why a column cannot serve the target's unlabelled rows, if it cannot."""
    if np.isnan(summary[~in_source]).all():
        log.warning("Column %r is empty in the target, so it is not used.", column.name)
        return "empty in the target"
    if _follows_label(column, summary, y, in_source, for_classes):
        log.warning(
            "Column %r is filled in on labelled rows, and hardly any unlabelled row has it, as if "
            "it were known only once the label is. It is not used. If it is known in time, add "
            "unlabelled rows that have it.",
            column.name,
        )
        return "filled only where the label is"
    return None


def _follows_label(
    column: Column, summary: Array, y: Array, in_source: Array, for_classes: bool
) -> bool:
    """Whether the unlabelled rows mostly hold one blank, where labelled rows have values.

    The blank is an empty cell, or a default such as 0 or "open". Since a site's name could look
    the same, a word counts only if the other values give the label away.
    """
    is_labelled = ~np.isnan(y)
    unlabelled = summary[~in_source & ~is_labelled]
    if len(unlabelled) < MIN_ROWS:  # too few to compare, so the labelled rows alone must show it
        filled = ~np.isnan(summary[is_labelled])
        is_unproven = for_classes and np.isnan(unlabelled).all() and filled.sum() >= MIN_ROWS
        return bool(is_unproven) and _marks_one_class(filled, y[is_labelled])
    values, counts = np.unique(unlabelled, return_counts=True)
    blank, rate = values[counts.argmax()], 1 - counts.max() / len(unlabelled)
    is_filled = ~np.isnan(summary) if np.isnan(blank) else summary != blank

    def are_fuller(rows: Array) -> bool:
        """A conditional binomial test of how the filled cells divide between the two sides."""
        n_filled, n_rows = int(is_filled[rows].sum()), int(rows.sum())
        n_others, share = len(unlabelled) - int(counts.max()), n_rows / (n_rows + len(unlabelled))
        if n_filled <= MIN_FILL_RATIO * rate * n_rows:
            return False
        return bool(bdtrc(n_filled - 1, n_filled + n_others, share) < SIGNIFICANCE)

    # The source may differ by a shift, so it speaks only where the target has next to no values.
    by_target = are_fuller(~in_source & is_labelled)
    by_source = rate < NEARLY_NONE / 2 and are_fuller(in_source)
    if not (by_target or by_source) or np.isnan(blank):
        return by_target or by_source
    if by_target and column.continuous and blank == 0:
        return True
    known, filled = y[is_labelled], is_filled[is_labelled]
    if _leaks_label(column, summary[is_labelled], known, for_classes):
        return True
    is_in_target = bool(is_filled[~in_source & is_labelled].any())
    return for_classes and is_in_target and _marks_one_class(filled, known)


def _marks_one_class(filled: Array, y: Array) -> bool:
    """Whether nearly all filled rows are of one class, and most other rows are not."""
    in_class = y == np.bincount(y[filled].astype(int)).argmax()
    is_pure = in_class[filled].mean() > 1 - NEARLY_NONE / 2
    return bool(is_pure and not filled.all() and in_class[~filled].mean() < 0.5)


def warn_of_faults(
    column: Column, source: Array, target: Array, source_y: Array, for_classes: bool
) -> None:
    """Warn if a column leaks the label, or is empty or constant in only one domain."""
    if _leaks_label(column, source, source_y, for_classes):
        log.warning(
            "Column %r alone gives the source's label away. If it is not known at the time of "
            "prediction, leave it out with %s.",
            *(column.name, option("ignore")),
        )
    for name, values, other in (("source", source, target), ("target", target, source)):
        filled, others = values[~np.isnan(values)], other[~np.isnan(other)]
        if min(len(values), len(others)) < MIN_ROWS or not len(filled):
            continue
        if len(filled) < NEARLY_NONE * len(values) and len(others) > len(other) / 2:
            log.warning("Column %r is nearly empty in the %s, but not in both.", column.name, name)
        constant = len(filled) == len(values) and np.ptp(filled) == 0 and not column.is_unit_vector
        if constant and np.ptp(others) > 0 and np.mean(others != filled[0]) > NEARLY_NONE:
            log.warning(
                "Column %r has one value in the %s, and several in the other domain.",
                *(column.name, name),
            )


def _leaks_label(column: Column, summary: Array, y: Array, for_classes: bool) -> bool:
    """Whether the label is nearly a monotone function of the column, or a lookup of it."""
    known = ~np.isnan(summary)
    if column.is_unit_vector or known.sum() < max(2 * MIN_ROWS, len(y) / 2):
        return False
    rows = np.flatnonzero(known)[evenly_spaced(int(known.sum()), MAX_LEAK_ROWS)]
    rows = rows[np.lexsort((y[rows], summary[rows]))]
    summary, y = summary[rows], y[rows]
    if np.ptp(summary) == 0 or np.ptp(y) == 0:
        return False
    if not for_classes:
        steps = np.diff(y)
        return bool(column.continuous and np.ptp(y) > 0.9 * np.abs(steps).sum())
    changes = np.count_nonzero(np.diff(y))
    counts, values = np.bincount(y.astype(int)), 1 + np.count_nonzero(np.diff(summary))
    mixed = np.count_nonzero((np.diff(summary) == 0) & (np.diff(y) != 0))
    few_runs = changes < np.count_nonzero(counts) or values < (len(y) - counts.max()) / 10
    return bool(few_runs and not mixed)
