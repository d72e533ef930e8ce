"""The evident bounds of a number's labels, such as 0 for an amount or 100 for a share."""

import numpy as np

from kccadaml.core.arrays import Array

# An extreme value is a bound if this many labels, and this share of them, equal it.
MIN_TIES, MIN_TIED_SHARE = 10, 0.03
# Shares and percentages need only come this near to their limit, as a part of it.
SHARE_LIMITS, NEAR = (1.0, 100.0), 0.02


def evident_bounds(y: Array) -> tuple[float, float]:
    """The lowest and the highest possible label. Each is infinite if nothing shows it."""
    lowest, highest = float(y.min()), float(y.max())
    low, high = 0.0 if lowest >= 0 else -np.inf, np.inf
    if lowest == highest:
        return low, high
    enough = max(MIN_TIES, MIN_TIED_SHARE * len(y))
    if np.sum(y == lowest) >= enough:
        low = lowest
    if np.sum(y == highest) >= enough:
        return low, highest
    for limit in SHARE_LIMITS:
        if lowest >= 0 and highest <= limit and np.sum(y >= (1 - NEAR) * limit) >= MIN_TIES:
            return low, limit
    return low, high
