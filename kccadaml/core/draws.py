"""Rows that `suggest` drew with known, unequal chances, and how they estimate a mean over all rows.

Each drawn row gets a *mark*, one cell of text that has all that a later fit needs:

    draw 7 of 20 from 1480 chance 0.01234 foreseen -0.0213

As text, it is never rounded by a spreadsheet, and it stays with its row when rows are sorted.
A row that has no id also gets a checksum of its cells there: see `task/row_matching.py`.
"""

import re
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from kccadaml.core.arrays import Array, Rows

SUGGESTED = "kccadaml_suggested"  # the column of marks
_NUMBER = r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)"
_MARK = re.compile(
    rf"draw (\d+) of (\d+) from (\d+) chance {_NUMBER} foreseen (-?){_NUMBER}( check \w+)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Draws:
    """Arrays have one entry for each row, which is NaN if `suggest` did not draw it."""

    position: Array  # in its round's order, where neighbours are similar rows
    count: Array  # of the rows that its round drew
    pool_size: Array  # the unlabelled rows that the round drew from
    chance: Array  # that the round would draw this row
    foreseen: Array  # its expected gain over the old model at that time, less the pool's mean

    def __getitem__(self, rows: Rows) -> "Draws":
        return Draws(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def is_drawn(self) -> Array:
        return np.asarray(~np.isnan(self.chance))

    @property
    def relative_weights(self) -> Array:
        """The inverse of each chance, scaled so that equal chances give one."""
        return np.where(self.is_drawn, self.count / self.pool_size / self.chance, 1)

    def marks(self) -> Array:
        template = "draw {:.0f} of {:.0f} from {:.0f} chance {:.4g} foreseen {:.3g}"
        columns = self.position, self.count, self.pool_size, self.chance, self.foreseen
        return np.where(self.is_drawn, np.array(list(map(template.format, *columns)), object), "")

    @classmethod
    def from_marks(cls, marks: Array) -> Self:
        """Any other text gives NaN."""
        values = np.full((len(fields(cls)), len(marks)), np.nan)
        for row in np.flatnonzero(marks != ""):
            values[:, row] = _parse(marks[row])
        return cls(*values)


def _parse(mark: str) -> list[float] | float:
    if found := _MARK.fullmatch(mark):
        position, count, pool, chance = map(float, found.groups()[:4])
        foreseen = float(found[5] + found[6])
        if 1 <= position <= count <= pool < 1e15 and 1e-15 < chance <= 1 and abs(foreseen) < 1e100:
            return [position, count, pool, chance, foreseen]
    return np.nan


def inverse_chance_weights(draws: Draws, n_rows: int) -> Array:
    """Weights under which the labelled rows' mean estimates that of all `n_rows`.

    Each round gives an unbiased estimate of its own: earlier labels stand for themselves, and each
    of its rows for 1 / chance rows (Horvitz and Thompson). These are averaged by the rounds' sizes.
    Rows that were not drawn count as a first round with equal chances.
    """
    pool = np.where(draws.is_drawn, draws.pool_size, np.inf)
    ordered = np.sort(pool)  # a later round has a smaller pool
    n_later = np.searchsorted(ordered, pool)
    n_earlier = len(pool) - np.searchsorted(ordered, pool, "right")
    return np.asarray(draws.relative_weights * (1 - n_earlier / n_rows) + n_later / n_rows)


def residual_gains(gains: Array, weights: Array, draws: Draws) -> Array:
    """Each row's gain minus its control variate, so that their weighted mean varies less.

    The control is the foreseen gain: within each round, its weighted sum is zero in expectation.
    """
    shares = weights / weights.sum()
    control = np.nan_to_num(draws.foreseen) * draws.relative_weights / (weights + 1e-300)
    centred = (control - control @ shares) * shares
    slope = centred @ ((gains - gains @ shares) * shares) / (centred @ centred + 1e-300)
    return np.asarray(gains - np.clip(slope, 0, 1) * control)
