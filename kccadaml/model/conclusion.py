"""Combine one split's candidates and evaluate them: the model to ship, and the evidence for it."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from kccadaml.core.arrays import Array
from kccadaml.core.problem import OLD_MODEL_SAW_LABELS, Candidate, Problem, Split, fixed_candidates
from kccadaml.core.settings import LEVEL, OutputOptions
from kccadaml.evidence.advice import advise
from kccadaml.evidence.allowances import allow_for, find_typos
from kccadaml.evidence.metrics import metrics_of
from kccadaml.evidence.verdict import (
    ADAPTED,
    CONSTANT,
    KCCA_DAML,
    OLD_MODEL,
    baselines_in,
    compile_evidence,
    rivals_of,
)
from kccadaml.learners.noise import NoiseModel
from kccadaml.learners.old_model import predicts_only_classes
from kccadaml.learners.segments import add_excess, unmeasured_error
from kccadaml.learners.teacher_models import LEAST_SMOOTHING
from kccadaml.members.combining import SMOOTHING, Prior, combine
from kccadaml.members.fitting import LearnerFits
from kccadaml.outputs.decisions import OutputRule, Validation, make_decision, rarer_class
from kccadaml.outputs.intervals import PredictionInterval, fit_interval

# The prior weights of the combined model's members. A few labels move them little, so KCCA-DAML's
# is set from the source: it rises, along a sigmoid, with how far the classes form clusters.
MIN_KCCA_WEIGHT, MAX_KCCA_WEIGHT = 0.1, 0.9
CLUSTERING_MIDPOINT, CLUSTERING_WIDTH = 1.5, 0.25
CONCENTRATION = 3.0
# Squared errors are noisy evidence, so a number's prior is firmer and more even, unless an old
# model of unknown worth is among the members.
NUMBER_MIN_KCCA_WEIGHT, NUMBER_CONCENTRATION = 0.2, 6.0
# The other members share the rest, in one way if the source is informative and in another if not.
OTHER_SHARES = {"student": 0.58, "pooled": 0.39, "target_only": 0.03}
OTHER_SHARES_IF_UNINFORMATIVE = {"student": 0.1, "pooled": 0.05, "target_only": 0.85}
# The same, with an old model.
OLD_SCORES_SHARES = {"student": 0.53, "pooled": 0.23, OLD_MODEL: 0.2, "target_only": 0.04}
# One of our own models has been adapted already, so it gets this share before the others get any.
# With fewer labels than FEW_LABELS, its odds rise in proportion.
MODEL_FILE_SHARE, FEW_LABELS = 0.7, 20
# In a series of updates, this part of the old model's share goes to the first model. That shrinks
# each update towards it, so that the noise of each month's labels does not add up.
FIRST_MODEL_PART = 0.3
# Only the student learns from a fine-tuned encoder, so its odds are then multiplied by this.
TUNED_ODDS_FACTOR = 4.0
TARGET_ROWS = 2000  # that show which share a threshold flags; only two classes have a threshold


@dataclass(frozen=True)
class Conclusion:
    split: Split  # with only those rows held out that the evidence and the candidates are of
    shipped: Candidate
    candidates: dict[str, Candidate]  # by their keys in the evidence
    output_rule: OutputRule
    validation: Validation | None  # None for a number
    evidence: dict[str, Any]
    trust: Array  # in each source


def combine_and_evaluate(
    learners: LearnerFits,
    split_number: int,
    classes: Sequence[str] | None,
    options: OutputOptions,
    class_weights: Array | None = None,
) -> Conclusion:
    problem, split = learners.problem, learners.splits[split_number]
    search = learners.kernel.searches[split_number]
    if learners.teacher_based:
        candidates, weights = _combine_learners(learners, split_number)
        default_method, trust = ADAPTED, learners.teacher_based.students[split_number].trust
    else:
        candidates = {KCCA_DAML: search.candidate, **learners.kernel.baselines[split_number]}
        default_method, trust, weights = KCCA_DAML, search.trust, {}
    if learners.old_model:
        candidates[OLD_MODEL] = learners.old_model.candidate(problem, split, learners.splits)
        if learners.teacher_based and not len(split.labels):
            default_method, weights[ADAPTED] = OLD_MODEL, {}
            candidates[ADAPTED] = candidates[OLD_MODEL]
    method = default_method if options.method == "auto" else options.method

    is_fair = np.full(len(split.validation.labels), not split.sampling.get("withheld"))

    output_rule: OutputRule
    validation, typo_error = None, 0.0
    if classes:
        split, candidates = split.holding_out(is_fair), _on_rows(candidates, is_fair)
        validation = _validation(problem, split, candidates, method, options)
        output_rule, entries = make_decision(classes, options, class_weights, validation)
        evidence = compile_evidence(
            problem.layout.response,
            split,
            validation.held_out,
            output_rule,
            None if entries["positive"] is None else classes.index(entries["positive"]),
            old_gives_only_classes=_old_model_gives_only_classes(problem),
            shipped=method,
        )
        evidence |= entries | {"outliers": 0}
    else:
        assert learners.noise is not None
        held_out, level = candidates[method].held_out, options.level or LEVEL
        if problem.segments:
            for name, candidate in candidates.items():
                use_source, use_target = name != "target_only", name != "source_only"
                candidates[name] = add_excess(candidate, problem, split, use_source, use_target)
        is_typo, typo_error = find_typos(
            problem, learners.noise, split, candidates[method].held_out
        )
        is_judged = is_fair & ~is_typo
        split, candidates = split.holding_out(is_judged), _on_rows(candidates, is_judged)
        output_rule = fit_interval(problem, learners.noise, split, held_out[:, is_judged], level)
        evidence = _judge_number(problem, learners.noise, split, candidates, output_rule, method)
        evidence["outliers"] = int(np.count_nonzero(is_fair & is_typo))
        output_rule = _widened_for_drift(output_rule, evidence[method]["error"], evidence["drift"])
    if learners.old_model:
        evidence[OLD_MODEL] |= {
            "saw_labels": split.sampling.get("withheld") == OLD_MODEL_SAW_LABELS,
            "only_classes": _old_model_gives_only_classes(problem),
        }
    evidence["advice"] = advise(
        problem.layout.response,
        split,
        problem.layout.n_target,
        (candidates[method].held_out, candidates[baselines_in(candidates)[0]].held_out),
        expected=evidence[method],
        labels_to_tell=evidence[rivals_of(method, candidates)[0]]["more_labels"],
    )
    if evidence["outliers"]:  # only now, since more labels would not narrow this allowance
        for name in (*candidates, CONSTANT):
            allow_for(evidence[name], expected=0.0, worst=typo_error)
    unused = dict.fromkeys(weights.get(ADAPTED, ()), 0.0)
    evidence |= {
        "correlation": search.correlation,
        "method": method,
        "metric": options.metric or metrics_of(problem.layout.response)[0],
        "weights": unused | weights.get(method, {method: 1.0}),
    }
    shipped = candidates[method]
    return Conclusion(split, shipped, candidates, output_rule, validation, evidence, trust)


def _on_rows(candidates: Mapping[str, Candidate], is_kept: Array) -> dict[str, Candidate]:
    return {name: replace(c, held_out=c.held_out[:, is_kept]) for name, c in candidates.items()}


def _widened_for_drift(
    interval: PredictionInterval, rmse: float | None, drift: Mapping[str, float]
) -> PredictionInterval:
    """By the factor by which the expected drift has raised the RMSE."""
    if not (rmse and drift["expected"]):
        return interval
    factor = rmse / np.sqrt(max(rmse**2 - drift["expected"], 1e-12 * rmse**2))
    return replace(interval, multipliers=interval.multipliers * factor)


def members_and_prior(
    learners: LearnerFits, split_number: int
) -> tuple[dict[str, Candidate], Prior]:
    """The combined model's members for one split, and the prior on their weights."""
    assert learners.teacher_based is not None
    fits, old = learners.teacher_based, learners.problem.old
    split, student_fit = learners.splits[split_number], fits.students[split_number]
    possible = {
        "student": student_fit.student,
        "pooled": fits.pooled[split_number] if fits.pooled else None,
        "score_forest": fits.score_forests[split_number] if fits.score_forests else None,
        "target_only": student_fit.target_only,
        OLD_MODEL: student_fit.old_model,
        KCCA_DAML: learners.kernel.searches[split_number].candidate,
    }
    if learners.old_model and old and old.is_update:
        first = fixed_candidates(learners.old_model.first_model, learners.problem, learners.splits)
        possible["first_model"] = first[split_number]
    if student_fit.teachers.is_text_task and not len(student_fit.teachers.preprocessor.vectors):
        del possible["pooled"]  # on tf-idf alone it adds nothing, and is only a baseline
    members = {name: member for name, member in possible.items() if member}
    clustered = expit((learners.kernel.clustering - CLUSTERING_MIDPOINT) / CLUSTERING_WIDTH)
    least, concentration = MIN_KCCA_WEIGHT, CONCENTRATION
    if not (old or learners.problem.layout.response.is_classification):
        least, concentration = NUMBER_MIN_KCCA_WEIGHT, NUMBER_CONCENTRATION
    kcca_weight = least + (MAX_KCCA_WEIGHT - least) * float(clustered)
    shares = OTHER_SHARES
    if len(split.labels) and not student_fit.teachers.source_is_informative:
        shares = OTHER_SHARES_IF_UNINFORMATIVE
    if old:
        shares = OLD_SCORES_SHARES
    prior = {
        name: share * (1 - kcca_weight)
        for name, share in _reassign_pooled_share(shares, members).items()
    }
    if old and old.is_model_file:
        odds_factor = FEW_LABELS / np.clip(len(split.labels), 1, FEW_LABELS)
        prior[OLD_MODEL] += odds_factor * MODEL_FILE_SHARE / (1 - MODEL_FILE_SHARE)
    if "first_model" in members:
        prior["first_model"] = FIRST_MODEL_PART * prior[OLD_MODEL]
        prior[OLD_MODEL] -= prior["first_model"]
    prior[KCCA_DAML] = kcca_weight
    if learners.problem.tuned and student_fit.teachers.is_text_task:
        prior["student"] *= TUNED_ODDS_FACTOR
        prior = {name: share / sum(prior.values()) for name, share in prior.items()}
    return members, Prior(prior, concentration)


