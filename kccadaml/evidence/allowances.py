"""Error that the held-out rows do not show fairly: a drift that goes on, and mistyped labels.

An allowance is a mean squared error, in the label's units or in probability.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import stdtrit

from kccadaml.core.arrays import Array
from kccadaml.core.groups import MIN_GROUPS, effective_count, variance_of_mean
from kccadaml.core.problem import Labels, Sampling, Split
from kccadaml.core.responses import Response
from kccadaml.evidence.estimates import TAIL
from kccadaml.evidence.evidence import Allowance, Estimate
from kccadaml.evidence.metrics import ScoredRows
from kccadaml.task.typos import RARE_QUANTILE, ROWS_PER_TYPO, TYPO_FACTOR, most_typos

FAR_AHEAD = 2  # times as far as the folds looked


def allowing_for(allowance: Allowance, models: Mapping[str, Estimate]) -> dict[str, Estimate]:
    def raised(model: Estimate) -> Estimate:
        if model.error is None or not allowance.worst:
            return model
        error, low, high = model.interval
        error, high = with_allowance(allowance, error, high, is_rmse="rmse" in model.metrics)
        return model.with_error(error, low, high)

    return {name: raised(model) for name, model in models.items()}


def with_allowance(allowance: Allowance, error: float, high: float, is_rmse: bool) -> list[float]:
    """An error and the top of its interval."""
    pairs = (error, allowance.expected), (high, allowance.worst)
    if is_rmse:
        return [math.hypot(rmse, math.sqrt(added)) for rmse, added in pairs]
    # Evenly spread probabilities that are off by d decide d² more rows wrongly.
    return [rate + (100 - rate) * added / (1 + added) for rate, added in pairs]


def looks_far_ahead(sampling: Sampling) -> bool:
    return (sampling.extrapolation or 0) > FAR_AHEAD


def drift_allowance(
    response: Response, scored: ScoredRows, labels: Labels, extrapolation: float | None
) -> Allowance:
    """For the bias of predictions of later rows, which is taken to grow with the time ahead.

    A clear bias is expected to go on. One that may be chance counts only at worst, and only far
    beyond where the folds looked.
    """
    if extrapolation is None or not len(labels):
        return Allowance(expected=0, worst=0)
    predicted = scored.predictions if response.is_classification else scored.point_predictions[None]
    residuals = predicted - response.ideal_predictions(labels.y)
    biases = np.abs(np.average(residuals, axis=1, weights=labels.weights))
    bias, count = float(biases.max()), effective_count(labels.weights, labels.groups)
    error = math.sqrt(variance_of_mean(residuals[biases.argmax()], labels.weights, labels.groups))
    is_clear = (
        count >= MIN_GROUPS and bias > stdtrit(count - 1, 1 - TAIL / response.n_scores) * error
    )
    growth = max(0.0, extrapolation**2 - (1 if is_clear else FAR_AHEAD**2))
    return Allowance(
        expected=bias**2 * growth if is_clear else 0, worst=(bias + error) ** 2 * growth
    )


def typos_among_held_out(
    split: Split, held_out: Array, source_residuals: Array, is_explained: Array
) -> tuple[Array, Allowance]:
    """A mask of the few held-out labels that are far out, and the allowance in case they are true.

    Training has set them aside, or their errors are far beyond the others', by the source's tail.
    Those in the mask `is_explained` are a segment's.
    """
    labels, is_typo = split.validation.raw_labels, np.zeros(held_out.shape[1], bool)
    if not (most := most_typos(len(labels))):
        return is_typo, Allowance()
    errors = np.abs(held_out[0] - labels.y)
    usual = np.sort(errors)[:-most].mean()
    is_far = errors > TYPO_FACTOR * np.quantile(source_residuals, RARE_QUANTILE) * usual
    # Beside nearly exact predictions, an ordinary miss stands out too.
    is_far &= errors > 2 * labels.y[np.argsort(errors)[:-most]].std()
    is_far &= len(labels) >= ROWS_PER_TYPO
    is_clipped = labels.y != split.validation.labels.y
    found = (is_far | is_clipped) & ~is_explained
    if usual > 0 and found.sum() <= most:
        is_typo = found
    return is_typo, Allowance(worst=np.average(errors**2 * is_typo, weights=labels.weights))
