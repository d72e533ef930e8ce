"""Prediction intervals for a number: a width for each row, calibrated on held-out target rows.

    half-width = multiplier(level) * max(value, floor) ** power * scale(x)

The scale starts from where the source is noisy. The held-out errors then decide how much of that
carries over, whether errors grow with the value, and whether one more feature matters.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri, softmax

from kccadaml.core.arrays import Array, Matrix, evenly_spaced
from kccadaml.core.bounds import evident_bounds
from kccadaml.core.errors import InputError, option
from kccadaml.core.groups import effective_rows, group_codes, group_sums
from kccadaml.core.problem import Labels, Problem, SitePredictions, Split
from kccadaml.core.settings import HIGHEST_LEVEL, LOWEST_LEVEL, parse_level
from kccadaml.core.sites import SiteFeature
from kccadaml.learners.features import Features, Preprocessor
from kccadaml.learners.noise import SCALE_FLOOR, NoiseModel
from kccadaml.learners.segments import excess_variation
from kccadaml.learners.trees import Trees
from kccadaml.outputs.site_widths import SiteErrors, site_widths

LEVELS = np.r_[np.linspace(LOWEST_LEVEL, 0.99, 99), 0.9925, 0.995, 0.9975, HIGHEST_LEVEL]
# Normal priors, on a grid: the exponents of the source's error scale and of the value, and the
# change in log-scale for a standard deviation of one feature.
EXPONENTS, EXPONENT_MEAN, EXPONENT_DEVIATION = np.linspace(0, 1.25, 6), 0.7, 0.35
POWERS, POWER_DEVIATION = np.linspace(0, 1, 5), 0.5
SLOPES, SLOPE_DEVIATION = np.array([-1.5, -1, -0.6, -0.3, 0.3, 0.6, 1, 1.5]), 0.7
FEATURE_CHANCE = 0.1  # that any one feature matters beyond those two
FEATURE_CLIP = 2.0  # standard deviations
SOURCE_TAIL_ROWS = 2  # the source's quantile counts as this many held-out rows beyond it
MIN_ROWS = 5  # held out, to calibrate on
MAX_FEATURES, SAMPLE = 300, 3000


@dataclass(frozen=True)
class RowScale:
    """log scale(x) = exponent * log(the source's error scale at x) + slopes . features(x).

    With sites, it is then multiplied by a factor for each site code.
    """

    preprocessor: Preprocessor
    forest: Trees | None
    exponent: float
    features: Array  # columns of the preprocessor's table
    centre: Array
    deviation: Array
    slopes: Array
    site: SiteFeature | None = None
    site_factors: Array | None = None

    def regressors(self, X: Matrix) -> tuple[Array, Array]:
        """The source's log-scale, (rows,), and the standardised features, (rows, features)."""
        table = Features(self.preprocessor, X).table
        sizes = self.forest.predict(table)[0] if self.forest else np.ones(len(table))
        features = (table[:, self.features] - self.centre) / self.deviation
        return np.log(sizes + SCALE_FLOOR), np.clip(features, -FEATURE_CLIP, FEATURE_CLIP)

    def predict(self, X: Matrix) -> Array:
        log_sizes, features = self.regressors(X)
        scales = np.exp(self.exponent * log_sizes + features @ self.slopes)
        if self.site and self.site_factors is not None:
            scales *= self.site_factors[self.site.codes(X)]
        return np.asarray(scales)


@dataclass(frozen=True)
class PredictionInterval:
    """Its outputs are (2, rows): each row's value, and its scale."""

    level: float  # the coverage in use
    levels: Array
    multipliers: Array  # at those levels
    power: float
    floor: float
    never_negative: bool
    scale: RowScale | None
    # With segments: the clipped labels' range, and the coefficient of variation beyond it.
    inlier_range: Array | None = None
    excess_variation: float = 0.0
    # The label's evident bounds. With segments there are none: clipping makes false ties.
    lowest: float = -np.inf
    highest: float = np.inf

    def at(self, level: float | None) -> Self:
        if level is None:
            return self
        level = parse_level(level)
        if not self.levels[0] <= level <= self.levels[-1]:
            raise InputError(
                f"This model is from an earlier release, and has only {self.level:.0%} intervals. "
                f"Fit it again, or leave out {option('level')}."
            )
        return replace(self, level=level)

    def outputs(self, predictions: Array, X: Matrix) -> Array:
        scales = self.scale.predict(X) if self.scale else np.ones(X.shape[0])
        return np.vstack([predictions, scales])

    def adjusted(self, predictions: Array) -> Array:
        return self._within_bounds(predictions)

    def point_predictions(self, outputs: Array) -> Array:
        return self._within_bounds(outputs[0])

    @property
    def limits(self) -> tuple[float, float]:
        return max(self.lowest, 0) if self.never_negative else self.lowest, self.highest

    @property
    def multiplier(self) -> float:
        return float(np.interp(self.level, self.levels, self.multipliers))

    def _within_bounds(self, values: Array) -> Array:
        return np.asarray(np.clip(values, *self.limits))

    def bounds(self, outputs: Array) -> Array:
        """(2, rows)."""
        values = self.point_predictions(outputs)
        base = values if self.inlier_range is None else np.clip(values, *self.inlier_range)
        half = self.multiplier * np.maximum(base, self.floor) ** self.power * outputs[1]
        half += ndtri((1 + self.level) / 2) * self.excess_variation * np.abs(values - base)
        return self._within_bounds(np.stack([values - half, values + half]))

    def noise_variance(self, outputs: Array) -> Array:
        """In proportion to that of each row's label: the squared width of its interval."""
        return np.asarray(np.diff(self.bounds(outputs), axis=0)[0] ** 2)


def fit_interval(
    problem: Problem,
    noise: NoiseModel,
    split: Split,
    held_out: Array,
    level: float,
    by_site: SitePredictions | None = None,
) -> PredictionInterval:
    """`held_out` has the predictions of the clipped labels, (1, held-out rows)."""
    interval = _fit_without_segments(problem, noise, split, held_out, level, by_site)
    if not problem.segments:
        lowest, highest = _label_bounds(problem, split)
        return replace(interval, lowest=lowest, highest=highest)
    y = np.r_[problem.layout.source_y, split.labels.y]
    return replace(
        interval,
        never_negative=interval.never_negative and all(s.low == 0 for s in problem.segments),
        inlier_range=np.array([y.min(), y.max()]),
        excess_variation=excess_variation(problem, split),
    )


def _label_bounds(problem: Problem, split: Split) -> tuple[float, float]:
    """The source's evident bounds, as far as the target's labels keep to them.

    An old model's predictions show none, so with no source they are the target's own.
    """
    y = split.raw_labels.y
    if not problem.layout.has_real_source:
        return -np.inf, evident_bounds(y)[1] if len(y) else np.inf
    lowest, highest = evident_bounds(problem.layout.source_y)
    return (
        lowest if y.min(initial=np.inf) >= lowest else -np.inf,
        highest if y.max(initial=-np.inf) <= highest else np.inf,
    )


def intervals_are_a_guess(problem: Problem, split: Split) -> bool:
    """Whether nothing shows how large the errors are: no source, few labels, no earlier fit."""
    if problem.layout.has_real_source or len(split.validation.labels) >= MIN_ROWS:
        return False
    return not (problem.old and problem.old.expected_rmse)


def _fit_without_segments(
    problem: Problem,
    noise: NoiseModel,
    split: Split,
    held_out: Array,
    level: float,
    by_site: SitePredictions | None,
) -> PredictionInterval:
    layout, validation = problem.layout, split.validation
    labels = replace(validation.raw_labels, y=validation.labels.y)
    never_negative = bool(min(layout.source_y.min(), split.labels.y.min(initial=0)) >= 0)
    values = np.maximum(held_out[0], 0) if never_negative else held_out[0]
    errors = np.abs(values - labels.y)
    sample = problem.X[layout.sample_of_target(SAMPLE)]
    scale = _source_scale(noise, sample)
    if len(labels) < MIN_ROWS or not errors.any():
        # Fall back on the old model's expected error, or the spread of the labels.
        spread = max(y.std() for y in (layout.source_y, split.labels.y) if len(y))
        deviation = (problem.old and problem.old.expected_rmse) or spread
        widths = np.maximum(ndtri((1 + LEVELS) / 2) * deviation, errors.max(initial=0))
        multipliers = widths / scale.predict(sample).mean()
        return PredictionInterval(level, LEVELS, multipliers, 0.0, 1.0, never_negative, scale)
    floor = max(float(np.quantile(values, 0.1)), 0.1 * float(values.mean()))
    grows = never_negative and floor > 0
    log_values = np.log(np.maximum(values, floor)) if grows else np.zeros(len(values))
    log_sizes, features = scale.regressors(problem.features_of(labels))
    tried_powers = POWERS if grows else np.zeros_like(POWERS)
    exponents, powers = (grid.ravel() for grid in np.meshgrid(EXPONENTS, tried_powers))
    log_prior = -(((exponents - EXPONENT_MEAN) / EXPONENT_DEVIATION) ** 2) / 2
    log_prior -= (powers / POWER_DEVIATION) ** 2 / 2
    # Centred hypotheses differ in shape alone, so scales from different averages are comparable.
    centres = np.array([log_sizes.mean(), log_values.mean()])
    hypotheses = np.c_[exponents, powers] @ (np.array([log_sizes, log_values]) - centres[:, None])
    weights, left_out = _posterior(hypotheses, log_prior, errors, labels)
    exponent, power = float(weights @ exponents), float(weights @ powers)
    slopes, feature_left_out = _feature_slopes(
        features, errors / np.exp(weights @ hypotheses), labels
    )
    scales = np.exp(left_out + feature_left_out)
    if by_site and problem.site:
        changes = (
            each[0] - by_site.own[0] for each in (by_site.own, by_site.unlabelled, by_site.new)
        )
        all_errors = SiteErrors(*(np.abs(values + each - labels.y) / scales for each in changes))
        factors, of_rows = _site_widths(problem, problem.site, split, all_errors)
        scale, scales = replace(scale, site=problem.site, site_factors=factors), scales * of_rows
    multipliers = _quantiles(errors / scales, labels, noise.standardised)
    return PredictionInterval(
        level,
        LEVELS,
        multipliers / np.exp(centres @ [exponent, power]),
        power,
        floor if grows else 1.0,
        never_negative,
        replace(scale, exponent=exponent, slopes=slopes),
    )


def _site_widths(
    problem: Problem, site: SiteFeature, split: Split, errors: SiteErrors
) -> tuple[Array, Array]:
    layout, old = problem.layout, problem.old
    known = np.arange(layout.n_source * layout.has_real_source)
    if old and old.at_new_sites is not None:
        known = layout.n_source + np.flatnonzero(old.at_new_sites[0] != old.predictions[0])
    n_labels, n_known = (
        site.counts(problem.features_of(split.labels)),
        site.counts(problem.X[known]),
    )
    n_labels[0] = n_known[0] = 0
    sites = site.codes(problem.features_of(split.validation.labels))
    return site_widths(errors, sites, n_labels, split.training_share, n_known > 0)


def _source_scale(noise: NoiseModel, sample: Matrix) -> RowScale:
    """The scale before any target label is seen."""
    table = Features(noise.preprocessor, sample).table.astype(np.float64)
    varying = np.flatnonzero(table.std(axis=0) > 1e-6)
    features = varying[evenly_spaced(len(varying), MAX_FEATURES)]
    moments = table[:, features].mean(axis=0), table[:, features].std(axis=0)
    return RowScale(
        noise.preprocessor, noise.forest, EXPONENT_MEAN, features, *moments, np.zeros(len(features))
    )


def _feature_slopes(features: Array, errors: Array, labels: Labels) -> tuple[Array, Array]:
    """Average over "no feature matters" and each feature alone. Also the left-out log-scales."""
    n_rows, n_features = features.shape
    singles = (features.T[:, None] * SLOPES[:, None]).reshape(-1, n_rows)
    chances = np.tile(softmax(-((SLOPES / SLOPE_DEVIATION) ** 2) / 2), n_features)
    log_prior = np.log(np.r_[1 - FEATURE_CHANCE, FEATURE_CHANCE * chances / max(1, n_features)])
    weights, left_out = _posterior(
        np.vstack([np.zeros(n_rows), singles]), log_prior, errors, labels
    )
    return weights[1:].reshape(n_features, len(SLOPES)) @ SLOPES, left_out


def _posterior(
    log_scales: Array, log_prior: Array, errors: Array, labels: Labels
) -> tuple[Array, Array]:
    """Each hypothesis's weight, and each row's mean log-scale given only the other groups' errors.

    `log_scales` is (hypotheses, rows). Errors are Laplace, with their overall size integrated out.
    """
    errors = errors + 0.02 * errors.mean()  # an exact prediction must not prove a scale of zero
    weights = labels.weights * effective_rows(errors, labels.weights, labels.groups)
    weights = weights / labels.weights.sum()
    parts = [weights, weights * errors * np.exp(-log_scales), weights * log_scales]
    # The first column has all rows, and each later one lacks a group.
    count, total, logs = (
        part.sum(axis=-1, keepdims=True) - np.insert(group_sums(part, labels.groups), 0, 0, axis=-1)
        for part in parts
    )
    likelihood = -count * np.log(np.maximum(total, 1e-300)) - logs
    posterior = softmax(likelihood + log_prior[:, None], axis=0)
    without_group = posterior[:, 1 + group_codes(labels.groups, len(errors))]
    return posterior[:, 0], (without_group * log_scales).sum(axis=0)


def _quantiles(errors: Array, labels: Labels, source_errors: Array) -> Array:
    """The scaled errors' conformal quantile at each of LEVELS.

    Where few held-out rows lie beyond it, it is shrunk towards the source's quantile times the
    mean error.
    """
    count = effective_rows(errors, labels.weights, labels.groups)
    shares, order = labels.weights / labels.weights.sum(), np.argsort(errors)
    conformal = np.interp(LEVELS * (count + 1) / count, np.cumsum(shares[order]), errors[order])
    # That mean is uncertain. For exponential errors, this factor restores the coverage exactly.
    uncertainty = count * ((1 - LEVELS) ** (-1 / count) - 1) / -np.log(1 - LEVELS)
    borrowed = np.quantile(source_errors, LEVELS) * (errors @ shares) * uncertainty
    beyond = count * (1 - LEVELS)
    blended = (beyond * conformal + SOURCE_TAIL_ROWS * borrowed) / (beyond + SOURCE_TAIL_ROWS)
    return np.maximum.accumulate(blended)
