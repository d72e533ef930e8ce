"""The members' weights before any target label is seen. A few labels move them little.

KCCA-DAML's is set from the source: it rises, along a sigmoid, with how far the classes form
clusters. The other members share the rest.
"""

from typing import NamedTuple

from scipy.special import expit

from kccadaml.core.problem import Problem, Split
from kccadaml.learners.teachers import TeacherEnsemble
from kccadaml.members.kcca_daml.step5_adapt import CLUSTERING
from kccadaml.members.steps import Fit
from kccadaml.members.student import STUDENTS

MIN_KCCA_WEIGHT, MAX_KCCA_WEIGHT = 0.05, 0.9
CLUSTERING_MIDPOINT, RELATIVE_WIDTH = 1.5, 1 / 6
TERM_CLUSTERING_MIDPOINT = 0.6  # sparse rows are all far apart, so their clusters show less
CONCENTRATION = 3.0  # of the Dirichlet prior
TEXT_CONCENTRATION = 1.0  # one member is often far better than the rest
# Squared errors are noisy evidence, so a number's prior is firmer and more even, unless an old
# model of unknown worth is among the members.
NUMBER_MIN_KCCA_WEIGHT, NUMBER_CONCENTRATION = 0.2, 6.0


class Shares(NamedTuple):
    """A member's share of what KCCA-DAML leaves, in each kind of task."""

    usual: float
    if_source_is_useless: float
    with_old_model: float


def teachers_of(fit: Fit) -> TeacherEnsemble:
    """Priors are used in stages that depend on the students' file, and not on the teachers'."""
    return fit[STUDENTS][0].teachers


def _has_firm_prior(problem: Problem) -> bool:
    return not (problem.old or problem.layout.response.is_classification)


def concentration(fit: Fit) -> float:
    if _has_firm_prior(fit.problem):
        return NUMBER_CONCENTRATION
    return TEXT_CONCENTRATION if teachers_of(fit).is_text_task else CONCENTRATION


def kcca_weight(fit: Fit) -> float:
    least = NUMBER_MIN_KCCA_WEIGHT if _has_firm_prior(fit.problem) else MIN_KCCA_WEIGHT
    teachers = teachers_of(fit)
    has_only_terms = teachers.is_text_task and not len(teachers.preprocessor.vectors)
    midpoint = TERM_CLUSTERING_MIDPOINT if has_only_terms else CLUSTERING_MIDPOINT
    clustered = expit((fit[CLUSTERING] / midpoint - 1) / RELATIVE_WIDTH)
    return least + (MAX_KCCA_WEIGHT - least) * float(clustered)


def weight_from(shares: Shares, fit: Fit, split: Split) -> float:
    share = shares.usual
    if fit.problem.old:
        share = shares.with_old_model
    elif len(split.labels) and not teachers_of(fit).source_is_informative:
        share = shares.if_source_is_useless
    return share * (1 - kcca_weight(fit))
