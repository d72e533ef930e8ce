"""Find the numbers that stand for "unknown", such as -999: in labels, columns and old scores."""

import re

import numpy as np

from kccadaml.core.arrays import Array

# Nines, eights or sevens, as surveys and instruments write them; or an integer type's limit.
_FILLER = re.compile(
    r"-(9|1|1000*)|-?(99?[789]|88|77|(999|888|777)\d*|32767|32768|65535|214748364[78])"
)
MOST_FILLERS = 6  # different ones, at each end
FEW_VALUES = 10
# A filler lies this many times the other values' range beyond them; the second, if those are few.
FAR, FAR_FROM_FEW = 2, 5
STEPS_BELOW = 3  # or it is the only negative value, and this many of the others' steps below them


def find_fillers(values: Array) -> list[float]:
    """Those that are spelt as a filler is, and lie apart from all other values."""
    distinct = np.unique(values[~np.isnan(values)]).tolist()
    ends = distinct[:MOST_FILLERS] + distinct[MOST_FILLERS:][-MOST_FILLERS:]
    suspects = [value for value in ends if _FILLER.fullmatch(f"{value:.12g}".replace(".", ""))]
    others = np.setdiff1d(distinct, suspects) if suspects else np.zeros(0)
    if len(others) < 2:
        return []
    low, high, step = others[0], others[-1], np.diff(others[:FEW_VALUES]).max()
    fillers = []
    for value in sorted(suspects, key=lambda value: abs(value - (low + high) / 2)):
        gap = max(low - value, value - high)
        is_far = gap > (FAR if len(others) > FEW_VALUES else FAR_FROM_FEW) * (high - low)
        if is_far or (value < 0 <= low and gap > STEPS_BELOW * step):
            fillers.append(value)
        else:
            low, high = min(low, value), max(high, value)
    return sorted(fillers)


def without(values: Array, fillers: list[float]) -> Array:
    """With NaN in their place."""
    return np.where(np.isin(values, fillers), np.nan, values) if fillers else values
