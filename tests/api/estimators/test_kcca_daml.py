import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.svm import SVC

from kccadaml import InputError, KCCADAMLClassifier
from kccadaml.core.settings import KERNELS
from tests.helpers import blobs

pytestmark = pytest.mark.filterwarnings("error")


def fit(task, **settings):
    return KCCADAMLClassifier(**settings).fit(task.X, task.y, sample_domain=task.domain)


def error(model, task):
    return np.mean(model.predict(task.X[task.hidden]) != task.truth[task.hidden])


def test_adapting_beats_a_pooled_svc_on_shifted_classes():
    tasks = [blobs(4, 200, 300, labelled=2, shift=5, width=20, seed=seed) for seed in range(3)]
    pooled = [error(SVC().fit(t.X[~t.hidden], t.y[~t.hidden]), t) for t in tasks]
    assert np.mean([error(fit(task), task) for task in tasks]) < 0.7 * np.mean(pooled)


@pytest.mark.parametrize("n_landmarks", [None, 60])
@pytest.mark.parametrize("kernel", KERNELS)
def test_sparse_and_dense_rows_give_one_model_under_every_kernel(kernel, n_landmarks):
    task = blobs(3)
    settings = {"kernel": kernel, "n_landmarks": n_landmarks, "a": 1, "lam": 8, "scale": "none"}
    model, X = fit(task, **settings), task.X
    assert error(model, task) < 0.08
    task.X = sparse.csr_array(X)
    assert_allclose(fit(task, **settings).predict_proba(X), model.predict_proba(task.X), atol=0.02)


@pytest.mark.parametrize("n_landmarks", [None, 60])
def test_row_order_and_n_jobs_change_nothing(n_landmarks):
    task, order = blobs(3), np.random.default_rng(0).permutation(210)
    expected, X = fit(task, n_landmarks=n_landmarks).predict_proba(task.X), task.X
    task.X, task.y, task.domain = X[order], task.y[order], task.domain[order]
    assert_array_equal(fit(task, n_landmarks=n_landmarks).predict_proba(X), expected)
    with joblib.parallel_config(backend="loky"):
        assert_allclose(
            fit(task, n_landmarks=n_landmarks, n_jobs=2).predict_proba(X), expected, atol=1e-3
        )


def test_lists_are_searched_and_the_default_is_the_papers_grid():
    task = blobs()
    results = fit(task).cv_results_
    assert len(results["params"]) == len(results["mean_test_score"]) == 165
    assert results["params"][0] == {"a": 0.5, "lam": 2**-4}
    assert results["params"][-1] == {"a": 1.5, "lam": 2**10}
    model = fit(task, a=[0.8, 1.2], lam=3)
    assert (
        model.best_params_
        in model.cv_results_["params"]
        == [{"a": 0.8, "lam": 3}, {"a": 1.2, "lam": 3}]
    )


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, -1, "-1", ""])
@pytest.mark.parametrize("container", [list, pd.Series])
def test_text_labels_with_every_mark_for_unlabelled(blank, container):
    task, names = blobs(), np.array(["no", "yes"])
    expected = names[fit(task).predict(task.X)]
    task.y = container([blank if number < 0 else str(names[number]) for number in task.y])
    assert_array_equal(fit(task).predict(task.X), expected)


def test_minus_one_stays_a_class_when_the_source_has_it():
    task = blobs()
    task.truth = 2 * task.truth - 1
    task.y = np.where(task.hidden, np.nan, task.truth)
    assert error(fit(task), task) < 0.05
    task.y = task.truth
    with pytest.warns(UserWarning, match="None or NaN"):
        assert list(fit(task).classes_) == [-1, 1]


