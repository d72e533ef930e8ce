"""The pooled model: fitted to the source's and the labelled target's rows, with a domain flag.

It is boosting on a table. On text it is a linear model, and only a baseline.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kccadaml.core.arrays import Array, Matrix, evenly_spaced
from kccadaml.core.problem import Candidate, Labels, Layout, Problem, Split
from kccadaml.core.responses import Number, Response
from kccadaml.learners.boosting import Schedule, fit_boosting
from kccadaml.learners.features import Features, Preprocessor
from kccadaml.learners.linear import fit_linear
from kccadaml.learners.tails import Tail
from kccadaml.learners.teacher_models import ALL_SOURCES, Teacher, zero_bias
from kccadaml.learners.teachers import MAX_ROWS, TeacherEnsemble
from kccadaml.learners.training_set import LINEAR_C, TrainingSet
from kccadaml.members.priors import Shares, teachers_of, weight_from
from kccadaml.members.source_steps import LABEL_SHIFT, TAIL, TEACHERS
from kccadaml.members.steps import Fit, Member, cross_fit

# Statistical constants.
SHARES = Shares(usual=0.39, if_source_is_useless=0.05, with_old_model=0.23)
TARGET_WEIGHT = 5  # of a labelled target row, against a source row
# A heavy target row must not decide a leaf's value alone.
CLASS_SCHEDULE = Schedule(rounds=60, total_learning_rate=6.5, min_leaf=2, l2=8.0, min_gain=3.0)
NUMBER_SCHEDULE = Schedule(rounds=80, total_learning_rate=8.0, min_leaf=20)
MIN_LABELS_TO_RESCALE = 5
# Limits on time. The folds' models only serve validation, so they get fewer steps and rows.
FOLD_ROUNDS, MAX_FOLD_ROWS = 25, 40_000
MAX_TARGET_ROWS, MAX_RESCALING_ROWS = 100_000, 1000
MAX_TEXT_ROWS = 10_000  # of the source, in a text task


@dataclass(frozen=True)
class PooledModel:
    response: Response  # for a number, with the target's level and scale
    preprocessor: Preprocessor
    model: Teacher  # only a container for the linear model or the trees; it saw both domains

    def predict(self, X: Matrix) -> Array:
        scores = self.model.scores(Features(self.preprocessor, X), self.response)
        return self.response.predictions(scores)


def fit_pooled(fit: Fit) -> list[Candidate]:
    if not fit.problem.layout.has_real_source:
        return []
    return cross_fit(fit, partial(fit_pooled_model, fit.problem, fit[TEACHERS], fit[TAIL]))


def _prior(fit: Fit, split: Split) -> float:
    """On text it adds nothing. With no labels, it would undo a label shift's correction."""
    is_uncorrected = not len(split.labels) and fit[LABEL_SHIFT]
    if teachers_of(fit).is_text_task or is_uncorrected:
        return 0.0
    return weight_from(SHARES, fit, split)


MEMBER = Member(
    "pooled", fit_pooled, title="Learners of the pooled rows", prior=_prior, stage="student"
)


def fit_pooled_model(
    problem: Problem, teachers: TeacherEnsemble, tail: Tail, labels: Labels, is_final: bool
) -> PooledModel:
    """Fit one model to the source and to `labels`."""
    layout, response = problem.layout, problem.layout.response
    labels = labels[evenly_spaced(len(labels), MAX_TARGET_ROWS)]
    target_response = response
    if _needs_rescaling(layout, labels):
        sample = labels[evenly_spaced(len(labels), MAX_RESCALING_ROWS)]
        target_response = _fit_target_units(problem, teachers, tail, sample)
        # Standardise in the target's units, and undo that in the source's.
        in_source_units = response.predictions(target_response.label_codes(labels.y))[0]
        labels = replace(labels, y=in_source_units)

    max_rows = MAX_ROWS if is_final else MAX_FOLD_ROWS
    source = evenly_spaced(layout.n_source, MAX_TEXT_ROWS if teachers.is_text_task else max_rows)
    every_target_label = layout.n_source + np.arange(len(labels))
    pooled = layout.pooled(labels)[np.r_[source, every_target_label]]
    # The source's weights were scaled up by the design effect, so the target's must be too.
    target_weight = TARGET_WEIGHT * layout.design_effect
    weights = pooled.weights * np.where(pooled.rows < layout.n_source, 1, target_weight)
    features = Features(teachers.preprocessor, problem.X[pooled.rows])
    data = TrainingSet(features, response, pooled.y, weights)

    # There is a flag for each source. All are zero on the target, so prediction can drop them.
    domain_flags = np.zeros((len(pooled), len(layout.sources)), np.float32)
    if len(labels):
        for number, rows in enumerate(layout.sources):
            domain_flags[:, number] = (rows.start <= pooled.rows) & (pooled.rows < rows.stop)
    if teachers.is_text_task:
        model = _fit_linear_with_flags(data, domain_flags)
    else:
        model = _fit_boosting_with_flags(data, domain_flags, is_final)
    return PooledModel(target_response, teachers.preprocessor, model)


def _fit_linear_with_flags(data: TrainingSet, flags: Array) -> Teacher:
    blocks = [*data.features.for_linear_model("text"), flags]
    (model,) = fit_linear(blocks, data.response, data.y, data.sample_weight[None], LINEAR_C["text"])
    without_flags = replace(model, weights=model.weights[:, : -flags.shape[1]].copy())
    return Teacher("pooled", zero_bias(data.response), without_flags, "text")


def _fit_boosting_with_flags(data: TrainingSet, flags: Array, is_final: bool) -> Teacher:
    table = data.features.table
    schedule = CLASS_SCHEDULE if data.response.is_classification else NUMBER_SCHEDULE
    trees = fit_boosting(
        np.hstack([table, flags]),
        data.response,
        data.y,
        data.sample_weight,
        initial_scores=data.constant_scores,
        schedule=schedule if is_final else schedule._replace(rounds=FOLD_ROUNDS),
        seed=2,
    ).trees
    return Teacher("pooled", data.constant_scores, trees=trees.keeping_features(table.shape[1]))


def _needs_rescaling(layout: Layout, labels: Labels) -> bool:
    """Whether to map the target's labels to the source's scale, as is usual for a number.

    With very few labels, that is done only if all lie outside the source's range.
    """
    if layout.response.is_classification or not len(labels):
        return False
    inside = (layout.source_y.min() <= labels.y) & (labels.y <= layout.source_y.max())
    return len(labels) >= MIN_LABELS_TO_RESCALE or not inside.any()


def _fit_target_units(
    problem: Problem, teachers: TeacherEnsemble, tail: Tail, labels: Labels
) -> Number:
    """Regress the target's labels on the teachers' mean score: label = centre + scale * score.

    A flat slope may only mean that the teachers are poor. So the scale is at least the source's,
    unless the labels vary too little for that. With very few labels, it is the source's, and only
    the centre is fitted.
    """
    features = Features(teachers.preprocessor, problem.features_of(labels))
    of_sources = teachers.of_source(ALL_SOURCES)
    scores = of_sources.prior_weights @ of_sources.scores(features)[:, 0]
    scale = float(problem.layout.source_y.std()) or 1.0
    if len(labels) >= MIN_LABELS_TO_RESCALE:
        slope = np.cov(scores, labels.y)[0, 1] / (scores.var(ddof=1) + 0.01)
        scale = max(float(slope), tail.plausible_scale(labels.y)) or 1.0
    return Number(float(labels.y.mean() - scale * scores.mean()), scale)
