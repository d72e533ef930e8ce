"""One teacher, a model of the source's labels, and the functions that fit each kind."""

from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.problem import Predictor
from kccadaml.core.responses import Number, Response
from kccadaml.learners.boosting import Schedule, fit_boosting
from kccadaml.learners.features import Features, FeatureSet
from kccadaml.learners.linear import LinearModel, fit_linear
from kccadaml.learners.network import Network, fit_network
from kccadaml.learners.training_set import LINEAR_C, TrainingSet, cross_fit_linear
from kccadaml.learners.trees import Trees

# Statistical constants.
CLASS_SCHEDULE = Schedule(rounds=60, total_learning_rate=6.0, min_leaf=0.5, l2=6.0, min_gain=2.0)
# A number may be nearly free of noise.
NUMBER_SCHEDULE = Schedule(rounds=160, total_learning_rate=20.0, min_leaf=5)
PROBABILITY_SMOOTHING = 0.01  # a probability of zero must not become a logit of -inf
LEAST_SMOOTHING = 1e-4  # for an old model, whose probabilities have their own floors
# A limit on time.
MAX_LINEAR_ROWS = 40_000

# What a teacher learned from, in place of one source domain's number.
ALL_SOURCES, OLD_MODEL_SOURCE, SURROGATE_SOURCE = -1, -2, -3


@dataclass(frozen=True)
class Teacher:
    """Its scores are the sum of `bias` and of those parts that it has."""

    name: str
    bias: Array  # (scores, 1)
    linear: LinearModel | None = None
    feature_set: FeatureSet | None = None  # of `linear`
    trees: Trees | None = None
    source: int = ALL_SOURCES  # the source domain that it was fitted to
    link: Number | None = None  # turns the sum of its parts into a value
    estimator: Predictor | None = None  # an old model, or a fitted `UserEstimator`
    network: Network | None = None
    weight: float = 1.0  # in the mean of the teachers, before any target label is seen

    @property
    def smoothing(self) -> float:
        """Of the `estimator`'s probabilities."""
        return LEAST_SMOOTHING if self.source == OLD_MODEL_SOURCE else PROBABILITY_SMOOTHING

    def scores(self, features: Features, response: Response) -> Array:
        """(scores, rows)."""
        scores = np.repeat(self.bias.astype(np.float64), features.X.shape[0], axis=1)
        if self.linear and self.feature_set:
            scores += self.linear.scores(features.for_linear_model(self.feature_set))
        if self.trees:
            scores += self.trees.predict(features.table)
        if self.network:
            scores += self.network.scores(features.blended_table)
        if self.estimator is not None:
            scores += response.to_scores(self.estimator.predict(features.X), self.smoothing)
        if self.link:
            return response.to_scores(self.link.predictions(scores), smoothing=0)
        return scores


@dataclass(frozen=True)
class TeacherFit:
    teacher: Teacher
    feature_importances: Array | None = None  # only trees give them


def zero_bias(response: Response) -> Array:
    return np.zeros((response.n_scores, 1), np.float32)


def fit_linear_teacher(data: TrainingSet, feature_set: FeatureSet) -> TeacherFit:
    data = data.sample(MAX_LINEAR_ROWS)
    blocks = data.features.for_linear_model(feature_set)
    (model,) = fit_linear(
        blocks, data.response, data.y, data.sample_weight[None], LINEAR_C[feature_set]
    )
    name = f"linear model on {feature_set} features"
    return TeacherFit(Teacher(name, zero_bias(data.response), model, feature_set))


def fit_boosting_teacher(data: TrainingSet) -> TeacherFit:
    boosted = fit_boosting(
        data.features.table,
        data.response,
        data.y,
        data.sample_weight,
        initial_scores=data.constant_scores,
        schedule=CLASS_SCHEDULE if data.response.is_classification else NUMBER_SCHEDULE,
    )
    teacher = Teacher("boosting", data.constant_scores, trees=boosted.trees)
    return TeacherFit(teacher, boosted.feature_importances)


def fit_network_teacher(data: TrainingSet) -> TeacherFit:
    network = fit_network(data.features.blended_table, data.response, data.y, data.sample_weight)
    return TeacherFit(Teacher("network", zero_bias(data.response), network=network))


def fit_stacked_teacher(data: TrainingSet) -> TeacherFit:
    """A linear model of the text, and then boosting on the table.

    Boosting starts from out-of-fold scores: in-sample ones would leave it too little to correct.
    """
    data = data.sample(MAX_LINEAR_ROWS)
    model, out_of_fold_scores = cross_fit_linear(data, "text")
    trees = fit_boosting(
        data.features.table,
        data.response,
        data.y,
        data.sample_weight,
        initial_scores=out_of_fold_scores,
        schedule=CLASS_SCHEDULE,
    ).trees
    bias = zero_bias(data.response)
    return TeacherFit(Teacher("text, then boosting", bias, model, "text", trees))
