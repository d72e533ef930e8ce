"""What every learner is given, and the candidate that it hands back.

Rows are put in an order that depends on their content alone. Every later sample, fold and tie
follows it, so the order in which the rows arrived cannot reach the model.
"""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from kccadaml.arrays import Array, Matrix, Rows, as_dense, row_blocks, spread
from kccadaml.groups import design_effects, intraclass_correlation
from kccadaml.responses import Classes, Number, Response

UNKNOWN_CORRELATION = 0.5  # among an entity's labels, where the source cannot show it
CORRELATION_CELLS = 5_000_000  # of source labels, to measure it on


class Role(IntEnum):
    """What a feature is. Learners treat each role in their own way."""

    NUMBER = 0
    FLAG = 1  # a category's value, or a gap
    TERM = 2  # tf-idf, or any sparse feature
    VECTOR = 3  # one coordinate of an embedding


@dataclass(frozen=True)
class Labels:
    """Labelled target rows, counted from the first target row.

    A weight of one is an independent row's. Rows that share a number in `groups` are related.
    """

    rows: Array
    y: Array
    weights: Array
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Rows) -> "Labels":
        groups = None if self.groups is None else self.groups[which]
        return Labels(self.rows[which], self.y[which], self.weights[which], groups)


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
    source_groups: Array | None = None  # each source row's entity
    correlation: float = 0.0  # among the labels of one entity
    design_effect: float = 1.0  # how many source rows are worth one independent row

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

    def sample_of_target(self, most: int) -> Array:
        """At most `most` target rows, counted from the first row. With no target, source rows."""
        if not self.n_target:
            return spread(self.n_source, most)
        return self.n_source + spread(self.n_target, most)

    def groups_of(self, source_rows: Rows) -> Array | None:
        return None if self.source_groups is None else self.source_groups[source_rows]

    def pooled(self, labels: Labels) -> Labels:
        """The source rows and the labelled target rows together, counted from the first row."""
        return Labels(
            np.concatenate([np.arange(self.n_source), self.n_source + labels.rows]),
            np.concatenate([self.source_y, labels.y]),
            np.concatenate([self.source_row_weights, labels.weights]),
        )


@dataclass(frozen=True)
class Rules:
    """Threshold rules. A row is picked if sign * feature <= cut holds for any one of them."""

    features: Array
    signs: Array
    cuts: Array

    def pick(self, X: Matrix) -> Array:
        return np.asarray((self.signs * as_dense(X[:, self.features]) <= self.cuts).any(axis=1))


@dataclass(frozen=True)
class Segment:
    """A few rows among which a number's labels are outliers.

    A row's excess is its label less the clipped label that the learners get.
    """

    rules: Rules
    low: float  # the range of a plausible excess
    high: float
    source_X: Matrix  # the source's rows in the segment
    source_excess: Array


@dataclass(frozen=True)
class Problem:
    """The rows, with no target label: those are in the splits."""

    X: Matrix
    roles: Array  # of each feature
    layout: Layout
    segments: list[Segment] = field(default_factory=list)

    def features_of(self, labels: Labels) -> Matrix:
        return self.X[self.layout.n_source + labels.rows]


@dataclass(frozen=True)
class Split:
    """One set of labelled target rows, and their folds."""

    labels: Labels  # for training: outliers are clipped, and an entity's rows share their weight
    fold: Array  # the fold that holds each row out, or -1
    seen: Array  # (folds + 1, rows): what each fold may train on, and last the final fit
    as_given: Labels  # for the evidence: the user's own values and weights
    # How the rows were drawn, as the evidence reports it. See `columns/sampling.py`.
    sampling: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def plain(cls, labels: Labels, fold: Array) -> "Split":
        """Each fold trains on all other rows."""
        return cls(labels, fold, fold != np.arange(fold.max(initial=-1) + 2)[:, None], labels)

    @property
    def n_folds(self) -> int:
        return len(self.seen) - 1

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
        parts = self.labels[order], self.fold[order], self.seen[:, order], self.as_given[order]
        return Split(*parts, self.sampling)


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
    groups: Array | None  # of the problem's target rows
    times: Array | None  # likewise


def arrange(
    X: Matrix,
    roles: Array,
    y: Array,
    domain: Array,
    weights: Array,
    n_classes: int | None,
    seed: int,
    groups: Array | None = None,
    times: Array | None = None,
) -> Arranged:
    """`y` is NaN where unknown, `domain` negative on the target, `n_classes` None for a number."""
    keys = row_keys(X, seed)
    ties = [values for values in (times, groups) if values is not None]
    order = np.lexsort((*ties, weights, y, keys, np.maximum(domain, -1), domain < 0))
    source, target = order[domain[order] >= 0], order[domain[order] < 0]
    compared = [keys, y, domain] if groups is None else [keys, y, domain, groups]
    changes = [values[source][1:] != values[source][:-1] for values in compared]
    firsts = np.flatnonzero(np.r_[True, np.any(changes, axis=0)])
    merged = source[firsts]
    summed = np.add.reduceat(weights[source], firsts)
    summed = summed / _one_row(summed if groups is None else weights[source])
    response = Classes(n_classes) if n_classes else _number(y[merged])
    sizes = tuple(np.unique(domain[merged], return_counts=True)[1].tolist())
    layout = Layout(response, response.labels(y[merged]), summed, sizes, len(target))
    if groups is not None:
        # Entities are numbered as they first appear, so that their names decide nothing.
        _, first, entity = np.unique(groups[order], return_index=True, return_inverse=True)
        groups = first[entity][np.argsort(order)]
        sample = source[spread(len(source), CORRELATION_CELLS // response.n_outputs)]
        found = intraclass_correlation(response.codes(response.labels(y[sample])), groups[sample])
        correlation = UNKNOWN_CORRELATION if found is None else found
        copies = np.diff(firsts, append=len(source))
        shared = summed / design_effects(groups[merged], copies, correlation)
        # Keep the total weight: a smaller one would over-regularise the teachers.
        design_effect = float(summed.sum() / shared.sum())
        layout = replace(
            layout,
            source_row_weights=shared * design_effect,
            source_groups=groups[merged],
            correlation=correlation,
            design_effect=design_effect,
        )
    rows = np.concatenate([merged, target])
    return Arranged(
        Problem(X[rows], roles, layout),
        target,
        keys[rows],
        None if groups is None else groups[target],
        None if times is None else times[target],
    )


def _one_row(weights: Array) -> float:
    """The weight that counts as one row, so that the weights' unit does not matter."""
    if (weights == np.round(weights)).all():  # counts of copies
        return float(weights.min())
    return float(np.quantile(weights, 0.5, weights=weights, method="inverted_cdf"))


def _number(y: Array) -> Number:
    return Number(float(y.mean()), float(y.std()) or float(abs(y[0])) or 1.0)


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