def _reassign_pooled_share(
    shares: Mapping[str, float], members: Container[str]
) -> dict[str, float]:
    """With no pooled model, its share goes to the score forest, or else to the student."""
    shares = dict(shares)
    if "score_forest" in members:
        shares["score_forest"] = shares.pop("pooled")
    elif "pooled" not in members:
        shares["student"] += shares.pop("pooled")
    return {name: share for name, share in shares.items() if name in members}


def _combine_learners(
    learners: LearnerFits, split_number: int
) -> tuple[dict[str, Candidate], dict[str, dict[str, float]]]:
    """The combined model, KCCA-DAML and the baselines; and the weights of each one's members.

    To be a fair rival, each baseline is combined too, with the kernel's baseline of its name.
    """
    assert learners.teacher_based is not None
    response, split = learners.problem.layout.response, learners.splits[split_number]
    members, prior = members_and_prior(learners, split_number)
    # A model file is smoothed already, and more of it would add up over a series of updates.
    old = learners.problem.old
    smoothing = LEAST_SMOOTHING if old and old.is_model_file else SMOOTHING
    adapted, adapted_weights = combine(response, split, members, prior, smoothing)
    weights = {ADAPTED: adapted_weights}
    candidates = {ADAPTED: adapted, KCCA_DAML: members[KCCA_DAML]}
    fits = learners.teacher_based
    baselines = {"target_only": members["target_only"]}
    if source_only := fits.students[split_number].source_only:
        baselines |= {"source_only": source_only, "pooled": fits.pooled[split_number]}
        adapted_weights.setdefault("pooled", 0.0)  # reported even where it is no member
    kernel_share = prior.shares[KCCA_DAML]
    for name, kernel_baseline in learners.kernel.baselines[split_number].items():
        pair = {name: baselines[name], "kernel": kernel_baseline}
        pair_prior = replace(prior, shares={name: 1 - kernel_share, "kernel": kernel_share})
        candidates[name], weights[name] = combine(response, split, pair, pair_prior)
    return candidates, weights