@pytest.mark.parametrize("n_landmarks", [None, 60])
@pytest.mark.parametrize("labelled", [0, 1, 40])  # 40 leaves no unlabelled row
def test_any_number_of_labels_works(labelled, n_landmarks):
    model = fit(blobs(3, labelled=labelled), n_landmarks=n_landmarks)
    assert error(model, blobs(3)) < 0.05
    assert model.evidence_["rows"] == 3 * labelled
    if not labelled:
        assert model.best_params_ == {"a": 1, "lam": 64}
        assert model.evidence_["kcca_daml"]["error"] is None


@pytest.mark.parametrize("lacking", ["source", "labels", "target"])
def test_a_class_may_be_missing(lacking):
    task = blobs(3, labelled=6, shift=1)
    if lacking == "labels":
        task.y[(task.truth == 2) & (task.domain < 0)] = -1
    else:
        keep = (task.truth != 2) | ((task.domain < 0) == (lacking == "source"))
        vars(task).update({name: value[keep] for name, value in vars(task).items()})
    model = fit(task)
    assert list(model.classes_) == [0, 1, 2]
    assert error(model, task) < 0.06


def test_a_misleading_source_is_dropped_and_the_others_are_kept():
    task = blobs(3, n_source=270, labelled=6, shift=1)
    task.domain[:270] = np.repeat([0, 4, 7], 90)
    task.y[90:180] = (task.y[90:180] + 1) % 3
    model = fit(task)
    assert model.source_trust_[4] == 0
    assert min(model.source_trust_[0], model.source_trust_[7]) > 0.7
    assert error(model, task) < 0.04


def test_units_constant_columns_and_duplicates_do_not_ruin_it():
    task = blobs(3)
    task.X = np.c_[task.X * [1e-4, 1, 1e-2, 1e6, 1e3, 1] + 1e7, np.full(210, 5.0)]
    vars(task).update({name: np.repeat(value, 2, axis=0) for name, value in vars(task).items()})
    assert error(fit(task), task) < 0.08


def test_rows_far_from_zero_are_not_taken_for_copies():
    task = blobs()
    task.X += 1e9
    model = fit(task)
    assert model.evidence_["rows"] == 8
    assert error(model, task) < 0.05


def test_landmarks_form_nothing_of_rows_by_rows_or_rows_by_terms():
    rows, terms, rng = 24_000, 30_000, np.random.default_rng(0)
    truth = np.arange(rows) % 2
    columns = np.c_[
        2 * rng.integers(10, size=(rows, 3)) + truth[:, None], rng.integers(terms, size=(rows, 3))
    ]
    X = sparse.csr_matrix(
        (np.ones(6 * rows), columns.ravel(), 6 * np.arange(rows + 1)), (rows, terms)
    )
    y, domain = np.where(np.arange(rows) < 4020, truth, -1), np.where(np.arange(rows) < 4000, 0, -1)
    tracemalloc.start()
    model = KCCADAMLClassifier(n_landmarks=50, a=1, lam=1).fit(X, y, sample_domain=domain)
    accuracy, peak = model.score(X, truth), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy > 0.98
    assert peak < 20_000**2 / 2  # half a byte for each pair of target rows


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"a": "abc"}, "a cannot be 'abc'.*number"),
        ({"a": []}, "at least 1 item"),
        ({"lam": [1, 0]}, "lambda cannot be 0"),
        ({"kernel": "sigmoid"}, "kernel cannot be 'sigmoid'.*'rbf'"),
        ({"n_landmarks": 0.5}, "n_landmarks cannot be 0.5"),
        ({"cv": 1}, "cv cannot be 1"),
    ],
)
def test_bad_parameters_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        fit(blobs(), **settings)


@pytest.mark.parametrize(
    ("name", "where", "value", "message"),
    [
        ("X", (3, 2), np.nan, "NaN"),
        ("y", slice(None), 1, "one class"),
        ("domain", slice(None), -1, "no source rows"),
    ],
)
def test_bad_data_is_named(name, where, value, message):
    task = blobs()
    getattr(task, name)[where] = value
    with pytest.raises(ValueError, match=message):
        fit(task)
