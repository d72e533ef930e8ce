"""What every learner is given, and the candidate that it hands back.

Rows are put in an order that depends on their content alone. Every later sample, fold and tie
follows it, so the order in which the rows arrived cannot reach the model.
"""

from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import Protocol

import numpy as np

from kccadaml.arrays import Array, Matrix, Rows, row_blocks
from kccadaml.responses import Classes, Number, Response

# Past this, more held-out rows cost time and hardly narrow the estimate.
MOST_HELD_OUT = 2000
# Labelled copies of a row count up to this many times what the other rows would lead one to expect.
PLAUSIBLE_COPIES = 3


class Role(IntEnum):
    """What a feature is. Learners treat each role in their own way."""

    NUMBER = 0
    FLAG = 1  # a category's value, or a gap
    TERM = 2  # tf-idf, or any sparse feature
    VECTOR = 3  # one coordinate of an embedding


@dataclass(frozen=True)
class Labels:
    """Labelled target rows, counted from the first target row. Weights have a mean near one."""

    rows: Array
    y: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Rows) -> "Labels":
        return Labels(self.rows[which], self.y[which], self.weights[which])


@dataclass(frozen=True)
class Layout:
    """Each source domain's rows in turn, then the target's.

    Source rows that are equal, label and all, are one row with the sum of their weights.
    """

    response: Response
    source_y: Array
    source_row_weights: Array
    source_sizes: tuple[int, ...]
    n_target: int

    @property
    def n_source(self) -> int:
        return len(self.source_y)

    @property
    def source(self) -> slice:
        return slice(0, self.n_source)

    @property
    def target(self) -> slice:
        return slice(self.n_source, self.n_source + self.n_target)

    @property
    def sources(self) -> list[slice]:
        edges = np.cumsum([0, *self.source_sizes]).tolist()
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def pooled(self, labels: Labels) -> Labels:
        """The source rows and the labelled target rows together, counted from the first row."""
        return Labels(
            np.concatenate([np.arange(self.n_source), self.n_source + labels.rows]),
            np.concatenate([self.source_y, labels.y]),
            np.concatenate([self.source_row_weights, labels.weights]),
        )


@dataclass(frozen=True)
class Problem:
    """The rows, with no target label: those are in the splits."""

    X: Matrix
    roles: Array  # of each feature
    layout: Layout


@dataclass(frozen=True)
class Split:
    """One set of labelled target rows. `fold` says which fold holds each out, or -1."""

    labels: Labels
    fold: Array

    @property
    def n_folds(self) -> int:
        return int(self.fold.max(initial=-1)) + 1

    @property
    def seen(self) -> Array:
        """Which labels each fit may see: every fold in turn, and last the final fit."""
        return np.asarray(self.fold != np.arange(self.n_folds + 1)[:, None])

    @property
    def training(self) -> list[Labels]:
        return [self.labels[seen] for seen in self.seen]

    @property
    def held_out(self) -> list[Labels]:
        return [self.labels[self.fold == fold] for fold in range(self.n_folds)]

    @property
    def validation(self) -> "Split":
        """The held-out rows fold after fold, which is the order of all held-out predictions."""
        order = np.argsort(self.fold, kind="stable")[np.count_nonzero(self.fold < 0) :]
        return Split(self.labels[order], self.fold[order])


@dataclass(frozen=True)
class Splits:
    """A plain fit has one split. A pipeline task that hides labels for scoring draws several."""

    each: list[Split]
    hide_labels: bool = False


class Predictor(Protocol):
    """A frozen dataclass of plain arrays, so that a model file can hold it."""

    def predict(self, X: Matrix) -> Array:
        """(outputs, rows)."""


@dataclass(frozen=True)
class Candidate:
    """One learner's model of one split. Combining, evidence and scoring see nothing else."""

    predictor: Predictor
    held_out: Array  # (outputs, held-out rows); no row's own label has any say in its prediction
    target: Array | None = None  # (outputs, target rows), where hidden labels will judge it


@dataclass(frozen=True)
class Arranged:
    problem: Problem
    target_order: Array  # for each of the problem's target rows, its number among the given rows
    keys: Array  # the hash of each of the problem's rows