def _old_model_gives_only_classes(problem: Problem) -> bool:
    response, old = problem.layout.response, problem.old
    return old is not None and predicts_only_classes(response, old.predictions)


def _validation(
    problem: Problem,
    split: Split,
    candidates: dict[str, Candidate],
    shipped: str,
    options: OutputOptions,
) -> Validation:
    layout = problem.layout
    sample = layout.sample_of_target(TARGET_ROWS if layout.response.n_outputs == 2 else 1)
    return Validation(
        {name: candidate.held_out for name, candidate in candidates.items()},
        split.validation.raw_labels,
        split.training_share,
        shipped,
        candidates[shipped].predictor.predict(problem.X[sample]),
        rarer_class(layout, split.raw_labels),
        options.positive,
    )


def _judge_number(
    problem: Problem,
    noise: NoiseModel,
    split: Split,
    candidates: dict[str, Candidate],
    interval: PredictionInterval,
    shipped: str,
) -> dict[str, Any]:
    held_out = {name: candidate.held_out for name, candidate in candidates.items()}
    unmeasured = unmeasured_error(problem, split) if split.n_folds else (0.0, 0.0)
    evidence = compile_evidence(
        problem.layout.response,
        split,
        held_out,
        interval,
        None,
        noise.residuals,
        unmeasured,
        shipped=shipped,
    )
    return evidence | dict.fromkeys(("positive", "threshold", "thresholds"))
