"""Split the labelled target rows into folds: at random, by entity, by time, or as the user states.

Each way gives every row's fold, or -1, and for every fold a mask of the rows that it may train on.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from kccadaml.core.arrays import Array, evenly_spaced, run_starts
from kccadaml.core.draws import Draws, inverse_chance_weights
from kccadaml.core.errors import InputError, option
from kccadaml.core.groups import design_effects, group_codes
from kccadaml.core.problem import Labels, Split
from kccadaml.task.ordering import OrderedRows

# A number of folds, or scikit-learn's pairs of training and test rows.
Folds: TypeAlias = int | Sequence[tuple[Array, Array]]
FoldsAndTraining: TypeAlias = tuple[Array, Array]

# Past this, more held-out rows cost time and hardly narrow the estimate.
MAX_HELD_OUT = 2000
# Copies of a labelled row are kept up to this many times their expected number.
PLAUSIBLE_COPIES = 3
FIRST_TRAINING_SHARE = 1 / 3  # of the labels in time order; these are never held out
TIME_BATCHES = 20  # neighbours in time are related, so uncertainty counts runs of rows


def make_split(
    ordered: OrderedRows,
    y: Array,
    weights: Array,
    training_only: Array,
    folds: Folds,
    raw_y: Array | None = None,
    draws: Draws | None = None,
) -> Split:
    """Arrays and the user's folds index the rows as they were given, not in the problem's order.

    `y` is for training and `raw_y`, which keeps its outliers, for the evidence. Rows in the mask
    `training_only` are no random sample, and are never held out.
    """
    layout, hashes = ordered.problem.layout, ordered.hashes[ordered.problem.layout.target]
    rows = np.flatnonzero(~np.isnan(y[ordered.target_order]))
    if ordered.groups is None and ordered.times is None:
        others = np.delete(hashes, rows)
        if layout.has_real_source:
            others = np.r_[ordered.hashes[layout.source], others]
        is_kept = _plausible_copies(hashes[rows], y[ordered.target_order[rows]], others)
        if draws:  # these are known to be different rows, however alike
            is_kept |= draws.is_drawn[ordered.target_order[rows]]
        rows = rows[is_kept]
    given = ordered.target_order[rows]
    groups = None if ordered.groups is None else ordered.groups[rows]
    is_random, values = ~training_only[given], layout.response.cast_labels(y[given])
    if not isinstance(folds, int):
        fold, training = _from_user_folds(folds, given, hashes[rows], groups, is_random)
        if ordered.times is not None:
            _require_forward(fold, training, ordered.times[rows])
    elif ordered.times is not None:
        fold, training = _by_time(folds, ordered.times[rows], groups, is_random)
    elif groups is not None:
        fold, training = by_entity(folds, groups, is_random)
    else:
        fold, training = _at_random(folds, values, hashes[rows], is_random)
    weights = weights[given] * len(rows) / (weights[given].sum() or 1)
    training_weights = weights
    if groups is not None:
        training_weights = weights / design_effects(groups, np.ones(len(rows)), layout.correlation)
    elif ordered.times is not None:
        ranks = np.argsort(np.argsort(ordered.times[rows], kind="stable"))
        groups = ranks * TIME_BATCHES // max(1, len(rows))
    unclipped = values if raw_y is None else layout.response.cast_labels(raw_y[given])
    draws = draws[given] if draws and draws.is_drawn[given][is_random].any() else None
    if draws:
        # Chances depend on the features alone, so training needs no correction, but a mean does.
        weights = weights.copy()
        weights[is_random] *= inverse_chance_weights(draws[is_random], layout.n_target)
    return Split(
        Labels(rows, values, training_weights, groups),
        fold,
        np.vstack([training, np.ones(len(rows), bool)]),
        Labels(rows, unclipped, weights, groups),
        draws=draws,
    )


def _distinct_rows(hashes: Array, is_random: Array) -> tuple[Array, Array, Array]:
    """Each distinct row's first copy, each row's distinct row, and those that may be held out."""
    _, first, distinct = np.unique(hashes, return_index=True, return_inverse=True)
    return (
        first,
        distinct,
        np.setdiff1d(np.arange(len(first)), distinct[~is_random])[:MAX_HELD_OUT],
    )


def _at_random(n_folds: int, y: Array, hashes: Array, is_random: Array) -> FoldsAndTraining:
    """Stratified. Identical rows stay together, or a held-out row would be scored by its copy."""
    first, distinct, eligible = _distinct_rows(hashes, is_random)
    fold = np.full(len(first), -1)
    if len(eligible) > 1:
        fold[eligible[np.argsort(y[first[eligible]], kind="stable")]] = (
            np.arange(len(eligible)) % n_folds
        )
    return fold[distinct], fold[distinct] != np.arange(fold.max(initial=-1) + 1)[:, None]


def by_entity(n_folds: int, groups: Array, is_random: Array) -> FoldsAndTraining:
    """No fold trains on any row of the entities that it holds out.

    They are not stratified: with few entities, that leaks the held-out labels' mean into
    training, which favours any model that learns the target's level.
    """
    codes, tested = group_codes(groups, len(groups)), _limit_held_out(is_random)
    entities, fold = np.unique(codes[tested]), np.full(codes.max(initial=-1) + 1, -1)
    if len(entities) > 1:
        fold[entities] = np.arange(len(entities)) % n_folds
    training = fold[codes] != np.arange(fold.max(initial=-1) + 1)[:, None]
    return np.where(tested, fold[codes], -1), training


def _by_time(
    n_folds: int, times: Array, groups: Array | None, is_random: Array
) -> FoldsAndTraining:
    """Forward chaining: a fold trains on earlier rows, and only of other entities."""
    fold, dated = np.full(len(times), -1), np.sort(times[is_random & ~np.isnan(times)])
    if len(dated) < 2:
        return fold, np.zeros((0, len(times)), bool)
    if dated[0] == dated[-1]:
        raise InputError(
            "All labelled target rows have the same time, so none can be judged as a later one. "
            f"Label some later rows, or leave out {option('time')}."
        )
    start = max(dated[int(FIRST_TRAINING_SHARE * len(dated))], dated[dated > dated[0]][0])
    tested = np.flatnonzero(_limit_held_out(is_random & (times >= start)))
    tested = tested[np.argsort(times[tested], kind="stable")]
    # An entity, or else the rows of one moment, goes to a fold whole, in order of first appearance.
    units = times if groups is None else groups
    _, first, unit, sizes = np.unique(
        units[tested], return_index=True, return_inverse=True, return_counts=True
    )
    order, rows_before = np.argsort(first), np.zeros(len(first), int)
    rows_before[order] = np.cumsum(sizes[order]) - sizes[order]
    fold[tested] = group_codes(rows_before[unit] * n_folds // len(tested), len(tested))
    training = [
        (times < times[fold == number].min()) & ~np.isin(units, units[fold == number])
        for number in range(fold.max() + 1)
    ]
    return fold, np.array(training)


def _from_user_folds(
    pairs: Sequence[tuple[Array, Array]],
    given: Array,
    hashes: Array,
    groups: Array | None,
    is_random: Array,
) -> FoldsAndTraining:
    """A row that several pairs test is held out by the last of them."""
    fold = np.full(len(given), -1)
    for number, (_, test) in enumerate(pairs):
        fold[np.isin(given, test)] = number
    if groups is None:
        first, distinct, eligible = _distinct_rows(hashes, is_random)
        fold = np.where(np.isin(distinct, eligible), fold[first[distinct]], -1)
    else:
        fold[~_limit_held_out(is_random)] = -1
    used = np.unique(fold[fold >= 0])
    training = np.zeros((len(used), len(given)), bool)
    for position, number in enumerate(used):
        training[position] = np.isin(given, pairs[number][0]) & (fold != number)
        if groups is not None and np.isin(groups[fold == number], groups[training[position]]).any():
            raise InputError(
                "cv trains and tests on rows of one group. Use a splitter that keeps groups "
                "together, such as GroupKFold, or give cv as a number."
            )
    return np.where(fold >= 0, np.searchsorted(used, fold), -1), training


def _require_forward(fold: Array, training: Array, times: Array) -> None:
    for number, train_mask in enumerate(training):
        if (times[train_mask] > np.fmin.reduce(times[fold == number])).any():
            raise InputError(
                "cv trains on later rows than it tests on. With times, use a splitter that looks "
                "forward, such as TimeSeriesSplit, or give cv as a number."
            )


def _limit_held_out(allowed: Array) -> Array:
    """A mask of at most MAX_HELD_OUT of the allowed rows."""
    rows = np.flatnonzero(allowed)
    return np.isin(np.arange(len(allowed)), rows[evenly_spaced(len(rows), MAX_HELD_OUT)])


def _plausible_copies(hashes: Array, y: Array, other_hashes: Array) -> Array:
    """A mask of the labelled rows to keep, which drops implausibly many copies of one row.

    Labels that were pasted in twice must not count twice. But where rows with these features are
    common among the other rows (`other_hashes`), repeats are expected, and are kept.
    """
    position, order = np.arange(len(hashes)), np.lexsort((y, hashes))
    is_first_copy = run_starts(hashes[order]) | run_starts(y[order])
    first_copy = np.maximum.accumulate(np.where(is_first_copy, position, 0))
    n_earlier_copies = np.zeros(len(hashes), int)
    n_earlier_copies[order] = position - first_copy
    others = np.sort(other_hashes)
    n_equal_rows = np.searchsorted(others, hashes, "right") - np.searchsorted(others, hashes)
    allowed = PLAUSIBLE_COPIES * len(hashes) * n_equal_rows / max(1, len(others))
    return np.asarray(n_earlier_copies <= allowed)
