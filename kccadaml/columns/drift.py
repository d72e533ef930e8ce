"""Compare later rows with those of the fit, column by column: drift, and columns that are broken.

Every check works on a column's `Encoded.summary`, which has one number for each cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kccadaml.core.arrays import Array, bin_numbers

BINS = 8
# Later rows have drifted if their histogram is this far from every fitted domain's, beyond chance.
MAX_TOTAL_VARIATION = 0.4
FAR = 2  # times the fitted values' range beyond it, for a value to be implausible
FEW, MANY, MOST, ALL = 0.05, 0.25, 0.5, 0.99  # shares of the rows
USUALLY_EMPTY = 0.15  # of the target's rows, for the fit to have learned such rows; and of a batch
MIN_BATCH_ROWS = 5  # fewer may be odd records
MIN_SHAPE_ROWS = 30  # for values within the fitted range to show another unit, or a stuck feed
STUCK_CHANCE = 0.001
# Another unit is at least this factor away. Within the fitted range, some rows may just be small
# ones, so only a power of ten counts there.
LEAST_UNIT_FACTOR = 1.9
_FACTORS = 20 ** np.linspace(-1, 1, 141)
_TIME_FACTORS, _CALENDAR_FACTORS = (24, 60, 3600), (7, 12)


@dataclass(frozen=True)
class ColumnProfile:
    """A histogram of one column in each fitted domain. The last bin counts missing values."""

    edges: Array
    shares: Array  # (domains, bins)
    plausible: Array  # the lowest and highest plausible value
    level_shares: Array | None = None  # of a category in the target; earlier files have none
    odd_sites: Array | None = None  # those whose own cells are unlike the target's, by their levels

    @classmethod
    def fit(cls, domains: Sequence[Array], continuous: bool, n_levels: int = 0) -> Self:
        """`domains` has the source's summary and then the target's. Either may have no rows."""
        domains, values = list(filter(len, domains)), np.concatenate(domains)
        values = values[~np.isnan(values)]
        edges, plausible = np.zeros(1), np.array([-np.inf, np.inf])
        if continuous and len(values):
            cuts = np.quantile(values, np.linspace(0, 1, BINS + 1), method="lower")
            edges = np.unique(np.r_[cuts[:-1], np.nextafter(cuts[-1], np.inf)])
            low, high = np.clip(cuts[[0, -1]], -1e300, 1e300)
            plausible = np.array([low - FAR * (high - low), high + FAR * (high - low)])
        shares = np.array([_shares(edges, domain) for domain in domains])
        return cls(edges, shares, plausible, _by_level(n_levels, domains[-1]) if n_levels else None)

    def by_site(self, summary: Array, sites: Array) -> Self:
        """With `odd_sites`, from the fitted cells and the site column's summary."""
        order, odd = np.argsort(sites), []
        for rows in np.split(order, np.flatnonzero(np.diff(sites[order])) + 1):
            own = summary[rows]
            is_odd = self.has_moved(own) or self.emptiness(own) or self.stuck_value(own) is not None
            odd += [sites[rows[0]]] * bool(is_odd and sites[rows[0]] >= 0)
        return replace(self, odd_sites=np.array(odd, np.int64))

    @property
    def is_continuous(self) -> bool:
        return len(self.edges) > 1

    def drift(self, summary: Array) -> str | None:
        """How later cells differ from the fitted ones, if they clearly do."""
        if np.mean(self._is_implausible(summary)) > FEW:
            return "has values far beyond those that the model was fitted on"
        if not self.has_moved(summary, MAX_TOTAL_VARIATION):
            return None
        shares = _shares(self.edges, summary)
        if shares[-1] > MAX_TOTAL_VARIATION:
            return "is empty far more often than when the model was fitted"
        if self.is_continuous:
            return "is spread unlike the rows that the model was fitted on"
        if shares[0] > MAX_TOTAL_VARIATION:
            return "mostly has values or terms that the model does not know"
        return None

    def _finest_shares(self, summary: Array | None = None) -> Array:
        """Of these cells, or else of the target's. The last is that of the empty ones."""
        if self.level_shares is None:
            return self.shares[-1] if summary is None else _shares(self.edges, summary)
        n_levels = len(self.level_shares) - 2
        return self.level_shares if summary is None else _by_level(n_levels, summary)

    def share_like(self, value: float, summary: Array | None = None) -> float:
        """The share of those that are in this value's bin."""
        return float(self._finest_shares(np.array([value])) @ self._finest_shares(summary))

    def distance_from_target(self, summary: Array) -> tuple[float, float]:
        """The total variation, and how large chance would make it."""
        found, fitted = self._finest_shares(summary), self._finest_shares()
        chance = np.sqrt((found + fitted) / 2 / len(summary)).sum() / 2
        return float(np.abs(found - fitted).sum() / 2), float(chance)

    def movement(self, summary: Array, levels: Sequence[str]) -> str:
        """How cells that have drifted differ from the target's."""
        found, fitted = self._finest_shares(summary), self._finest_shares()
        most = int(np.abs(found - fitted).argmax())
        if most == len(found) - 1 or not self.is_continuous:
            known = [f"is {level!r}" for level in levels] if self.level_shares is not None else []
            names = ["has an unknown value", *(known or ["has a known value"])]
            what = "is empty" if most == len(found) - 1 else names[most]
            return f"{what} on {found[most]:.0%} of the rows, against {fitted[most]:.0%} at the fit"
        gaps = np.cumsum(fitted - found)[:-2]
        if abs(gaps.sum()) < np.abs(gaps).sum() / 2:
            return "is spread otherwise than at the fit"
        return f"is {'higher' if gaps.sum() > 0 else 'lower'} than at the fit"

    def stuck_value(self, summary: Array) -> float | None:
        """The one value of nearly all cells, if chance cannot explain that."""
        value = np.sort(summary)[len(summary) // 2]
        if len(summary) < MIN_SHAPE_ROWS or np.mean(summary == value) < ALL:
            return None
        # A bin may hold many values, so its share is only a bound.
        share = min(self.share_like(value), 1 - 1 / (2 * BINS))
        return float(value) if share ** len(summary) < STUCK_CHANCE else None

    def emptiness(self, summary: Array) -> str | None:
        """How often a batch's cells are empty, if that is far more often than the target's were."""
        if not self._excess(summary)[-1] > USUALLY_EMPTY > self.shares[-1, -1]:
            return None
        share = np.isnan(summary).mean()
        return "is empty" if share == 1 else f"is empty on {share:.0%} of the rows"

    def _excess(self, summary: Array) -> Array:
        """Each bin's share of a batch, beyond the fitted share and chance."""
        shares = _shares(self.edges, summary)
        # A batch may well mix the domains, but one that is wholly unlike the target is broken.
        fitted = np.where(shares > ALL, self.shares[-1], self.shares.max(axis=0))
        return np.asarray(shares - fitted - 2 / len(summary))

    def fault(self, summary: Array, expects_new_values: bool, many_moved: bool) -> str | None:
        """What is wrong with a whole batch's filled cells, if anything.

        A time or an entity `expects_new_values`. If `many_moved`, the rows are of another
        population, whose values may well be a few times larger or smaller.
        """
        if not self.is_continuous:
            is_unknown = self._excess(summary)[0] > MOST and not expects_new_values
            return "has values that the model does not know" if is_unknown else None
        with np.errstate(over="ignore"):
            return self._number_fault(summary, expects_new_values, many_moved)

    def _number_fault(
        self, summary: Array, expects_new_values: bool, many_moved: bool
    ) -> str | None:
        values, (low, high) = summary[~np.isnan(summary)], self.edges[[0, -1]]
        if len(values) < MIN_BATCH_ROWS:
            return None
        if not values.any():
            return None if 0 in self.edges else "is zero throughout"
        was = f"where the fit had {low:.6g} to {high:.6g}"
        if codes := self._unknown_codes(values):
            return f"is {codes[0]:.6g} on many rows, {was}"
        if low <= 0 < high:  # zeros are the same in any unit
            values = values[values != 0]
        is_time = expects_new_values
        # One that moved on from the source to the target, as a counter does, may go on doing so.
        expects_new_values |= np.abs(self.shares[0] - self.shares[-1]).sum() / 2 > ALL - 1 / BINS
        outside = 0 if expects_new_values else np.mean((values < low) | (values >= high))
        far = values[self._is_implausible(values)]
        if outside and len(far) >= max(MIN_BATCH_ROWS, MANY * len(values)):
            return f"has values such as {np.sort(far)[len(far) // 2]:.6g}, {was}"
        stands_out = self.has_moved(summary) and len(values) >= MIN_SHAPE_ROWS
        stands_out |= bool(outside > MOST and len(values) > BINS)
        stands_out &= bool(np.ptp(values))
        if stands_out and self._fits_in_another_unit(summary, float(outside), many_moved, is_time):
            return f"seems to be in another unit: it is typically {np.median(values):.6g}, {was}"
        return None

    def _unknown_codes(self, values: Array) -> list[float]:
        """Common values that no drift would give: one of another sign, or a flag's third."""
        (low, high), (distinct, counts) = self.edges[[0, -1]], np.unique(values, return_counts=True)
        # A column that has only sunk, as a temperature may, has no high values left.
        has_sunk = len(distinct) > 1 and distinct[-1] < self.edges[(len(self.edges) - 1) // 2]
        is_code = (distinct <= 0) & (distinct < low) & (low >= 0) & (not has_sunk)
        if set(self.edges[:-1]) <= {0, 1} and np.isclose(high, 1):
            is_code |= distinct == 2
        return list(distinct[is_code & (counts >= max(MIN_BATCH_ROWS, MANY * len(values)))])

    def _fits_in_another_unit(
        self, summary: Array, outside: float, many_moved: bool, is_time: bool
    ) -> bool:
        """Drift moves a column. Another unit scales its level and its spread alike."""
        is_large = np.abs(np.log(_FACTORS)) > np.log(LEAST_UNIT_FACTOR)
        others = [summary * 10.0**power for power in range(-9, 10) if abs(power) > int(many_moved)]
        factors = *_TIME_FACTORS, *(_CALENDAR_FACTORS if is_time and not many_moved else ())
        others += [-summary, *(summary * factor**sign for factor in factors for sign in (1, -1))]
        if outside > (MOST if many_moved else 1 - ALL):  # the share beyond the fitted range
            others += [summary * factor for factor in _FACTORS[is_large]]
            others += [summary * 1.8 + 32, (summary - 32) / 1.8]  # temperatures
        as_drift = min(self._distance(summary * factor) for factor in _FACTORS[~is_large])
        allowed = FEW + min(self._chance(summary), MANY)
        return min(map(self._distance, others)) < min(allowed, as_drift)

    def has_moved(self, summary: Array, total_variation: float = MANY) -> bool:
        return self._distance(summary) > total_variation + self._chance(summary)

    def _is_implausible(self, values: Array) -> Array:
        return np.asarray((values < self.plausible[0]) | (values > self.plausible[1]))

    def _distance(self, summary: Array) -> float:
        """The total variation to the nearest fitted domain."""
        return float(np.abs(_shares(self.edges, summary) - self.shares).sum(axis=1).min() / 2)

    def _chance(self, summary: Array) -> float:
        return float(np.sqrt(len(self.edges) / len(summary)) / 2)


def _shares(edges: Array, summary: Array) -> Array:
    bins = np.where(np.isnan(summary), len(edges) + 1, bin_numbers(edges, summary))
    return np.bincount(bins, minlength=len(edges) + 2) / len(summary)


def _by_level(n_levels: int, summary: Array) -> Array:
    """The shares of unknown values, of each level, and of empty cells."""
    bins = np.nan_to_num(summary, nan=n_levels).astype(int) + 1
    return np.bincount(bins, minlength=n_levels + 2) / len(summary)
