"""What the labelled target rows say of the adapted model and its baselines."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kccadaml.arrays import Array
from kccadaml.numerics.base.layout import Split
from kccadaml.numerics.selection.choice import Choice

OURS = "kcca_daml"
BASELINES = ("source_only", "target_only", "pooled")
HELPED, HURT, UNCLEAR = "helped", "hurt", "cannot be told"
TAIL = 0.025
SIGNIFICANCE = 0.05


def weigh_evidence(split: Split, choices: Mapping[str, Choice]) -> dict[str, Any]:
    """Errors in percent, from each method's held-out predictions. The result is plain JSON.

    Adapting helped if it beats every baseline, and hurt if any baseline beats it.
    """
    y = split.validation.labels.y
    wrong = {name: choices[name].honest != y for name in (OURS, *BASELINES)}
    evidence: dict[str, Any] = {name: _estimate(own, split.n_folds) for name, own in wrong.items()}
    for name in BASELINES:
        evidence[name]["verdict"] = _compare(wrong[OURS], wrong[name])
    verdicts = {evidence[name]["verdict"] for name in BASELINES}
    verdict = HURT if HURT in verdicts else HELPED if verdicts == {HELPED} else UNCLEAR
    return {"verdict": verdict, "rows": len(y), **evidence}


def _estimate(mistakes: Array, n_folds: int) -> dict[str, Any]:
    """The error and its 95% interval: Clopper and Pearson's, with the low end lowered.

    The final fit has more labels than a fold's, and its error may fall as their square root.
    """
    count, wrong = len(mistakes), int(mistakes.sum())
    if not count:
        return {"error": None, "low": None, "high": None}
    low = (1 - _highest_rate(count - wrong, count)) * math.sqrt(1 - 1 / n_folds)
    return {
        "error": 100 * wrong / count,
        "low": 100 * low,
        "high": 100 * _highest_rate(wrong, count),
    }


def _highest_rate(wrong: int, count: int) -> float:
    low, high = 0.0, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if _at_most(wrong, count, middle) > TAIL else (low, middle)
    return high


def _at_most(wrong: int, count: int, rate: float) -> float:
    """The binomial distribution function. Importing SciPy's would double the scoring stage."""
    k = np.arange(wrong)
    steps = np.log((count - k) / (k + 1) * rate / (1 - rate))
    return float(np.exp(count * math.log1p(-rate) + np.cumsum([0, *steps])).sum())


def _compare(ours: Array, theirs: Array) -> str:
    """A one-sided sign test each way, on the rows where just one of the two is wrong."""
    gained, lost = int(np.sum(theirs & ~ours)), int(np.sum(ours & ~theirs))
    if _at_most(min(gained, lost), gained + lost, 0.5) > SIGNIFICANCE:
        return UNCLEAR
    return HELPED if gained > lost else HURT