def arrange(
    X: Matrix,
    roles: Array,
    y: Array,
    domain: Array,
    weights: Array,
    n_classes: int | None,
    seed: int,
) -> Arranged:
    """`y` is NaN where unknown, `domain` negative on the target, `n_classes` None for a number."""
    keys = row_keys(X, seed)
    order = np.lexsort((weights, y, keys, np.maximum(domain, -1), domain < 0))
    source, target = order[domain[order] >= 0], order[domain[order] < 0]
    changes = [own[source][1:] != own[source][:-1] for own in (keys, y, domain)]
    firsts = np.flatnonzero(np.r_[True, np.any(changes, axis=0)])
    summed, source = np.add.reduceat(weights[source], firsts), source[firsts]
    summed = summed / _one_row(summed)
    response = Classes(n_classes) if n_classes else _number(y[source])
    sizes = tuple(np.unique(domain[source], return_counts=True)[1].tolist())
    layout = Layout(response, response.labels(y[source]), summed, sizes, len(target))
    rows = np.concatenate([source, target])
    return Arranged(Problem(X[rows], roles, layout), target, keys[rows])


def _one_row(weights: Array) -> float:
    """The weight that counts as one row, so that the weights' unit does not matter."""
    if (weights == np.round(weights)).all():  # counts of copies
        return float(weights.min())
    return float(np.quantile(weights, 0.5, weights=weights, method="inverted_cdf"))


def _number(y: Array) -> Number:
    return Number(float(y.mean()), float(y.std()) or float(abs(y[0])) or 1.0)


def make_split(
    arranged: Arranged, y: Array, weights: Array, suggested: Array, folds: int | Array
) -> Split:
    """Deal the labelled target rows into folds, in order of label. Arrays are of the given rows.

    Identical rows stay together, or a held-out row would be scored by its own copy. Suggested
    rows are no random sample, so every fit learns from them and none is judged on them.
    `folds` is their number, or each row's own, with -1 for a row that is never held out.
    """
    layout, given = arranged.problem.layout, arranged.target_order
    y, keys = y[given], arranged.keys[layout.target]
    rows = np.flatnonzero(~np.isnan(y))
    others = np.delete(arranged.keys, layout.n_source + rows)
    rows = rows[_counted(keys[rows], y[rows], others)]
    weights = weights[given][rows]
    labels = Labels(
        rows, layout.response.labels(y[rows]), weights * len(rows) / (weights.sum() or 1)
    )
    _, first, twin = np.unique(keys[rows], return_index=True, return_inverse=True)
    fold, picked = np.full(len(first), -1), twin[suggested[given][rows]]
    free = np.setdiff1d(np.arange(len(first)), picked)[:MOST_HELD_OUT]
    if isinstance(folds, np.ndarray):
        stated = folds[given][rows][first[free]]
        fold[free[stated >= 0]] = np.unique(stated[stated >= 0], return_inverse=True)[1]
    elif len(free) > 1:
        fold[free[np.argsort(labels.y[first[free]], kind="stable")]] = np.arange(len(free)) % folds
    return Split(labels, fold[twin])


def _counted(keys: Array, y: Array, other_keys: Array) -> Array:
    """Which labelled rows count. Copies do only as far as such rows are common anyway."""
    place, order = np.arange(len(keys)), np.lexsort((y, keys))
    same = (keys[order][1:] == keys[order][:-1]) & (y[order][1:] == y[order][:-1])
    earlier = np.zeros(len(keys), int)
    earlier[order] = place - np.maximum.accumulate(place * ~np.r_[False, same][: len(keys)])
    others = np.sort(other_keys)
    twins = np.searchsorted(others, keys, "right") - np.searchsorted(others, keys)
    return np.asarray(earlier <= PLAUSIBLE_COPIES * len(keys) * twins / len(others))


def row_keys(X: Matrix, seed: int) -> Array:
    """A 64-bit hash of each row, the same for its sparse and dense forms."""
    salts = np.random.default_rng(seed).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    if not X.shape[0]:
        return np.zeros(0, np.uint64)
    if isinstance(X, np.ndarray):
        blocks = row_blocks(len(X), X.shape[1], elements=100_000)
        # Single precision would lose a column that varies little around a large value.
        low, high = X.min(axis=0), X.max(axis=0)
        offset = np.where((low < high) & (high - low < 1e-4 * np.abs(low)), low, 0)
        return np.concatenate([_mix(X[rows] - offset, salts).sum(axis=1) for rows in blocks])
    running = np.concatenate([np.zeros(1, np.uint64), _mix(X.data, salts[X.indices]).cumsum()])
    return np.asarray(np.diff(running[X.indptr]))


def _mix(values: Array, salts: Array) -> Array:
    # Single precision ignores how many digits a file kept; adding zero turns -0.0 into 0.0.
    with np.errstate(over="ignore"):
        bits = (values.astype(np.float32) + 0).view(np.uint32).astype(np.uint64)
    bits *= salts
    bits ^= bits >> np.uint64(32)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(bits ^ (bits >> np.uint64(29)))
