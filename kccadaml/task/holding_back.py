"""With no new rows yet, some of the old ones stand in for a target, to give an expected error."""

import numpy as np

from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.errors import InputError, option
from kccadaml.core.groups import group_codes
from kccadaml.core.hashing import row_hashes
from kccadaml.task.row_context import RowContext

SHARE, MAX_ROWS = 0.25, 3000
MIN_ROWS = 8  # in all


def rows_to_hold_back(X: Matrix, context: RowContext, name: str) -> Array:
    """A mask: the latest rows if they have times, and else any. Entities and copies stay whole."""
    n_rows, hashes = X.shape[0], row_hashes(X, 0)
    if n_rows < MIN_ROWS:
        raise InputError(
            f"{name} has under {MIN_ROWS} labelled rows, too few to fit alone. Add more."
        )
    keys = group_codes(hashes, n_rows).astype(float)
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
        what = (
            "times"
            if context.times is not None
            else "rows"
            if context.groups is None
            else "entities"
        )
        remedy = {"times": option("time"), "entities": option("group")}.get(what)
        raise InputError(
            f"{name} has under three distinct {what}, too few to learn from some and test on "
            f"others. Add more{f', or leave out {remedy}' if remedy else ''}."
        )
    start = np.sort(keys)[-min(MAX_ROWS, round(SHARE * n_rows))]
    # Validation needs two of them, and the source one.
    return np.asarray(keys >= min(max(start, distinct[1]), distinct[-2]))
