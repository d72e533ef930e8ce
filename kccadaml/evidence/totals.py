"""Sum something over rows of which only some have a label, such as a model's mistakes.

A labelled row counts as it is. Each other row counts as the model's own guess, moved by an offset
that the labels show: see `offsets.py`. Arrays have an entry for each stratum, unless stated.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit, logit

from kccadaml.core.arrays import Array
from kccadaml.core.problem import Labels
from kccadaml.evidence.estimates import adjusted_effective_rows
from kccadaml.evidence.offsets import DRAWS, GRID, posterior_offsets

LOGITS = np.linspace(-8, 8, 81)  # that guessed chances are rounded to
PRIOR_ROWS = 10  # that the guessed size of the errors counts as
# A squared error's variance over its squared mean: 2 for normal errors, and 5 for Laplace's.
DISPERSION, DISPERSION_ROWS = 5.0, 30


@dataclass(frozen=True)
class Strata:
    """A sample of rows. Within a stratum, the labelled ones stand for the others."""

    count: int
    of_rows: Array
    weights: Array  # of each row's label as evidence, and 0 if it is none
    groups: Array | None  # each row's entity
    order: Array | None = None  # in time, if they are periods

    def sums(self, values: Array) -> Array:
        return np.bincount(self.of_rows, values, self.count)

    def means(self, values: Array, weights: Array) -> Array:
        return self.sums(np.where(weights > 0, values * weights, 0)) / (self.sums(weights) + 1e-300)


@dataclass(frozen=True)
class Sums:
    """Over all rows, and not only the sample."""

    known: Array  # of the labelled rows' values
    n_known: Array
    guessed: Array  # of the other rows' guesses
    n_guessed: Array
    n_predicted: Array  # of those; if fewer, their guesses were scaled up


@dataclass(frozen=True)
class Total:
    """Each array is (strata, 1 + DRAWS): the best estimate, and then draws from the posterior."""

    actual: Array  # of these very rows
    expected: Array  # of as many rows like them, with no luck
    n_rows: Array  # (strata, 1)

    @property
    def both(self) -> tuple[Array, Array]:
        return self.actual, self.expected


@dataclass(frozen=True)
class Term(ABC):
    """What is summed. Arrays have an entry for each row."""

    guesses: Array  # NaN on a row that does not count
    values: Array  # NaN where unknown
    scale: float  # of a typical offset

    @abstractmethod
    def log_likelihoods(self, strata: Strata) -> Array:
        """(strata, cells of the GRID). The weights add up to the effective number of rows."""

    @abstractmethod
    def moved(self, strata: Strata, rows: Array, guess: Array, offsets: Array) -> Array:
        """The mean value of the rows in this mask, whose mean guess is `guess`, (strata, 1)."""

    @abstractmethod
    def with_luck(self, strata: Strata, means: Array, n_rows: Array, normals: Array) -> Array:
        """The mean of so many independent rows, for each standard normal number."""

    @property
    def residuals(self) -> Array:
        return np.asarray(self.values - self.guesses)

    def total(self, strata: Strata, sums: Sums, rng: np.random.Generator) -> Total:
        counts, is_known = ~np.isnan(self.guesses), ~np.isnan(self.values)
        strata, design_effect = self._with_effective_weights(strata, counts & is_known)
        found = posterior_offsets(self.log_likelihoods(strata), rng, strata.order)
        offsets = self.scale * np.c_[found.medians, found.draws]
        n_known, n_guessed = sums.n_known[:, None], sums.n_guessed[:, None]
        normals = np.insert(rng.normal(size=(3, strata.count, DRAWS)), 0, 0, axis=2)

        guess, rest = sums.guessed[:, None] / np.maximum(n_guessed, 1), counts & ~is_known
        unsampled = 1 / np.maximum(sums.n_predicted, 1) - 1 / np.maximum(sums.n_guessed, 1)
        guess = guess + normals[0] * self._spread(strata, rest, np.maximum(unsampled, 0))
        means = self.moved(strata, rest, guess, offsets)
        n_independent = np.maximum(n_guessed / design_effect, 1)
        actual = n_guessed * self.with_luck(strata, means, n_independent, normals[1])

        guess = strata.means(self.guesses, 1.0 * (counts & is_known))[:, None]
        # Further rows would be a little easier or harder than these.
        guess = guess + normals[2] * self._spread(strata, counts, 1 / np.maximum(sums.n_known, 1))
        of_known = self.moved(strata, counts & is_known, guess, offsets)
        expected = n_guessed * means + n_known * of_known
        return Total(sums.known[:, None] + actual, expected, n_known + n_guessed)

    def _spread(self, strata: Strata, rows: Array, factors: Array) -> Array:
        """The root of these rows' variance of guesses, times the factors."""
        deviations = self.guesses - strata.means(self.guesses, 1.0 * rows)[strata.of_rows]
        return np.asarray(np.sqrt(strata.means(deviations**2, 1.0 * rows) * factors)[:, None])

    def _with_effective_weights(self, strata: Strata, rows: Array) -> tuple[Strata, float]:
        """Also how many rows are worth one independent row, since entities' rows are alike."""
        weights, design_effect = strata.weights * rows, 1.0
        weights *= (strata.sums(weights) / (strata.sums(weights**2) + 1e-300))[strata.of_rows]
        if strata.groups is not None and len(used := np.flatnonzero(weights)):
            values = self.residuals[used] if np.ptp(self.values[used]) else self.values[used]
            labels = Labels(used, values, np.ones(len(used)), strata.groups[used])
            design_effect = len(used) / adjusted_effective_rows(values, labels)
        return replace(strata, weights=weights / design_effect), design_effect


