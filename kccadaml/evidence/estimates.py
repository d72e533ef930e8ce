"""Each model's expected error and other metrics, with 95% intervals that count entities."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import betaincinv, chdtri, ndtr, stdtrit

from kccadaml.core.arrays import Array
from kccadaml.core.groups import (
    effective_count,
    effective_rows,
    group_codes,
    group_sums,
    variance_of_mean,
)
from kccadaml.core.problem import Labels
from kccadaml.core.responses import Response
from kccadaml.evidence.evidence import Estimate, Figure
from kccadaml.evidence.metrics import ScoredRows, by_class, measure_all, metrics_of

TAIL = 0.025
SOURCE_ROWS = 50  # the shape of the source's residuals counts as this many target rows
DRAWS, MAX_UNITS = 2000, 500


def estimate(
    response: Response,
    models: Mapping[str, ScoredRows],
    labels: Labels,
    training_share: float = 1.0,
    source_residuals: Array | None = None,
    only_error: bool = False,
) -> dict[str, Estimate]:
    """`training_share` is the share of the final fit's labels that a fold trained on."""
    if not len(labels):
        return dict.fromkeys(models, Estimate(error=None, low=None, high=None))
    if response.is_classification:
        errors = [_error_rate(scored, labels) for scored in models.values()]
    else:
        residuals = np.array([scored.point_predictions - scored.y for scored in models.values()])
        errors = _rmses(residuals, labels, source_residuals)
    results, improvement = {}, final_fit_factor(response, training_share)
    for (name, scored), (error, low, high) in zip(models.items(), errors, strict=True):
        metrics = dict.fromkeys(metrics_of(response)[:1], Figure(value=error, low=low, high=high))
        if not only_error:  # the others' bootstrap takes most of the time
            metrics = measure_all(response, scored, labels.weights, labels.groups)
        found = Estimate(error=error, low=low, high=high, metrics=metrics)
        if response.is_classification:
            found = found.replace(classes=by_class(scored, labels.weights))
        results[name] = found.with_error(error, low * improvement, high)
    return results


def final_fit_factor(response: Response, training_share: float) -> float:
    """The final fit has more labels than a fold, and its error may fall as their square root.

    Much of an RMSE is noise that more labels do not remove.
    """
    return float(training_share ** (0.5 if response.is_classification else 0.25))


def _error_rate(scored: ScoredRows, labels: Labels) -> tuple[float, float, float]:
    """In percent, with Korn and Graubard's interval: the exact one on the effective rows."""
    wrong = (scored.point_predictions != scored.y).astype(float)
    rate, count = (
        float(np.average(wrong, weights=labels.weights)),
        adjusted_effective_rows(wrong, labels),
    )
    return 100 * rate, *exact_interval(rate * count, count)


def adjusted_effective_rows(values: Array, labels: Labels) -> float:
    """`effective_rows`, less an allowance for having estimated them from few groups."""
    rows, groups = effective_count(labels.weights), effective_count(labels.weights, labels.groups)
    if labels.groups is None and rows >= 2 and np.ptp(values) > 0:
        # Unequal weights cost less than Kish's count says, where the light rows vary most.
        variance = np.cov(values, aweights=labels.weights)
        as_precise = variance / (variance_of_mean(values, labels.weights, None) + 1e-300)
        return float(np.clip(as_precise, rows, np.count_nonzero(labels.weights)))
    critical = stdtrit(np.maximum([rows - 1, groups - 1], 1), 1 - TAIL)
    count = effective_rows(values, labels.weights, labels.groups)
    return max(groups, count * float(critical[0] / critical[1]) ** 2)


def exact_interval(wrong: float, count: float) -> tuple[float, float]:
    """Clopper and Pearson's, in percent."""
    low = betaincinv(wrong, count - wrong + 1, TAIL) if wrong > 1e-9 else 0
    high = betaincinv(wrong + 1, count - wrong, 1 - TAIL) if wrong < count - 1e-9 else 1
    return 100 * float(low), 100 * float(high)


def _rmses(
    residuals: Array, labels: Labels, source: Array | None
) -> list[tuple[float, float, float]]:
    """Each model's RMSE and its interval, from `residuals` (models, rows).

    It is a Bayesian bootstrap over the groups, with a prior of SOURCE_ROWS rows: the source's
    absolute residuals, scaled to the mean absolute error. As in Clopper and Pearson's interval,
    the upper end allows for one more row, with an error that one such sample in 20 holds. What the
    sample lacks is noise that no model removes, so it is measured on the best model and added to
    all.
    """
    rng, shares = np.random.default_rng(0), labels.weights / labels.weights.sum()
    measured = residuals**2 @ shares
    best = int(measured.argmin())
    errors = np.abs(residuals[best])
    units = group_codes(labels.groups, len(errors)) % MAX_UNITS
    sums = group_sums(np.vstack([np.ones(len(errors)), errors, residuals**2]) * shares, units)
    totals = sums @ rng.exponential(size=(sums.shape[1], DRAWS))
    maes, squares = totals[1] / totals[0], totals[2:] / totals[0]
    count = effective_rows(errors, labels.weights, labels.groups)
    # A large error on a row that was drawn for being hard stands for fewer rows.
    largest = np.max(errors * np.sqrt(np.minimum(shares * len(shares), 1)))
    unseen_tail, tail_draws = 0.0, np.zeros(DRAWS)
    if source is not None:
        mae, prior_share = errors @ shares, SOURCE_ROWS / (SOURCE_ROWS + count)
        unseen_tail = prior_share * max(0.0, np.mean(source**2) * mae**2 - measured[best])
        prior = rng.dirichlet(np.ones(SOURCE_ROWS), DRAWS) * rng.choice(
            source**2, (DRAWS, SOURCE_ROWS)
        )
        tail_draws = rng.beta(SOURCE_ROWS, count, DRAWS) * (
            prior.sum(axis=1) * maes**2 - squares[best]
        )
        # The more rows were seen, the rarer are the errors that they can still have missed.
        largest = max(largest, np.quantile(source, 1 - 2 * TAIL / count) * mae)
    # The source may thicken the tail, but large errors that were seen are never explained away.
    upper = squares + np.maximum(tail_draws, 0)
    upper += rng.beta(1, count, DRAWS) * np.maximum(largest**2 - upper[best], 0)
    tail = _expanded_tail(effective_count(labels.weights, labels.groups))
    values = np.sqrt(measured + unseen_tail)
    # A bootstrap of a handful of rows is narrower even than the bounds for normal errors.
    degrees_of_freedom = adjusted_effective_rows(errors, labels)
    factors = degrees_of_freedom / chdtri(degrees_of_freedom, np.array([[TAIL], [1 - TAIL]]))
    normal = measured + measured[best] * (factors - 1)
    lows = np.sqrt(np.clip(np.quantile(squares + tail_draws, tail, axis=1), 0, normal[0]))
    highs = np.sqrt(np.maximum(np.quantile(upper, 1 - tail, axis=1), normal[1]))
    ends = np.minimum(lows, values), np.maximum(highs, values)
    return list(zip(values.tolist(), *(end.tolist() for end in ends), strict=True))


def _expanded_tail(count: float) -> float:
    """Hesterberg's correction: a bootstrap of few units is too narrow, as a z-interval is."""
    count = max(count, 2)
    return float(ndtr(stdtrit(count - 1, TAIL) * math.sqrt(count / (count - 1))))
