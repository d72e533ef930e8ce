"""What scikit-learn's users expect of any estimator."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from kccadaml import (
    AdaptiveClassifier,
    AdaptiveRegressor,
    KCCADAMLClassifier,
    KernelLogisticRegression,
    TargetKFold,
    target_scorer,
)
from kccadaml.core.settings import KERNELS
from tests.helpers import ROOT, blobs, nonlinear, shell


@pytest.mark.filterwarnings("ignore:There are no target rows")
@parametrize_with_checks(
    [
        AdaptiveClassifier(),
        AdaptiveRegressor(),
        KCCADAMLClassifier(),
        KCCADAMLClassifier(n_landmarks=15),
        KernelLogisticRegression(),
    ]
)
def test_estimator_checks(estimator, check, few_trees):
    check(estimator)


def test_stated_folds_decide_which_rows_are_held_out():
    task = blobs(labelled=10)
    folds = [(None, range(90, 96)), (None, []), (None, range(96, 103))]
    assert KCCADAMLClassifier(cv=folds).fit(task.X, task.y, task.domain).evidence_["rows"] == 13


def test_domains_are_routed_through_a_pipeline_and_a_search():
    task = blobs(labelled=15)
    pipeline = make_pipeline(StandardScaler(), KCCADAMLClassifier(lam=1))
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, {"kccadamlclassifier__a": [0.9, 1.1]}, cv=folds)
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(task.X, task.y, sample_domain=task.domain)
    assert search.best_score_ > 0.9
    assert search.best_estimator_[-1].evidence_["rows"] == 30


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.coo_array, pd.DataFrame])
def test_no_input_or_global_setting_changes(form):
    task = blobs()
    X, y, domain = form(task.X), task.y.copy(), task.domain.copy()

    def settings():
        return sklearn.get_config(), np.geterr(), threadpool_info(), np.random.get_state()[2]

    before = settings()
    KCCADAMLClassifier(n_jobs=2).fit(X, y, sample_domain=domain).predict(X)
    assert settings() == before
    assert_array_equal(X.toarray() if sparse.issparse(X) else X, task.X)
    assert_array_equal([y, domain], [task.y, task.domain])


def test_importing_loads_neither_dvc_nor_dask():
    code = "import sys; from kccadaml import *; print(*sys.modules)"
    loaded = set(shell(f"python -c '{code}'", ROOT).split())
    assert "sklearn" in loaded
    assert not loaded & {"dvc", "dask", "distributed", "torch"}


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_scores_the_labelled_target_rows_alone(routing):
    task = nonlinear(n_source=120, n_target=80, labelled=30)
    folds = TargetKFold(2, sample_domain=None if routing else task.domain)
    model = AdaptiveClassifier(method="kcca_daml", lam=1)
    search = GridSearchCV(
        model, {"a": [1]}, scoring=target_scorer("roc_auc"), cv=folds, refit=False
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(task.X, task.y, sample_domain=task.domain)
    expected, tested = [], []
    for train, test in folds.split(task.X, task.y, sample_domain=task.domain):
        model.set_params(a=1).fit(task.X.iloc[train], task.y[train], task.domain[train])
        expected.append(
            roc_auc_score(task.truth[test], model.predict_proba(task.X.iloc[test])[:, 1])
        )
        tested.extend(test)
    assert sorted(tested) == list(range(120, 150))
    assert search.best_score_ == pytest.approx(np.mean(expected))
    rows = task.domain < 0
    assert target_scorer("accuracy")(model, task.X[rows], task.y[rows]) == np.mean(
        model.predict(task.X[120:150]) == task.truth[120:150]
    )


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("outlier", [99999, -1e300])
@pytest.mark.parametrize(
    "model",
    [
        AdaptiveClassifier(),
        KCCADAMLClassifier(),
        KCCADAMLClassifier(n_landmarks=40),
        KernelLogisticRegression(),
    ],
)
def test_one_outlier_cell_is_named_and_ruins_nothing(model, outlier, form, caplog):
    X, y = load_iris(return_X_y=True)
    X[7, 2], domain = outlier, -(np.arange(150) % 2)
    shown = np.where((domain < 0) & (np.arange(150) % 10 != 1), -1, y)
    given = (y,) if isinstance(model, KernelLogisticRegression) else (shown, domain)
    assert np.mean(model.fit(form(X), *given).predict(form(X)) == y) > 0.9
    assert "row 7, column 2" in caplog.text


@pytest.mark.parametrize("seed", range(24))
def test_tiny_problems_learn_a_column_that_tells_the_class(seed):
    rng = np.random.default_rng(seed)
    n_source, n_target, width = rng.integers([4, 1, 1], [9, 9, 4])
    truth = np.r_[0, 1, 0, 1, rng.integers(2, size=n_source + n_target - 4)]
    X = np.c_[8 * truth, np.ones((len(truth), width)) * rng.integers(2, size=width)]
    domain = np.r_[rng.integers(2, size=n_source), np.full(n_target, -1)]
    y = np.where((domain < 0) & (rng.random(len(truth)) < 0.5), -1, truth)
    kind = [KCCADAMLClassifier, AdaptiveClassifier][seed // 12]
    model = kind(kernel=KERNELS[seed % 3], n_landmarks=[None, 5][seed % 2])
    X = sparse.csr_matrix(X) if seed % 5 == 0 else X
    p = model.fit(X, y, sample_domain=domain).predict_proba(X)
    assert p.sum(axis=1) == pytest.approx(1)
    assert p[truth == 1, 1].min() > p[truth == 0, 1].max()
