"""Check whether the labelled target rows can be told from the unlabelled ones.

Cross-validation estimates the error only on rows like the labelled ones. If those are whole
patients, the first weeks or one site, it shows little about the rest.

Each test gives a log Bayes factor against "the labelled rows are a random sample". Under that
hypothesis a Bayes factor has a mean of about one at most. So by Markov's inequality, a threshold of
ODDS times the number of tests gives a false alarm in at most about one fit in ODDS.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import betaln, logsumexp, rel_entr

from kccadaml.core.arrays import Array, Matrix, as_dense
from kccadaml.core.groups import group_codes
from kccadaml.io.table import normalise_text
from kccadaml.kernels.kernel import column_deviations, squared_norms

ENTITIES, TIME, VALUES, NEIGHBOURS, LABELS = "entities", "time", "values", "neighbours", "labels"
ODDS = 100
MIN_INFORMATION = 0.1  # log Bayes factor per row, so that tiny differences do not count
MIN_ROWS = 5  # labelled, and unlabelled
CONCENTRATIONS = (0.01, 0.5, 3.0)  # of the prior on each value's share of labelled rows
QUANTILE_BINS = (2, 5, 20)
# A time or an entity is named as the cause if it has this share of the highest score.
TIME_SHARE, ENTITY_SHARE = 0.5, 0.8
NEIGHBOUR_ROWS = 1000  # of each side
_TIME_NAME = re.compile(
    r"(^|[\W_])(date|time|timestamp|datetime|day|week|month|quarter|year|period"
    r"|t|step|tick|cycle|epoch)s?($|[\W_\d])"
)

Finding = dict[str, str | None]


@dataclass(frozen=True)
class RowsToCheck:
    """Labelled and unlabelled target rows, in an order that depends on their content alone."""

    labelled: Array
    X: Matrix
    numbers: Mapping[str, Array]
    dates: Mapping[str, Array]
    categories: Mapping[str, Array]  # -1 where empty

    @property
    def smaller_side(self) -> int:
        return int(min(self.labelled.sum(), (~self.labelled).sum()))

    @property
    def times(self) -> dict[str, Array]:
        """The dates, and the numbers that are named as times are."""
        named = {name: x for name, x in self.numbers.items() if is_time_name(name)}
        return {**named, **self.dates}


def find_differences(rows: RowsToCheck) -> list[Finding]:
    """Each finding's `kind` and `column`. A random sample gets none."""
    labelled = rows.labelled
    if rows.smaller_side < MIN_ROWS:
        return []
    numeric = {**rows.numbers, **rows.dates}
    by_range = {name: _by_range(values, labelled) for name, values in numeric.items()}
    by_value = {name: _by_value(values, labelled) for name, values in numeric.items()} | {
        name: _by_value(codes[codes >= 0], labelled[codes >= 0])
        for name, codes in rows.categories.items()
    }
    scores = [*by_range.values(), *by_value.values()]
    needed = _log_factor_needed(len(scores), rows.smaller_side)
    if (best := max(scores, default=0)) < needed:
        clustered = _by_neighbours(rows.X, labelled) > np.log(ODDS)
        return [{"kind": NEIGHBOURS, "column": None}] if clustered else []

    def leading(found: Mapping[str, float], share: float) -> list[str]:
        names = sorted(found, key=lambda name: -found[name])
        return [name for name in names if found[name] >= max(needed, share * best)]

    times = [name for name in leading(by_range, TIME_SHARE) if name in rows.times]
    # A patient's weight identifies the patient too, but the id is the column to name.
    entities = sorted(leading(by_value, ENTITY_SHARE), key=lambda name: name in numeric)
    entities = [
        name for name in entities if name not in times and by_value[name] > by_range.get(name, 0)
    ]
    findings = [(TIME, name) for name in times[:1]] + [(ENTITIES, name) for name in entities[:1]]
    findings = findings or [(VALUES, leading(by_range, 0)[0])]
    return [{"kind": kind, "column": name} for kind, name in findings]


