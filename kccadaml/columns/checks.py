"""Warn of columns that would mislead: at the fit, and when later rows are unlike the fitted."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from kccadaml.arrays import Array
from kccadaml.columns.column import Column
from kccadaml.errors import option

NEARLY_NONE = 0.05  # of the rows
MIN_ROWS = 20  # to say anything of a column
BINS = 8
# Later rows are unlike a domain if this share would have to change bins, beyond chance.
UNLIKE = 0.4
FAR = 2  # spans beyond all fitted values

log = logging.getLogger(__name__)


def fault_in_target(column: Column, signal: Array, y: Array) -> str | None:
    """Why a column cannot serve the target's unlabelled rows, if it cannot."""
    filled, labelled = ~np.isnan(signal), ~np.isnan(y)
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
            "Column %r is filled only where the label is, so it would flatter the expected error "
            "and fail on the other rows. It is not used.",
            column.name,
        )
        return "filled only where the label is"
    return None


def note_faults(
    column: Column, source: Array, target: Array, source_y: Array, classes: bool
) -> None:
    """From the column's signal in each domain."""
    if _gives_away(column, source, source_y, classes):
        log.warning(
            "Column %r alone gives the source's label away. If it is not known at the time of "
            "prediction, leave it out with %s.",
            *(column.name, option("ignore")),
        )
    for name, own, other in (("source", source, target), ("target", target, source)):
        filled, others = own[~np.isnan(own)], other[~np.isnan(other)]
        if min(len(own), len(others)) < MIN_ROWS or not len(filled):
            continue
        if len(filled) < NEARLY_NONE * len(own) and len(others) > len(other) / 2:
            log.warning("Column %r is nearly empty in the %s, but not in both.", column.name, name)
        constant = len(filled) == len(own) and np.ptp(filled) == 0 and not column.unit_length
        if constant and np.ptp(others) > 0 and np.mean(others != filled[0]) > NEARLY_NONE:
            log.warning("Column %r is constant in the %s, but not in both.", column.name, name)


def _gives_away(column: Column, signal: Array, y: Array, classes: bool) -> bool:
    known = ~np.isnan(signal)
    if column.unit_length or known.sum() < max(2 * MIN_ROWS, len(y) / 2):
        return False
    order = np.lexsort((y[known], signal[known]))
    signal, y = signal[known][order], y[known][order]
    if np.ptp(signal) == 0 or np.ptp(y) == 0:
        return False
    if not classes:
        steps = np.diff(y)
        return bool(column.continuous and np.ptp(y) > 0.9 * np.abs(steps).sum())
    changes = np.count_nonzero(np.diff(y))
    counts, values = np.bincount(y.astype(int)), 1 + np.count_nonzero(np.diff(signal))
    mixed = np.count_nonzero((np.diff(signal) == 0) & (np.diff(y) != 0))
    few_runs = changes < np.count_nonzero(counts) or values < (len(y) - counts.max()) / 10
    return bool(few_runs and not mixed)


@dataclass(frozen=True)
class ColumnProfile:
    """How one column's signal fell into bins in each fitted domain. The last bin is for gaps."""

    edges: Array
    shares: Array  # (domains, bins)
    far: Array  # the bounds of all that is plausible

    @classmethod
    def fit(cls, column: Column, domains: Sequence[Array]) -> Self:
        values = np.concatenate(domains)
        values = values[~np.isnan(values)]
        edges, far = np.zeros(1), np.array([-np.inf, np.inf])
        if column.continuous and len(values):
            cuts = np.quantile(values, np.linspace(0, 1, BINS + 1), method="lower")
            edges = np.unique(np.r_[cuts[:-1], np.nextafter(cuts[-1], np.inf)])
            low, high = np.clip(cuts[[0, -1]], -1e300, 1e300)
            far = np.array([low - FAR * (high - low), high + FAR * (high - low)])
        return cls(edges, np.array([_counts(edges, own) / len(own) for own in domains]), far)


def _counts(edges: Array, signal: Array) -> Array:
    bins = np.where(np.isnan(signal), len(edges) + 1, np.searchsorted(edges, signal, "right"))
    return np.bincount(bins, minlength=len(edges) + 2)


@dataclass
class DriftMonitor:
    """Tallies later rows, block by block, against what was usual."""

    profiles: Sequence[ColumnProfile]
    tallies: list[Array] = field(default_factory=list)  # each bin's rows, then the far ones

    def add(self, signals: Sequence[Array]) -> None:
        self.merge(
            [
                np.r_[
                    _counts(own.edges, signal),
                    np.sum((signal < own.far[0]) | (signal > own.far[1])),
                ]
                for own, signal in zip(self.profiles, signals, strict=True)
            ]
        )

    def merge(self, tallies: list[Array]) -> None:
        self.tallies = [a + b for a, b in zip(tallies, self.tallies, strict=False)] or tallies

    def note(self, name: str, columns: Sequence[Column]) -> None:
        for column, usual, tally in zip(columns, self.profiles, self.tallies, strict=False):
            rows = tally[:-1].sum()
            shares, chance = tally[:-1] / rows, np.sqrt(len(usual.edges) / rows) / 2
            unlike = np.abs(shares - usual.shares).sum(axis=1).min() / 2 > UNLIKE + chance
            if tally[-1] > NEARLY_NONE * rows:
                fault = "has values far beyond those that the model was fitted on. Another unit?"
            elif unlike and shares[-1] > UNLIKE:
                fault = "is empty far more often than when the model was fitted."
            elif unlike and column.continuous:
                fault = "is spread unlike the rows that the model was fitted on. Another unit?"
            elif unlike and shares[0] > UNLIKE:
                fault = "mostly has values or terms that the model does not know."
            else:
                continue
            log.warning("%s, column %r %s Predictions may be poor.", name, column.name, fault)
