"""Compare a model with its baselines on held-out predictions."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from kccadaml.core.arrays import Array
from kccadaml.core.draws import Draws, residual_gains
from kccadaml.core.groups import MIN_GROUPS, effective_count, effective_rows, variance_of_mean
from kccadaml.core.problem import ADAPTED, BASELINES, CONSTANT, KCCA_DAML, OLD_MODEL, Labels, Split
from kccadaml.core.responses import Classes, Number, Response
from kccadaml.evidence.allowances import allowing_for, drift_allowance
from kccadaml.evidence.estimates import estimate
from kccadaml.evidence.evidence import (
    HELPED,
    HURT,
    UNCLEAR,
    Allowance,
    Comparison,
    Estimate,
    Evidence,
    Gain,
    Segment,
)
from kccadaml.evidence.metrics import ScoredRows, metrics_of
from kccadaml.outputs.decisions import Decision, OutputRule, Validation

SIGNIFICANCE = 0.1  # one-sided. At 0.05, a few dozen labels miss four in ten large gains
# For a fitted rival to beat the combined model. At 0.1, one of them did so in a tenth of real fits,
# and was then the worse model on further rows two times in three.
UPSET_SIGNIFICANCE = 0.01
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
        return [*baselines, KCCA_DAML] if shipped == ADAPTED and KCCA_DAML in models else baselines
    adapted = ADAPTED if ADAPTED in models else KCCA_DAML
    others = [name for name in baselines if name != shipped]
    return [adapted, *others] if shipped == baselines[0] else [*others, adapted]


def compile_evidence(
    response: Response,
    split: Split,
    held_out: Mapping[str, Array],
    output_rule: OutputRule,
    shipped: str,
    *,
    positive: int | None = None,
    source_residuals: Array | None = None,
    unmeasured: Allowance | None = None,
    old_gives_only_classes: bool = False,
    only_error: bool = False,
) -> Evidence:
    """`held_out` maps each model to its predictions. The first is the one that adapts.

    The shipped model helped if it beats every other baseline, and hurt if any rival beats it.
    """
    labels, adapted = split.validation.raw_labels, next(iter(held_out))
    scored = score_models(response, held_out, labels, output_rule, positive)
    models = estimate(response, scored, labels, split.training_share, source_residuals, only_error)
    models = allowing_for(unmeasured or Allowance(), models)
    short_run_error = models[shipped].error or 0.0
    drift = drift_allowance(response, scored[shipped], labels, split.sampling.extrapolation)
    models = allowing_for(drift, models)
    if not response.is_classification and len(labels):
        # The values as they are shipped, within the label's bounds.
        held_out = {name: scored[name].point_predictions[None] for name in held_out}
    baselines, rivals, gains = baselines_in(held_out), rivals_of(shipped, held_out), {}
    for name in rivals:
        ours, measure = held_out[shipped], "brier" if response.is_classification else "rmse"
        if name == OLD_MODEL and old_gives_only_classes:
            # Any probability beats a bare class in Brier score, so classes are set against classes.
            ours, measure = response.ideal_predictions(ours.argmax(axis=0)), "error"
        draws = split.validation.draws
        is_foreseen = (shipped, name) == (adapted, baselines[0])  # the gain that `suggest` aims at
        if draws and not is_foreseen:
            draws = replace(draws, foreseen=np.zeros(len(labels)))
        models[name] = models[name].replace(
            verdict=UNCLEAR, gain=None, more_labels=None, comparison=None
        )
        to_lose = UPSET_SIGNIFICANCE if shipped == ADAPTED and name != OLD_MODEL else SIGNIFICANCE
        if test := compare(response, labels, ours, held_out[name], draws, is_foreseen, to_lose):
            gains[name] = test.gain.value
            models[name] = models[name].replace(
                verdict=test.verdict,
                gain=test.gain,
                more_labels=test.more_labels,
                comparison=_in_metric(response, measure, test, short_run_error),
            )
    if shipped in baselines:
        no_gain = Gain(value=0, low=0, high=0) if gains else None
        models[shipped] = models[shipped].replace(verdict=UNCLEAR, gain=no_gain, more_labels=None)
    winners = [name for name in rivals if models[name].verdict == HURT]
    beats_all = all(models[name].verdict == HELPED for name in rivals if name in baselines)
    return Evidence(
        verdict=HURT if winners else HELPED if beats_all else UNCLEAR,
        better_model=min(winners, key=gains.__getitem__, default=None),
        rows=len(labels),
        models=models,
        method=shipped,
        metric=metrics_of(response)[0],
        sampling=split.sampling,
        drift=drift,
        positive=None,
        threshold=None,
        thresholds=None,
        outliers=0,
    )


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
    evidence: Evidence, decision: Decision, validation: Validation | None
) -> Evidence:
    """A classifier's, with the figures that another rule changes. Verdicts do not change."""
    of_any_rule = {"rows", "unlabelled", "shares"}
    segments = {
        name: Segment(
            error=None, low=None, high=None, **{k: v for k, v in each if k in of_any_rule}
        )
        for name, each in evidence.segments.items()
    }
    evidence = evidence.replace(segments=segments) if segments else evidence
    evidence = evidence.replace(new_site=None) if evidence.new_site else evidence
    if validation is None:  # then the metrics that depend on the rule are unknown
        metrics = evidence.shipped.metrics
        kept = {name: metrics[name] for name in metrics if name in ("auc", "log_loss", "brier")}
        unknown = Estimate(error=None, low=None, high=None, metrics=kept)
        return evidence.replace(models=evidence.models | {evidence.method: unknown})
    response, labels, advice = Classes(len(decision.rule.costs)), validation.labels, evidence.advice
    scored = score_models(response, validation.held_out, labels, decision.rule, decision.positive)
    estimates = allowing_for(
        evidence.drift, estimate(response, scored, labels, validation.training_share)
    )
    models = {
        name: evidence.models[name].replace(
            **{key: getattr(new, key) for key in new.model_fields_set}
        )
        for name, new in estimates.items()
    }
    if advice and advice.margin and advice.forecast_margin:
        factor = models[evidence.method].margin / advice.margin
        advice = advice.replace(
            margin=factor * advice.margin, forecast_margin=factor * advice.forecast_margin
        )
    return evidence.replace(models=models, advice=advice)


