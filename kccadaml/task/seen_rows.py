"""Recognise rows that a model has learned from, so that they never count as evidence for it.

Where rows take few values, many repeat one of the model's by chance, and that is no leak. So
matches count only if there are clearly more of them than chance would give.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from kccadaml.core.arrays import Array, Matrix, as_dense, evenly_spaced, row_blocks
from kccadaml.core.bloom import ChanceMatches, count_matches, exceeds_chance, make_filter
from kccadaml.core.hashing import salted_hashes
from kccadaml.core.problem import Role, is_column_feature
from kccadaml.kernels.kernel import column_deviations, squared_distances

MAX_TARGET_EXCESS = 5  # times the training rows' own repeats; a target with more is a copy itself
MIN_CONTROL_ROWS = 20
# A rounded copy is this much nearer to its original than to any other row (Lowe's ratio test).
NEAR_RATIO = 0.2
MAX_ROUNDING = 0.1  # standard deviations, in a typical feature
MAX_CONTROL_ROWS, MAX_PRODUCTS, MAX_EDITED_CELLS = 500, 2e9, 5e6  # these bound the time
SAMPLE_ROWS = 50_000  # for the spreads, and the chance of a repeat
# Keys are of a row's cells in grids, so that a copy with fewer digits has one of them too.
# A model takes the first spacing, in standard deviations, that leaves its rows apart; 0 is exact.
GRID_OFFSETS, GRID_SPACINGS = (1 / 6, 1 / 2, 5 / 6), (2**-4, 2**-6, 2**-10, 0)
MAX_GRID_CHANCE = 0.05
MIN_STEP, STEP_SAMPLE = 0.005, 2000  # standard deviations; and rows and features


def row_keys(X: Matrix, roles: Array) -> Array:
    """A 32-bit hash of each row's columns. Model files depend on this rule.

    Of a term or a vector only the signs count, since their last digits vary by machine.
    """
    features = np.flatnonzero(is_column_feature(roles))
    return (_hashes(X, roles, features) >> np.uint64(32)).astype(np.uint32)


def _hashes(X: Matrix, roles: Array, features: Array) -> Array:
    """Of these features. The hashes of two sets of features add up to that of both."""
    salts = np.cumprod(np.full(len(roles), 0xD1342543DE82EF95, np.uint64))[features]
    X, is_number = (
        X if len(features) == X.shape[1] else X[:, features],
        roles[features] == Role.NUMBER,
    )
    if sparse.issparse(X):
        X = sparse.csr_matrix(X, copy=True)
        X.data = np.where(is_number[X.indices], X.data, np.sign(X.data))
    elif not is_number.all():
        X = np.where(is_number, X, np.sign(X))
    return salted_hashes(X, salts)


def _is_among(keys: Array, sorted_keys: Array) -> Array:
    """As `np.isin`, which would sort the keys again."""
    return np.asarray(
        np.searchsorted(sorted_keys, keys) < np.searchsorted(sorted_keys, keys, "right")
    )


@dataclass(frozen=True)
class SeenRows:
    """What a model keeps of its training rows, to know them again."""

    filters: list[Array]  # of the fit and of each update since: packed bits, (grids, bytes)
    chance: float  # that a new row has the very key of one of them
    spacing: Array  # of the grids, for each feature

    @classmethod
    def of(cls, X: Matrix, roles: Array, learned: Array, copies: Array, unlabelled: Array) -> Self:
        """Each of the `learned` rows of X stands for that many `copies`."""
        seen = cls([], 0.0, np.zeros(len(roles)))
        if not len(learned):
            return seen
        deviations = column_deviations(X[evenly_spaced(X.shape[0], SAMPLE_ROWS)])
        deviations *= roles == Role.NUMBER
        steps = _steps(X, deviations)
        unlabelled = unlabelled[evenly_spaced(len(unlabelled), SAMPLE_ROWS)]
        for share in GRID_SPACINGS:
            seen = replace(seen, spacing=np.minimum(share * deviations, steps))
            keys = seen.keys_of(X, roles)
            distinct, position = np.unique(keys[:, learned], return_inverse=True)
            sizes = np.bincount(position.ravel(), np.tile(copies, len(keys)))
            own_rate = (copies @ (sizes[position] > 1).any(axis=0) + 0.5) / (copies.sum() + 1)
            matches = np.asarray(_is_among(keys[:, unlabelled], distinct).any(axis=0))
            if (chance := _chance(float(own_rate), matches)) < MAX_GRID_CHANCE:
                break
        return replace(seen, chance=chance).adding(keys[:, learned])

    @classmethod
    def of_all(cls, X: Matrix, roles: Array) -> Self:
        rows = np.arange(X.shape[0])
        return cls.of(X, roles, rows, np.ones(len(rows)), rows[:0])

    def adding(self, keys: Array) -> Self:
        """With a filter of these keys, (grids, rows)."""
        return replace(self, filters=[*self.filters, make_filter(keys)])

    def keys_of(self, X: Matrix, roles: Array) -> Array:
        """Each row's key in each grid, (grids, rows). Model files fix this rule."""
        keys = np.zeros((len(GRID_OFFSETS), X.shape[0]), np.uint32)
        width = X.nnz // max(1, X.shape[0]) + 1 if sparse.issparse(X) else X.shape[1]
        for rows in row_blocks(X.shape[0], width, elements=100_000):
            for number, offset in enumerate(GRID_OFFSETS):
                keys[number, rows] = row_keys(self._cells(X[rows], offset), roles) + number
        return keys

    def _cells(self, X: Matrix, offset: float) -> Matrix:
        values = X.data if sparse.issparse(X) else X
        spacing = self.spacing[X.indices if sparse.issparse(X) else slice(X.shape[1])]
        cells = np.where(spacing, np.floor(values / np.where(spacing, spacing, 1) + offset), values)
        return type(X)((cells, X.indices, X.indptr), X.shape) if sparse.issparse(X) else cells

    def matches(self, X: Matrix, roles: Array) -> Array:
        """For each row, in how many grids a filter has its key."""
        return count_matches(self.filters, self.keys_of(X, roles))

    @property
    def chance_matches(self) -> ChanceMatches:
        return ChanceMatches.of(self.filters, self.chance)


