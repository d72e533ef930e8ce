"""What held-out predictions say of a model and its baselines. The result is plain JSON."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import betaincinv, stdtrit

from kccadaml.arrays import Array
from kccadaml.evidence.answers import Answering
from kccadaml.evidence.metrics import Judged, by_class, measure_all, metrics_of
from kccadaml.problem import Labels, Split
from kccadaml.responses import Classes, Response

ADAPTED, KCCA_DAML, CONSTANT = "adapted", "kcca_daml", "constant"
BASELINES = ("source_only", "target_only", "pooled")
HELPED, HURT, UNCLEAR = "helped", "hurt", "cannot be told"
TAIL = 0.025
SIGNIFICANCE = 0.1  # one-sided. At 0.05, a few dozen labels miss four in ten large gains
UNSEEN_MISSES = 1.7  # stretches the upper end of an RMSE's interval
LEAST_GAIN = 0.01  # of the baseline's loss; a smaller one is not worth a verdict
MOST_TIMES_THE_LABELS = 30  # beyond this, a forecast of the labels needed means nothing


def weigh_evidence(
    response: Response, split: Split, held_out: Mapping[str, Array], answering: Answering
) -> dict[str, Any]:
    """`held_out` maps each model to its predictions. The first is the one under test.

    Adapting helped if that model beats every baseline, and hurt if any baseline beats it.
    """
    labels, ours = split.validation.labels, next(iter(held_out.values()))
    mean = response.outputs(labels.y) @ labels.weights / (labels.weights.sum() or 1)
    models = {**held_out, CONSTANT: np.repeat(mean[:, None], len(labels), axis=1)}
    evidence: dict[str, Any] = {}
    for name, predictions in models.items():
        plain = name == CONSTANT and isinstance(response, Classes)
        answers = predictions.argmax(axis=0) if plain else answering.answers(predictions)
        judged = Judged(predictions, answers, labels.y)
        evidence[name] = estimate(response, judged, labels.weights, split.n_folds)
    for name in BASELINES:
        evidence[name] |= compare(response, labels, ours, held_out[name])
    verdicts = {evidence[name]["verdict"] for name in BASELINES}
    verdict = HURT if HURT in verdicts else HELPED if verdicts == {HELPED} else UNCLEAR
    return {"verdict": verdict, "rows": len(labels), **evidence}


def estimate(response: Response, own: Judged, weights: Array, n_folds: int = 0) -> dict[str, Any]:
    """The error with its 95% interval, and every other metric."""
    if not len(own.y):
        return {"error": None, "low": None, "high": None}
    metrics = measure_all(response, own, weights)
    error = metrics[metrics_of(response)[0]]
    result: dict[str, Any] = {"metrics": metrics}
    if isinstance(response, Classes):
        count = _effective_rows(weights)
        error["low"], error["high"] = exact_interval(error["value"] / 100 * count, count)
        # The final fit has more labels than a fold's, and its error may fall as their root.
        error["low"] *= math.sqrt(1 - 1 / n_folds) if n_folds else 1
        result["classes"] = by_class(own, weights)
    elif error["low"] is not None and error["value"] > 0:
        # A sample usually lacks the rare large misses, which no resampling of it can show.
        error["high"] = error["value"] * (error["high"] / error["value"]) ** UNSEEN_MISSES
    return {"error": error["value"], "low": error["low"], "high": error["high"], **result}


def exact_interval(wrong: float, count: float) -> tuple[float, float]:
    """Clopper and Pearson's, in percent."""
    low = betaincinv(wrong, count - wrong + 1, TAIL) if wrong > 1e-9 else 0
    high = betaincinv(wrong + 1, count - wrong, 1 - TAIL) if wrong < count - 1e-9 else 1
    return 100 * float(low), 100 * float(high)


def compare(response: Response, labels: Labels, ours: Array, theirs: Array) -> dict[str, Any]:
    """A paired t-test each way on the rows' losses. The gain is in percent of their loss."""
    if len(labels) < 3:
        return {"verdict": UNCLEAR, "gain": None, "more_labels": None}
    shares, count = labels.weights / labels.weights.sum(), _effective_rows(labels.weights)
    theirs_losses = response.losses(theirs, labels.y)
    gains = theirs_losses - response.losses(ours, labels.y)
    gain, base = float(gains @ shares), float(theirs_losses @ shares) + 1e-12
    variance = float((gains - gain) ** 2 @ shares) * count / max(count - 1, 0.1)
    if isinstance(response, Classes):
        variance = max(variance, _foreseen_variance(ours, theirs) @ shares)
    critical = float(stdtrit(max(count - 1, 1), 1 - SIGNIFICANCE))
    margin, worthwhile = critical * math.sqrt(variance / count), abs(gain) > LEAST_GAIN * base
    verdict, more = (HELPED if gain > 0 else HURT), None
    if abs(gain) <= margin or not worthwhile:
        verdict = UNCLEAR
        if worthwhile and (times := (margin / gain) ** 2) < MOST_TIMES_THE_LABELS:
            more = 10 * math.ceil(len(labels) * (times - 1) / 10 + 1e-9)
    low, high = 100 * (gain - margin) / base, min(100.0, 100 * (gain + margin) / base)
    interval = {"value": 100 * gain / base, "low": low, "high": high}
    return {"verdict": verdict, "gain": interval, "more_labels": more}


def _foreseen_variance(ours: Array, theirs: Array) -> Array:
    """Of each row's gain, were its class drawn from our own probabilities.

    A sample with no row of a rare class shows a steady small gain for whichever model doubts
    that class more, and not the large loss that one such row would bring.
    """
    change = 2 * (ours - theirs)
    return np.asarray((ours * change**2).sum(axis=0) - (ours * change).sum(axis=0) ** 2)


def _effective_rows(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum())