@dataclass(frozen=True)
class PairedTest:
    verdict: str
    gain: Gain
    more_labels: int | None
    losses: Array  # ours; theirs; and the ends of its interval, which is that of the difference


def _in_metric(
    response: Response, measure: str, test: PairedTest, shipped_error: float
) -> Comparison:
    values = test.losses
    if isinstance(response, Number):
        # The expected RMSE has an allowance for unseen errors, which is the same for every model.
        excess = (values - values[0]) * response.scale**2
        values = np.sqrt(np.maximum(shipped_error**2 + excess, 0))
    elif measure == "error":
        values = 50 * values  # a wrong class has a Brier score of 2
    shipped, value, low, high = np.maximum(values, 0).tolist()
    return Comparison(measure=measure, shipped=shipped, value=value, low=low, high=high)


def compare(
    response: Response,
    labels: Labels,
    ours: Array,
    theirs: Array,
    draws: Draws | None = None,
    is_foreseen: bool = False,
    significance_to_lose: float = SIGNIFICANCE,
) -> PairedTest | None:
    """A t-test each way on the losses, over groups. None if those are too few."""
    if len(np.unique(labels.rows if labels.groups is None else labels.groups)) < MIN_GROUPS:
        return None
    shares, grouping = labels.weights / labels.weights.sum(), (labels.weights, labels.groups)
    our_losses, their_losses = (response.squared_losses(p, labels.y) for p in (ours, theirs))
    gains = their_losses - our_losses
    if draws:
        gains = residual_gains(gains, labels.weights, draws)
    gain, variance = float(gains @ shares), variance_of_mean(gains, *grouping)
    forecast_weight = 0.0
    if draws and is_foreseen:
        # A few drawn rows sway both the model and their own verdict. Its forecast steadies that.
        forecast = FORECAST_SHARE * float(response.squared_distances(ours, theirs) @ shares)
        forecast_weight = FORECAST_LABELS / (FORECAST_LABELS + len(labels))
        gain += (forecast - gain) * forecast_weight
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
    # Independent evidence would lower it by its whole weight. The forecast rests on these labels,
    # and for classes, a narrower interval no longer holds.
    variance *= 1 if response.is_classification else 1 - forecast_weight / 2
    levels = 1 - np.array([SIGNIFICANCE, SIGNIFICANCE if gain > 0 else significance_to_lose])
    critical = stdtrit(max(effective_count(*grouping) - 1, 1), levels)
    margin, needed = (critical * math.sqrt(variance)).tolist()
    verdict, more, worthwhile = (HELPED if gain > 0 else HURT), None, abs(gain) > MIN_GAIN * base
    if abs(gain) <= needed or not worthwhile:
        verdict = UNCLEAR
        if worthwhile and (label_factor := (needed / gain) ** 2) < MAX_LABEL_FACTOR:
            more = 10 * math.ceil(len(labels) * (label_factor - 1) / 10 + 1e-9)
    low, high = 100 * (gain - margin) / base, min(100.0, 100 * (gain + margin) / base)
    losses = np.r_[our_loss, our_loss + gain + np.array([0, -margin, margin])]
    return PairedTest(verdict, Gain(value=100 * gain / base, low=low, high=high), more, losses)
