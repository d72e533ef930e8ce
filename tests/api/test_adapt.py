"""`adapt` and its result, records as input, and the example's service."""

import copy
import html
import io
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from examples.service import make_app
from kccadaml import AdaptiveClassifier, AdaptiveRegressor, InputError, adapt, load_model
from tests.helpers import SOURCE, TARGET, nonlinear, write_task

pytestmark = pytest.mark.usefixtures("few_trees")


@pytest.fixture
def frames(tmp_path, monkeypatch):
    """The source, the target, and the target's other rows with their labels."""
    monkeypatch.chdir(tmp_path)
    write_task(tmp_path, nonlinear())
    return [pd.read_csv(name) for name in ("s.csv", "t.csv", "all.csv")]


def test_frames_give_what_the_command_line_gives_from_files(cli, frames):
    old, new, later = frames
    result = adapt(old, new, label="y", cost={"yes": 3}, ignore="noise", metric="auc", seed=1)
    flags = ["--label=y", "--cost=yes=3", "--ignore=noise", "--metric=auc", "--seed=1"]
    done = cli("fit", "s.csv", "t.csv", *flags, "--model=m", "--predictions=p.csv", "--json")
    printed, own = json.loads(done.out), result.to_dict()
    assert list(printed.pop("trust").values()) == list(own.pop("trust").values())
    assert printed == own
    assert list(result.predict()) == list(pd.read_csv("p.csv")["prediction"])
    assert result.evaluate(later) == json.loads(cli("evaluate", "m", "all.csv", "--json").out)
    result.save("again", predictions="again.csv")
    assert pd.read_csv("again.csv").equals(pd.read_csv("p.csv"))
    assert_array_equal(load_model("again").predict_proba(later), result.predict_proba(later))


def test_a_result_prints_as_its_verdict_and_shows_its_page(frames):
    result = adapt("s.csv", frames[1], label="y", report="page.html")
    assert str(result) == repr(result)
    assert len(repr(result).splitlines()) < 16
    assert f"Decision: {result.to_dict()['headline']}." in repr(result)
    frame = re.fullmatch(r'<iframe [^>]*srcdoc="([^"<>]*)"></iframe>', result._repr_html_())
    assert html.unescape(frame[1]) == Path("page.html").read_text(encoding="utf-8")
    assert "With no refit, threshold=" in frame[1]


@pytest.mark.parametrize("values", [(0, 1), (False, True)])
def test_classes_keep_the_type_that_the_frames_gave_them(frames, values):
    codes = dict(zip(("no", "yes"), values, strict=True))
    old, new, later = (rows.assign(y=rows["y"].map(codes)) for rows in frames)
    result = adapt(old, new, label="y", positive=values[1])
    assert result.classes.tolist() == list(values)
    assert result.predict(later).dtype == later["y"].dtype
    assert np.mean(result.predict(later) == later["y"]) > 0.75
    strict = result.with_threshold(share=0.1)
    assert strict.predict().mean() == pytest.approx(0.1, abs=0.005)
    assert "to flag 10% of the target's rows" in repr(strict)


def test_a_round_of_labelling_and_an_update_need_no_file(frames):
    old, new, later = frames
    first = adapt(old, new, label="y")
    rows = first.suggest(15)
    rows["y"] = later["y"].to_numpy()[rows["row"].astype(int) - 41]
    second = adapt(old, new, label="y", labels=rows)
    assert (second.evidence["rows"], second.evidence["sampling"]["suggested"]) == (55, 15)
    assert not set(second.suggest(50)["row"]) & set(rows["row"])
    assert "better than the old model?" in repr(adapt(second, later, label="y"))


def test_tables_come_back_as_the_kind_of_frame_that_was_given(frames):
    result = adapt([frames[0][:200], frames[0][200:]], pl.read_csv("t.csv"), label="y")
    assert list(result.evidence["trust"]) == ["The table 'old[0]'", "The table 'old[1]'"]
    assert isinstance(result.suggest(3), pl.DataFrame)
    assert list(result.explain(frames[2][7:9]).index) == [7, 8]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treshold": 0.3}, "Unknown option 'treshold'. Use one of: .*threshold"),
        ({"group": "patient"}, "The table '.*' has no column 'patient'.*group="),
        ({"old_model": LinearRegression()}, "name them in old_scores="),
        ({"jobs": 0}, "jobs= must be 1 or more"),
        ({"model": "s.csv"}, "would be overwritten"),
        ({"labelled": 3}, "Unknown option"),
    ],
)
def test_mistakes_are_named_as_python_spells_them(frames, options, message):
    with pytest.raises(InputError, match=message):
        adapt("s.csv", frames[1], label="y", **options)


def test_records_predict_as_their_file_does(fitted):
    model, frame = load_model(fitted / "model.kcca"), pd.read_csv(TARGET)[:20]
    records = json.loads(frame.to_json(orient="records"))
    expected = model.predict_proba(frame)
    assert_array_equal(model.predict_proba(records), expected)
    assert_allclose(model.predict_proba(records[3]), expected[[3]], atol=1e-5)
    del records[0]["amount"]
    frame.loc[0, "amount"] = None
    assert_array_equal(model.predict_proba(records), model.predict_proba(frame))
    with pytest.raises(InputError, match="no column 'amount'"):
        model.predict(records[0])


@pytest.mark.parametrize("series", [pd.Series, pl.Series, lambda y, name: pd.DataFrame({name: y})])
@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_save_keeps_the_labels_name(series, tmp_path):
    task = nonlinear("number", n_source=60, n_target=60)
    y = series(name="sales", values=task.y) if series is pl.Series else series(task.y, name="sales")
    for X in (task.X, task.X[["a", "b"]].to_numpy()):
        AdaptiveRegressor().fit(X, y, task.domain).save(tmp_path / "m")
        assert load_model(tmp_path / "m").schema.label == "sales"


def test_the_estimators_take_records_and_a_label_named_as_a_column():
    task = nonlinear(n_source=60, n_target=60)
    model = AdaptiveClassifier().fit(task.X, pd.Series(task.y, name="shop"), task.domain)
    assert model.model_.schema.label == "y"
    records = task.X.to_dict("records")
    assert list(model.predict(records)) == list(model.predict(task.X))
    assert list(model.predict(records[0])) == list(model.predict(task.X[:1]))


def test_the_examples_service_answers_and_refuses(fitted):
    app = make_app(fitted / "model.kcca")

    def post(body):
        statuses, request = [], {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": len(body)}
        (reply,) = app(request, lambda status, _: statuses.append(status[:3]))
        return statuses[0], json.loads(reply)

    record = {"message": "refund my subscription renewal", "amount": 3, "channel": "email"}
    assert post(json.dumps(record).encode()) == ("200", {"predictions": ["billing"]})
    for body in (b"", b"{}", b"[]", b"3", b'{"message": {}}', json.dumps(str(TARGET)).encode()):
        assert post(body)[0] == "400"


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda result: pickle.loads(pickle.dumps(result))]
)
def test_a_result_can_be_copied_and_pickled(duplicate, few_trees):
    result = adapt(SOURCE, TARGET, label="team")
    copied = duplicate(result)
    assert copied._fitted.fit.results.keys() == result._fitted.fit.results.keys()
    assert copied._repr_html_() == result._repr_html_()
