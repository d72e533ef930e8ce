"""Choose one split's model to ship, give it an output rule, and compile the evidence for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.centroids import MIN_SHARED_ROWS
from kccadaml.core.problem import (
    ADAPTED,
    OLD_MODEL,
    OLD_MODEL_SAW_LABELS,
    Candidate,
    Problem,
    SitePredictions,
    Split,
)
from kccadaml.core.responses import Classes
from kccadaml.core.settings import LEVEL, OutputOptions
from kccadaml.evidence.advice import advise
from kccadaml.evidence.allowances import allowing_for, typos_among_held_out
from kccadaml.evidence.evidence import UNCLEAR, Allowance, Evidence
from kccadaml.evidence.verdict import compile_evidence
from kccadaml.learners.old_model import predicts_only_classes
from kccadaml.learners.segments import add_excess, explained_labels, unmeasured_error
from kccadaml.members.ensemble import contenders
from kccadaml.members.kcca_daml.step5_adapt import SEARCHES
from kccadaml.members.new_sites import HeldOutSites
from kccadaml.members.source_steps import LABEL_SHIFT, NOISE
from kccadaml.members.steps import Fit
from kccadaml.outputs.decisions import OutputRule, Validation, make_decision, rarer_class
from kccadaml.outputs.intervals import PredictionInterval, fit_interval

LOGIT_STEP = 0.02  # that stored logits are rounded to, in standard deviations
TARGET_ROWS = 2000  # that show which share a threshold flags; only two classes have a threshold


@dataclass(frozen=True)
class Conclusion:
    split: Split  # with only those rows held out that the evidence and the candidates are of
    candidates: dict[str, Candidate]  # by their names in the evidence
    output_rule: OutputRule
    evidence: Evidence
    validation: Validation | None = None  # only for classes
    by_site: SitePredictions | None = None  # of the shipped model

    @property
    def shipped(self) -> Candidate:
        return self.candidates[self.evidence.method]


def conclude(
    fit: Fit,
    number: int,
    classes: Sequence[str] | None,
    options: OutputOptions,
    source_names: Sequence[str] = (),
    only_error: bool = False,
) -> Conclusion:
    """For the split with this number. With `only_error`, a classifier gets no other metric."""
    split, found = fit.splits[number], contenders(fit, number, options.method)
    method = found.default if options.method == "auto" else options.method
    candidates = found.candidates
    sites = (
        None
        if split.sampling.withheld
        else HeldOutSites.of(fit, number, options.method, candidates)
    )
    if classes:
        conclusion = _for_classes(
            fit, split, candidates, sites, method, classes, options, only_error
        )
    else:
        conclusion = _for_a_number(fit, split, candidates, sites, method, options.level or LEVEL)
    evidence, models = conclusion.evidence, dict(conclusion.evidence.models)
    if OLD_MODEL in models:
        models[OLD_MODEL] = models[OLD_MODEL].replace(
            saw_labels=split.sampling.withheld == OLD_MODEL_SAW_LABELS,
            only_classes=_old_model_gives_only_classes(fit.problem),
        )
    if split.sampling.no_new_rows:  # then there is nothing to adapt to, and so no gain
        untested = {"verdict": UNCLEAR, "gain": None, "more_labels": None, "comparison": None}
        models = {name: each.replace(**untested) for name, each in models.items()}
        evidence = evidence.replace(verdict=UNCLEAR, better_model=None, advice=None)
    unused = dict.fromkeys(found.weights.get(ADAPTED, ()), 0.0)
    evidence = evidence.replace(
        models=models,
        correlation=fit[SEARCHES][number].correlation,
        metric=options.metric or evidence.metric,
        weights=unused | found.weights.get(method, {method: 1.0}),
        # A stand-in source has no name, and so no entry.
        trust=dict(zip(source_names, found.trust.tolist(), strict=False)),
    )
    if classes and method == ADAPTED and (shift := fit[LABEL_SHIFT]):
        shares = dict(zip(classes, (100 * shift.target).tolist(), strict=True))
        evidence = evidence.replace(label_shift=shares)
    return replace(conclusion, evidence=evidence)


def _for_classes(
    fit: Fit,
    split: Split,
    candidates: dict[str, Candidate],
    sites: HeldOutSites | None,
    method: str,
    classes: Sequence[str],
    options: OutputOptions,
    only_error: bool,
) -> Conclusion:
    problem, layout = fit.problem, fit.problem.layout
    split, candidates = _judged_on(_is_fair(split), split, candidates)
    split, candidates, by_site = _for_the_target(sites, split, candidates, method)
    sample = layout.sample_of_target(TARGET_ROWS if len(classes) == 2 else 1)
    shipped = candidates[method]
    validation = Validation(
        _held_out(candidates),
        split.validation.raw_labels,
        split.training_share,
        method,
        _blurred(shipped.predictor.predict(problem.X[sample])),
        rarer_class(layout, split.raw_labels),
        options.positive,
    )
    decision = make_decision(classes, options, fit.options.class_weights, validation)
    evidence = compile_evidence(
        layout.response,
        split,
        validation.held_out,
        decision.rule,
        method,
        positive=decision.positive,
        old_gives_only_classes=_old_model_gives_only_classes(problem),
        only_error=only_error,
    )
    advice = advise(layout, split, validation.held_out, evidence, _is_update(problem))
    evidence = evidence.replace(advice=advice, **decision.entries(classes))
    return Conclusion(split, candidates, decision.rule, evidence, validation, by_site)


def _blurred(probabilities: Array) -> Array:
    """A model keeps those of two classes, and an exact one would confirm a guessed row.

    One that several rows share stays exact, lest a threshold have them all on the wrong side.
    """
    if len(probabilities) > 2:
        return probabilities[:, :0]
    logits = np.diff(np.log(probabilities), axis=0)[0]
    _, inverse, counts = np.unique(logits, return_inverse=True, return_counts=True)
    step = LOGIT_STEP * logits.std() or 1.0
    rounded = Classes(2).predictions(step * np.round(logits / step)[None])
    return np.where(counts[inverse] >= MIN_SHARED_ROWS, probabilities, rounded)


def _for_a_number(
    fit: Fit,
    split: Split,
    candidates: dict[str, Candidate],
    sites: HeldOutSites | None,
    method: str,
    level: float,
) -> Conclusion:
    problem, noise, is_fair = fit.problem, fit[NOISE], _is_fair(split)
    assert noise
    of_clipped_labels = candidates[method].held_out
    if problem.segments:
        candidates = {
            name: add_excess(each, problem, split, name != "target_only", name != "source_only")
            for name, each in candidates.items()
        }
    is_typo, typo_allowance = typos_among_held_out(
        split,
        candidates[method].held_out,
        noise.residuals,
        explained_labels(problem, split.validation),
    )
    split, candidates = _judged_on(is_fair & ~is_typo, split, candidates)
    own_split, of_clipped_labels = split, of_clipped_labels[:, is_fair & ~is_typo]
    split, candidates, by_site = _for_the_target(sites, split, candidates, method)
    interval = fit_interval(problem, noise, own_split, of_clipped_labels, level, by_site)
    expected, worst = unmeasured_error(problem, split) if split.n_folds else (0.0, 0.0)
    evidence = compile_evidence(
        problem.layout.response,
        split,
        _held_out(candidates),
        interval,
        method,
        source_residuals=noise.residuals,
        unmeasured=Allowance(expected=expected, worst=worst),
    )
    evidence = evidence.replace(
        advice=advise(problem.layout, split, _held_out(candidates), evidence, _is_update(problem))
    )
    if n_typos := int(np.count_nonzero(is_fair & is_typo)):
        # Only after the advice, since more labels would not narrow this allowance.
        models = allowing_for(typo_allowance, evidence.models)
        evidence = evidence.replace(models=models, outliers=n_typos)
    return Conclusion(
        split, candidates, _widened_for_drift(interval, evidence), evidence, by_site=by_site
    )


def _for_the_target(
    sites: HeldOutSites | None, split: Split, candidates: dict[str, Candidate], method: str
) -> tuple[Split, dict[str, Candidate], SitePredictions | None]:
    if not sites:
        return split, candidates, None
    by_site = sites.predictions(method, split, candidates[method].held_out)
    return *sites.for_the_target(split, candidates, method), by_site


def _is_fair(split: Split) -> Array:
    """A mask of the held-out rows that may judge a model: all, or none."""
    return np.full(len(split.validation.labels), not split.sampling.withheld)


def _judged_on(
    is_kept: Array, split: Split, candidates: Mapping[str, Candidate]
) -> tuple[Split, dict[str, Candidate]]:
    kept = {name: replace(c, held_out=c.held_out[:, is_kept]) for name, c in candidates.items()}
    return split.holding_out(is_kept), kept


def _held_out(candidates: Mapping[str, Candidate]) -> dict[str, Array]:
    return {name: candidate.held_out for name, candidate in candidates.items()}


def _widened_for_drift(interval: PredictionInterval, evidence: Evidence) -> PredictionInterval:
    """By the factor by which the expected drift has raised the RMSE."""
    rmse, drift = evidence.shipped.error, evidence.drift.expected
    if not (rmse and drift):
        return interval
    factor = rmse / np.sqrt(max(rmse**2 - drift, 1e-12 * rmse**2))
    return replace(interval, multipliers=interval.multipliers * factor)


def _is_update(problem: Problem) -> bool:
    return bool(problem.old and problem.old.is_model_file)


def _old_model_gives_only_classes(problem: Problem) -> bool:
    response, old = problem.layout.response, problem.old
    return old is not None and predicts_only_classes(response, old.predictions)
