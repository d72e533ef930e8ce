"""The user's old model as a teacher, and its surrogates: simple models fitted to its scores.

The surrogates are fitted on the target's rows and need no label. They smooth the old model, show
which features it relies on, and fill in where a row has no score.

If the old model is itself an update, only the first model of its series is kept. All that the
updates since have changed is distilled into one `Correction`, so that files do not grow.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from kccadaml.core.arrays import Array, Matrix, evenly_spaced
from kccadaml.core.problem import Candidate, Problem, ScoreFeatures, Split, Splits
from kccadaml.core.responses import Response
from kccadaml.core.sites import SiteFeature
from kccadaml.learners.features import Features, FeatureSet, Preprocessor
from kccadaml.learners.linear import LinearModel
from kccadaml.learners.teacher_models import (
    LEAST_SMOOTHING,
    OLD_MODEL_SOURCE,
    PROBABILITY_SMOOTHING,
    SURROGATE_SOURCE,
    Teacher,
    TeacherFit,
    zero_bias,
)
from kccadaml.learners.trees import ForestShape, fit_forest

# Statistical constants.
RIDGE: dict[FeatureSet, float] = {"linear": 30.0, "text": 3.0}
CORRECTION_RIDGE_FACTOR = 0.1  # a correction should follow the old model, and not smooth it
SURROGATE_FOREST = ForestShape(n_trees=40, min_leaf_rows=5, max_leaves=256)
CORRECTION_FOREST = ForestShape(n_trees=20, min_leaf_rows=3, max_leaves=128)
PREDICTED_CLASS_DOUBT = 0.3  # shared among all classes, beside a predicted class's 1
# Limits on time.
MAX_ROWS, SITE_PASSES = 5000, 3


@dataclass(frozen=True)
class Correction:
    """The latest model's scores are about `slope` times the first model's, plus `rest`'s."""

    slope: float
    rest: Teacher
    site: SiteFeature | None = None
    site_weights: Array | None = None  # (codes, scores, 2): an intercept and a further slope


@dataclass(frozen=True)
class OldPredictor:
    """The old model's predictions, or its surrogates' mean where a row has no score."""

    response: Response
    features: ScoreFeatures
    preprocessor: Preprocessor
    surrogates: list[Teacher]
    floors: Array | None = None  # added to each class's probability, (classes, 1)
    correction: Correction | None = None

    def predict(self, X: Matrix) -> Array:
        response, predictions = self.response, _softened(self.features.predict(X), self.floors)
        if (missing := np.isnan(predictions[0])).any():
            features = Features(self.preprocessor, X[missing])
            predictions[:, missing] = _mean_prediction(self.surrogates, features, response)
        if self.correction:
            first = response.to_scores(predictions, LEAST_SMOOTHING)
            rest = self.correction.rest.scores(Features(self.preprocessor, X), response)
            if (site := self.correction.site) and (
                weights := self.correction.site_weights
            ) is not None:
                intercepts, slopes = weights[site.codes(X)].T
                rest += intercepts + slopes * first
            return response.predictions(self.correction.slope * first + rest)
        return predictions


def _mean_prediction(teachers: list[Teacher], features: Features, response: Response) -> Array:
    scores = np.zeros((response.n_scores, features.X.shape[0]))
    for teacher in teachers:
        scores += teacher.scores(features, response) / len(teachers)
    return response.predictions(scores)


def _softened(predictions: Array, floors: Array | None) -> Array:
    return predictions if floors is None else (predictions + floors) / (1 + floors.sum())


def predicts_only_classes(response: Response, predictions: Array) -> bool:
    """Whether every probability is 0 or 1."""
    return response.is_classification and not (np.abs(predictions - 0.5) < 0.5 - 1e-9).any()


@dataclass(frozen=True)
class OldModelFit:
    predictor: OldPredictor
    surrogates: list[Teacher]
    feature_importances: Array | None  # to the forest surrogate

    @property
    def teachers(self) -> list[Teacher]:
        bias = zero_bias(self.predictor.response)
        old = Teacher("old model", bias, source=OLD_MODEL_SOURCE, estimator=self.predictor)
        return [old, *self.predictor.surrogates]

    def smoothed(self, X: Matrix) -> Array:
        """The surrogates' mean prediction, (outputs, rows)."""
        features = Features(self.predictor.preprocessor, X)
        return _mean_prediction(self.surrogates, features, self.predictor.response)

    def candidate(self, problem: Problem, split: Split, splits: Splits) -> Candidate:
        """The old model as it is. For an update, only the predictions are exact."""
        assert problem.old
        predictions = problem.old.predictions.copy()
        if len(missing := np.flatnonzero(np.isnan(predictions[0]))):
            predictions[:, missing] = self.smoothed(problem.X[problem.layout.n_source + missing])
        return Candidate(
            replace(self.predictor, floors=None),
            predictions[:, split.validation.labels.rows],
            predictions if splits.has_hidden_labels else None,
        )

    @property
    def first_model(self) -> OldPredictor:
        """The model that a series of updates began with."""
        return replace(self.predictor, correction=None)


