"""Tell from a column's values alone whether it holds a number to predict, or classes."""

import logging
from collections.abc import Sequence

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.errors import option
from kccadaml.io.cells import MOSTLY, matches
from kccadaml.io.table import Table
from kccadaml.values.fillers import find_fillers, without
from kccadaml.values.labels import MAX_CLASSES
from kccadaml.values.numbers import find_unit, read_numbers

FEW_VALUES = 10  # this few can be grades, even with fractions: 0.5, 1, 1.5
MAX_GRADES = 5  # a quantity in whole numbers has more values
RARE_COUNT, TAIL_SHARE = 0.02, 0.25  # the most rows with a count's maximum, and in its upper half
MIN_ROWS_PER_CLASS = 3  # with fewer rows for each value, numbers are measurements

log = logging.getLogger(__name__)


def are_measurements(
    sources: Sequence[Table], header: str, decimal_mark: str | None = None, quietly: bool = False
) -> bool:
    """Whether the column's values alone show that it holds a number and not classes."""
    if (parts := _as_numbers(sources, header, decimal_mark)) is None:
        return False
    values = np.concatenate([part[~np.isnan(part)] for part in parts])
    distinct = np.unique(values)
    fractions = np.count_nonzero(distinct != np.round(distinct))
    seldom_repeat = len(values) < MIN_ROWS_PER_CLASS * len(distinct)
    if len(distinct) > FEW_VALUES:
        if seldom_repeat or fractions > len(distinct) / 4 or len(distinct) > MAX_CLASSES:
            return True
    elif seldom_repeat and fractions and len(distinct) > 2:
        return True
    has_tail = len(distinct) > 4 and _has_rare_top(values, 1 / len(distinct) / 3)
    if not quietly and ((fractions and len(distinct) > 2) or has_tail):
        log.warning(
            "Column %r is read as %d classes. If it is an amount, set %s to number.",
            *(header, len(distinct), option("label_kind")),
        )
    return False


def doubtful_numbers(tables: Sequence[Table], header: str) -> list[Array] | None:
    """Each table's values, if only the rows' features can tell a quantity from classes."""
    parts = _as_numbers(tables, header, None)
    if parts is None or are_measurements(tables, header, quietly=True):
        return None
    fillers = find_fillers(np.concatenate(parts))
    values = without(np.concatenate(parts), fillers)
    values = values[~np.isnan(values)]
    is_doubtful = len(np.unique(values)) > MAX_GRADES
    return [without(part, fillers) for part in parts] if is_doubtful else None


def look_like_counts(values: Array) -> bool:
    """Whether the values start at zero and have a thin upper tail, unlike grades and ratings."""
    distinct = np.unique(values)
    if len(distinct) <= MAX_GRADES or distinct[0] != 0:
        return False
    has_thin_tail = np.mean(values > np.median(distinct)) < TAIL_SHARE
    return bool(has_thin_tail) and _has_rare_top(values, RARE_COUNT)


def _has_rare_top(values: Array, share: float) -> bool:
    return bool(np.mean(values == values.max()) < share)


def _as_numbers(
    tables: Sequence[Table], header: str, decimal_mark: str | None
) -> list[Array] | None:
    """Each table's values, or None if the cells are words or codes."""
    if any(table.cell_type(header) == "category" for table in tables):
        return None
    # Which mark is decimal can wait until the labels are known to be numbers.
    unit = find_unit(tables, header)
    numbers = [read_numbers(table, header, decimal_mark or ".", unit) for table in tables]
    n_readable = sum(part.readable_count for part in numbers)
    if n_readable <= MOSTLY * (n_readable + sum(part.unreadable.sum() for part in numbers)):
        return None
    texts = [table.text(header) for table in tables if table.cell_type(header) == "text"]
    are_codes = any(matches(text, r"^0\d+$").any() for text in texts)
    return None if are_codes else [part.values for part in numbers]