def _steps(X: Matrix, deviations: Array) -> Array:
    """Of the features that move in steps, as months of tenure do, and else infinite.

    No grid is coarser, since a row that is one step on is a later row, and no rounded copy.
    """
    steps, features = np.full(len(deviations), np.inf), np.flatnonzero(deviations)[:STEP_SAMPLE]
    sample = as_dense(X[evenly_spaced(X.shape[0], STEP_SAMPLE)][:, features])
    gaps = np.diff(np.sort(sample, axis=0), axis=0)
    steps[features] = gaps.min(axis=0, where=gaps > 0, initial=np.inf)
    return np.where(steps > MIN_STEP * deviations, steps, np.inf)


def _chance(own_rate: float, unlabelled_matches: Array) -> float:
    """From how often training rows repeat each other, and how often unlabelled rows repeat them."""
    if len(unlabelled_matches) < MIN_CONTROL_ROWS:
        return own_rate
    return min(_rate(unlabelled_matches), MAX_TARGET_EXCESS * own_rate)


def _rate(matches: Array) -> float:
    return float((matches.sum() + 0.5) / (len(matches) + 1))


def find_source_copies(
    X: Matrix, roles: Array, source: Array, labelled: Array, unlabelled: Array
) -> tuple[Array, Array]:
    """The source rows that are copies of labelled target rows, and those target rows.

    The arguments and the results are row numbers. Both results are empty if there is no leak.
    """
    if not (len(source) and len(labelled)):
        return source[:0], labelled[:0]
    # A column that the source lacks is zero there, and must not hide a copy.
    is_shared = is_column_feature(roles) & (np.asarray((X[source] != 0).sum(axis=0)).ravel() > 0)
    X = X if is_shared.all() else X[:, is_shared]
    keys = row_keys(X, roles[is_shared])
    distinct, firsts, counts = np.unique(keys[source], return_index=True, return_counts=True)
    n_products = float(len(distinct)) * (len(labelled) + MAX_CONTROL_ROWS) * max(20, X.shape[1])
    originals = X[source[firsts]] if n_products < MAX_PRODUCTS else None

    def matches(rows: Array, are_source: bool = False) -> Array:
        """Each row's index in `distinct`, or -1."""
        found = np.minimum(np.searchsorted(distinct, keys[rows]), len(distinct) - 1)
        is_exact = counts[found] > 1 if are_source else distinct[found] == keys[rows]
        near = _near_copies(X[rows], originals, found if are_source else None)
        return np.where(is_exact, found, near)

    def sample(rows: Array) -> Array:
        return rows[np.argsort(keys[rows])[evenly_spaced(len(rows), MAX_CONTROL_ROWS)]]

    found = matches(labelled)
    if n_found := int(np.count_nonzero(found >= 0)):
        chance = _chance(
            _rate(matches(sample(source), True) >= 0), matches(sample(unlabelled)) >= 0
        )
        if exceeds_chance(n_found, len(labelled), chance):
            return source[np.isin(keys[source], distinct[found[found >= 0]])], labelled[found >= 0]
    return source[:0], labelled[:0]


