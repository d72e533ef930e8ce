"""Preprocess a problem's features for the linear models, the trees and the student.

"Table" features are numbers and flags. "Text" features are tf-idf terms and embedding vectors,
whether of texts or of images: they are many, and each carries little signal.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from kccadaml.core.arrays import Array, Matrix, as_dense, bin_numbers, evenly_spaced
from kccadaml.core.centroids import MIN_SHARED_ROWS
from kccadaml.core.problem import Problem, Role
from kccadaml.learners.screening import MIN_NUMBERS, useful_columns

# The inputs of a linear model. See `Features.for_linear_model`.
FeatureSet: TypeAlias = Literal["linear", "additive", "text"]

# Statistical constants.
CLIP = 4.0  # standard deviations; further out, one value would dominate a distance or a slope
SPLINE_KNOTS = (-1.0, -1 / 3, 1 / 3, 1.0)  # in normal scores, where an additive model may bend
SPLINE_WEIGHT = 0.5  # below one, so that the spline's terms are penalised more than the linear ones
TABLE_WEIGHT_IN_TEXT = 0.15  # of a standardised column, beside a text vector of norm one
TERM_NORM = 1.5  # of the median row's tf-idf terms, beside embedding vectors of norm one
# Limits on time and memory.
N_QUANTILES = 33
SAMPLE_ROWS = 20_000
MAX_DENSE_FLAGS = 300  # rarer flags stay sparse, and only the linear models get them
MAX_SPLINE_NUMBERS = 100  # with more numbers than this, the additive model gets no splines


@dataclass(frozen=True)
class Preprocessor:
    """A fitted standard scaler and quantile transformer, and the feature indices of each role."""

    numbers: Array
    flags: Array
    rare_flags: Array
    terms: Array
    vectors: Array
    mean: Array  # of each number
    deviation: Array
    quantiles: Array  # (numbers, N_QUANTILES), of the standardised numbers
    normal_scores: Array  # the standard normal quantile that each of those maps to
    term_scale: float
    # The standardised numbers' fitted range, (2, numbers). Without it, they stop at CLIP.
    limits: Array | None = None

    @classmethod
    def for_problem(cls, problem: Problem) -> Self:
        """Fit on the problem's rows, without the numbers that fail univariate screening."""
        return cls.fit(problem.X, problem.roles, numbers=_useful_numbers(problem))

    @classmethod
    def fit(cls, X: Matrix, roles: Array, numbers: Array | None = None) -> Self:
        """`numbers` has the indices of those to use, by default all."""
        numbers = np.flatnonzero(roles == Role.NUMBER) if numbers is None else numbers
        flags, terms, vectors = (
            np.flatnonzero(roles == role) for role in (Role.FLAG, Role.TERM, Role.VECTOR)
        )
        sample = X[evenly_spaced(X.shape[0], SAMPLE_ROWS)]
        flag_counts = np.asarray((sample[:, flags] != 0).sum(axis=0)).ravel()
        flags = flags[np.argsort(-flag_counts, kind="stable")]
        squared_norms = np.asarray(sparse.csr_matrix(sample[:, terms]).power(2).sum(axis=1))
        term_scale = 1.0
        if squared_norms.any():
            term_scale = TERM_NORM / float(np.median(squared_norms[squared_norms > 0])) ** 0.5

        values = as_dense(sample[:, numbers]).astype(np.float64)
        mean, deviation = values.mean(axis=0), values.std(axis=0)
        # A huge deviation standardises a constant column to zero.
        deviation = np.where(deviation > 1e-12 * np.abs(mean), deviation, 1e300)
        quantiles, normal_scores = _fit_quantile_transform((values - mean) / deviation)
        extremes = np.array([as_dense(end).ravel()[numbers] for end in (X.min(0), X.max(0))])
        low, high = (extremes - mean) / deviation
        return cls(
            numbers=numbers,
            flags=np.sort(flags[:MAX_DENSE_FLAGS]),
            rare_flags=np.sort(flags[MAX_DENSE_FLAGS:]),
            terms=terms,
            vectors=vectors,
            mean=mean,
            deviation=deviation,
            quantiles=quantiles,
            normal_scores=normal_scores,
            term_scale=term_scale,
            limits=np.array([np.minimum(low, -CLIP), np.maximum(high, CLIP)]),
        )

    @property
    def has_table(self) -> bool:
        return len(self.numbers) + len(self.flags) > 0

    @property
    def has_text(self) -> bool:
        return len(self.terms) + len(self.vectors) > 0