def find_early_labels(rows: RowsToCheck, groups: Array) -> list[Finding]:
    """Whether, within each entity, the labelled rows are from one stretch of a time column."""
    codes, scores = group_codes(groups, len(groups)), {}
    sizes = np.bincount(codes)
    for name, values in rows.times.items():
        ties = np.random.default_rng(0).random(len(codes))
        places = np.argsort(np.lexsort((ties, values, codes))) - (np.cumsum(sizes) - sizes)[codes]
        # With a random fraction, places are uniform in entities of every size.
        scores[name] = _by_range((places + ties[::-1]) / sizes[codes], rows.labelled)
    found = [
        name
        for name in scores
        if scores[name] >= _log_factor_needed(len(scores), rows.smaller_side)
    ]
    return [{"kind": TIME, "column": name} for name in found[:1]]


def is_one_stretch(values: Array, labelled: Array) -> bool:
    """Whether the labelled rows clearly keep to a part of these values' range."""
    return _by_range(values, labelled) >= _log_factor_needed(
        1, min(labelled.sum(), (~labelled).sum())
    )


def _log_factor_needed(n_tests: int, smaller_side: int) -> float:
    return max(float(np.log(ODDS * (n_tests + 1))), MIN_INFORMATION * smaller_side)


def is_time_name(header: str) -> bool:
    return bool(_TIME_NAME.search(normalise_text(header)))


def _by_value(values: Array, labelled: Array) -> float:
    """A beta-binomial share of labelled rows for each value, against one share for all."""
    labelled, values = labelled[~np.isnan(values)], values[~np.isnan(values)]
    if labelled.all() or not labelled.any():
        return 0.0
    share, codes = labelled.mean(), np.unique(values, return_inverse=True)[1]
    hits, misses = np.bincount(codes, labelled), np.bincount(codes, ~labelled)
    repeated = hits + misses > 1  # a value that occurs once scores nothing
    hits, misses = hits[repeated], misses[repeated]
    size = np.array(CONCENTRATIONS)[:, None] / min(share, 1 - share)
    a, b = size * share, size * (1 - share)
    apart = (betaln(a + hits, b + misses) - betaln(a, b)).sum(axis=1)
    together = hits.sum() * np.log(share) + misses.sum() * np.log(1 - share)
    return float(logsumexp(apart, b=1 / len(apart)) - together)


def _by_range(values: Array, labelled: Array) -> float:
    """The same for quantile bins, in which values need not repeat."""
    labelled, values = labelled[~np.isnan(values)], values[~np.isnan(values)]
    ranks = np.searchsorted(np.sort(values), values)
    scores = [_by_value(ranks * bins // max(1, len(ranks)), labelled) for bins in QUANTILE_BINS]
    return float(logsumexp(scores, b=1 / len(scores)))


def _by_neighbours(X: Matrix, labelled: Array) -> float:
    """Whether the nearest neighbours of the rarer side's rows are on that side too often.

    This finds entities that no column names. Neighbours are often each other's, so the
    log-likelihood ratio is halved.
    """
    rarer = labelled if labelled.mean() < 0.5 else ~labelled
    rarer_rows = np.flatnonzero(rarer)[:NEIGHBOUR_ROWS]
    X = X[np.r_[rarer_rows, np.flatnonzero(~rarer)[: 3 * NEIGHBOUR_ROWS]]]
    if not sparse.issparse(X):
        deviations = column_deviations(X)
        X = (X - X.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
    distances = squared_norms(X) - 2 * as_dense(X[: len(rarer_rows)] @ X.T)
    distances += 1e-9 * np.random.default_rng(0).random(distances.shape)  # breaks ties fairly
    np.fill_diagonal(distances, np.inf)
    # A row that is nearest to many rows counts once.
    neighbours = np.unique(distances.argmin(axis=1))
    found, chance = np.mean(neighbours < len(rarer_rows)), (len(rarer_rows) - 1) / (X.shape[0] - 1)
    information = float(rel_entr([found, 1 - found], [chance, 1 - chance]).sum())
    is_clear = found > chance and information > MIN_INFORMATION
    return information * len(neighbours) / 2 if is_clear else 0.0
