"""How far a model's own guess is off in each stratum of rows, given a few labels.

    offset[stratum] = shared + spread * t

`shared` and each `t` have Student's distribution. Its heavy tails let a few labels correct a guess
that is far off, and keep one odd stratum from moving the others. All strata together show `shared`
and `spread`, so one with few labels borrows from the rest. Periods may instead follow each other:

    offset[period] = offset[the one before] + STEP * spread * t

The labels decide how likely that is. The posterior is exact, on a grid.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp, softmax, stdtr

from kccadaml.core.arrays import Array

# Offsets are in units of a typical one. The grid's cells are narrow near zero, and reach to 200.
EDGES = np.sinh(np.linspace(-6, 6, 402))
GRID = (EDGES[1:] + EDGES[:-1]) / 2
SHARED_STEP = 4  # cells of the grid, for each value of `shared`
SHARED_SCALE, SHARED_TAILS = 0.7, 2
SPREADS, SPREAD_TAILS = np.array([0.2, 0.4, 0.8, 1.6, 3.2, 8, 20]), 4
SPREAD_CHANCES = np.array([0.1, 0.3, 0.35, 0.18, 0.05, 0.015, 0.005])
VAGUE_FACTOR = 4  # widens `shared` for the draws
STEP, DRAWS = 0.5, 1000


@dataclass(frozen=True)
class Offsets:
    medians: Array  # (strata,)
    draws: Array  # (strata, DRAWS), of all strata together


@dataclass(frozen=True)
class _Posterior:
    """Under one of the two models."""

    log_evidence: float
    chances: Array  # (strata, cells)
    draw: Callable[[int, np.random.Generator], Array]  # so many, as places on the grid


def _cell_chances(centres: Array, spreads: Array) -> Array:
    """(centres, spreads, cells)."""
    distances = (EDGES - centres[:, None, None]) / spreads[:, None]
    return np.asarray(np.diff(stdtr(SPREAD_TAILS, distances)) + 1e-16)


@cache
def _cells() -> Array:
    """Each cell's chance under each pair of `shared` and `spread`."""
    return _cell_chances(GRID[::SHARED_STEP], SPREADS).reshape(-1, len(GRID))


@cache
def _prior(is_vague: bool) -> Array:
    """The chance of each of those pairs, (values of `shared`, spreads)."""
    shared, spreads = GRID[::SHARED_STEP], SPREAD_CHANCES ** (0.5 if is_vague else 1)
    ends = np.r_[-np.inf, (shared[1:] + shared[:-1]) / 2, np.inf]
    ends /= SHARED_SCALE * (VAGUE_FACTOR if is_vague else 1)
    return np.outer(np.diff(stdtr(SHARED_TAILS, ends)), spreads / spreads.sum())


@cache
def _steps() -> Array:
    """The chance of each cell after each cell, (spreads, before, after)."""
    return np.ascontiguousarray(_cell_chances(GRID, STEP * SPREADS).swapaxes(0, 1))


def posterior_offsets(
    log_likelihoods: Array, rng: np.random.Generator, order: Array | None = None
) -> Offsets:
    """From each stratum's log-likelihood on the GRID, (strata, cells). Periods have an `order`."""
    likelihoods = softmax(log_likelihoods, axis=1) + 1e-100
    has_labels = bool(np.ptp(log_likelihoods, axis=1).any())

    def mixture(is_vague: bool) -> tuple[list[_Posterior], Array]:
        models = [_about_one_level(likelihoods, _prior(is_vague))]
        if order is not None and has_labels:
            models.append(_following_each_other(likelihoods, _prior(is_vague), order))
        return models, softmax([model.log_evidence for model in models])

    models, weights = mixture(is_vague=False)
    chances = np.tensordot(weights, [model.chances for model in models], 1)
    medians = [np.interp(0.5, np.r_[0, np.cumsum(each)], EDGES) for each in chances]
    # The prior that gives the best estimate would draw an interval short of a large shift.
    models, weights = mixture(is_vague=has_labels)
    counts = np.diff(np.round(DRAWS * np.cumsum(weights)), prepend=0).astype(int).tolist()
    places = np.hstack([m.draw(n, rng) for m, n in zip(models, counts, strict=True) if n])
    return Offsets(np.array(medians), np.interp(places, np.arange(len(EDGES)), EDGES))


def _about_one_level(likelihoods: Array, prior: Array) -> _Posterior:
    cells = _cells()
    marginals = likelihoods @ cells.T
    log_joint = np.log(prior.ravel()) + np.log(marginals).sum(axis=0)
    chances = softmax(log_joint)

    def draw(count: int, rng: np.random.Generator) -> Array:
        pairs, pair = _evenly_drawn(chances, count)
        given = zip(likelihoods, marginals[:, pairs, None], strict=True)
        return np.array([_places(cells[pairs] * own / total, pair, rng) for own, total in given])

    return _Posterior(logsumexp(log_joint), likelihoods * ((chances / marginals) @ cells), draw)


def _following_each_other(likelihoods: Array, prior: Array, order: Array) -> _Posterior:
    """A hidden Markov chain for each spread, by the forward-backward algorithm."""
    steps, log_joint = _steps(), np.log(prior.sum(axis=0))
    forward = np.zeros((len(order), len(SPREADS), len(GRID)))
    ahead = np.tile(prior.ravel() @ _cells(), (len(SPREADS), 1))
    for stratum in order:
        joint = ahead * likelihoods[stratum]
        log_joint = log_joint + np.log(totals := joint.sum(axis=1))
        forward[stratum] = joint / totals[:, None]
        ahead = (forward[stratum, :, None] @ steps)[:, 0]
    chances, behind, smoothed = softmax(log_joint), np.ones_like(ahead), np.zeros_like(likelihoods)
    for stratum in order[::-1]:
        joint = forward[stratum] * behind
        smoothed[stratum] = chances @ (joint / joint.sum(axis=1, keepdims=True))
        behind = (steps @ (behind * likelihoods[stratum])[..., None])[..., 0]
        behind /= behind.max(axis=1, keepdims=True)

    def draw(count: int, rng: np.random.Generator) -> Array:
        spreads, spread = _evenly_drawn(chances, count)
        places = np.zeros((len(order), count))
        places[order[-1]] = _places(forward[order[-1], spreads], spread, rng)
        for later, stratum in pairwise(order[::-1]):
            cell = np.minimum(places[later].astype(int), len(GRID) - 1)
            given, case = np.unique(spreads[spread] * len(GRID) + cell, return_inverse=True)
            of_spread, of_cell = np.divmod(given, len(GRID))
            joint = forward[stratum, of_spread] * steps[of_spread, :, of_cell]
            places[stratum] = _places(joint / joint.sum(axis=1, keepdims=True), case, rng)
        return places

    return _Posterior(logsumexp(log_joint), smoothed, draw)


def _evenly_drawn(chances: Array, count: int) -> tuple[Array, Array]:
    """The distinct indices among so many draws, and each draw's place among those."""
    drawn = np.searchsorted(np.cumsum(chances), (np.arange(count) + 0.5) / count)
    return np.unique(drawn, return_inverse=True)


def _places(chances: Array, cases: Array, rng: np.random.Generator) -> Array:
    """For each draw, a place on the grid by the chances of its case, (cases, cells)."""
    # The cases' distribution functions lie end to end, so that one search serves all draws.
    ends, uniform = np.r_[0, np.cumsum(chances)], (rng.permutation(len(cases)) + 0.5) / len(cases)
    return np.asarray(np.interp(cases + uniform, ends, np.arange(len(ends))) - cases * len(GRID))
