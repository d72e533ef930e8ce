"""How far a model's own guess is off in each stratum of rows, given a few labels.

    offset[stratum] = shared + spread * t

`shared` and each `t` have Student's distribution. Its heavy tails let a few labels correct a guess
that is far off, and keep one odd stratum from moving the others. All strata together show `shared`
and `spread`, so one with few labels borrows from the rest. The posterior is exact, on a grid.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import softmax, stdtr

from kccadaml.core.arrays import Array

# Offsets are in units of a typical one. The grid's cells are narrow near zero, and reach to 200.
EDGES = np.sinh(np.linspace(-6, 6, 402))
GRID = (EDGES[1:] + EDGES[:-1]) / 2
SHARED_STEP = 4  # cells of the grid, for each value of `shared`
SHARED_SCALE, SHARED_TAILS = 0.7, 2
SPREADS, SPREAD_TAILS = np.array([0.2, 0.4, 0.8, 1.6, 3.2, 8, 20]), 4
SPREAD_CHANCES = np.array([0.1, 0.3, 0.35, 0.18, 0.05, 0.015, 0.005])
DRAWS = 1000


@dataclass(frozen=True)
class Offsets:
    medians: Array  # (strata,)
    draws: Array  # (strata, DRAWS), of all strata together


@cache
def _prior() -> tuple[Array, Array]:
    """The log-chance of each pair of `shared` and `spread`, and each cell's chance under it."""
    shared = GRID[::SHARED_STEP]
    ends = np.r_[-np.inf, (shared[1:] + shared[:-1]) / 2, np.inf]
    chances = np.outer(np.diff(stdtr(SHARED_TAILS, ends / SHARED_SCALE)), SPREAD_CHANCES)
    distances = (EDGES - shared[:, None, None]) / SPREADS[:, None]
    cells = np.diff(stdtr(SPREAD_TAILS, distances)).reshape(-1, len(GRID)) + 1e-16
    return np.log(chances.ravel()), cells


def posterior_offsets(log_likelihoods: Array, rng: np.random.Generator) -> Offsets:
    """From each stratum's log-likelihood on the GRID, (strata, cells)."""
    log_prior, cells = _prior()
    likelihoods = softmax(log_likelihoods, axis=1)
    marginals = likelihoods @ cells.T
    chances = softmax(log_prior + np.log(marginals).sum(axis=0))
    posteriors = likelihoods * ((chances / marginals) @ cells)
    medians = [np.interp(0.5, np.r_[0, np.cumsum(each)], EDGES) for each in posteriors]

    steps = (np.arange(DRAWS) + 0.5) / DRAWS
    pairs, pair = np.unique(np.searchsorted(np.cumsum(chances), steps), return_inverse=True)
    draws = np.zeros((len(likelihoods), DRAWS))
    for stratum, likelihood in enumerate(likelihoods):
        # The pairs' distribution functions lie end to end, so that one search serves all draws.
        ends = np.r_[0, np.cumsum(cells[pairs] * likelihood / marginals[stratum, pairs, None])]
        places = np.interp(pair + rng.permutation(steps), ends, np.arange(len(ends)))
        draws[stratum] = np.interp(places - pair * len(GRID), np.arange(len(EDGES)), EDGES)
    return Offsets(np.array(medians), draws)
