"""The forms in which the linear models, the trees and the student see the features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from kccadaml.arrays import Array, Matrix, Rows, spread
from kccadaml.problem import Role

# Statistical.
CLIP = 4.0  # standard deviations; a linear model should not follow a row further out
BENDS = (-1.0, -1 / 3, 1 / 3, 1.0)  # in normal scores, where an additive model may change slope
BEND_WEIGHT = 0.5
TABLE_BESIDE_TEXT = 0.15  # a standardised column's length, beside a text of length one
TERM_LENGTH = 1.5  # of a typical row's terms, beside vectors of length one
# Time and memory.
KNOTS = 33
SAMPLE = 20_000
MOST_DENSE_FLAGS = 300  # the rarer ones are left to the linear models
MOST_BENT = 100


@dataclass(frozen=True)
class Design:
    """Which features play which role, and their spreads over some rows."""

    numbers: Array
    flags: Array
    rare_flags: Array
    terms: Array
    vectors: Array
    centre: Array  # of each number
    deviation: Array
    knots: Array  # (numbers, KNOTS) quantiles, once standardised
    normal_scores: Array  # at the knots
    term_scale: float

    @classmethod
    def fit(cls, X: Matrix, roles: Array, rows: slice = slice(None)) -> Self:
        """The spreads are those of `rows`; the choice of features is the same for any."""
        numbers, flags, terms, vectors = (np.flatnonzero(roles == role) for role in Role)
        everywhere = X[spread(X.shape[0], SAMPLE)]
        counts = np.asarray((everywhere[:, flags] != 0).sum(axis=0)).ravel()
        flags = flags[np.argsort(-counts, kind="stable")]
        lengths = np.asarray(sparse.csr_matrix(everywhere[:, terms]).power(2).sum(axis=1))
        own = np.arange(X.shape[0])[rows]
        values = _dense(X[own[spread(len(own), SAMPLE)]], numbers).astype(np.float64)
        centre, deviation = values.mean(axis=0), values.std(axis=0)
        deviation = np.where(deviation > 1e-12 * np.abs(centre), deviation, 1e300)
        ordered = np.sort((values - centre) / deviation, axis=0).T
        knots = ordered[:, np.linspace(0, len(values) - 1, KNOTS).round().astype(int)]
        middles = [
            np.searchsorted(column, at) + np.searchsorted(column, at, "right")
            for column, at in zip(ordered, knots, strict=True)
        ]
        shares = np.reshape(middles, knots.shape) / (2 * len(values))
        return cls(
            numbers,
            np.sort(flags[:MOST_DENSE_FLAGS]),
            np.sort(flags[MOST_DENSE_FLAGS:]),
            terms,
            vectors,
            centre,
            deviation,
            knots,
            ndtri(np.clip(shares, 0.01, 0.99)),
            TERM_LENGTH / float(np.median(lengths[lengths > 0])) ** 0.5 if lengths.any() else 1.0,
        )

    @property
    def has_table(self) -> bool:
        return len(self.numbers) + len(self.flags) > 0

    @property
    def has_text(self) -> bool:
        """Terms or vectors: many features, each of which says little."""
        return len(self.terms) + len(self.vectors) > 0


def _dense(X: Matrix, columns: Rows) -> Array:
    return np.asarray(X[:, columns] if isinstance(X, np.ndarray) else X[:, columns].toarray())


@dataclass(frozen=True)
class Forms:
    """Some rows under a design, in single precision. Each form is worked out at most once."""

    design: Design
    X: Matrix

    @cached_property
    def _unclipped(self) -> Array:
        numbers = _dense(self.X, self.design.numbers)
        return np.asarray((numbers - self.design.centre) / self.design.deviation)

    @cached_property
    def _flags(self) -> Array:
        return np.asarray(_dense(self.X, self.design.flags) != 0, np.float32)

    @cached_property
    def _ranks(self) -> Array:
        ranks = np.empty(self._unclipped.shape[::-1], np.float32)
        for column, values in enumerate(self._unclipped.T):
            knots, scores = self.design.knots[column], self.design.normal_scores[column]
            ranks[column] = np.interp(values, knots, scores)
        return ranks.T

    @cached_property
    def table(self) -> Array:
        """Standardised numbers, then flags."""
        both = [np.clip(self._unclipped, -CLIP, CLIP), self._flags]
        return np.ascontiguousarray(np.hstack(both, dtype=np.float32))

    @cached_property
    def ranked(self) -> Array:
        """Numbers as the normal scores of their ranks, which undoes any skew; then flags."""
        return np.ascontiguousarray(np.hstack([self._ranks, self._flags]))

    def blocks(self, form: str) -> list[Matrix]:
        """A linear model's features, side by side."""
        design = self.design
        rare = [(self.X[:, design.rare_flags] != 0).astype(np.float32)] * bool(
            len(design.rare_flags)
        )
        if form == "straight":
            return [self.table, *rare]
        if form == "bent":
            ranks = self._ranks[:, : MOST_BENT * (len(design.numbers) <= MOST_BENT)]
            hinges = [BEND_WEIGHT * np.maximum(ranks - at, 0) for at in BENDS]
            return [np.hstack([self.table, BEND_WEIGHT * ranks, *hinges]), *rare]
        beside = [TABLE_BESIDE_TEXT * block for block in (self.ranked, *rare)]
        return [*beside, self.vectors] if form == "vectors" else [*beside, self.vectors, self.terms]

    @cached_property
    def vectors(self) -> Array:
        return _dense(self.X, self.design.vectors).astype(np.float32)

    @cached_property
    def terms(self) -> Matrix:
        terms = sparse.csr_matrix(self.X[:, self.design.terms]) * self.design.term_scale
        return terms.astype(np.float32)
