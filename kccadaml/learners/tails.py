"""What a few labels of a number miss of a heavy tail.

A few dozen counts or amounts are often nearly all zero, though the tail holds most of the variance.
Such a sample must not pass for proof that the scale has shrunk, or that the teachers are wrong.
"""

from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.problem import Layout

LOW_QUANTILE = 0.02  # of a sample's standard deviation
MARGIN = 1.4  # so that for normal labels, the scale may be twice the sample's
TAIL_START = 3.0  # standard deviations
# Limits on time.
MAX_ROWS, MAX_LABELS, SAMPLES = 20_000, 300, 200


@dataclass(frozen=True)
class Tail:
    """The source's labels, standardised. For classes there are none."""

    values: Array
    scale: float

    @classmethod
    def of(cls, layout: Layout) -> "Tail":
        if layout.response.is_classification:
            return NO_TAIL
        rows = evenly_spaced(layout.n_source, MAX_ROWS)
        weights = layout.source_row_weights[rows]
        y = np.random.default_rng(0).choice(
            layout.source_y[rows], MAX_ROWS, p=weights / weights.sum()
        )
        scale = float(y.std()) or 1.0
        return cls((y - y.mean()) / scale, scale)

    def plausible_scale(self, y: Array) -> float:
        """The source's standard deviation, or less if these labels vary too little for it."""
        samples = np.resize(self.values, (SAMPLES, min(len(y), MAX_LABELS)))
        least = np.quantile(samples.std(axis=1), LOW_QUANTILE)
        return min(self.scale, MARGIN * float(y.std() / least)) if least > 1e-9 else self.scale

    def unseen_variance(self, y: Array) -> float:
        """The variance beyond what so few labels reach, in the label's units."""
        if not (len(self.values) and len(y)):
            return 0.0
        squares = self.values**2
        reach = max(TAIL_START**2, np.quantile(squares, 1 - 1 / len(y)))
        return float(np.maximum(squares - reach, 0).mean()) * self.plausible_scale(y) ** 2


NO_TAIL = Tail(np.zeros(0), 1.0)
