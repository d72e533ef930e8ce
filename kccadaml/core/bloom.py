"""Bloom filters of rows' keys, so full that one match shows nothing, and only many do.

A row has a key in each of three grids. A filter is packed bits, (grids, bytes). Model files store
filters, so a key's slot must not change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, bdtrc, ndtri

from kccadaml.core.arrays import Array

N_GRIDS = 3
MIXERS = np.array([[0x9E3779B1], [0x85EBCA77], [0xC2B2AE3D]], np.uint32)  # one for each grid
SLOTS_PER_KEY = 4.5  # so a new key matches 1 time in 5, and a new row in every grid 1 time in 125
SIGNIFICANCE = 0.001
ALLOWANCE = 1.5  # times the chance of a repeat, since it is estimated, and later rows may differ
MAX_MISSED_SHARE = 0.05  # of the rows that pass for new


def make_filter(keys: Array) -> Array:
    """From 32-bit keys, (grids, rows)."""
    n_bytes = math.ceil(SLOTS_PER_KEY * max(1, len(np.unique(keys[0]))) / 8)
    bits = np.zeros((N_GRIDS, 8 * n_bytes), bool)
    np.put_along_axis(bits, _slots(keys, 8 * n_bytes), True, axis=1)
    return np.packbits(bits, axis=1)


def count_matches(filters: Sequence[Array], keys: Array) -> Array:
    """For each row, the most grids in which one filter has its key."""
    most = np.zeros(keys.shape[1], int)
    for packed in filters:
        slots = _slots(keys, 8 * packed.shape[1])
        bits = np.take_along_axis(packed, slots // 8, axis=1) >> (7 - slots % 8) & 1
        most = np.maximum(most, bits.sum(axis=0))
    return most


def _slots(keys: Array, n_slots: int) -> Array:
    return np.asarray((keys * MIXERS).astype(np.int64) * n_slots >> 32)


def exceeds_chance(n_matches: int, n_rows: int, chance: float, n_tests: int = 1) -> bool:
    likeliest = min(1.0, ALLOWANCE * chance)
    return n_matches > 0 and bool(bdtrc(n_matches - 1, n_rows, likeliest) < SIGNIFICANCE / n_tests)


@dataclass(frozen=True)
class ChanceMatches:
    """How rows that a model has never seen match its filters, by chance."""

    at_most: Array  # the chances of at most 0, 1, 2 and 3 matches, for a row with a new key
    repeat_chance: float

    @classmethod
    def of(cls, filters: Sequence[Array], repeat_chance: float) -> "ChanceMatches":
        shares = [np.bitwise_count(packed).mean() / 8 for packed in filters]
        return cls(bdtr(np.arange(N_GRIDS + 1), N_GRIDS, np.c_[shares]).prod(0), repeat_chance)

    def combined_with(self, other: "ChanceMatches") -> "ChanceMatches":
        """For the greater of two models' matches."""
        return ChanceMatches(self.at_most * other.at_most, self.repeat_chance + other.repeat_chance)

    def most_matches(self, n_by_matches: Array) -> int:
        """The most grids in which a row may match, and still count as new.

        `n_by_matches` counts the rows that match in 0, 1, 2 and 3 grids. An exact copy of a
        training row matches in every grid, and a rounded one may in fewer.
        """
        if self._shows_rounded_copies(n_by_matches[:-1]):
            _, twice, thrice = self._excess(n_by_matches)
            return int(twice**2 / (3 * (thrice + 1)) <= _tolerated(n_by_matches[0]))
        chance = self.repeat_chance + (1 - self.at_most[-2]) / ALLOWANCE
        return N_GRIDS - exceeds_chance(int(n_by_matches[-1]), int(n_by_matches.sum()), chance)

    def misses_copies(self, n_by_matches: Array) -> bool:
        """Whether rounding hides training rows even among those that match in no grid."""
        once, twice, _ = self._excess(n_by_matches)
        hidden = once**2 / (3 * (twice + 1))
        # This refuses a file, so a job that runs every day must not meet it by chance.
        is_sure = self._shows_rounded_copies(n_by_matches[:-1], SIGNIFICANCE**2)
        return (
            is_sure and not self.most_matches(n_by_matches) and hidden > _tolerated(n_by_matches[0])
        )

    def _shows_rounded_copies(self, counts: Array, significance: float = SIGNIFICANCE) -> bool:
        """A z-test of the total matches of the rows that do not match in every grid."""
        chances = np.diff(self.at_most[:-1], prepend=0) / self.at_most[-2]
        matches, n_rows = np.arange(N_GRIDS), counts.sum()
        mean = chances @ matches
        excess = counts @ matches - n_rows * (mean + ALLOWANCE * self.repeat_chance) - 1
        return bool(
            excess > -ndtri(significance) * np.sqrt(n_rows * chances @ (matches - mean) ** 2)
        )

    def _excess(self, n_by_matches: Array) -> list[float]:
        """The rows with 1, 2 and 3 matches, beyond chance.

        A copy's matches are about binomial, so two of these counts show the one below them.
        """
        expected = n_by_matches[0] * np.diff(self.at_most) / self.at_most[0]
        return list(np.maximum(n_by_matches[1:] - expected, 0).tolist())


def _tolerated(n_new: float) -> float:
    return float(MAX_MISSED_SHARE * n_new + 1 / 2)
