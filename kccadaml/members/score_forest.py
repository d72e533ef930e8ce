"""A forest on the labelled target rows, which gets the teachers' scores as further features.

With an old model and no source, there is nothing to pool, and this takes the pooled model's place.
Unlike the student, it can bend the old model's scores, and trust them in some regions only.
It is for a number alone: a few dozen class labels are too noisy for it to add anything.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from kccadaml.core.arrays import Array, Matrix, evenly_spaced
from kccadaml.core.problem import Candidate, Labels, Problem
from kccadaml.learners.features import Features
from kccadaml.learners.teachers import TeacherEnsemble
from kccadaml.learners.trees import ForestShape, Trees, fit_forest
from kccadaml.members import pooled
from kccadaml.members.priors import weight_from
from kccadaml.members.source_steps import TEACHERS
from kccadaml.members.steps import Fit, Member, cross_fit

FOREST = ForestShape(n_trees=40, min_leaf_rows=2, max_leaves=256)
# Limits on time. The folds' forests only serve validation.
FOLD_TREES, MAX_LABELS = 20, 5000


@dataclass(frozen=True)
class ScoreForest:
    teachers: TeacherEnsemble
    trees: Trees

    def predict(self, X: Matrix) -> Array:
        return self.trees.predict(_inputs(self.teachers, X))


def _inputs(teachers: TeacherEnsemble, X: Matrix) -> Array:
    features = Features(teachers.preprocessor, X)
    scores = np.concatenate(teachers.scores(features)).T
    return np.ascontiguousarray(np.hstack([features.table, scores]), np.float32)


def fit_score_forest(
    problem: Problem, teachers: TeacherEnsemble, labels: Labels, is_final: bool
) -> ScoreForest:
    labels = labels[evenly_spaced(len(labels), MAX_LABELS)]
    inputs = _inputs(teachers, problem.features_of(labels))
    outputs = teachers.response.ideal_predictions(labels.y)
    shape = FOREST if is_final else FOREST._replace(n_trees=FOLD_TREES)
    return ScoreForest(teachers, fit_forest(inputs, outputs, labels.weights, 0, shape)[0])


def _candidates(fit: Fit) -> list[Candidate]:
    layout = fit.problem.layout
    has_labels = all(split.train_masks.any(axis=1).all() for split in fit.splits)
    if layout.response.is_classification or layout.has_real_source or not has_labels:
        return []
    return cross_fit(fit, partial(fit_score_forest, fit.problem, fit[TEACHERS]))


MEMBER = Member(
    "score_forest",
    _candidates,
    title="Forest with the old scores",
    prior=partial(weight_from, pooled.SHARES),
    stage="student",
)
