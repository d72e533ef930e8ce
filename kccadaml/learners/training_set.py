"""Labelled rows with preprocessed features, and cross-validation within them."""

from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.groups import group_codes
from kccadaml.core.problem import Problem, cross_fit_masks
from kccadaml.core.responses import Response
from kccadaml.learners.features import Features, FeatureSet, Preprocessor
from kccadaml.learners.linear import LinearModel, fit_linear

# The inverse penalty, as in scikit-learn, of a linear model on each feature set.
LINEAR_C: dict[FeatureSet, float] = {"linear": 0.3, "additive": 0.1, "text": 2.5}
SOURCE_FOLDS = 3


@dataclass(frozen=True)
class TrainingSet:
    features: Features
    response: Response
    y: Array
    sample_weight: Array
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def constant_scores(self) -> Array:
        """The scores of a model that always predicts the labels' mean, (scores, 1)."""
        ideal = self.response.ideal_predictions(self.y)
        mean = ideal @ self.sample_weight / self.sample_weight.sum()
        return self.response.to_scores(mean[:, None], 1 / (len(self) + 1)).astype(np.float32)

    @property
    def folds(self) -> Array:
        """Each row's fold. An entity's rows share one, unless there are too few entities."""
        entities = group_codes(self.groups, len(self))
        units = entities if entities.max() >= SOURCE_FOLDS - 1 else np.arange(len(self))
        return units % SOURCE_FOLDS

    def sample(self, max_rows: int) -> "TrainingSet":
        return self[evenly_spaced(len(self), max_rows)]

    def __getitem__(self, rows: Array) -> "TrainingSet":
        features = Features(self.features.preprocessor, self.features.X[rows])
        groups = None if self.groups is None else self.groups[rows]
        return TrainingSet(features, self.response, self.y[rows], self.sample_weight[rows], groups)


def source_training_set(
    problem: Problem, preprocessor: Preprocessor, source_rows: slice, max_rows: int
) -> TrainingSet:
    """A sample of these source rows."""
    layout = problem.layout
    rows = source_rows.start + evenly_spaced(source_rows.stop - source_rows.start, max_rows)
    return TrainingSet(
        Features(preprocessor, problem.X[rows]),
        layout.response,
        layout.source_y[rows],
        layout.source_row_weights[rows],
        layout.groups_of(rows),
    )


def cross_fit_linear(data: TrainingSet, feature_set: FeatureSet) -> tuple[LinearModel, Array]:
    """A linear model of all rows, and out-of-fold scores, (scores, rows)."""
    blocks, folds = data.features.for_linear_model(feature_set), data.folds
    weights = np.where(cross_fit_masks(folds, SOURCE_FOLDS), data.sample_weight, 0)
    *fold_models, model = fit_linear(blocks, data.response, data.y, weights, LINEAR_C[feature_set])
    scores_by_fold = [fold_model.scores(blocks) for fold_model in fold_models]
    return model, np.choose(folds, scores_by_fold)  # each row's, from the fold that held it out


def out_of_fold_predictions(data: TrainingSet, feature_set: FeatureSet) -> Array:
    """A linear model's out-of-fold predictions, (outputs, rows)."""
    _, scores = cross_fit_linear(data, feature_set)
    return data.response.predictions(scores)
