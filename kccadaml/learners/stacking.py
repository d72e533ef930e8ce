"""How much each teacher counts in their mean, from held-out source rows."""

import numpy as np

from kccadaml.core.arrays import Array

STACKING_PENALTY = 50.0  # on the weights' squared distance from equal ones, in units of the noise


def stacking_weights(residuals: Array, sample_weight: Array) -> Array:
    """The convex mix of the teachers' `residuals`, (teachers, rows), with the least squared error.

    A ridge holds the weights near equal ones. A teacher with a negative weight is
    left out, and the others are solved again.
    """
    moments = (residuals * sample_weight) @ residuals.T
    noise = moments.diagonal().min() / sample_weight.sum() + 1e-12
    # As the weights sum to one, a ridge towards zero is also one towards equal weights.
    quadratic = moments / noise + STACKING_PENALTY * np.eye(len(moments))
    kept, weights = np.ones(len(moments), bool), np.zeros(len(moments))
    while True:
        weights[kept] = np.linalg.solve(quadratic[kept][:, kept], np.ones(kept.sum()))
        if weights.min() >= 0:
            return np.asarray(weights / weights.sum())
        worst = weights.argmin()
        kept[worst], weights[worst] = False, 0
