"""Compare a model with its baselines on held-out predictions. The result is plain JSON."""

import math
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from kccadaml.arrays import Array
from kccadaml.draws import Draws, less_foreseen, spread_variance_ratio
from kccadaml.evidence.decisions import OutputRule
from kccadaml.evidence.estimates import TAIL, estimate
from kccadaml.evidence.metrics import ScoredRows
from kccadaml.groups import effective_count, effective_rows, variance_of_mean
from kccadaml.problem import Labels, Split
from kccadaml.responses import Response

ADAPTED, KCCA_DAML, CONSTANT = "adapted", "kcca_daml", "constant"
OLD_MODEL = "old_model"
BASELINES = (OLD_MODEL, "source_only", "target_only", "pooled")  # a fit has those that it can
HELPED, HURT, UNCLEAR = "helped", "hurt", "cannot be told"
SIGNIFICANCE = 0.1  # one-sided. At 0.05, a few dozen labels miss four in ten large gains
MIN_GAIN = 0.01  # of the baseline's loss; a smaller one is not worth a verdict
MAX_LABEL_FACTOR = 30  # beyond this, a forecast of the labels needed means nothing
MIN_GROUPS = 3  # or rows, for a test


def baselines_in(models: Container[str]) -> list[str]:
    return [name for name in BASELINES if name in models]


def compile_evidence(
    response: Response,
    split: Split,
    held_out: Mapping[str, Array],
    output_rule: OutputRule,
    positive: int | None = None,
    source_residuals: Array | None = None,
    unmeasured: tuple[float, float] = (0.0, 0.0),
    old_gives_only_classes: bool = False,
) -> dict[str, Any]:
    """`held_out` maps each model to its predictions. The first is the one under test.

    Adapting helped if that model beats every baseline, and hurt if any baseline beats it.
    `unmeasured` is a squared error that the held-out rows cannot show: as expected, and at worst.
    """
    labels, ours = split.validation.raw_labels, next(iter(held_out.values()))
    mean = response.ideal_predictions(labels.y) @ labels.weights / (labels.weights.sum() or 1)
    constant, models = np.repeat(mean[:, None], len(labels), axis=1), {}
    for name, predictions in {**held_out, CONSTANT: constant}.items():
        ignores_costs = name == CONSTANT and response.is_classification
        decided = (
            predictions.argmax(axis=0)
            if ignores_costs
            else output_rule.point_predictions(predictions)
        )
        models[name] = ScoredRows(predictions, decided, labels.y, positive)
    training_share = float(split.train_masks[:-1].mean()) if split.n_folds else 1.0
    evidence = estimate(response, models, labels, training_share, source_residuals)
    if not response.is_classification and len(labels):
        drift = _drift(next(iter(models.values())), labels, split.sampling.get("extrapolation"))
        for estimated in evidence.values():
            _add_squared_error(estimated, unmeasured[0], unmeasured[1] + drift**2)
    baselines = baselines_in(held_out)
    for name in baselines:
        compared = ours
        if name == OLD_MODEL and old_gives_only_classes:
            # Any probability beats a bare class in Brier score, so classes are set against classes.
            compared = response.ideal_predictions(ours.argmax(axis=0))
        draws = split.validation.draws
        if draws and name != baselines[0]:  # `suggest` foresees the gain over the old model alone
            draws = replace(draws, foreseen=np.zeros(len(labels)))
        evidence[name] |= compare(response, labels, compared, held_out[name], draws)
        if split.sampling.get("differences") and evidence[name]["verdict"] != HURT:
            # A gain on rows that are unlike the rest proves nothing, however many there are.
            evidence[name] |= {"verdict": UNCLEAR, "more_labels": None}
    verdicts = {evidence[name]["verdict"] for name in baselines}
    return {
        "verdict": HURT if HURT in verdicts else HELPED if verdicts == {HELPED} else UNCLEAR,
        "rows": len(labels),
        **evidence,
        "sampling": split.sampling,
    }


def _add_squared_error(estimated: dict[str, Any], expected: float, worst: float) -> None:
    rmse = estimated["metrics"]["rmse"]
    estimated["error"] = rmse["value"] = math.hypot(rmse["value"], math.sqrt(expected))
    estimated["high"] = rmse["high"] = math.hypot(rmse["high"], math.sqrt(worst))


def _drift(scored: ScoredRows, labels: Labels, extrapolation: float | None) -> float:
    """How much more bias the unlabelled rows may show, if later rows were clearly off to one side.

    That bias is taken to grow in proportion to the time ahead.
    """
    if extrapolation is None:
        return 0.0
    residuals, count = (
        scored.point_predictions - scored.y,
        effective_count(labels.weights, labels.groups),
    )
    bias = abs(float(np.average(residuals, weights=labels.weights)))
    error = math.sqrt(variance_of_mean(residuals, labels.weights, labels.groups))
    if count < MIN_GROUPS or bias <= stdtrit(count - 1, 1 - TAIL) * error:
        return 0.0
    return (bias + error) * math.sqrt(extrapolation**2 - 1)


def compare(
    response: Response, labels: Labels, ours: Array, theirs: Array, draws: Draws | None = None
) -> dict[str, Any]:
    """A paired t-test each way on the losses, over groups. The gain is in percent of their loss."""
    if len(np.unique(labels.rows if labels.groups is None else labels.groups)) < MIN_GROUPS:
        return {"verdict": UNCLEAR, "gain": None, "more_labels": None}
    shares, grouping = labels.weights / labels.weights.sum(), (labels.weights, labels.groups)
    our_losses, their_losses = (response.squared_losses(p, labels.y) for p in (ours, theirs))
    gains = their_losses - our_losses
    if draws:
        gains = less_foreseen(gains, labels.weights, draws)
    gain, variance = float(gains @ shares), variance_of_mean(gains, *grouping)
    # Their loss follows the corrected gain, but a poor correction must not take it to zero.
    base = max(gain + float(our_losses @ shares), float(their_losses @ shares) / 2) + 1e-12
    if draws and labels.groups is None:
        variance *= spread_variance_ratio(gains, labels.weights, draws)
    # A sample with no row of a rare class shows a steady small gain for the model that doubts that
    # class more, and not the large loss that one such row would bring. The model's variance does.
    model_variance = float(response.loss_difference_variance(ours, theirs) @ shares**2)
    design_effect = effective_count(labels.weights) / effective_rows(gains, *grouping)
    variance = max(variance, model_variance * design_effect)
    critical = float(stdtrit(max(effective_count(*grouping) - 1, 1), 1 - SIGNIFICANCE))
    margin, worthwhile = critical * math.sqrt(variance), abs(gain) > MIN_GAIN * base
    verdict, more = (HELPED if gain > 0 else HURT), None
    if abs(gain) <= margin or not worthwhile:
        verdict = UNCLEAR
        if worthwhile and (label_factor := (margin / gain) ** 2) < MAX_LABEL_FACTOR:
            more = 10 * math.ceil(len(labels) * (label_factor - 1) / 10 + 1e-9)
    low, high = 100 * (gain - margin) / base, min(100.0, 100 * (gain + margin) / base)
    interval = {"value": 100 * gain / base, "low": low, "high": high}
    return {"verdict": verdict, "gain": interval, "more_labels": more}