def find_edited_copies(
    X: Matrix,
    roles: Array,
    columns: Sequence[Array],
    source: Array,
    labelled: Array,
    unlabelled: Array,
) -> tuple[Array, Array]:
    """As `find_source_copies`, for copies that differ in one column, such as the batch's name.

    `columns` has each one's features. If unlabelled rows have such copies as often, those are
    earlier rows of the same entities, and no leak.
    """
    found = source[:0], labelled[:0]
    if len(unlabelled) < MIN_CONTROL_ROWS or X.shape[0] * len(columns) > MAX_EDITED_CELLS:
        return found
    columns = [own for own in columns if is_column_feature(roles[own]).all()]
    parts = [_hashes(X, roles, own) for own in columns if abs(X[:, own][source]).sum()]
    whole = np.sum(parts, axis=0, dtype=np.uint64)
    for keys in (whole - part for part in parts if len(parts) > 2):
        is_copy, by_chance = (np.isin(keys[rows], keys[source]) for rows in (labelled, unlabelled))
        is_leak = exceeds_chance(int(is_copy.sum()), len(labelled), _rate(by_chance), len(parts))
        if is_leak and is_copy.sum() > len(found[1]):
            found = source[np.isin(keys[source], keys[labelled])], labelled[is_copy]
    return found


def _near_copies(X: Matrix, originals: Matrix | None, own: Array | None) -> Array:
    """For each row, the original that it nearly equals, or -1. It may not match its `own`."""
    found = np.full(X.shape[0], -1)
    if originals is None or originals.shape[0] < MIN_CONTROL_ROWS:
        return found
    if not sparse.issparse(X):
        centre, deviations = originals.mean(axis=0), column_deviations(originals)
        X, originals = ((rows - centre) / (deviations + 1e-30) for rows in (X, originals))
    most = min(1, MAX_ROUNDING**2 * X.shape[1])
    for block in row_blocks(X.shape[0], originals.shape[0]):
        distances = squared_distances(X[block], originals)
        if own is not None:
            distances[np.arange(len(distances)), own[block]] = np.inf
        first, second = np.partition(distances, 1, axis=1)[:, :2].T
        found[block] = np.where(
            first < np.minimum(NEAR_RATIO**2 * second, most), distances.argmin(axis=1), -1
        )
    return found
