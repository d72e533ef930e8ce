"""Link functions for a bounded number, as in generalised linear models.

An amount or a count gets a log link and the Poisson loss, and a share a logit link and the binomial
loss. Both are quasi-likelihoods: any value within the bounds will do, the bounds themselves too,
and the fitted value estimates the mean. A link serves one teacher, whose predictions the
problem's own response turns into scores, so only the steps from scores onwards are overridden.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from kccadaml.core.arrays import Array
from kccadaml.core.bounds import evident_bounds
from kccadaml.core.responses import Number

MAX_LOG = 30.0  # keeps the exponential finite in float32
MAX_MULTIPLE = 2.0  # of the largest label: the exponential may not run further past it


@dataclass(frozen=True)
class LogLink(Number):
    """label = centre + scale * exp(score)."""

    highest: float

    def inverse_link(self, scores: Array) -> Array:
        return np.asarray(np.exp(np.clip(scores, -MAX_LOG, MAX_LOG)))

    def predictions(self, scores: Array) -> Array:
        return np.minimum(super().predictions(self.inverse_link(scores)), self.highest)

    def hessian_diagonal(self, mean: Array) -> Array:
        return mean

    def second_derivative_along(self, mean: Array, direction: Array) -> Array:
        return np.asarray(mean[:, 0] * direction[:, 0] ** 2)


@dataclass(frozen=True)
class LogitLink(Number):
    """label = centre + scale * sigmoid(score)."""

    def inverse_link(self, scores: Array) -> Array:
        return np.asarray(expit(scores))

    def predictions(self, scores: Array) -> Array:
        return super().predictions(self.inverse_link(scores))

    def hessian_diagonal(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))

    def second_derivative_along(self, mean: Array, direction: Array) -> Array:
        return np.asarray(self.hessian_diagonal(mean)[:, 0] * direction[:, 0] ** 2)


def choose_link(y: Array) -> Number | None:
    """The link for these labels' bounds, or None if they have no lower one."""
    low, high = evident_bounds(y)
    if low == -np.inf or not np.ptp(y):
        return None
    if high < np.inf:
        return LogitLink(low, high - low)
    return LogLink(low, float(y.mean()) - low, low + MAX_MULTIPLE * (float(y.max()) - low))