def _useful_numbers(problem: Problem) -> Array:
    layout, numbers = problem.layout, np.flatnonzero(problem.roles == Role.NUMBER)
    if len(numbers) < MIN_NUMBERS:
        return numbers
    rows = evenly_spaced(layout.n_source, SAMPLE_ROWS // 4)
    values = as_dense(problem.X[rows][:, numbers])
    return np.asarray(numbers[useful_columns(values, layout.source_codes(rows))])


def _fit_quantile_transform(values: Array) -> tuple[Array, Array]:
    """Each column's quantiles and their normal scores, both (columns, N_QUANTILES).

    Tied values get their mid-rank.
    """
    columns = np.sort(values, axis=0).T
    # A model keeps these, so each is the mean of a few rows. This form leaves a tie exact.
    ranks = np.linspace(0, len(values) - 1, N_QUANTILES).round().astype(int)
    first = np.clip(ranks - 1, 0, max(0, len(values) - MIN_SHARED_ROWS))
    nearby = columns.take(first + np.arange(MIN_SHARED_ROWS)[:, None], axis=1, mode="clip")
    quantiles = nearby[:, 0] + (nearby - nearby[:, :1]).mean(axis=1)
    twice_mid_ranks = [
        np.searchsorted(column, points) + np.searchsorted(column, points, "right")
        for column, points in zip(columns, quantiles, strict=True)
    ]
    levels = np.reshape(twice_mid_ranks, quantiles.shape) / (2 * len(values))
    return quantiles, ndtri(np.clip(levels, 0.01, 0.99))


@dataclass(frozen=True)
class Features:
    """The rows X, preprocessed on first use. Each result is (rows, features), in float32."""

    preprocessor: Preprocessor
    X: Matrix

    @cached_property
    def table(self) -> Array:
        """The numbers, standardised and kept within their fitted range, and then the flags."""
        limits = self.preprocessor.limits
        low, high = (-CLIP, CLIP) if limits is None else limits
        return np.hstack([np.clip(self._standardised, low, high), self._flags], dtype=np.float32)

    @cached_property
    def clipped_table(self) -> Array:
        return np.clip(self.table, -CLIP, CLIP)

    @cached_property
    def blended_table(self) -> Array:
        """Halfway between the clipped and the quantile table, for kernels and networks."""
        return np.asarray((self.clipped_table + self.quantile_table) / 2)

    @cached_property
    def quantile_table(self) -> Array:
        """The numbers, quantile-transformed to a normal distribution, and then the flags."""
        return np.hstack([self._normal_scores, self._flags])

    @cached_property
    def vectors(self) -> Array:
        return as_dense(self.X[:, self.preprocessor.vectors]).astype(np.float32)

    @cached_property
    def terms(self) -> Matrix:
        terms = sparse.csr_matrix(self.X[:, self.preprocessor.terms])
        return (terms * self.preprocessor.term_scale).astype(np.float32)

    def for_linear_model(self, feature_set: FeatureSet) -> list[Matrix]:
        """The design matrix, as blocks of columns, so that dense and sparse ones need no joining.

        linear    the table
        additive  the clipped table, and a piecewise linear spline of each number
        text      the tf-idf terms, the embedding vectors, and the table at a low weight
        """
        rare_flags = []
        if len(self.preprocessor.rare_flags):
            rare_flags.append((self.X[:, self.preprocessor.rare_flags] != 0).astype(np.float32))
        if feature_set == "linear":
            return [self.table, *rare_flags]
        if feature_set == "additive":
            return [np.hstack([self.clipped_table, *self._spline_basis()]), *rare_flags]
        table = [TABLE_WEIGHT_IN_TEXT * block for block in (self.quantile_table, *rare_flags)]
        return [*table, self.vectors, self.terms]

    def _spline_basis(self) -> list[Array]:
        if len(self.preprocessor.numbers) > MAX_SPLINE_NUMBERS:
            return []
        hinges = [np.maximum(self._normal_scores - knot, 0) for knot in SPLINE_KNOTS]
        return [SPLINE_WEIGHT * block for block in (self._normal_scores, *hinges)]

    @cached_property
    def _standardised(self) -> Array:
        numbers = as_dense(self.X[:, self.preprocessor.numbers])
        return np.asarray((numbers - self.preprocessor.mean) / self.preprocessor.deviation)

    @cached_property
    def _flags(self) -> Array:
        return np.asarray(as_dense(self.X[:, self.preprocessor.flags]) != 0, np.float32)

    @cached_property
    def _normal_scores(self) -> Array:
        fitted = self.preprocessor
        result = np.empty(self._standardised.shape[::-1], np.float32)
        for column, values in enumerate(self._standardised.T):
            result[column] = _interpolate(
                values, fitted.quantiles[column], fitted.normal_scores[column]
            )
        return result.T


def _interpolate(values: Array, knots: Array, heights: Array) -> Array:
    """As `np.interp`, whose binary search is slow on unsorted values."""
    values, widths = values.clip(knots[0], knots[-1]), knots[1:] - knots[:-1]
    slopes = (heights[1:] - heights[:-1]) / np.where(widths > 0, widths, np.inf)
    piece = bin_numbers(knots[1:-1], values).astype(np.intp)
    return np.asarray(heights[piece] + slopes[piece] * (values - knots[piece]))
