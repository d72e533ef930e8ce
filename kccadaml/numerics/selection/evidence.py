"""What the labelled target rows say of the adapted model and its baselines."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kccadaml.numerics.base.arrays import Array
from kccadaml.numerics.base.layout import Split
from kccadaml.numerics.selection.choice import Choice

OURS = "kcca_daml"
BASELINES = ("source_only", "target_only", "pooled")
HELPED, HURT, UNCLEAR = "helped", "hurt", "cannot be told"
Z_95 = 1.96
SIGNIFICANCE = 0.05


def weigh_evidence(split: Split, choices: Mapping[str, Choice]) -> dict[str, Any]:
    """Errors in percent, from each method's held-out predictions. The result is plain JSON.

    Adapting helped if it beats every baseline, and hurt if any baseline beats it.
    """
    y = split.validation.labels.y
    wrong = {name: choices[name].honest != y for name in (OURS, *BASELINES)}
    evidence: dict[str, Any] = {name: _estimate(mistakes) for name, mistakes in wrong.items()}
    for name in BASELINES:
        evidence[name]["verdict"] = _compare(wrong[OURS], wrong[name])
    verdicts = {evidence[name]["verdict"] for name in BASELINES}
    verdict = HURT if HURT in verdicts else HELPED if verdicts == {HELPED} else UNCLEAR
    return {"verdict": verdict, "rows": len(y), **evidence}


def _estimate(mistakes: Array) -> dict[str, Any]:
    """The error and its 95% Wilson interval."""
    count = len(mistakes)
    if not count:
        return {"error": None, "low": None, "high": None}
    share, padding = float(mistakes.mean()), Z_95**2 / count
    centre = (share + padding / 2) / (1 + padding)
    half = math.sqrt(padding * (share * (1 - share) + padding / 4)) / (1 + padding)
    low, high = max(0.0, centre - half), min(1.0, centre + half)
    return {"error": 100 * share, "low": 100 * min(low, share), "high": 100 * max(high, share)}


def _compare(ours: Array, theirs: Array) -> str:
    """A one-sided sign test each way, on the rows where just one of the two is wrong."""
    gained, lost = int(np.sum(theirs & ~ours)), int(np.sum(ours & ~theirs))
    tail = sum(math.comb(gained + lost, count) for count in range(min(gained, lost) + 1))
    if tail / 2 ** (gained + lost) > SIGNIFICANCE:
        return UNCLEAR
    return HELPED if gained > lost else HURT
