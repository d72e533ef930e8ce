"""Compare a model with its baselines on held-out predictions. The result is plain JSON."""

import math
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from kccadaml.core.arrays import Array
from kccadaml.core.draws import Draws, less_foreseen
from kccadaml.core.groups import MIN_GROUPS, effective_count, effective_rows, variance_of_mean
from kccadaml.core.problem import Labels, Split
from kccadaml.core.responses import Classes, Number, Response
from kccadaml.evidence.allowances import allow_for, drift_allowance
from kccadaml.evidence.estimates import estimate
from kccadaml.evidence.metrics import ScoredRows
from kccadaml.outputs.decisions import DecisionRule, OutputRule, Validation

ADAPTED, KCCA_DAML, CONSTANT = "adapted", "kcca_daml", "constant"
OLD_MODEL = "old_model"
BASELINES = (OLD_MODEL, "source_only", "target_only", "pooled")  # a fit has those that it can
HELPED, HURT, UNCLEAR = "helped", "hurt", "cannot be told"
SIGNIFICANCE = 0.1  # one-sided. At 0.05, a few dozen labels miss four in ten large gains
MIN_GAIN = 0.01  # of the baseline's loss; a smaller one is not worth a verdict
# This share of the gain that a model expects of itself counts as so many suggested labels.
FORECAST_SHARE, FORECAST_LABELS = 0.7, 20
MAX_LABEL_FACTOR = 30  # beyond this, a forecast of the labels needed means nothing


def baselines_in(models: Container[str]) -> list[str]:
    return [name for name in BASELINES if name in models]


def rivals_of(shipped: str, models: Container[str]) -> list[str]:
    """The models that the shipped one is tested against. The first decides the headline.

    That is the model that the user would have with no adapting; or if that one is shipped, the
    adapted one.
    """
    baselines = baselines_in(models)
    if shipped not in baselines:
        return baselines
    adapted = ADAPTED if ADAPTED in models else KCCA_DAML
    others = [name for name in baselines if name != shipped]
    return [adapted, *others] if shipped == baselines[0] else [*others, adapted]


def compile_evidence(
    response: Response,
    split: Split,
    held_out: Mapping[str, Array],
    output_rule: OutputRule,
    positive: int | None = None,
    source_residuals: Array | None = None,
    unmeasured: tuple[float, float] = (0.0, 0.0),
    old_gives_only_classes: bool = False,
    shipped: str | None = None,
) -> dict[str, Any]:
    """`held_out` maps each model to its predictions. By default, the first is `shipped`.

    The shipped model helped if it beats every other baseline, and hurt if any rival beats it.
    `unmeasured` is a squared error that the held-out rows cannot show: as expected, and at worst.
    """
    labels, adapted = split.validation.raw_labels, next(iter(held_out))
    shipped = shipped or adapted
    models = score_models(response, held_out, labels, output_rule, positive)
    evidence = estimate(response, models, labels, split.training_share, source_residuals)
    drift = drift_allowance(response, models[shipped], labels, split.sampling.get("extrapolation"))
    for estimated in evidence.values():
        allow_for(estimated, *unmeasured)
    short_run_error = evidence[shipped]["error"]
    for estimated in evidence.values():
        allow_for(estimated, **drift)
    if not response.is_classification and len(labels):
        # The values as they are shipped, within the label's bounds.
        held_out = {name: models[name].point_predictions[None] for name in held_out}
    baselines, rivals = baselines_in(held_out), rivals_of(shipped, held_out)
    for name in rivals:
        ours, measure = held_out[shipped], "brier" if response.is_classification else "rmse"
        if name == OLD_MODEL and old_gives_only_classes:
            # Any probability beats a bare class in Brier score, so classes are set against classes.
            ours, measure = response.ideal_predictions(ours.argmax(axis=0)), "error"
        draws = split.validation.draws
        is_foreseen = (shipped, name) == (adapted, baselines[0])  # the gain that `suggest` aims at
        if draws and not is_foreseen:
            draws = replace(draws, foreseen=np.zeros(len(labels)))
        found = compare(response, labels, ours, held_out[name], draws, is_foreseen)
        losses = found.pop("losses")
        comparison = losses and _comparison(response, measure, losses, short_run_error)
        evidence[name] |= found | {"comparison": comparison}
    if shipped in baselines:
        no_gain = evidence[rivals[0]]["gain"] and dict.fromkeys(("value", "low", "high"), 0.0)
        evidence[shipped] |= {"verdict": UNCLEAR, "gain": no_gain, "more_labels": None}
    winners = [name for name in rivals if evidence[name]["verdict"] == HURT]
    beats_all = all(evidence[name]["verdict"] == HELPED for name in rivals if name in baselines)
    return {
        "verdict": HURT if winners else HELPED if beats_all else UNCLEAR,
        "better_model": min(
            winners, key=lambda name: evidence[name]["gain"]["value"], default=None
        ),
        "rows": len(labels),
        **evidence,
        "sampling": split.sampling,
        "drift": drift,
    }


