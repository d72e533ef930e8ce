"""What scikit-learn's users expect of any estimator."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from kccadaml import KCCADAMLClassifier, KernelLogisticRegression
from tests.helpers import ROOT, blobs, shell


@pytest.mark.filterwarnings("ignore:There are no target rows")
@parametrize_with_checks(
    [KCCADAMLClassifier(), KCCADAMLClassifier(n_landmarks=15), KernelLogisticRegression()]
)
def test_estimator_checks(estimator, check):
    check(estimator)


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
    assert not loaded & {"dvc", "dask", "distributed"}
