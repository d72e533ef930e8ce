"""Warn of misleading columns at the fit, and of drift when later rows are predicted.

Every check works on a column's `Encoded.summary`, which has one number for each cell.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from kccadaml.arrays import Array, bin_numbers
from kccadaml.columns.column import Column
from kccadaml.errors import option

NEARLY_NONE = 0.05  # of the rows
MIN_ROWS = 20  # for a warning about a column
BINS = 8
# Later rows have drifted if their histogram is this far from every fitted domain's, beyond chance.
MAX_TOTAL_VARIATION = 0.4
FAR = 2  # times the fitted values' range beyond it, for a value to be implausible

log = logging.getLogger(__name__)


def reason_to_drop(column: Column, summary: Array, y: Array) -> str | None:
    """Why a column cannot serve the target's unlabelled rows, if it cannot."""
    filled, labelled = ~np.isnan(summary), ~np.isnan(y)
    if not filled.any():
        log.warning("Column %r is empty in the target, so it is not used.", column.name)
        return "empty in the target"
    if (
        labelled.sum() > 2
        and np.sum(~labelled) >= MIN_ROWS
        and filled[labelled].mean() > 0.8
        and filled[~labelled].mean() < NEARLY_NONE / 2
    ):
        log.warning(
            "Column %r is filled only where the label is, so it would make the expected error "
            "too low, and fail on the other rows. It is not used.",
            column.name,
        )
        return "filled only where the label is"
    return None


def warn_of_faults(
    column: Column, source: Array, target: Array, source_y: Array, for_classes: bool
) -> None:
    """Warn if a column leaks the label, or is empty or constant in only one domain."""
    if _leaks_label(column, source, source_y, for_classes):
        log.warning(
            "Column %r alone gives the source's label away. If it is not known at the time of "
            "prediction, leave it out with %s.",
            *(column.name, option("ignore")),
        )
    for name, values, other in (("source", source, target), ("target", target, source)):
        filled, others = values[~np.isnan(values)], other[~np.isnan(other)]
        if min(len(values), len(others)) < MIN_ROWS or not len(filled):
            continue
        if len(filled) < NEARLY_NONE * len(values) and len(others) > len(other) / 2:
            log.warning("Column %r is nearly empty in the %s, but not in both.", column.name, name)
        constant = len(filled) == len(values) and np.ptp(filled) == 0 and not column.is_unit_vector
        if constant and np.ptp(others) > 0 and np.mean(others != filled[0]) > NEARLY_NONE:
            log.warning("Column %r is constant in the %s, but not in both.", column.name, name)


def _leaks_label(column: Column, summary: Array, y: Array, for_classes: bool) -> bool:
    """Whether the label is nearly a monotone function of the column, or a lookup of it."""
    known = ~np.isnan(summary)
    if column.is_unit_vector or known.sum() < max(2 * MIN_ROWS, len(y) / 2):
        return False
    order = np.lexsort((y[known], summary[known]))
    summary, y = summary[known][order], y[known][order]
    if np.ptp(summary) == 0 or np.ptp(y) == 0:
        return False
    if not for_classes:
        steps = np.diff(y)
        return bool(column.continuous and np.ptp(y) > 0.9 * np.abs(steps).sum())
    changes = np.count_nonzero(np.diff(y))
    counts, values = np.bincount(y.astype(int)), 1 + np.count_nonzero(np.diff(summary))
    mixed = np.count_nonzero((np.diff(summary) == 0) & (np.diff(y) != 0))
    few_runs = changes < np.count_nonzero(counts) or values < (len(y) - counts.max()) / 10
    return bool(few_runs and not mixed)


@dataclass(frozen=True)
class ColumnProfile:
    """A histogram of one column in each fitted domain. The last bin counts missing values."""

    edges: Array
    shares: Array  # (domains, bins)
    plausible: Array  # the lowest and highest plausible value

    @classmethod
    def fit(cls, column: Column, domains: Sequence[Array]) -> Self:
        values = np.concatenate(domains)
        values = values[~np.isnan(values)]
        edges, plausible = np.zeros(1), np.array([-np.inf, np.inf])
        if column.continuous and len(values):
            cuts = np.quantile(values, np.linspace(0, 1, BINS + 1), method="lower")
            edges = np.unique(np.r_[cuts[:-1], np.nextafter(cuts[-1], np.inf)])
            low, high = np.clip(cuts[[0, -1]], -1e300, 1e300)
            plausible = np.array([low - FAR * (high - low), high + FAR * (high - low)])
        return cls(
            edges, np.array([_counts(edges, domain) / len(domain) for domain in domains]), plausible
        )


def _counts(edges: Array, summary: Array) -> Array:
    bins = np.where(np.isnan(summary), len(edges) + 1, bin_numbers(edges, summary))
    return np.bincount(bins, minlength=len(edges) + 2)


@dataclass
class DriftMonitor:
    """Counts later rows into the profiles' bins, block by block, and warns of drift."""

    profiles: Sequence[ColumnProfile]
    counts: list[Array] = field(default_factory=list)  # each bin's rows, then the implausible rows

    def add(self, summaries: Sequence[Array]) -> None:
        self.merge(
            [
                np.r_[
                    _counts(profile.edges, summary),
                    np.sum((summary < profile.plausible[0]) | (summary > profile.plausible[1])),
                ]
                for profile, summary in zip(self.profiles, summaries, strict=True)
            ]
        )

    def merge(self, counts: list[Array]) -> None:
        self.counts = list(map(np.add, counts, self.counts)) if self.counts else counts

    def warn(self, name: str, columns: Sequence[Column]) -> None:
        for column, profile, bin_counts in zip(columns, self.profiles, self.counts, strict=False):
            rows = bin_counts[:-1].sum()
            shares, chance = bin_counts[:-1] / rows, np.sqrt(len(profile.edges) / rows) / 2
            total_variation = np.abs(shares - profile.shares).sum(axis=1).min() / 2
            has_drifted = total_variation > MAX_TOTAL_VARIATION + chance
            if bin_counts[-1] > NEARLY_NONE * rows:
                fault = "has values far beyond those that the model was fitted on. Another unit?"
            elif has_drifted and shares[-1] > MAX_TOTAL_VARIATION:
                fault = "is empty far more often than when the model was fitted."
            elif has_drifted and column.continuous:
                fault = "is spread unlike the rows that the model was fitted on. Another unit?"
            elif has_drifted and shares[0] > MAX_TOTAL_VARIATION:
                fault = "mostly has values or terms that the model does not know."
            else:
                continue
            log.warning("%s, column %r %s Predictions may be poor.", name, column.name, fault)
