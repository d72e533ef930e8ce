"""Fit the members, and combine them into the models that the evidence compares."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.problem import ADAPTED, KCCA_DAML, OLD_MODEL, Candidate
from kccadaml.core.responses import Response
from kccadaml.learners.teacher_models import LEAST_SMOOTHING
from kccadaml.members import mixed_model, pooled
from kccadaml.members.combining import SMOOTHING, Prior, combine, mix, mixture_of, stack
from kccadaml.members.kcca_daml.baselines import KERNEL_BASELINES
from kccadaml.members.kcca_daml.geometry import GEOMETRY
from kccadaml.members.kcca_daml.step5_adapt import CLUSTERING, SEARCHES
from kccadaml.members.mixed_model import MIXED_FITS
from kccadaml.members.priors import concentration
from kccadaml.members.registry import MEMBERS, STUDENT, UNCHANGED, spike
from kccadaml.members.source_steps import LABEL_SHIFT, NOISE, OLD_MODEL_FIT, TAIL
from kccadaml.members.steps import Fit, Step
from kccadaml.members.student import STUDENTS, Student
from kccadaml.runtime.runner import Runner


@dataclass(frozen=True)
class Contenders:
    """One split's models, by their names in the evidence. The first is the one that adapts."""

    candidates: dict[str, Candidate]
    weights: dict[str, dict[str, float]]  # of the members of each one that is combined
    default: str  # the one to ship, unless the user names another
    trust: Array  # in each source


def teacher_based_steps() -> list[Step[Any]]:
    """What the stage `student` stores of the members."""
    return [LABEL_SHIFT, STUDENTS, MIXED_FITS, *(member for member in MEMBERS if member.stage)]


def fit_members(fit: Fit, run_branches: Runner) -> None:
    """Do the slow steps now. The kernel's and the teachers' are independent branches."""

    def kernel_branch() -> None:
        fit.compute([SEARCHES, CLUSTERING, KERNEL_BASELINES])
        del fit.results[GEOMETRY.name]  # the Gram matrix is large, and of no further use
        fit.compute([NOISE])  # it needs neither branch, and the paper's method alone needs it too

    def teacher_branch() -> None:
        if fit.options.output.method != KCCA_DAML:
            fit.compute(teacher_based_steps())

    run_branches([kernel_branch, teacher_branch])


def contenders(fit: Fit, number: int, method: str) -> Contenders:
    """Of the split with this number. The paper's `method` has the paper's baselines."""
    split, search = fit.splits[number], fit[SEARCHES][number]
    if method == KCCA_DAML:
        candidates = {KCCA_DAML: search.candidate, **fit[KERNEL_BASELINES][number]}
        found = Contenders(candidates, {}, KCCA_DAML, search.trust)
    else:
        found = _combined(fit, number)
    if old_fit := fit[OLD_MODEL_FIT]:
        found.candidates[OLD_MODEL] = old_fit.candidate(fit.problem, split, fit.splits)
        if found.default == ADAPTED and not len(split.labels):  # there is nothing to adapt to
            found.candidates[ADAPTED], found.weights[ADAPTED] = found.candidates[OLD_MODEL], {}
            return replace(found, default=OLD_MODEL)
    return found


def members_and_prior(fit: Fit, number: int) -> tuple[dict[str, Candidate], Prior]:
    """Those that take part in one split, and the prior on their weights."""
    candidates, shares = {}, {}
    for member in MEMBERS:
        if fit[member] and (share := member.prior(fit, fit.splits[number])):
            candidates[member.name], shares[member.name] = fit[member][number], share
    prior = Prior(shares, concentration(fit), tail=fit[TAIL])
    if found := spike(fit, fit.splits[number]):
        member, chance = found
        candidates[member.name] = fit[member][number]
        # KCCA-DAML keeps its share, since it also learns from the unlabelled rows.
        weights = {member.name: 1 - shares[KCCA_DAML], KCCA_DAML: shares[KCCA_DAML]}
        if mixed := shares.get(mixed_model.MEMBER.name):  # its sites may differ all the same
            weights[mixed_model.MEMBER.name] = mixed
            weights = {name: weight / (1 + mixed) for name, weight in weights.items()}
        prior = replace(prior, spike=(weights, chance))
    return candidates, prior


def _combined(fit: Fit, number: int) -> Contenders:
    """To be a fair rival, each baseline is combined too, with the kernel's baseline of its name."""
    response, split, old = fit.problem.layout.response, fit.splits[number], fit.problem.old
    members, prior = members_and_prior(fit, number)
    # A model file is smoothed already, and more of it would add up over a series of updates.
    smoothing = LEAST_SMOOTHING if old and old.is_model_file else SMOOTHING
    held_out, adapted_weights = stack(response, split, members, prior, smoothing)
    merged = _with_one_student(response, members, adapted_weights)
    adapted = mixture_of(response, *merged, held_out, smoothing)
    candidates = {ADAPTED: adapted, KCCA_DAML: members[KCCA_DAML]}
    weights, students = {ADAPTED: adapted_weights}, fit[STUDENTS][number]
    baselines = {"target_only": students.target_only}
    if students.source_only:
        baselines |= {"source_only": students.source_only, "pooled": fit[pooled.MEMBER][number]}
        adapted_weights.setdefault("pooled", 0.0)  # reported even where it is no member
    mixed = {"source_only": fit[MIXED_FITS].source_only, "pooled": fit[MIXED_FITS].adapted}
    kernel_share = prior.shares[KCCA_DAML]
    if fit.problem.tuned:  # a fine-tuned encoder lowers the kernel's odds in the baselines too
        kernel_share /= sum(prior.shares.values())
    for name, kernel_baseline in fit[KERNEL_BASELINES][number].items():
        pair = {name: baselines[name], "kernel": kernel_baseline}
        shares = {name: 1 - kernel_share, "kernel": kernel_share}
        if of_sites := mixed.get(name):  # knowing the sites is no gain from adapting
            key = mixed_model.MEMBER.name
            pair[key], shares[key] = of_sites[number], prior.shares[key]
        pair_prior = replace(prior, shares=shares, spike=None)
        candidates[name], weights[name] = combine(response, split, pair, pair_prior)
    return Contenders(candidates, weights, ADAPTED, students.trust)


def _with_one_student(
    response: Response, members: dict[str, Candidate], weights: dict[str, float]
) -> tuple[dict[str, Candidate], dict[str, float]]:
    """Fold the teachers' mean into the student, so that prediction asks each teacher only once."""
    own, moved = weights[STUDENT.name], weights.get(UNCHANGED.name, 0)
    if not (own and moved):
        return members, weights
    student, unchanged, share = (
        members[STUDENT.name],
        members[UNCHANGED.name],
        moved / (own + moved),
    )
    assert isinstance(student.predictor, Student)
    targets = [each.target for each in (student, unchanged) if each.target is not None]
    target = mix(response, targets, np.array([1 - share, share]), 0) if targets else None
    merged = replace(student, predictor=student.predictor.shrunk(share), target=target)
    weights = weights | {STUDENT.name: own + moved, UNCHANGED.name: 0}
    return members | {STUDENT.name: merged}, weights