def score_models(
    response: Response,
    held_out: Mapping[str, Array],
    labels: Labels,
    output_rule: OutputRule,
    positive: int | None,
) -> dict[str, ScoredRows]:
    """Each model's decisions, and last those of a constant model, which ignores any costs."""
    models = {
        name: ScoredRows(p, output_rule.point_predictions(p), labels.y, positive)
        for name, p in held_out.items()
    }
    mean = response.ideal_predictions(labels.y) @ labels.weights / (labels.weights.sum() or 1)
    constant = np.repeat(mean[:, None], len(labels), axis=1)
    decided = constant.argmax(axis=0) if response.is_classification else constant[0]
    return models | {CONSTANT: ScoredRows(constant, decided, labels.y, positive)}


def under_new_rule(
    evidence: Mapping[str, Any],
    rule: DecisionRule,
    positive: int | None,
    validation: Validation | None,
) -> dict[str, Any]:
    """The entries of a classifier's evidence that another rule changes. Verdicts do not change."""
    shipped = evidence["method"]
    if validation is None:  # then the metrics that depend on the rule are unknown
        metrics = evidence[shipped].get("metrics", {})
        kept = {name: metrics[name] for name in ("auc", "log_loss", "brier") if name in metrics}
        return {shipped: {"error": None, "low": None, "high": None, "metrics": kept}}
    response, labels = Classes(len(rule.costs)), validation.labels
    models = score_models(response, validation.held_out, labels, rule, positive)
    estimates = estimate(response, models, labels, validation.training_share)
    for estimated in estimates.values():
        allow_for(estimated, **evidence["drift"])
    changed = {name: evidence[name] | estimated for name, estimated in estimates.items()}
    advice = evidence["advice"]
    if advice["margin"]:
        factor = (changed[shipped]["high"] - changed[shipped]["low"]) / 2 / advice["margin"]
        advice = advice | {key: factor * advice[key] for key in ("margin", "forecast_margin")}
    return changed | {"advice": advice}


def _comparison(
    response: Response, measure: str, losses: Mapping[str, float], shipped_error: float
) -> dict[str, Any]:
    """The losses from `compare` as a metric that users know: the figures behind one verdict."""
    values = np.array(list(losses.values()))
    if isinstance(response, Number):
        # The expected RMSE has an allowance for unseen errors, which is the same for every model.
        excess = (values - losses["shipped"]) * response.scale**2
        values = np.sqrt(np.maximum(shipped_error**2 + excess, 0))
    elif measure == "error":
        values = 50 * values  # a wrong class has a Brier score of 2
    return {"measure": measure, **dict(zip(losses, np.maximum(values, 0).tolist(), strict=True))}


def compare(
    response: Response,
    labels: Labels,
    ours: Array,
    theirs: Array,
    draws: Draws | None = None,
    is_foreseen: bool = False,
) -> dict[str, Any]:
    """A paired t-test each way on the losses, over groups. The gain is in percent of their loss.

    `losses` has ours, and theirs with the interval of its difference from ours.
    """
    if len(np.unique(labels.rows if labels.groups is None else labels.groups)) < MIN_GROUPS:
        return {"verdict": UNCLEAR, "gain": None, "more_labels": None, "losses": None}
    shares, grouping = labels.weights / labels.weights.sum(), (labels.weights, labels.groups)
    our_losses, their_losses = (response.squared_losses(p, labels.y) for p in (ours, theirs))
    gains = their_losses - our_losses
    if draws:
        gains = less_foreseen(gains, labels.weights, draws)
    gain, variance = float(gains @ shares), variance_of_mean(gains, *grouping)
    if draws and is_foreseen:
        # A few drawn rows sway both the model and their own verdict. Its forecast steadies that.
        forecast = FORECAST_SHARE * float(response.squared_distances(ours, theirs) @ shares)
        gain += (forecast - gain) * FORECAST_LABELS / (FORECAST_LABELS + len(labels))
    # Their loss follows the corrected gain, but a poor correction must not take it to zero.
    our_loss = float(our_losses @ shares)
    base = max(gain + our_loss, float(their_losses @ shares) / 2) + 1e-12
    # A sample with no row of a rare class shows a steady small gain for the model that doubts that
    # class more, and not the large loss that one such row would bring. The model's variance does.
    variances = response.loss_difference_variance(ours, theirs)
    model_variance = float(variances @ shares**2)
    if draws:
        # The rows that move the model most were drawn, and the folds learn from each other's. That
        # takes back what the draw should gain, so it counts for no more than a random one.
        model_variance = max(model_variance, float(variances @ shares) / len(labels))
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
    middle = our_loss + gain
    losses = {"shipped": our_loss, "value": middle, "low": middle - margin, "high": middle + margin}
    return {"verdict": verdict, "gain": interval, "more_labels": more, "losses": losses}
