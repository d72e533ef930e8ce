"""A forest on the labelled target rows, which gets the teachers' scores as further features.

With an old model and no source, there is nothing to pool, and this takes the pooled model's place.
Unlike the student, it can bend the old model's scores, and trust them in some regions only.
It is for a number alone: a few dozen class labels are too noisy for it to add anything.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kccadaml.core.arrays import Array, Matrix, evenly_spaced
from kccadaml.core.problem import Candidate, Labels, Problem, Split, Splits
from kccadaml.learners.features import Features
from kccadaml.learners.teachers import TeacherEnsemble
from kccadaml.learners.trees import ForestShape, Trees, fit_forest
from kccadaml.runtime.runner import Runner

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


def fit_score_forests(
    problem: Problem, teachers: TeacherEnsemble, splits: Splits, run: Runner
) -> list[Candidate]:
    """One for each split; or none for classes, with a real source, or if a fit has no label."""
    has_labels = all(split.train_masks.any(axis=1).all() for split in splits)
    if teachers.response.is_classification or problem.layout.has_real_source or not has_labels:
        return []
    fits = run([partial(fit_score_forest, problem, teachers, split, splits) for split in splits])
    # A remote worker returns a copy of the teachers, which would be stored twice.
    return [replace(fit, predictor=ScoreForest(teachers, trees)) for trees, fit in fits]


def fit_score_forest(
    problem: Problem, teachers: TeacherEnsemble, split: Split, splits: Splits
) -> tuple[Trees, Candidate]:
    def fit(labels: Labels, shape: ForestShape) -> ScoreForest:
        labels = labels[evenly_spaced(len(labels), MAX_LABELS)]
        inputs = _inputs(teachers, problem.features_of(labels))
        outputs = teachers.response.ideal_predictions(labels.y)
        return ScoreForest(teachers, fit_forest(inputs, outputs, labels.weights, 0, shape)[0])

    *fold_training, all_labels = split.training
    held_out = [
        fit(training, FOREST._replace(n_trees=FOLD_TREES)).predict(problem.features_of(rows))
        for training, rows in zip(fold_training, split.held_out, strict=True)
    ]
    final, no_rows = fit(all_labels, FOREST), np.zeros((teachers.response.n_outputs, 0))
    target = final.predict(problem.X[problem.layout.target]) if splits.has_hidden_labels else None
    return final.trees, Candidate(final, np.hstack([no_rows, *held_out]), target)
