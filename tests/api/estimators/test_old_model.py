"""The estimators start from a fitted estimator or from its scores, with no source row."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from kccadaml import (
    AdaptiveClassifier,
    AdaptiveRegressor,
    InputError,
    KCCADAMLClassifier,
    load_model,
)
from kccadaml.columns.options import TableOptions
from kccadaml.columns.score_columns import fit_score_columns
from kccadaml.core.settings import KernelOptions
from kccadaml.io.frames import from_frame
from kccadaml.io.table import ReadOptions
from kccadaml.members.kcca_daml.geometry import build_geometry
from kccadaml.members.kcca_daml.step1_source import fit_source
from kccadaml.runtime.runner import serial
from kccadaml.task.build import build_task
from kccadaml.task.reading import domains_from_tables
from tests.helpers import SOURCE, TARGET, blobs, hidden_rmse, nonlinear, scored

CLASSES, NUMBER = scored(), scored("number")
FRAME = CLASSES.X.drop(columns="old")


def fitted_on_source(estimator, kind="classes", also_labelled=False):
    task = nonlinear(kind)
    rows = ~task.hidden if also_labelled else task.domain >= 0
    columns = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    return make_pipeline(columns, estimator).fit(task.X[rows], task.truth[rows])


@pytest.fixture(scope="module")
def forest():
    return fitted_on_source(RandomForestClassifier(20, min_samples_leaf=3, random_state=0))


def error(predicted, task=CLASSES):
    return np.mean((predicted != task.truth)[task.hidden])


def test_a_pipeline_gets_the_frame_and_the_evidence_is_about_it(forest, tmp_path):
    X = FRAME.assign(unknown_to_it=np.arange(len(FRAME)) % 7)
    model = clone(AdaptiveClassifier(old_model=forest)).fit(X, CLASSES.y)
    assert error(model.predict(X)) < 0.7 * error(forest.predict(FRAME))
    evidence, labelled = model.evidence_, ~CLASSES.hidden
    own_error = 100 * (1 - forest.score(FRAME[labelled], CLASSES.truth[labelled]))
    assert evidence["old_model"]["error"] == pytest.approx(own_error)
    assert not {"source_only", "pooled"} & evidence.keys()
    assert not evidence["old_model"]["saw_labels"]

    model.save(tmp_path / "m")
    no, yes = forest.predict_proba(FRAME).T
    from_file = load_model(tmp_path / "m").predict_proba(X.assign(p_no=no, p_yes=yes))
    assert_allclose(from_file, model.predict_proba(X), atol=1e-6)

    # As an old model itself, it still calls the forest, and knows which rows it has seen.
    again = AdaptiveClassifier(old_model=model).fit(X, CLASSES.y)
    assert again.evidence_["rows"] == 0
    assert error(again.predict(X)) < 0.7 * error(forest.predict(FRAME))


def test_with_no_label_the_result_is_the_old_model(forest, caplog):
    model = AdaptiveClassifier(old_model=forest).fit(FRAME, [None] * len(FRAME))
    assert_allclose(model.predict_proba(FRAME), forest.predict_proba(FRAME), atol=1e-6)
    model = AdaptiveRegressor(old_scores="old").fit(NUMBER.X, np.full(len(FRAME), np.nan))
    assert_allclose(model.predict(NUMBER.X), NUMBER.X["old"], rtol=1e-6)
    assert "intervals are a guess" in caplog.text


def test_a_number_beats_the_old_model_and_the_labels_alone():
    model = AdaptiveRegressor(old_scores="old").fit(NUMBER.X, NUMBER.y)
    assert hidden_rmse(model, NUMBER) < 0.7  # the noise is 0.5, and the old model is off by 2
    assert model.evidence_["verdict"] == "helped"
    low, high = model.predict_interval(NUMBER.X).T
    assert 0.8 < np.mean((low < NUMBER.truth) & (NUMBER.truth < high)) < 0.99


def test_the_surrogates_stand_in_where_a_score_is_missing():
    X = NUMBER.X.assign(old=NUMBER.X["old"].mask(np.arange(len(FRAME)) >= 200))
    model = AdaptiveRegressor(old_scores="old").fit(X, NUMBER.y)
    assert np.std((model.predict(X) - NUMBER.truth)[200:]) < 0.7 * NUMBER.truth.std()


def test_the_score_forest_bends_scores_that_no_feature_explains():
    old = np.random.default_rng(0).uniform(-2, 2, 300)
    X, truth = pd.DataFrame({"x": np.cos(np.arange(300)), "old": old}), np.abs(old)
    model = AdaptiveRegressor(old_scores="old").fit(X, np.where(np.arange(300) < 60, truth, np.nan))
    assert model.score(X[60:], truth[60:]) > 0.6  # a line through them has 0


def test_a_class_and_a_column_that_the_old_model_never_knew():
    flagged = np.random.default_rng(0).random(len(FRAME)) < 0.25
    X, truth = CLASSES.X.assign(flagged=flagged), np.where(flagged, "maybe", CLASSES.truth)
    X = X.rename(columns={"old": "p_yes"}).assign(p_no=1 - X["old"])
    model = AdaptiveClassifier(old_scores=["p_no", "p_yes"])
    predicted = model.fit(X, np.where(CLASSES.hidden, None, truth)).predict(X)
    assert np.mean((predicted == "maybe") == flagged) > 0.9


def test_predicted_classes_are_judged_against_predicted_classes():
    old = fitted_on_source(LinearSVC())
    model = AdaptiveClassifier(old_model=old).fit(FRAME, CLASSES.y)
    theirs, ours = model.evidence_["old_model"], model.evidence_["adapted"]
    assert theirs["only_classes"]
    assert theirs["gain"]["value"] == pytest.approx(100 * (1 - ours["error"] / theirs["error"]))
    assert error(model.predict(FRAME)) < error(old.predict(FRAME))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_papers_method_finds_the_clusters_from_scores_alone(form):
    task = blobs(3, n_target=240, labelled=1, shift=0, width=12)
    target = task.domain < 0
    task.X[~target, 0] -= 3.5  # so the old model's boundaries cut through the target's clusters
    old = LogisticRegression().fit(task.X[~target], task.truth[~target])
    X, truth = form(task.X[target]), task.truth[target]
    model = KCCADAMLClassifier(old_model=old).fit(X, task.y[target])
    assert 1 - model.score(X, truth) < 0.5 * (1 - old.score(X, truth))


def test_w_s_is_fitted_to_the_scores_and_not_to_the_likeliest_class():
    X = np.random.default_rng(0).normal(size=(300, 3))
    p = expit(X @ [1, -0.5, 0] + 0.3)
    rows = from_frame({"y": [""] * 300, "p_1": p, **{f"x{n}": X[:, n] for n in range(3)}})
    options = TableOptions(label="y", old_scores=["p_1"])
    old = fit_score_columns([], [rows], options, None)
    domains = domains_from_tables([], [rows], options, ReadOptions(), old)
    geometry = build_geometry(build_task(domains).problem, KernelOptions(kernel="linear"), serial)
    w_s = geometry.predictor(fit_source(geometry)[0])
    assert_allclose(w_s.predict(domains.X)[1], p, atol=0.01)


def test_a_vectoriser_gets_the_texts():
    source, target = pd.read_csv(SOURCE), pd.read_csv(TARGET)
    old = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(source.message, source.team)
    model = AdaptiveClassifier(old_model=old).fit(target.message, target.team)
    assert model.evidence_["old_model"]["verdict"] == "helped"
    assert set(model.predict(["parcel late", "app login"])) <= set(source.team)
    with pytest.raises(InputError, match="Name that column alone in text="):
        model.fit(target.drop(columns="team"), target.team)


def test_source_rows_may_be_given_as_well(forest, few_trees):
    task = nonlinear()
    model = AdaptiveClassifier(old_model=forest).fit(task.X, task.y, sample_domain=task.domain)
    assert {"old_model", "source_only", "pooled"} <= model.evidence_.keys()
    assert error(model.predict(FRAME)) < 0.7 * error(forest.predict(FRAME))


@pytest.mark.parametrize("saw_labels", [True, False])
def test_an_old_model_that_was_fitted_on_the_labelled_rows_is_found_out(saw_labels, caplog):
    old = fitted_on_source(RandomForestRegressor(20, random_state=0), "number", saw_labels)
    model = AdaptiveRegressor(old_model=old, method="kcca_daml").fit(FRAME, NUMBER.y)
    assert model.evidence_["old_model"]["saw_labels"] == saw_labels
    assert ("fitted on the labelled rows" in caplog.text) == saw_labels


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AdaptiveClassifier(old_model=LogisticRegression()), "Give a fitted classifier"),
        (AdaptiveRegressor(old_model=Ridge()), "not fitted"),
        (AdaptiveRegressor(old_model=Ridge().fit([[0], [1]], [0, 1])), "cannot predict X"),
        (AdaptiveRegressor(old_model=3), "Give a fitted estimator"),
        (AdaptiveRegressor(old_model=Ridge(), old_scores="old"), "not both"),
        (AdaptiveRegressor(old_scores=NUMBER.X["old"]), "names of columns"),
        (AdaptiveRegressor(old_scores="older"), "no column 'older'"),
        (AdaptiveRegressor(old_scores="old", method="pooled"), "needs source rows"),
    ],
)
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_mistakes_get_one_message(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(NUMBER.X, NUMBER.y)
