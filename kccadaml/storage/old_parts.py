"""Parts that only the model files of earlier releases have, or an update of one."""

from dataclasses import dataclass, replace

import numpy as np

from kccadaml.columns.category import CategoryColumn
from kccadaml.core.arrays import Array
from kccadaml.core.responses import Number, Response
from kccadaml.learners.features import Features, Preprocessor
from kccadaml.learners.linear import LinearModel
from kccadaml.learners.teacher_models import PROBABILITY_SMOOTHING, Teacher


@dataclass(frozen=True)
class Version1CategoryColumn(CategoryColumn):
    """Each spelling of a missing value, such as "NA" or "?", is a level of its own."""

    def level_indices(self, spelt_as: Array, is_missing: Array) -> Array:
        return spelt_as


@dataclass(frozen=True)
class LogTransform:
    """For a teacher that models log(label + shift)."""

    shift: float
    response: Number  # standardises the logarithms
    max_log: float  # caps predictions, so that the exponential cannot run far past the labels

    def predictions(self, scores: Array) -> Array:
        return np.exp(np.minimum(self.response.predictions(scores), self.max_log)) - self.shift


@dataclass(frozen=True)
class Version2Teacher(Teacher):
    is_forest: bool = False  # then the trees give predictions, and not scores
    preprocessor: Preprocessor | None = None  # of the target alone, if each domain had its own
    logs: LogTransform | None = None
    vector_model: LinearModel | None = None  # on the features for text, less the terms

    def scores(self, features: Features, response: Response) -> Array:
        if self.preprocessor:
            features = Features(self.preprocessor, features.X)
        scores = Teacher.scores(
            replace(self, trees=None) if self.is_forest else self, features, response
        )
        if self.vector_model:
            scores += self.vector_model.scores(features.for_linear_model("text")[:-1])
        if self.is_forest and self.trees:
            scores += response.to_scores(self.trees.predict(features.table), PROBABILITY_SMOOTHING)
        return (
            response.to_scores(self.logs.predictions(scores), smoothing=0) if self.logs else scores
        )