class Count(Term):
    """Of rows with some outcome. Guesses are chances, and an offset is added to their logits."""

    @cached_property
    def _bins(self) -> Array:
        logits = logit(np.nan_to_num(self.guesses, nan=0.5).clip(0, 1))
        return np.asarray(np.interp(logits, LOGITS, np.arange(len(LOGITS))).round(), int)

    @cached_property
    def _moved_logits(self) -> Array:
        return np.asarray(LOGITS[:, None] + self.scale * GRID)

    def _histograms(self, strata: Strata, weights: Array) -> Array:
        cells = strata.of_rows * len(LOGITS) + self._bins
        return np.bincount(cells, weights, strata.count * len(LOGITS)).reshape(strata.count, -1)

    def log_likelihoods(self, strata: Strata) -> Array:
        outcomes, logits = np.nan_to_num(self.values), self._moved_logits
        hits, misses = (
            self._histograms(strata, strata.weights * side) for side in (outcomes, 1 - outcomes)
        )
        found = hits @ log_expit(logits) + misses @ log_expit(-logits)
        # A model that is sure and wrong has noisier residuals than its chances allow for.
        best = (self.scale * GRID[found.argmax(axis=1)])[strata.of_rows]
        chances = expit(LOGITS[self._bins] + best)
        seen, allowed = (
            strata.weights @ each + 1
            for each in ((outcomes - chances) ** 2, chances * (1 - chances))
        )
        return np.asarray(found / max(1, seen / allowed))

    def moved(self, strata: Strata, rows: Array, guess: Array, offsets: Array) -> Array:
        sizes = self._histograms(strata, 1.0 * rows)
        curves = sizes @ expit(self._moved_logits) / np.maximum(sizes.sum(axis=1), 1)[:, None]
        pairs = zip(offsets / self.scale, curves, strict=True)
        means = np.array([np.interp(each, GRID, curve) for each, curve in pairs])
        return np.asarray(np.clip(guess + means - curves[:, [len(GRID) // 2]], 0, 1))

    def with_luck(self, strata: Strata, means: Array, n_rows: Array, normals: Array) -> Array:
        return np.asarray(np.clip(means + normals * np.sqrt(means * (1 - means) / n_rows), 0, 1))


@dataclass(frozen=True)
class Amount(Term):
    """Of a number's labels. Guesses are predictions, and an offset is added to them."""

    variances: Array  # the guessed squared errors

    def _moments(self, strata: Strata) -> tuple[Array, Array, Array]:
        """The labels' effective count, their mean residual, and their squares about that mean."""
        count, mean = strata.sums(strata.weights), strata.means(self.residuals, strata.weights)
        seen = strata.means((self.residuals - mean[strata.of_rows]) ** 2, strata.weights)
        guessed = strata.means(self.variances, np.ones(len(self.variances)))
        return count[:, None], mean[:, None], (count * seen + PRIOR_ROWS * guessed)[:, None]

    def log_likelihoods(self, strata: Strata) -> Array:
        """Normal errors, with their variance integrated out."""
        count, mean, squares = self._moments(strata)
        squares = squares + count * (mean - self.scale * GRID) ** 2
        return np.asarray(-(count + PRIOR_ROWS) / 2 * np.log(squares + 1e-300))

    def moved(self, strata: Strata, rows: Array, guess: Array, offsets: Array) -> Array:
        return np.asarray(guess + offsets)

    def with_luck(self, strata: Strata, means: Array, n_rows: Array, normals: Array) -> Array:
        count, _, squares = self._moments(strata)
        return np.asarray(means + normals * np.sqrt(squares / (count + PRIOR_ROWS) / n_rows))


class SquaredErrors(Term):
    """Guesses are their expected sizes, and an offset is added to the log of their root."""

    def _ratios(self, strata: Strata) -> Array:
        seen, guessed = (strata.means(each, strata.weights) for each in (self.values, self.guesses))
        return np.asarray(seen / (guessed + 1e-300))

    def _dispersion(self, strata: Strata) -> float:
        fitted = self.guesses * self._ratios(strata)[strata.of_rows]
        seen = strata.means((self.values - fitted) ** 2, strata.weights)
        seen /= strata.means(fitted, strata.weights) ** 2 + 1e-300
        freedom = np.maximum(strata.sums(strata.weights) - 1, 0)
        prior = DISPERSION * DISPERSION_ROWS
        return float((seen @ freedom + prior) / (freedom.sum() + DISPERSION_ROWS))

    def log_likelihoods(self, strata: Strata) -> Array:
        """Their mean has a gamma distribution."""
        shapes, logs = strata.sums(strata.weights) / self._dispersion(strata), 2 * self.scale * GRID
        return np.asarray(-shapes[:, None] * (logs + self._ratios(strata)[:, None] * np.exp(-logs)))

    def moved(self, strata: Strata, rows: Array, guess: Array, offsets: Array) -> Array:
        return np.asarray(np.maximum(guess, 0) * np.exp(2 * offsets))

    def with_luck(self, strata: Strata, means: Array, n_rows: Array, normals: Array) -> Array:
        return np.asarray(
            means * np.exp(normals * np.sqrt(np.log1p(self._dispersion(strata) / n_rows)))
        )
