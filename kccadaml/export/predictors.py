"""Each kind of predictor, from features to predictions of (rows, outputs)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kccadaml.core.arrays import as_dense
from kccadaml.core.errors import InputError
from kccadaml.core.problem import Predictor, ScoreFeatures
from kccadaml.core.responses import Response
from kccadaml.export.graph import Tensor, side_by_side
from kccadaml.export.learners import (
    Features,
    for_each_site,
    network_scores,
    to_predictions,
    to_scores,
    tree_sums,
)
from kccadaml.kernels.constants import DEGREE, VIEW_SOFTNESS
from kccadaml.kernels.kernel import largest_value
from kccadaml.kernels.predictor import KernelPredictor
from kccadaml.learners.old_model import OldPredictor
from kccadaml.learners.segments import ExcessModel, SumPredictor
from kccadaml.learners.teacher_models import LEAST_SMOOTHING, Teacher
from kccadaml.members.combining import Mixture
from kccadaml.members.mixed_model import MixedModel
from kccadaml.members.old_student import CLASSIFIER_POWER, TYPICAL_PROBABILITY, Version3Student
from kccadaml.members.pooled import PooledModel
from kccadaml.members.score_forest import ScoreForest
from kccadaml.members.student import Student
from kccadaml.members.student_kernel import DISTANCE_FLOOR, Expansion, StudentKernel

REFIT = (
    "The model is from an earlier release, or updates one. Fit it again from the rows to export it."
)


def predict(predictor: Predictor, X: Tensor) -> Tensor:
    if type(predictor) not in _CONVERTERS:
        raise InputError(
            "A model with teachers of your own has no graph. Fit it without them to export it."
        )
    result: Tensor = _CONVERTERS[type(predictor)](predictor, X)
    return result


def _mixture(mixture: Mixture, X: Tensor) -> Any:
    scores = [
        to_scores(mixture.response, predict(m, X), mixture.smoothing) for m in mixture.members
    ]
    weighted: Any = sum(each * weight for each, weight in zip(scores, mixture.weights, strict=True))
    return to_predictions(mixture.response, weighted)


def _teacher_scores(teacher: Teacher, features: Features, response: Response) -> Any:
    if type(teacher) is not Teacher:
        raise InputError(REFIT)
    scores: Any = teacher.bias[:, 0].astype(np.float64)
    if teacher.linear and teacher.feature_set:
        linear = features.for_linear_model(teacher.feature_set).times(teacher.linear.weights)
        scores = linear + (scores + teacher.linear.bias[:, 0])
    if teacher.trees:
        scores = scores + tree_sums(teacher.trees, features.table)
    if teacher.network:
        scores = scores + network_scores(teacher.network, features.blended_table)
    if teacher.estimator is not None:
        predictions = predict(teacher.estimator, features.X)
        scores = scores + to_scores(response, predictions, teacher.smoothing)
    return to_scores(response, to_predictions(teacher.link, scores), 0) if teacher.link else scores


def _student(student: Student, X: Tensor) -> Any:
    teachers, features = student.teachers, Features(student.teachers.preprocessor, X)
    scores: Any = sum(_expansion(each, features) for each in student.expansions)
    if isinstance(student, Version3Student) and (classifier := student.domain_classifier):
        assert classifier.trees
        probability = tree_sums(classifier.trees, features.table).apply("Sigmoid")
        scores = scores * (probability / TYPICAL_PROBABILITY) ** CLASSIFIER_POWER
    for teacher, weight in zip(teachers.members, student.teacher_weights, strict=True):
        scores = scores + weight * _teacher_scores(teacher, features, teachers.response)
    return to_predictions(teachers.response, scores + student.bias[:, 0])


def _mixed_model(model: MixedModel, X: Tensor) -> Any:
    teachers, features = model.teachers, Features(model.teachers.preprocessor, X)
    start: Any = sum(
        weight * _teacher_scores(teacher, features, teachers.response)
        for teacher, weight in zip(teachers.members, teachers.prior_weights, strict=True)
    )
    own = [start.columns([0]) * 0 + 1, start.columns([0])]
    if len(model.sloped):
        own.append(_scaled_rows(model.expansion.kernel, features).columns(model.sloped))
    weights = for_each_site(model.site, model.site_weights, X)
    departure = (weights * side_by_side(own).unsqueeze(1)).sum(axis=2, keepdims=False)
    return to_predictions(
        teachers.response, start + departure + _expansion(model.expansion, features)
    )


def _scaled_rows(kernel: StudentKernel, features: Features) -> Any:
    dense = features.vectors if kernel.is_text else features.blended_table
    return (dense - kernel.centre) * kernel.scale


def _expansion(expansion: Expansion, features: Features) -> Any:
    kernel, centroids = expansion.kernel, expansion.centroids
    rows = _scaled_rows(kernel, features)
    scores = expansion.bias[:, 0] + (rows.times(expansion.slopes) if len(kernel.scale) else 0)
    if len(kernel.term_centre):
        terms = features.terms.columns(np.arange(len(kernel.term_centre))) * kernel.term_scale
        scores = scores + terms.times(expansion.term_slopes)
    if not len(centroids):
        return scores
    if (weights := kernel.distance_weights) is None:
        distances = rows.squared_distances(centroids)
        distances = distances if kernel.is_text else (distances + DISTANCE_FLOOR).apply("Sqrt")
    else:
        # One number at a time, which needs no array of rows x centroids x numbers.
        distances = sum(
            (rows.columns([n]) - centroids[:, n]).apply("Abs") * weights[n]
            for n in range(kernel.n_numbers)
        )
        if len(flags := np.arange(kernel.n_numbers, len(weights))):
            factors = np.sqrt(weights[flags] / kernel.scale[flags])
            distances += (rows.columns(flags) * factors).squared_distances(
                centroids[:, flags] * factors
            )
    return scores + _exp_of_minus(distances).times(expansion.coefficients)


def _exp_of_minus(distances: Tensor) -> Tensor:
    return distances.apply("Neg").apply("Exp")


def _kernel_model(model: KernelPredictor, X: Tensor) -> Any:
    kernel, bound = model.basis.kernel, largest_value(model.weights.dtype)
    assert model.slopes is not None
    rows = (X * kernel.scale - kernel.centre).clip(-bound, bound)
    basis = np.clip(as_dense(model.basis.rows) * kernel.scale - kernel.centre, -bound, bound)
    norms, linear = (rows * rows).sum(), rows.times(model.slopes[:, :-1]) + model.slopes[:, -1]
    if kernel.name == "rbf":
        values, linear = _exp_of_minus(rows.squared_distances(basis)), linear * _exp_of_minus(norms)
        if kernel.components.size:
            view = rows.times(kernel.components.T)
            view = view * kernel.view_scale / ((view * view).sum() + VIEW_SOFTNESS).apply("Sqrt")
            values = (values + _exp_of_minus(view.squared_distances(model.basis.views))) / 2
    elif kernel.name == "cosine":
        lengths, own = (
            norms.apply("Sqrt").apply("Max", 1e-300),
            np.linalg.norm(basis, axis=1, keepdims=True),
        )
        values = rows.times(basis / (own + 1e-300)) / lengths
        linear = (norms > 0).where(linear / lengths, 0)
    else:
        values = rows.times(basis)
        values = (1 + values / DEGREE) ** DEGREE if kernel.name == "polynomial" else values
    scores = linear + (values + kernel.constant).times(model.weights) if len(basis) else linear
    return to_predictions(model.response, scores)


def _pooled(model: PooledModel, X: Tensor) -> Any:
    scores = _teacher_scores(model.model, Features(model.preprocessor, X), model.response)
    return to_predictions(model.response, scores)


def _score_forest(forest: ScoreForest, X: Tensor) -> Tensor:
    teachers, features = forest.teachers, Features(forest.teachers.preprocessor, X)
    scores = [_teacher_scores(each, features, teachers.response) for each in teachers.members]
    return tree_sums(forest.trees, side_by_side([features.table, *scores]))


def _excess(model: ExcessModel, X: Tensor) -> Any:
    rules, excess = model.rules, model.scale * tree_sums(model.forest, X.columns(model.features))
    return (
        (X.columns(rules.features) * rules.signs.astype(float) <= rules.cuts).any().where(excess, 0)
    )


def _read_scores(scores: ScoreFeatures, X: Tensor) -> tuple[Any, Any]:
    """The predictions, and whether the row has any."""
    end = -scores.n_later_features - scores.has_presence_flag
    given = X.columns(np.arange(end - len(scores.outputs), end))
    has_scores = X.columns([end]) > 0 if scores.has_presence_flag else None
    if scores.n_outputs == 1:
        return given, has_scores
    places = np.eye(scores.n_outputs)[:, scores.outputs]
    others = 1 - places.sum(axis=1)
    left_over = (1 - given.sum()).apply("Max", 0) * (others / max(1, others.sum()))
    predictions = given.times(places) + left_over
    return predictions / predictions.sum(), has_scores


def _old_predictor(old: OldPredictor, X: Tensor) -> Any:
    response, features = old.response, Features(old.preprocessor, X)
    predictions, has_scores = _read_scores(old.features, X)
    if old.floors is not None:
        predictions = (predictions + old.floors[:, 0]) / (1 + old.floors.sum())
    if old.surrogates and has_scores:
        total: Any = sum(_teacher_scores(each, features, response) for each in old.surrogates)
        estimate = to_predictions(response, total / len(old.surrogates))
        predictions = has_scores.where(predictions, estimate)
    if not old.correction:
        return predictions
    first = to_scores(response, predictions, LEAST_SMOOTHING)
    rest = _teacher_scores(old.correction.rest, features, response)
    if (site := old.correction.site) and (weights := old.correction.site_weights) is not None:
        intercepts, slopes = (for_each_site(site, each, X) for each in np.moveaxis(weights, 2, 0))
        rest = rest + intercepts + slopes * first
    return to_predictions(response, old.correction.slope * first + rest)


_CONVERTERS: dict[type, Callable[[Any, Tensor], Any]] = {
    Mixture: _mixture,
    SumPredictor: lambda model, X: sum(predict(part, X) for part in model.parts),
    Student: _student,
    Version3Student: _student,
    MixedModel: _mixed_model,
    KernelPredictor: _kernel_model,
    PooledModel: _pooled,
    ScoreForest: _score_forest,
    ExcessModel: _excess,
    OldPredictor: _old_predictor,
}
