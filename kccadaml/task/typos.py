"""Find a number's mistyped target labels, such as one with the wrong sign, before they do harm.

One lies well outside the other target labels, and far from what its row leads one to expect. A few
dozen labels have so much weight that the bounds of `label_outliers.py` are too wide for them.
"""

import logging

import numpy as np

from kccadaml.core.arrays import Array, Matrix
from kccadaml.task.quick_model import ridge_predictions, sample_of_source

MIN_LABELS, ROWS_PER_TYPO = 5, 8  # more far labels are a heavy tail
MIN_GAP = 0.5  # times the other labels' range
TAIL_FACTOR = 1.5  # times the source's farthest label, in mean distances from the median
TYPO_FACTOR = 3  # times an error that is rare in the source
RARE_QUANTILE = 0.995  # of the source's absolute errors
TYPICAL_RARE_ERROR = 5.6  # the same over their mean, for Student's t with 4 degrees of freedom

log = logging.getLogger(__name__)


def most_typos(n_labels: int) -> int:
    return max(1, n_labels // ROWS_PER_TYPO) if n_labels >= MIN_LABELS else 0


def typo_replacements(
    X: Matrix, y: Array, domain: Array, rows: Array, name: str, old_values: Array | None
) -> tuple[Array, Array]:
    """Those of the labelled target `rows` that seem mistyped, and values to train on instead."""
    labels, none = y[rows], (rows[:0], y[:0])
    if not (most := most_typos(len(rows))):
        return none
    # Each gap in the sorted distances from the median might be the one before the typos.
    order = np.argsort(np.abs(labels - np.median(labels)), kind="stable")
    for count in range(most, 0, -1):
        usual, far = order[:-count], order[-count:]
        low, high = labels[usual].min(), labels[usual].max()
        if np.maximum(low - labels[far], labels[far] - high).min() > MIN_GAP * (high - low) > 0:
            break
    else:
        return none
    if low > 0:  # amounts grow by factors, so a high one must stand out among the logarithms too
        far = far[(labels[far] < low) | (labels[far] > high * (high / low) ** (MIN_GAP / 2))]
    # A long tail in the source, or in the old model's predictions, may be the target's too.
    known = y[domain >= 0] if old_values is None else old_values
    known, sizes = np.abs(known - np.nanmedian(known)), np.abs(labels - np.median(labels))
    far = far[sizes[far] * np.nanmean(known) > TAIL_FACTOR * np.nanmax(known) * sizes[usual].mean()]
    if not len(far):
        return none
    expected, source_error, rare_error = _expectations(X, y, domain, rows, old_values)
    expected = expected + np.median((labels - expected)[usual])
    errors = np.abs(labels - expected)
    far = far[errors[far] > TYPO_FACTOR * rare_error * max(errors[usual].mean(), source_error)]
    if len(far):
        log.warning(
            "The label %r: %.10g is far outside the usual %.6g to %.6g, and no column explains it. "
            "It is not learned from%s. If it is mistyped, correct or empty it.",
            *(name, labels[far[-1]], low, high, f", nor are {len(far) - 1} more" * (len(far) > 1)),
        )
    return rows[far], np.clip(expected[far], low, high)


def _expectations(
    X: Matrix, y: Array, domain: Array, rows: Array, old_values: Array | None
) -> tuple[Array, float, float]:
    """Each row's expected label; the source's mean error; and its rare error, over that mean."""
    if old_values is not None:
        return np.nan_to_num(old_values[rows], nan=np.median(y[rows])), 0.0, TYPICAL_RARE_ERROR
    source = sample_of_source(X, y, domain)
    left_out, predicted = ridge_predictions(X[source], y[None, source], X[rows])
    errors = np.abs(left_out[0] - y[source]) + 1e-300
    return predicted[0], errors.mean(), np.quantile(errors, RARE_QUANTILE) / errors.mean()
