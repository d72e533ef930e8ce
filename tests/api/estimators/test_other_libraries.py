"""Old models from the real libraries."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from kccadaml import AdaptiveClassifier, AdaptiveRegressor, InputError
from tests.helpers import SOURCE

pytestmark = pytest.mark.usefixtures("few_trees")
X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["order value", "b"])
Y = 3 * X["order value"]
REGRESSORS = {
    "lightgbm": lambda: lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(X, Y),
    "booster": lambda: lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, Y)),
    "pipeline": lambda: make_pipeline("passthrough", REGRESSORS["lightgbm"]()),
    "catboost": lambda: catboost.CatBoostRegressor(
        50, verbose=0, allow_writing_files=False, thread_count=1
    ).fit(X, Y),
}


@pytest.mark.parametrize("name", REGRESSORS)
def test_an_old_model_gets_its_columns_in_its_order(name):
    old, other = REGRESSORS[name](), X.iloc[:, ::-1].assign(more=1.0 * np.arange(len(X)) % 7)
    model = AdaptiveRegressor(old_model=old).fit(other, Y * np.nan)
    assert model.predict(other.iloc[:, [2, 0, 1]]) == pytest.approx(old.predict(X), abs=1e-6)
    with pytest.raises(InputError, match=r"needs the column 'order.value'"):
        AdaptiveRegressor(old_model=old).fit(other.drop(columns="order value"), Y)


@pytest.mark.parametrize("name", REGRESSORS)
def test_its_columns_may_be_spelt_otherwise_but_not_renamed(name):
    old, other = REGRESSORS[name](), X.iloc[:, ::-1].rename(columns=str.upper)
    model = AdaptiveRegressor(old_model=old).fit(other, Y * np.nan)
    for rows in (other, X, other.to_numpy()):
        assert model.predict(rows) == pytest.approx(old.predict(X), abs=1e-6)
    with pytest.raises(InputError, match="needs the column"):
        AdaptiveRegressor(old_model=old).fit(X.add_prefix("new "), Y)
    with pytest.raises(InputError, match="Rename 'ORDER VALUE' or 'order-value' to that"):
        AdaptiveRegressor(old_model=old).fit(other.assign(**{"order-value": X.b}), Y)


@pytest.mark.parametrize("names", [["2019", "2020"], ["0", "1"]])
def test_names_that_are_numbers_are_names_too(names):
    rows = X.set_axis(names, axis=1)
    old = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(rows, Y)
    model = AdaptiveRegressor(old_model=old).fit(rows.iloc[:, ::-1], Y * np.nan)
    assert model.predict(rows) == pytest.approx(old.predict(rows), abs=1e-6)
    with pytest.raises(InputError, match="needs the column"):
        AdaptiveRegressor(old_model=old).fit(rows.rename(columns={names[0]: "other"}), Y)


@pytest.mark.parametrize(
    "old",
    [
        lightgbm.LGBMRegressor(verbose=-1, n_jobs=1),
        catboost.CatBoostRegressor(50, verbose=0, allow_writing_files=False, thread_count=1),
    ],
)
def test_an_old_model_of_an_array_gets_a_frames_columns_by_position(old):
    expected = old.fit(X.to_numpy(), Y).predict(X.to_numpy())
    model = AdaptiveRegressor(old_model=old).fit(X, Y * np.nan)
    assert model.predict(X.iloc[:, ::-1]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("library", [pd.DataFrame, polars.DataFrame, pa.table])
def test_later_rows_reach_it_in_the_form_of_the_fits(library):
    rows = X.assign(kind=pd.Categorical(np.where(X.b > 0, "up", "down")))
    rows = rows if library is pd.DataFrame else X
    old = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(rows.iloc[:, ::-1], Y + (X.b > 0))
    model = AdaptiveRegressor(old_model=old).fit(library(rows), Y * np.nan)
    expected, records = old.predict(rows.iloc[:, ::-1]), rows.to_dict("records")
    for later in (records, rows.to_dict("list"), rows, polars.DataFrame(rows), pa.table(rows)):
        assert model.predict(later) == pytest.approx(expected, abs=1e-6)
    assert model.predict(pd.DataFrame(records)) == pytest.approx(expected, abs=1e-6)
    assert model.predict(records[0]) == pytest.approx(expected[:1], abs=1e-6)


@pytest.mark.parametrize(
    "old",
    [
        make_pipeline(make_union(TfidfVectorizer(), CountVectorizer()), LogisticRegression()),
        CalibratedClassifierCV(make_pipeline(TfidfVectorizer(), LinearSVC())),
    ],
)
def test_a_wrapped_vectoriser_gets_the_texts(old):
    rows = pd.read_csv(SOURCE)
    texts, unlabelled = rows.message.tolist(), [None] * len(rows)
    expected = old.fit(texts, rows.team).predict(texts)
    for given, options in ((texts, {}), (rows[["amount", "message"]], {"text": "message"})):
        model = AdaptiveClassifier(old_model=old, **options).fit(given, unlabelled)
        assert list(model.predict(given)) == list(expected)
    assert list(model.predict(rows.to_dict("records"))) == list(expected)


def test_balanced_weights_count_a_class_with_no_label_as_the_rarest():
    y = np.where(X.b > 1, "rare", np.where(Y > 0, "yes", "no")).astype(object)
    old, shown = LogisticRegression().fit(X, y), np.where(y == "rare", None, y)
    model = AdaptiveClassifier(old_model=old, class_weight="balanced").fit(X, shown)
    no, rare, yes = model.model_.output_rule.class_weights
    assert rare == max(no, yes) and yes / no == pytest.approx(
        np.sum(y == "no") / np.sum(y == "yes")
    )
    assert list(model.fit(X, np.where(y == "no", y, None)).predict(X)) == list(old.predict(X))
