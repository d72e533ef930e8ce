"""The list of the combined model's members, and those that come from another step's fit.

The student's fit also gives a student with no teachers and the old model's teacher alone.
"""

from functools import partial

import numpy as np

from kccadaml.core.problem import KCCA_DAML, OLD_MODEL, Candidate, Split, fixed_candidates
from kccadaml.members import mixed_model, pooled, score_forest
from kccadaml.members.kcca_daml.step5_adapt import SEARCHES
from kccadaml.members.priors import Shares, kcca_weight, teachers_of, weight_from
from kccadaml.members.source_steps import OLD_MODEL_FIT
from kccadaml.members.steps import Fit, Member
from kccadaml.members.student import STUDENTS

STUDENT_SHARES = Shares(usual=0.58, if_source_is_useless=0.1, with_old_model=0.53)
TARGET_ONLY_SHARES = Shares(usual=0.03, if_source_is_useless=0.85, with_old_model=0.04)
OLD_MODEL_SHARES = Shares(usual=0, if_source_is_useless=0, with_old_model=0.2)
# One of our own models has been adapted already, so it gets this share before the others get any.
# With fewer labels than FEW_LABELS, its odds rise in proportion.
MODEL_FILE_SHARE, FEW_LABELS = 0.7, 20
# In a series of updates, this part of the old model's weight goes to the first model. That shrinks
# each update towards it, so that the noise of each month's labels does not add up.
# It gains little on average, but guards against a bad series.
FIRST_MODEL_PART = 0.3
# Only the student learns from a fine-tuned encoder, so its odds are then multiplied by this.
TUNED_ODDS_FACTOR = 4.0
# The chance that nothing has changed, so that the labels could only add noise.
UNCHANGED_CHANCES = Shares(usual=0.55, if_source_is_useless=0, with_old_model=0.55)


def _student_prior(fit: Fit, split: Split) -> float:
    """It also takes the pooled model's share, where neither that nor its stand-in takes part."""
    weight = weight_from(STUDENT_SHARES, fit, split)
    if not any(
        fit[other] and other.prior(fit, split) for other in (pooled.MEMBER, score_forest.MEMBER)
    ):
        weight += weight_from(pooled.SHARES, fit, split)
    is_tuned = fit.problem.tuned and teachers_of(fit).is_text_task
    return weight * TUNED_ODDS_FACTOR if is_tuned else weight


def _old_models_weight(fit: Fit, split: Split) -> float:
    """Of the latest and the first model together."""
    weight = weight_from(OLD_MODEL_SHARES, fit, split)
    if fit.problem.old and fit.problem.old.is_model_file:
        odds_factor = FEW_LABELS / np.clip(len(split.labels), 1, FEW_LABELS)
        weight += odds_factor * MODEL_FILE_SHARE / (1 - MODEL_FILE_SHARE)
    return weight


def _first_model(fit: Fit) -> list[Candidate]:
    old, old_fit = fit.problem.old, fit[OLD_MODEL_FIT]
    if not (old and old.is_update and old_fit):
        return []
    return fixed_candidates(old_fit.first_model, fit.problem, fit.splits)


def _old_model_prior(fit: Fit, split: Split) -> float:
    return _old_models_weight(fit, split) * (1 - FIRST_MODEL_PART if fit[FIRST_MODEL] else 1)


STUDENT = Member(
    "student",
    lambda fit: [each.student for each in fit[STUDENTS]],
    title="Student of the teachers",
    prior=_student_prior,
)
TARGET_ONLY = Member(
    "target_only",
    lambda fit: [each.target_only for each in fit[STUDENTS]],
    title="Student with no teachers",
    prior=partial(weight_from, TARGET_ONLY_SHARES),
)
# It has no share of its own: see `spike`.
UNCHANGED = Member(
    "unchanged",
    lambda fit: [each.unchanged for each in fit[STUDENTS] if each.unchanged],
    title="Mean of the teachers",
    prior=lambda fit, split: 0.0,
)
LATEST_OLD_MODEL = Member(
    OLD_MODEL,
    lambda fit: [each.old_model for each in fit[STUDENTS] if each.old_model],
    title="Old model",
    prior=_old_model_prior,
)
FIRST_MODEL = Member(
    "first_model",
    _first_model,
    title="First model of the series",
    prior=lambda fit, split: FIRST_MODEL_PART * _old_models_weight(fit, split),
)
KCCA_DAML_MEMBER = Member(
    KCCA_DAML,
    lambda fit: [search.candidate for search in fit[SEARCHES]],
    title="KCCA-DAML",
    prior=lambda fit, split: kcca_weight(fit),
)

MEMBERS = [
    STUDENT,
    UNCHANGED,
    pooled.MEMBER,
    score_forest.MEMBER,
    mixed_model.MEMBER,
    TARGET_ONLY,
    LATEST_OLD_MODEL,
    KCCA_DAML_MEMBER,
    FIRST_MODEL,
]


def spike(fit: Fit, split: Split) -> tuple[Member, float] | None:
    """The member that is right if nothing has changed, and the chance of that.

    Only held-out labels can overturn it, so it needs some. A model file has a large share instead.
    """
    old, chance = fit.problem.old, weight_from(UNCHANGED_CHANCES, fit, split)
    member = LATEST_OLD_MODEL if old else UNCHANGED
    if not (chance and split.n_folds and fit[member]) or (old and old.is_model_file):
        return None
    return member, chance
