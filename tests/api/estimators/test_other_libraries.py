"""What skada and scikit-learn's searches, pipelines and routing hand to the estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LinearRegression, LogisticRegressionCV
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kccadaml import (
    AdaptiveClassifier,
    AdaptiveRegressor,
    KCCADAMLClassifier,
    TargetKFold,
    adapt,
    target_scorer,
)
from tests.helpers import blobs

X = np.random.default_rng(0).normal(size=(120, 2))
WHOLE, DOMAIN = np.round(50 + 10 * X[:, 0]), np.repeat([1, -2], 60)


@pytest.mark.parametrize("labelled", [0, 15])
def test_whole_numbers_that_skada_masks_with_minus_one_are_unlabelled(labelled, caplog):
    hidden = np.arange(120) >= 60 + labelled
    masked, empty = np.where(hidden, -1, WHOLE).astype(int), np.where(hidden, np.nan, WHOLE)
    with pytest.warns(UserWarning, match=f"-1 on {60 - labelled} rows"):
        model = AdaptiveRegressor().fit(X, masked, DOMAIN)
    assert_array_equal(model.predict(X), AdaptiveRegressor().fit(X, empty, DOMAIN).predict(X))
    if labelled:
        assert model.score(X, masked, sample_domain=DOMAIN) > 0.9
    rows = pd.DataFrame({"a": X[:, 0], "y": masked})
    assert adapt(rows[:60], rows[60:], label="y").model.predict(rows[60:]).mean() > 40
    assert "taken as unlabelled" in caplog.text


@pytest.mark.parametrize("y", [np.round(X[:, 0]), np.where(X[:, 0] < 0.7, -1, 3)])
def test_a_true_minus_one_is_a_value(y):
    assert AdaptiveRegressor().fit(X, y, DOMAIN).evidence_["rows"] == 60


@pytest.mark.parametrize("routing", [False, True])
def test_a_dict_of_target_scorers_takes_sample_weights(routing):
    y, weights = np.where(np.arange(120) < 90, WHOLE, np.nan), np.arange(120.0) + 1
    cv = TargetKFold(2, sample_domain=DOMAIN)

    class OnLabelled(LinearRegression):
        def fit(self, X, y, sample_weight=None):
            return super().fit(X[:60], y[:60])

    with config_context(enable_metadata_routing=routing):
        scorer, model = make_scorer(mean_absolute_error), OnLabelled()
        if routing:
            scorer.set_score_request(sample_weight=True)
            model.set_fit_request(sample_weight=True)
        scoring = {"mae": target_scorer(scorer), "r2": target_scorer("r2")}
        search = GridSearchCV(model, {}, scoring=scoring, cv=cv, refit=False, error_score="raise")
        found = search.fit(X, y, sample_weight=weights).cv_results_["split0_test_mae"]
    test = next(cv.split(X, y))[1]
    misses = np.abs(model.fit(X, y).predict(X[test]) - y[test])
    assert_allclose(found, np.average(misses, weights=weights[test]))


def test_a_pipeline_routes_the_domain_to_every_method():
    task = blobs()
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(StandardScaler(), KCCADAMLClassifier())
        model.fit(task.X, task.y, sample_domain=task.domain)
        for method in (model.decision_function, model.predict_proba, model.predict):
            assert_array_equal(method(task.X, sample_domain=task.domain), method(task.X))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_teacher_that_holds_a_scorer_is_fitted_alike_with_routing_on():
    task, found = blobs(), []
    for routing in (False, True):
        with config_context(enable_metadata_routing=routing):
            model = AdaptiveClassifier(teachers=[LogisticRegressionCV(Cs=2, scoring="accuracy")])
            found.append(model.fit(task.X, task.y, task.domain).predict_proba(task.X))
    assert_array_equal(*found)
