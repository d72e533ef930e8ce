"""One split's candidates, combined and judged: the model to ship, and the evidence for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scipy.special import expit

from kccadaml.arrays import Array
from kccadaml.evidence.answers import Answering, Decision, positive_class, threshold_class
from kccadaml.evidence.combining import combine
from kccadaml.evidence.intervals import Interval, fit_interval
from kccadaml.evidence.metrics import metrics_of
from kccadaml.evidence.verdict import ADAPTED, BASELINES, KCCA_DAML, weigh_evidence
from kccadaml.fitting import Fit
from kccadaml.learners.noise import Noise
from kccadaml.learners.segments import add_excess, explained_labels, unmeasured_error
from kccadaml.problem import Candidate, Layout, Problem, Split
from kccadaml.settings import LEVEL, Shipping

# A few labels move weights too little, so KCCA-DAML's starts high where the source has clusters.
LEAST_SHARE, MOST_SHARE, CLUSTERED, CLUSTERED_WIDTH = 0.1, 0.9, 1.5, 0.25
OTHER_SHARES = {"student": 0.58, "pooled": 0.39, "target_only": 0.03}  # of the rest
SHARES_OF_A_BLANK_SOURCE = {"student": 0.1, "pooled": 0.05, "target_only": 0.85}


@dataclass(frozen=True)
class Conclusion:
    shipped: Candidate
    candidates: dict[str, Candidate]  # by their keys in the evidence
    answering: Answering
    evidence: dict[str, Any]
    trust: Array  # in each source


def learners_of(fit: Fit, number: int) -> tuple[dict[str, Candidate], dict[str, float]]:
    """The combined model's members for one split, and the weight that each has at first."""
    members = {
        "student": fit["students"][number].student,
        "pooled": fit["pooled"][number],
        "target_only": fit["students"][number].target_only,
        KCCA_DAML: fit["grid"][number].candidate,
    }
    clustered = expit((fit["geometry"].clustering - CLUSTERED) / CLUSTERED_WIDTH)
    share = LEAST_SHARE + (MOST_SHARE - LEAST_SHARE) * float(clustered)
    blank = (
        len(fit["splits"].each[number].labels) and not fit["students"][number].source_has_pattern
    )
    others = SHARES_OF_A_BLANK_SOURCE if blank else OTHER_SHARES
    rest = {name: own * (1 - share) for name, own in others.items()}
    return members, {**rest, KCCA_DAML: share}


def conclude(
    fit: Fit,
    number: int,
    classes: Sequence[str] | None,
    shipping: Shipping,
    paper_only: bool,
    class_weights: Array | None = None,
) -> Conclusion:
    """`number` is the split's. With `paper_only`, no learner but the paper's is asked for."""
    layout, split, search = fit["geometry"].layout, fit["splits"].each[number], fit["grid"][number]
    response, kernel_baselines = layout.response, fit["baselines"][number]
    candidates = {KCCA_DAML: search.candidate, **kernel_baselines}
    weights, trust = {KCCA_DAML: 1.0}, search.trust
    if not paper_only:
        studied, (members, prior) = fit["students"][number], learners_of(fit, number)
        adapted, weights = combine(response, split, members, prior)
        candidates, trust = {ADAPTED: adapted, KCCA_DAML: search.candidate}, studied.trust
        unadapted = studied.source_only, studied.target_only, members["pooled"]
        for name, own in zip(BASELINES, unadapted, strict=True):
            pair = {"own": own, "kernel": kernel_baselines[name]}
            shares = {"own": 1 - prior[KCCA_DAML], "kernel": prior[KCCA_DAML]}
            candidates[name] = combine(response, split, pair, shares)[0]
    method = next(iter(candidates)) if shipping.method == "auto" else shipping.method
    answering: Answering
    if classes:
        answering = Decision.stated(classes, shipping, class_weights)
        evidence = _judge_classes(layout, split, candidates, answering, classes, shipping)
    else:
        problem, noise, level = fit["problem"], fit["noise"], shipping.level or LEVEL
        answering = fit_interval(problem, noise, split, candidates[method].held_out, level)
        if problem.segments:
            candidates = {
                name: add_excess(
                    found, problem, split, name != "target_only", name != "source_only"
                )
                for name, found in candidates.items()
            }
        evidence = _judge_number(problem, noise, split, candidates, answering)
    evidence |= {
        "correlation": search.correlation,
        "method": method,
        "metric": shipping.metric or metrics_of(response)[0],
        "weights": weights,
    }
    return Conclusion(candidates[method], candidates, answering, evidence, trust)


def _judge_classes(
    layout: Layout,
    split: Split,
    candidates: dict[str, Candidate],
    decision: Decision,
    classes: Sequence[str],
    shipping: Shipping,
) -> dict[str, Any]:
    positive, threshold = positive_class(classes, shipping, layout, split.labels), None
    if shipping.threshold is not None:
        threshold = {
            "class": classes[threshold_class(classes, shipping)],
            "value": shipping.threshold,
        }
    held_out = {name: candidate.held_out for name, candidate in candidates.items()}
    return weigh_evidence(layout.response, split, held_out, decision, positive) | {
        "positive": None if positive is None else classes[positive],
        "threshold": threshold,
        "outliers": 0,
    }


def _judge_number(
    problem: Problem,
    noise: Noise,
    split: Split,
    candidates: dict[str, Candidate],
    interval: Interval,
) -> dict[str, Any]:
    held_out = {name: candidate.held_out for name, candidate in candidates.items()}
    unmeasured = unmeasured_error(problem, split) if split.n_folds else (0.0, 0.0)
    clipped = (split.as_given.y != split.labels.y) & ~explained_labels(problem, split)
    return weigh_evidence(
        problem.layout.response, split, held_out, interval, None, noise.residuals, unmeasured
    ) | {"positive": None, "threshold": None, "outliers": int(clipped[split.fold >= 0].sum())}
