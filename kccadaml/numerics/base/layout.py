"""Which rows belong to which domain, which are labelled, and which a fold holds out."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kccadaml.arrays import Array, Rows

# Past this, more held-out rows cost time and hardly narrow the estimate.
MOST_HELD_OUT = 2000


@dataclass(frozen=True)
class Layout:
    """Rows in canonical order: each source domain in turn, then the target."""

    source_y: Array
    source_sizes: tuple[int, ...]
    n_target: int
    n_classes: int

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

    def pooled(self, labels: "Labels") -> tuple[Array, Array]:
        """The source rows and the labelled target rows together, and their classes."""
        rows = np.concatenate([np.arange(self.n_source), self.n_source + labels.rows])
        return rows, np.concatenate([self.source_y, labels.y])


@dataclass(frozen=True)
class Labels:
    """Labelled target rows, counted from the first target row, and their classes."""

    rows: Array
    y: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Rows) -> "Labels":
        return Labels(self.rows[which], self.y[which])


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
        """The held-out rows fold after fold, which is the order of all held-out scores."""
        order = np.argsort(self.fold, kind="stable")[np.count_nonzero(self.fold < 0) :]
        return Split(self.labels[order], self.fold[order])


def make_layout(y: Array, domain: Array, n_classes: int) -> Layout:
    """From rows in canonical order. Only the source's labels are read."""
    source = domain >= 0
    sizes = np.unique(domain[source], return_counts=True)[1]
    return Layout(y[source], tuple(sizes.tolist()), int(np.count_nonzero(~source)), n_classes)


def make_split(y: Array, keys: Array, n_folds: int) -> Split:
    """Deal the labelled rows (`y` >= 0) into folds, class by class.

    Identical rows stay together, or a held-out row would be scored by its own copy.
    """
    rows = np.flatnonzero(y >= 0)
    labels = Labels(rows, y[rows])
    _, first, twin = np.unique(keys[rows], return_index=True, return_inverse=True)
    fold = np.full(len(first), -1)
    if len(first) > 1:
        by_class = np.argsort(labels.y[first[:MOST_HELD_OUT]], kind="stable")
        fold[by_class] = np.arange(len(by_class)) % n_folds
    return Split(labels, fold[twin])
