"""With no new rows yet, some of the old ones stand in for a target, to give an expected error."""

import numpy as np

from kccadaml.core.arrays import Array, Matrix, ranks_within
from kccadaml.core.errors import InputError, option
from kccadaml.core.groups import group_codes
from kccadaml.core.hashing import row_hashes
from kccadaml.task.folds import PLAUSIBLE_COPIES
from kccadaml.task.row_context import RowContext

SHARE, MAX_ROWS = 0.25, 3000
MIN_ROWS = 8  # in all
GOLDEN_RATIO = (1 + 5**0.5) / 2


def rows_to_hold_back(X: Matrix, y: Array, context: RowContext, name: str) -> Array:
    """A mask: the latest rows if they have times, and else any. Entities stay whole."""
    n_rows = X.shape[0]
    if n_rows < MIN_ROWS:
        raise InputError(
            f"{name} has under {MIN_ROWS} labelled rows, too few to fit alone. Add more."
        )
    keys = _random_keys(X, y)
    if context.times is not None:
        keys = np.nan_to_num(context.times, nan=-np.inf)
    if context.groups is not None:  # an entity goes by its first time, or by any one of its rows
        entities = group_codes(context.groups, n_rows)
        first = np.full(n_rows, np.inf)
        np.minimum.at(first, entities, keys)
        keys = first[entities]
        if context.times is None:  # or small entities would have the highest keys
            keys = row_hashes(keys[:, None], 0)
    distinct = np.unique(keys)
    if len(distinct) < 3:
        flag = (
            "time" if context.times is not None else "group" if context.groups is not None else ""
        )
        what = {"time": "times", "group": "entities"}.get(flag, "rows")
        raise InputError(
            f"{name} has under three distinct {what}, too few to learn from some and test on "
            f"others. Add more{f', or leave out {option(flag)}' if flag else ''}."
        )
    start = np.sort(keys)[-min(MAX_ROWS, round(SHARE * n_rows))]
    # Validation needs two of them, and the source one.
    return np.asarray(keys >= min(max(start, distinct[1]), distinct[-2]))


def _random_keys(X: Matrix, y: Array) -> Array:
    """By each row's content, so that the file's order does not matter.

    A few copies of a row share a key, since they may be one row that was pasted twice. Many do not,
    or the source would lack every row of some kind.
    """
    codes = group_codes(row_hashes(X, 0), len(y)), group_codes(y, len(y))
    kinds = group_codes(codes[0] * len(y) + codes[1], len(y))
    starts = row_hashes(kinds[:, None] + 1.0, 0) / 2.0**64
    # Steps of the golden ratio spread evenly, so each kind of row gives its fair share.
    return np.asarray((starts + ranks_within(kinds) // PLAUSIBLE_COPIES * GOLDEN_RATIO) % 1)
