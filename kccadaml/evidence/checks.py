"""Check a model's figures on later rows against what its fit expected."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from kccadaml.core.arrays import Array
from kccadaml.core.problem import Labels
from kccadaml.core.records import Record
from kccadaml.evidence.estimates import TAIL, adjusted_effective_rows, exact_interval
from kccadaml.evidence.evidence import UNCLEAR, Estimate, Evidence, Figure, Segment
from kccadaml.evidence.metrics import METRICS
from kccadaml.evidence.totals import DISPERSION

AS_EXPECTED, WORSE, BETTER = "as expected", "worse than expected", "better than expected"
CHANCE_AUC, USEFUL_AUC = 0.5, 0.7
# With some labels: the chance that the error is beyond the expected interval, for it to be worse.
WORSE_CHANCE = 0.8
LARGE_RISE = 1.5  # times the error rate or the squared error; "as expected" must rule this out
MIN_LABELS = 20  # to say "as expected" of further rows
ROUND = 100  # labels that are asked for at once, or as many as there are: those may already tell


class Check(Record):
    verdict: str
    expected: Figure


def metric_checks(found: Mapping[str, Figure], by_fit: Estimate, chosen: str) -> dict[str, Check]:
    """Compare the error, the chosen metric, the loss and the AUC with what the fit expected."""
    error, checks = next(iter(found)), {}
    metrics = {error: error_figure(by_fit)} | by_fit.metrics
    loss = "brier" if "brier" in metrics else "log_loss"
    for name in dict.fromkeys([error, chosen, loss, "auc"]):
        expected = metrics.get(name, Figure(value=None, low=None, high=None))
        if name in found and (verdict := _verdict(name, found[name], expected)):
            checks[name] = Check(verdict=verdict, expected=expected)
    return checks


def error_figure(found: Estimate | Segment) -> Figure:
    return Figure(value=found.error, low=found.low, high=found.high)


def coverage_check(inside: Array, labels: Labels, level: float, evidence: Evidence) -> Check | None:
    """Whether too few labels are `inside` their intervals.

    One huge label in the fit widens the expected RMSE, but cannot hide a drift from this check.
    """
    if (expected := expected_coverage(level, evidence)) is None:
        return None
    count = adjusted_effective_rows(inside, labels)
    _, highest_plausible = exact_interval(np.average(inside, weights=labels.weights) * count, count)
    verdict = WORSE if highest_plausible < (expected.low or 0) else AS_EXPECTED
    return Check(verdict=verdict, expected=expected)


def expected_coverage(level: float, evidence: Evidence) -> Figure | None:
    """Intervals that were calibrated on few rows or entities have one that varies by chance."""
    if not (n_calibration := evidence.sampling.entities or evidence.rows):
        return None
    low, high = exact_interval(level * n_calibration, n_calibration)
    return Figure(value=100 * level, low=low, high=high)


def _verdict(name: str, found: Figure, expected: Figure) -> str | None:
    """As expected if the two 95% intervals overlap, and else better or worse."""
    if found.value is None:
        return None
    low, high = (found.value if end is None else end for end in (found.low, found.high))
    # With few labels of a rare class the fit's interval reaches down to chance, or there is none.
    expected_auc = USEFUL_AUC if expected.value is None else expected.value
    if name == "auc" and low <= CHANCE_AUC < expected_auc and high < expected_auc:
        return WORSE
    if expected.low is None or expected.high is None:
        return None
    if expected.low <= high and low <= expected.high:
        return AS_EXPECTED
    return BETTER if (low > expected.high) == METRICS[name].higher_is_better else WORSE


def error_verdict(found: Segment, draws: Array, of_labels: float, expected: Estimate) -> str | None:
    """`draws` are of the error of such rows, and `of_labels` is that of the labelled ones alone."""
    if expected.error is None:
        return None
    if found.is_guess or found.high is None:
        return UNCLEAR
    if not found.unlabelled:
        verdict = _verdict("error", error_figure(found), error_figure(expected))
        return UNCLEAR if verdict == AS_EXPECTED and is_far_beyond(found, expected) else verdict
    _, low, high = expected.interval
    # The model's own doubt is no proof, so the labels must agree.
    if np.mean(draws > high) > WORSE_CHANCE and of_labels > high:
        return WORSE
    if found.rows < MIN_LABELS or found.high > _tolerated(found, expected):
        return UNCLEAR
    return BETTER if found.high < low else AS_EXPECTED


def among_many(expected: Estimate, count: int) -> Estimate:
    """With Bonferroni's upper end, since one of many sites would pass its own by chance."""
    if not (expected.error and expected.high):
        return expected
    widening = float(ndtri(TAIL / count) / ndtri(TAIL))
    return expected.replace(high=expected.error * (expected.high / expected.error) ** widening)


def is_far_beyond(found: Segment, expected: Estimate) -> bool:
    """Such an error is not as expected, however wide its interval is."""
    return expected.error is not None and (found.error or 0) > _tolerated(found, expected)


def _tolerated(found: Segment, expected: Estimate) -> float:
    error, _, high = expected.interval
    return max(high, error * LARGE_RISE ** (1 if found.shares else 0.5))


def labels_to_tell(found: Segment, expected: Estimate) -> int:
    """About how many more would show the error to be tolerable, or else worse than expected."""
    count, n_labels = 0.0, 0 if found.is_guess else found.rows
    error = expected.error if found.is_guess else found.error
    if error is not None and expected.high is not None:
        limit = _tolerated(found, expected)
        gap, rate = max(limit - error, error - expected.high), min((error + limit) / 2, 50)
        variance = rate * (100 - rate) if found.shares else ((error + limit) / 4) ** 2 * DISPERSION
        count = min(ndtri(TAIL) ** 2 * variance / (gap**2 + 1e-300), max(ROUND, 2 * n_labels))
    more = max(MIN_LABELS, float(f"{max(count - n_labels, 0):.1g}"))
    return int(min(more, found.unlabelled or more))
