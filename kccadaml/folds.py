"""Deal the labelled target rows into folds: at random, by entity, by time, or as the user states.

Each way gives every row's fold, or -1, and for every fold a mask of the rows that it may train on.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from kccadaml.arrays import Array, spread
from kccadaml.errors import InputError, option
from kccadaml.groups import design_effects, group_codes
from kccadaml.problem import Arranged, Labels, Split

# A number of folds, or scikit-learn's pairs of training and test rows.
Folds: TypeAlias = int | Sequence[tuple[Array, Array]]
FoldsAndTraining: TypeAlias = tuple[Array, Array]

# Past this, more held-out rows cost time and hardly narrow the estimate.
MOST_HELD_OUT = 2000
# Labelled copies of a row count up to this many times what the other rows would lead one to expect.
PLAUSIBLE_COPIES = 3
FIRST_TRAINING_SHARE = 1 / 3  # of the labels in time order; these are never held out
TIME_BATCHES = 20  # neighbours in time are related, so uncertainty counts runs of rows


def make_split(
    arranged: Arranged,
    y: Array,
    weights: Array,
    suggested: Array,
    folds: Folds,
    y_as_given: Array | None = None,
) -> Split:
    """Arrays and stated folds count the rows as they were given, not as they are arranged.

    `y` is for training and `y_as_given`, which keeps its outliers, for the evidence. Suggested
    rows are no random sample, so they are used for training and never held out.
    """
    layout, keys = arranged.problem.layout, arranged.keys[arranged.problem.layout.target]
    rows = np.flatnonzero(~np.isnan(y[arranged.target_order]))
    if arranged.groups is None and arranged.times is None:
        others = np.delete(arranged.keys, layout.n_source + rows)
        rows = rows[_counted(keys[rows], y[arranged.target_order[rows]], others)]
    given = arranged.target_order[rows]
    groups = None if arranged.groups is None else arranged.groups[rows]
    is_random, values = ~suggested[given], layout.response.labels(y[given])
    if not isinstance(folds, int):
        fold, training = _as_stated(folds, given, keys[rows], groups, is_random)
        if arranged.times is not None:
            _require_forward(fold, training, arranged.times[rows])
    elif arranged.times is not None:
        fold, training = _by_time(folds, arranged.times[rows], groups, is_random)
    elif groups is not None:
        fold, training = _by_entity(folds, groups, is_random)
    else:
        fold, training = _at_random(folds, values, keys[rows], is_random)
    weights = weights[given] * len(rows) / (weights[given].sum() or 1)
    training_weights = weights
    if groups is not None:
        training_weights = weights / design_effects(groups, np.ones(len(rows)), layout.correlation)
    elif arranged.times is not None:
        ranks = np.argsort(np.argsort(arranged.times[rows], kind="stable"))
        groups = ranks * TIME_BATCHES // max(1, len(rows))
    unclipped = values if y_as_given is None else layout.response.labels(y_as_given[given])
    return Split(
        Labels(rows, values, training_weights, groups),
        fold,
        np.vstack([training, np.ones(len(rows), bool)]),
        Labels(rows, unclipped, weights, groups),
    )


def _distinct_rows(keys: Array, is_random: Array) -> tuple[Array, Array, Array]:
    """Each distinct row's first copy, each row's distinct row, and those that may be held out."""
    _, first, distinct = np.unique(keys, return_index=True, return_inverse=True)
    return (
        first,
        distinct,
        np.setdiff1d(np.arange(len(first)), distinct[~is_random])[:MOST_HELD_OUT],
    )


def _at_random(n_folds: int, y: Array, keys: Array, is_random: Array) -> FoldsAndTraining:
    """Stratified. Identical rows stay together, or a held-out row would be scored by its copy."""
    first, distinct, free = _distinct_rows(keys, is_random)
    fold = np.full(len(first), -1)
    if len(free) > 1:
        fold[free[np.argsort(y[first[free]], kind="stable")]] = np.arange(len(free)) % n_folds
    return fold[distinct], fold[distinct] != np.arange(fold.max(initial=-1) + 1)[:, None]


def _by_entity(n_folds: int, groups: Array, is_random: Array) -> FoldsAndTraining:
    """No fold trains on any row of its own entities.

    They are not stratified: among a few entities, that tells each fold its own labels' mean, and
    so flatters any model that learns the target's level.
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
    """Forward chaining: a fold trains on rows before its own first, and of other entities."""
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


def _as_stated(
    pairs: Sequence[tuple[Array, Array]],
    given: Array,
    keys: Array,
    groups: Array | None,
    is_random: Array,
) -> FoldsAndTraining:
    """A row that several pairs test is held out by the last of them."""
    fold = np.full(len(given), -1)
    for number, (_, test) in enumerate(pairs):
        fold[np.isin(given, test)] = number
    if groups is None:
        first, distinct, free = _distinct_rows(keys, is_random)
        fold = np.where(np.isin(distinct, free), fold[first[distinct]], -1)
    else:
        fold[~_limit_held_out(is_random)] = -1
    used = np.unique(fold[fold >= 0])
    training = np.zeros((len(used), len(given)), bool)
    for place, number in enumerate(used):
        training[place] = np.isin(given, pairs[number][0]) & (fold != number)
        if groups is not None and np.isin(groups[fold == number], groups[training[place]]).any():
            raise InputError(
                "cv trains and tests on rows of one group. Use a splitter that keeps groups "
                "together, such as GroupKFold, or give cv as a number."
            )
    return np.where(fold >= 0, np.searchsorted(used, fold), -1), training


def _require_forward(fold: Array, training: Array, times: Array) -> None:
    for number, seen in enumerate(training):
        if (times[seen] > np.fmin.reduce(times[fold == number])).any():
            raise InputError(
                "cv trains on later rows than it tests on. With times, use a splitter that looks "
                "forward, such as TimeSeriesSplit, or give cv as a number."
            )


def _limit_held_out(allowed: Array) -> Array:
    """A mask of at most MOST_HELD_OUT of the allowed rows."""
    rows = np.flatnonzero(allowed)
    return np.isin(np.arange(len(allowed)), rows[spread(len(rows), MOST_HELD_OUT)])


def _counted(keys: Array, y: Array, other_keys: Array) -> Array:
    """Which labelled rows count. Copies do only as far as such rows are common anyway."""
    place, order = np.arange(len(keys)), np.lexsort((y, keys))
    same = (keys[order][1:] == keys[order][:-1]) & (y[order][1:] == y[order][:-1])
    earlier = np.zeros(len(keys), int)
    earlier[order] = place - np.maximum.accumulate(place * ~np.r_[False, same][: len(keys)])
    others = np.sort(other_keys)
    twins = np.searchsorted(others, keys, "right") - np.searchsorted(others, keys)
    return np.asarray(earlier <= PLAUSIBLE_COPIES * len(keys) * twins / len(others))