def fit_old_model(problem: Problem) -> OldModelFit | None:
    """Fit the surrogates and the correction, if there is an old model. No label reaches them."""
    if not problem.old:
        return None
    preprocessor = Preprocessor.for_problem(problem)
    old, response = problem.old, problem.layout.response
    rows = np.flatnonzero(~np.isnan(old.predictions[0]))
    rows = rows[evenly_spaced(len(rows), MAX_ROWS)]
    features = Features(preprocessor, problem.X[problem.layout.n_source + rows])
    predictions, smoothing = old.predictions[:, rows], PROBABILITY_SMOOTHING
    if old.is_model_file:
        smoothing = 0.0  # or it would add up over a series of updates
    floors = _floors(response, predictions, smoothing)
    scores = response.to_scores(_softened(predictions, floors), LEAST_SMOOTHING)
    ridge, forest = _fit_ridge(features, scores), _fit_forest(features, scores, SURROGATE_FOREST)
    importances = forest.feature_importances if forest else None
    surrogates = [ridge, forest.teacher] if forest else [ridge]
    # A model file scores every row, and smoothing it at each update would wear its detail away.
    kept = [] if old.is_model_file else surrogates
    predictor = OldPredictor(response, old.features, preprocessor, kept, floors)
    if old.is_update:
        floors = _floors(response, old.features.predict(features.X), smoothing)
        predictor = replace(predictor, floors=floors)
        first = response.to_scores(predictor.predict(features.X), LEAST_SMOOTHING)
        predictor = replace(
            predictor, correction=_fit_correction(features, first, scores, problem.site)
        )
    return OldModelFit(predictor, surrogates, importances)


def _floors(response: Response, predictions: Array, smoothing: float) -> Array | None:
    """What to add to the old model's probabilities, where they claim more than it knows."""
    if not response.is_classification:
        return None
    doubt = PREDICTED_CLASS_DOUBT if predicts_only_classes(response, predictions) else 2 * smoothing
    # It has no opinion on a class that it never knew, so that class gets an even share.
    is_known = predictions.max(axis=1, keepdims=True) > 1e-200
    return np.where(is_known, doubt / response.n_outputs, 1 / is_known.sum())


def _fit_correction(
    features: Features, first: Array, latest: Array, site: SiteFeature | None
) -> Correction:
    """Regress the latest scores on the first ones and the features; then a forest on the rest."""

    def fitted(teacher: Teacher) -> Array:
        assert teacher.linear and teacher.feature_set
        return teacher.linear.scores(features.for_linear_model(teacher.feature_set))

    def fit_linear_part(scores: Array) -> tuple[Teacher, Array]:
        teacher = _fit_ridge(features, scores, CORRECTION_RIDGE_FACTOR)
        return teacher, scores - fitted(teacher)

    # By the Frisch-Waugh theorem, the slope comes from what the features leave unexplained.
    _, unexplained = fit_linear_part(first)
    change, weight = latest - first, float((unexplained * first).sum())
    slope = 1 + float((unexplained * change).sum()) / (weight + 1e-3 * first.size)
    rest, residuals = fit_linear_part(remainder := latest - slope * first)
    site_weights = None
    if site:  # backfitting, since the features tell the sites apart in part
        codes = site.codes(features.X)
        for _ in range(SITE_PASSES):
            site_weights = _line_for_each_site(first, remainder - fitted(rest), codes, site.n_sites)
            intercepts, slopes = site_weights[codes].T
            rest, residuals = fit_linear_part(remainder - intercepts - slopes * first)
    forest = _fit_forest(features, residuals, CORRECTION_FOREST)
    return Correction(
        slope, replace(rest, trees=forest.teacher.trees if forest else None), site, site_weights
    )


def _line_for_each_site(x: Array, y: Array, codes: Array, n_sites: int) -> Array:
    """(codes, scores, 2), by least squares on (scores, rows). Code 0 gets none."""
    members = sparse.csr_matrix(
        (codes > 0, (np.arange(len(codes)), codes)), (len(codes), n_sites + 1), float
    )
    counts = np.maximum(np.ones(len(codes)) @ members, 1)
    mean_x, mean_y = x @ members / counts, y @ members / counts
    centred = x - mean_x[:, codes]
    slopes = (centred * y) @ members / (centred**2 @ members + x.var() + 1e-12)
    return np.ascontiguousarray(np.array([mean_y - slopes * mean_x, slopes]).T)


def _fit_ridge(features: Features, scores: Array, ridge_factor: float = 1.0) -> Teacher:
    """`scores` is (scores, rows)."""
    from sklearn.linear_model import Ridge  # slow to import, and prediction needs none of it

    feature_set: FeatureSet = "text" if features.preprocessor.has_text else "linear"
    blocks = [block for block in features.for_linear_model(feature_set) if block.shape[1]]
    X = sparse.hstack(blocks, "csr") if any(map(sparse.issparse, blocks)) else np.hstack(blocks)
    ridge = Ridge(ridge_factor * RIDGE[feature_set]).fit(X.astype(np.float64), scores.T)
    weights = ridge.coef_.reshape(len(scores), -1).astype(np.float32)
    model = LinearModel(weights, np.reshape(ridge.intercept_, (-1, 1)))
    bias = np.zeros((len(scores), 1), np.float32)
    return Teacher("linear surrogate", bias, model, feature_set, source=SURROGATE_SOURCE)


def _fit_forest(features: Features, scores: Array, shape: ForestShape) -> TeacherFit | None:
    """None if there is no table."""
    if not features.preprocessor.has_table:
        return None
    trees, importances = fit_forest(features.table, scores, np.ones(scores.shape[1]), 0, shape)
    bias = np.zeros((len(scores), 1), np.float32)
    return TeacherFit(
        Teacher("forest surrogate", bias, trees=trees, source=SURROGATE_SOURCE), importances
    )
