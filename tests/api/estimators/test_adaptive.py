"""The combined model, on tables where classes form no clusters."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from kccadaml import AdaptiveClassifier, AdaptiveRegressor, InputError, load_model
from tests.helpers import blobs, nonlinear

pytestmark = pytest.mark.filterwarnings("error")


def fit(task, sample_weight=None, **settings):
    kind = AdaptiveRegressor if task.truth.dtype.kind == "f" else AdaptiveClassifier
    return kind(**settings).fit(task.X, task.y, task.domain, sample_weight)


def loss(model, task, X=None):
    X, truth = (task.X if X is None else X)[task.hidden], task.truth[task.hidden]
    if not hasattr(model, "classes_"):
        return np.mean((model.predict(X) - truth) ** 2)
    return np.mean((model.predict_proba(X) - (model.classes_ == truth[:, None])) ** 2) * 2


@pytest.mark.parametrize("kind", ["classes", "number"])
def test_it_beats_a_pooled_forest_and_each_method_that_it_can_ship(kind):
    task = nonlinear(kind)
    X, known = pd.get_dummies(task.X).assign(domain=task.domain), ~task.hidden
    forest = (RandomForestClassifier if kind == "classes" else RandomForestRegressor)(
        random_state=0
    )
    forest.fit(X[known], task.truth[known], np.where(task.domain < 0, 5, 1)[known])
    ours = loss(fit(task), task)
    assert ours < 0.9 * loss(forest, task, X)
    for method in ("kcca_daml", "source_only", "target_only"):
        model = fit(task, method=method)
        assert ours < 0.9 * loss(model, task)
        assert model.evidence_["method"] == method


def test_it_keeps_the_papers_lead_on_clusters():
    task = blobs(4, 200, 300, labelled=2, shift=5, width=20)
    model = fit(task)
    assert model.evidence_["weights"]["kcca_daml"] > 0.6
    assert loss(model, task) < 0.7 * loss(fit(task, method="pooled"), task)


def test_frames_of_every_library_give_one_model_which_survives_its_file(tmp_path):
    task = nonlinear(n_source=150, n_target=100)
    task.X["a"] = task.X["a"].where(task.X["c"] < 1)
    task.X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(250) % 40, "D")
    model, X = fit(task), task.X
    expected = model.predict_proba(X, sample_domain=-1)
    for task.X in (pl.from_pandas(X), pa.table(X), X.astype({"shop": "category"}).iloc[:, ::-1]):
        assert_allclose(fit(task).predict_proba(task.X), expected, atol=1e-6)
    model.save(tmp_path / "m")
    X.to_csv(tmp_path / "rows.csv", index=False)
    assert_allclose(
        load_model(tmp_path / "m").predict_proba(tmp_path / "rows.csv"), expected, atol=1e-6
    )


def test_a_model_of_an_array_with_gaps_survives_its_file(tmp_path):
    task = blobs()
    task.X[task.truth == 1, 0], task.X[:, 1] = np.nan, 0
    model = fit(task)
    model.save(tmp_path / "m")
    assert loss(model, task) < 0.03
    assert_array_equal(
        load_model(tmp_path / "m").predict_proba(task.X), model.predict_proba(task.X)
    )


def test_row_order_changes_nothing():
    task, order = nonlinear(n_source=150, n_target=100), np.random.default_rng(0).permutation(250)
    expected, X = fit(task).predict_proba(task.X), task.X
    task.X, task.y, task.domain = X.iloc[order], task.y[order], task.domain[order]
    assert_allclose(fit(task, n_jobs=2).predict_proba(X), expected, atol=1e-6)


def test_rows_of_little_weight_have_little_influence():
    task = nonlinear(labelled=0)
    flipped = (np.arange(700) % 5 < 3) & (task.domain == 0)
    task.y = np.where(flipped, np.where(task.truth == "yes", "no", "yes"), task.y)
    task.hidden = task.domain == 0  # with no target label, judge it where nothing has shifted
    light, absent = (loss(fit(task, np.where(flipped, weight, 1)), task) for weight in (0.01, 0))
    assert light < 1.15 * absent < 0.9 * loss(fit(task), task)


def test_class_weights_thresholds_and_costs_move_the_decision(tmp_path):
    task = nonlinear(n_source=150, n_target=150)
    p = fit(task).predict_proba(task.X)[:, 1]
    assert_allclose(fit(task, class_weight={"no": 3}).predict_proba(task.X)[:, 1], p / (3 - 2 * p))
    for stated in ({"threshold": 0.2}, {"cost": {"yes": 4}}):
        fit(task, **stated).save(tmp_path / "m")
        assert_array_equal(load_model(tmp_path / "m").predict(task.X) == "yes", p > 0.2)


def test_a_teacher_of_ones_own_joins_the_others(tmp_path):
    task = blobs(2, 300, 200, labelled=10)
    task.X = np.random.default_rng(0).uniform(size=(500, 2))
    task.truth = (np.sin(300 * task.X[:, 0] * task.X[:, 1]) > 0).astype(int)
    task.y = np.where(task.hidden, -1, task.truth)
    wave = FunctionTransformer(lambda X: np.sin(300 * X[:, :1] * X[:, 1:]))
    model = fit(task, teachers=[make_pipeline(wave, LogisticRegression(C=100))])
    assert loss(model, task) < 0.6 * loss(fit(task), task)
    with pytest.raises(InputError, match=r"joblib\.dump"):
        model.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_a_column_that_only_the_target_has_is_learned():
    task = nonlinear()
    task.X["gauge"] = np.where(
        task.domain < 0, 5e4 + 1e3 * (task.truth == "yes") + task.X["noise"], np.nan
    )
    assert loss(fit(task), task) < 0.3 * loss(fit(task, ignore="gauge"), task)


@pytest.mark.parametrize("spoil", [np.negative, np.random.default_rng(0).permutation])
def test_a_spoilt_source_does_no_harm(spoil):
    task = nonlinear("number")
    task.y[:400] = spoil(task.y[:400])
    assert loss(fit(task), task) < 1.1 * loss(fit(task, method="target_only"), task)


def test_a_wrong_source_among_several_is_distrusted():
    task = nonlinear(n_source=600)
    task.domain[:300], task.y[:300] = 7, np.where(task.truth[:300] == "yes", "no", "yes")
    model = fit(task)
    assert model.source_trust_[7] < 0.3 < 0.6 < model.source_trust_[0]
    assert loss(model, task) < 1.15 * loss(fit(task, np.arange(900) >= 300), task)


def test_a_change_of_level_and_scale_and_an_outlier_label_cost_little(caplog):
    task = nonlinear("number")
    plain, in_target = loss(fit(task), task), task.domain < 0
    task.truth[in_target], task.y[in_target] = (
        100 * labels[in_target] - 5000 for labels in (task.truth, task.y)
    )
    task.y[3] = 1e12
    assert loss(fit(task), task) / 100**2 < 1.5 * plain
    assert "1e+12 is far outside" in caplog.text


def test_intervals_hold_nine_in_ten_and_grow_with_a_skewed_label():
    task = nonlinear("number", n_target=1000, labelled=200)
    task.truth, task.y = np.exp(task.truth / 2 - 10), np.exp(task.y / 2 - 10)
    model, truth = fit(task), task.truth[task.hidden]
    low, high = model.predict_interval(task.X[task.hidden]).T
    assert 0.85 < np.mean((low <= truth) & (truth <= high)) < 0.95
    assert low.min() >= 0
    assert np.corrcoef(high - low, truth)[0, 1] > 0.7
    assert model.score(task.X, task.y, sample_domain=task.domain) > 0.8


def test_copies_of_labelled_rows_count_once():
    task = nonlinear(n_source=150, n_target=100, labelled=20)
    once = fit(task).evidence_
    rows = np.repeat(np.arange(250), np.where(~task.hidden & (task.domain < 0), 10, 1))
    copied = AdaptiveClassifier().fit(task.X.iloc[rows], task.y[rows], task.domain[rows]).evidence_
    assert copied["rows"] == once["rows"] == 20


def test_minus_one_is_a_value_of_a_number_and_is_named_as_a_class():
    task = nonlinear("number", n_source=60, n_target=40, labelled=10)
    task.y[:] = task.y - 20
    task.y[60:65] = -1
    assert fit(task).evidence_["rows"] == 10
    task = blobs()
    with pytest.warns(UserWarning, match="-1 is one of its classes"):
        AdaptiveClassifier().fit(task.X, task.y)


def test_a_label_whose_causes_multiply_is_learned_on_its_logarithm():
    task, rng = nonlinear("number"), np.random.default_rng(0)
    task.X = pd.DataFrame(rng.normal(size=(700, 5)))
    task.truth = np.exp(
        task.X.to_numpy() @ np.full(5, 0.4) + rng.normal(0, 0.1, 700) - task.domain / 2
    )
    task.y = np.where(task.hidden, np.nan, task.truth)
    assert loss(fit(task), task) < 0.5 * loss(fit(task, method="pooled"), task)
