"""The student's kernels, and a function of them that is expanded on no training row."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.centroids import neighbour_groups, without_rows_of
from kccadaml.core.hashing import row_hashes
from kccadaml.kernels.kernel import negative_squared_distances, squared_distances, squared_norms
from kccadaml.kernels.least_squares import LeastSquares
from kccadaml.learners.features import Features

# A feature's squared weight in the kernel is share * its importance to trees + (1 - share).
IMPORTANCE_SHARE = 0.5
FLAG_WEIGHT = 1.4  # so that a change of category counts as about two standard deviations
MIN_DEVIATION = 0.3  # a number that hardly varies in the target is not scaled up further
DISTANCE_FLOOR = 1e-4  # squared; near zero, a square root would magnify rounding
RIDGE = 1e-3  # of the fit that moves the radial kernel to centroids
MAX_MANHATTAN_FEATURES = 100  # with more, only the Euclidean distance is fast enough


class ScaledRows(NamedTuple):
    dense: Array  # centred
    terms: Matrix  # not centred, so that they stay sparse; None for a table


@dataclass(frozen=True)
class StudentKernel:
    """A linear and a radial kernel, on either the table's features or the text's.

    Rows are centred on the target's mean, and scaled to a norm of about one.
    """

    is_text: bool
    scale: Array  # of each dense feature
    centre: Array  # likewise
    term_scale: float
    term_centre: Array
    # Of each dense feature, in a Manhattan distance. Without them, the distance is Euclidean.
    distance_weights: Array | None = None
    n_numbers: int = 0  # the flags follow them

    def transform(self, features: Features) -> ScaledRows:
        if not self.is_text:
            return ScaledRows((features.blended_table - self.centre) * self.scale, None)
        terms = features.terms[:, : len(self.term_centre)] * self.term_scale
        return ScaledRows((features.vectors - self.centre) * self.scale, terms)

    def matrices(self, left: ScaledRows, right: ScaledRows) -> tuple[Array, Array]:
        """The linear and the radial kernel matrix, each (left rows, right rows)."""
        inner = left.dense @ right.dense.T
        if not len(self.term_centre):
            return inner, self.radial(left.dense, right.dense)
        # (x - c) . (z - c) = x . z - x . c - z . c + c . c, which keeps the terms sparse.
        centre = self.term_centre
        left_c, right_c, c_c = left.terms @ centre, right.terms @ centre, centre @ centre
        inner += (left.terms @ right.terms.T).toarray() - left_c[:, None] - right_c + c_c
        left_norms = squared_norms(left.dense) + squared_norms(left.terms) - 2 * left_c + c_c
        right_norms = squared_norms(right.dense) + squared_norms(right.terms) - 2 * right_c + c_c
        return inner, np.exp(-np.maximum(left_norms[:, None] + right_norms - 2 * inner, 0))

    def radial(self, left: Array, right: Array) -> Array:
        """On the dense features alone."""
        if self.distance_weights is not None:
            exponent = self._negative_manhattan(left, right, self.distance_weights)
            return np.exp(exponent, out=exponent)
        squared = squared_distances(left, right)
        # Texts are all about equally far apart, so they get the Gaussian kernel, which falls off
        # faster than a table's Laplacian one.
        return np.exp(-(squared if self.is_text else np.sqrt(squared + DISTANCE_FLOOR)))

    def _negative_manhattan(self, left: Array, right: Array, weights: Array) -> Array:
        """A flag differs by 0 or by its scale, so its part is a squared distance, which is fast."""
        from scipy.spatial.distance import cdist  # slow to import

        numbers, flags = slice(self.n_numbers), slice(self.n_numbers, None)
        flag_weights = np.sqrt(weights[flags] / self.scale[flags], dtype=np.float32)
        left_flags, right_flags = (rows[:, flags] * flag_weights for rows in (left, right))
        result = negative_squared_distances(left_flags, right_flags)
        # cdist is three times slower unless each row is contiguous.
        weighted = (
            np.multiply(rows[:, numbers], weights[numbers], dtype=np.float64, order="C")
            for rows in (left, right)
        )
        result -= cdist(*weighted, "cityblock").astype(result.dtype)
        return result


def fit_table_kernel(target: Features, feature_importances: Array) -> StudentKernel:
    """Standardise on the target, weight by importance, and scale to a total variance of one."""
    inputs = target.blended_table
    deviation = inputs.std(axis=0)
    is_number = np.arange(inputs.shape[1]) < len(target.preprocessor.numbers)
    scale = np.where(is_number, 1 / np.maximum(deviation, MIN_DEVIATION), FLAG_WEIGHT)
    scale = scale * np.sqrt(IMPORTANCE_SHARE * feature_importances + 1 - IMPORTANCE_SHARE)
    scale /= np.linalg.norm(scale * deviation) + 1e-3
    no_terms = np.zeros(0, np.float32)
    return StudentKernel(
        is_text=False,
        scale=scale.astype(np.float32),
        centre=inputs.mean(axis=0),
        term_scale=0.0,
        term_centre=no_terms,
        distance_weights=scale * deviation if len(scale) <= MAX_MANHATTAN_FEATURES else None,
        n_numbers=len(target.preprocessor.numbers),
    )


def fit_text_kernel(target: Features) -> StudentKernel:
    """Scale the terms and the vectors by one factor, to a total variance of one on the target."""
    term_centre = np.asarray(target.terms.mean(axis=0), np.float32).ravel()
    term_variance = squared_norms(target.terms).mean() - term_centre @ term_centre
    factor = float(max(term_variance + target.vectors.var(axis=0).sum(), 1e-6) ** -0.5)
    scale = np.full(len(target.preprocessor.vectors), factor, np.float32)
    return StudentKernel(
        is_text=True,
        scale=scale,
        centre=target.vectors.mean(axis=0),
        term_scale=factor,
        term_centre=term_centre * factor,
    )


@dataclass(frozen=True)
class Expansion:
    """A linear function of the scaled rows, plus the radial kernel at some centroids."""

    kernel: StudentKernel
    centroids: Array  # (centroids, dense features), scaled
    coefficients: Array  # (scores, centroids)
    slopes: Array  # (scores, dense features)
    term_slopes: Array  # (scores, terms)
    bias: Array  # (scores, 1)

    def scores(self, features: Features) -> Array:
        rows = self.kernel.transform(features)
        scores = self.bias + self.slopes @ rows.dense.T
        if rows.terms is not None:
            scores += self.term_slopes @ rows.terms.T
        return np.asarray(
            scores + self.coefficients @ self.kernel.radial(self.centroids, rows.dense)
        )

    def times(self, factor: float) -> "Expansion":
        parts = self.coefficients, self.slopes, self.term_slopes, self.bias
        return Expansion(self.kernel, self.centroids, *(factor * part for part in parts))


@dataclass(frozen=True)
class Reduction:
    """Turns functions of the kernel at the labelled rows into `Expansion`s.

    The linear kernel folds into slopes exactly. The radial one is fitted by least squares on some
    reference rows, with a centroid of those near each labelled row. Centroids have no terms.
    """

    kernel: StudentKernel
    labelled: ScaledRows
    centroids: Array
    radial_fits: Array  # (labelled rows, features of the fit): that of each one's radial kernel

    @classmethod
    def of(cls, kernel: StudentKernel, labelled: ScaledRows, reference: ScaledRows) -> Self:
        _, radial = kernel.matrices(labelled, reference)
        keys = row_hashes(np.r_[labelled.dense, reference.dense], 0)
        groups = neighbour_groups(keys[len(radial) :], keys[: len(radial)], radial)
        centroids = without_rows_of(reference.dense, reference.dense[groups].mean(axis=1))
        on_terms = np.zeros((len(reference.dense), len(labelled.dense) * kernel.is_text))
        if reference.terms is not None:
            on_terms = (reference.terms @ labelled.terms.T).toarray()
        ones = np.ones((len(on_terms), 1))
        features = [kernel.radial(reference.dense, centroids), reference.dense, on_terms, ones]
        fits = LeastSquares.of(np.hstack(features), None, RIDGE).coefficients(radial)
        return cls(kernel, labelled, centroids, fits)

    def expansion(self, dual: Array, amplitudes: Array) -> Expansion:
        """Of `dual`, (scores, labelled rows), times the linear and the radial kernel."""
        (linear, radial), (dense, terms) = amplitudes, self.labelled
        ends = np.cumsum([len(self.centroids), dense.shape[1], len(dense) * self.kernel.is_text])
        fitted = radial * dual @ self.radial_fits
        coefficients, slopes, on_terms, bias = np.split(fitted, ends, axis=1)
        slopes, term_slopes = slopes + linear * dual @ dense, on_terms
        if terms is not None:
            centre = self.kernel.term_centre
            term_slopes = _to_powers_of_two((on_terms + linear * dual) @ terms)
            # The linear kernel is of centred terms.
            term_slopes -= linear * dual.sum(axis=1, keepdims=True) * centre
            bias = bias - linear * dual @ (terms @ centre - centre @ centre)[:, None]
        parts = coefficients, slopes, term_slopes.astype(np.float32), bias
        return Expansion(self.kernel, self.centroids, *map(np.ascontiguousarray, parts))


def _to_powers_of_two(weights: Array) -> Array:
    """The terms that only one labelled text has would all get one weight, and so spell it out.

    Rounded this coarsely, their weight is that of other texts' terms too.
    """
    return np.asarray(np.sign(weights) * 2 ** np.round(np.log2(np.abs(weights) + 1e-30)))
