"""An exported graph gives `predict`'s answers under ONNX Runtime, from raw cells."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kccadaml import AdaptiveClassifier, InputError, KCCADAMLClassifier, adapt, load_model
from tests.helpers import blobs, nonlinear, scored, write_task
from tests.model.test_file import VERSION_3
from tests.model.test_no_rows import tables

onnxruntime = pytest.importorskip("onnxruntime")
onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.usefixtures("few_trees")


def run(path, rows):
    session, feed = onnxruntime.InferenceSession(path), {}
    for given in session.get_inputs():
        cells = rows[given.name] if isinstance(rows, pd.DataFrame) else rows
        if given.type == "tensor(string)":
            cells = cells.fillna("").to_numpy(object)
        elif cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        else:
            cells = np.array(list(cells), float)
        feed[given.name] = cells
    return dict(zip([o.name for o in session.get_outputs()], session.run(None, feed), strict=True))


def assert_agrees(model, rows, folder):
    model.export(folder / "m.onnx")
    first, second, *third = run(folder / "m.onnx", rows).values()
    if model.classes:
        assert_allclose(first, model.predict_proba(rows), atol=3e-4)
        assert_array_equal(second, model.predict(rows))
    else:
        assert_allclose(first, model.predict(rows), atol=1e-3)
        assert_allclose(np.c_[second, third[0]], model.predict_interval(rows), atol=1e-3)


def untidy(kind):
    """With every kind of column that a graph takes, each of which matters, and gaps in all."""
    task, rng = nonlinear(kind), np.random.default_rng(0)
    X, size = task.X, len(task.X)
    is_high = task.truth == "yes" if kind == "classes" else task.truth > 21
    follows = is_high ^ (rng.random(size) < 0.2)
    X["when"] = pd.Timestamp("1960-01-01") + pd.to_timedelta(rng.integers(2**31, size=size), "s")
    X["street"] = np.where(follows, "Große Straße", rng.choice(["ÎLE Verte", "Elm", "7"], size))
    X["short"] = list(rng.normal(follows[:, None], size=(size, 3)))
    X["long"] = list(rng.normal(follows[:, None] / 3, size=(size, 20)))
    X["age"] = np.where(rng.random(size) < 0.05, -999, rng.integers(20, 60, size) + 9 * follows)
    for name in ("a", "shop", "when", "street"):
        X[name] = X[name].mask(rng.random(size) < 0.1)
    return task


@pytest.mark.parametrize("kind", ["classes", "number"])
def test_every_kind_of_column(kind, tmp_path):
    task = untidy(kind)
    rows, model = task.X[task.hidden].copy(), adapt(*tables(task), label="y", jobs=1).model
    cells = [" NORTH ", "South", "n/a", "?", "west", "north pole", "a b c d e f"]
    rows.loc[rows.index[:7], "shop"] = cells
    rows.loc[rows.index[:5], "street"] = ["GROSSE  STRASSE", "île verte", "7.0", "Île Verte", "ELM"]
    assert_agrees(model, rows, tmp_path)
    assert_agrees(model, rows[:1], tmp_path)
    graph = onnx.load(tmp_path / "m.onnx")
    assert {node.domain for node in graph.graph.node} == {"", "ai.onnx.ml"}
    metadata = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
    assert metadata.get("classes") == model.classes
    assert metadata["expected_error"]["high"] == model.evidence["adapted"]["high"]


def test_the_calendar_is_that_of_pandas():
    from kccadaml.columns.date import DateColumn
    from kccadaml.export.graph import DOUBLE, Graph
    from kccadaml.export.inputs import column_features

    graph, times = Graph(), pd.date_range("1890-01-01", "2110-01-01", freq="17h", unit="s")
    column = DateColumn("t", 1.0, ["Friday", "month", "hour"], np.zeros(3), np.ones(3), None)
    proto = graph.finish({"parts": (column_features(graph, column), DOUBLE, (3,))})
    found = run(proto.SerializeToString(), pd.DataFrame({"t": times}))["parts"]
    assert_array_equal(found, np.c_[times.day_of_week == 4, times.month, times.hour])


@pytest.mark.parametrize("kernel", ["rbf", "linear", "polynomial", "cosine"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_the_papers_method_on_a_matrix(kernel, form, tmp_path):
    task = blobs(n_classes=3)
    X = task.X * (np.random.default_rng(0).random(task.X.shape) < 0.45)
    estimator = KCCADAMLClassifier(kernel=kernel)
    assert_agrees(estimator.fit(form(X), task.y, sample_domain=task.domain).model_, X, tmp_path)


def test_a_wide_matrix_with_gaps_and_a_sparse_one(tmp_path):
    task = blobs(n_classes=3, width=120)
    is_kept = np.random.default_rng(0).random(task.X.shape) < 0.4
    for X, form in (
        (np.where(is_kept, task.X, np.nan), np.array),
        (task.X * is_kept, sparse.csr_matrix),
    ):
        estimator = AdaptiveClassifier(class_weight={0: 3}).fit(
            form(X), task.y, sample_domain=task.domain
        )
        assert_agrees(estimator.model_, X, tmp_path)


@pytest.mark.parametrize("shape", ["count", "share", "segment"])
def test_numbers_of_other_shapes(shape, tmp_path):
    task = nonlinear("number", labelled=80)
    values = {
        "count": np.round(np.exp((task.truth - 20) / 2)),
        "share": np.clip((task.truth - 18) / 6, 0, 1),
        "segment": task.truth + 900 * (task.X["c"] > 2),
    }[shape]
    task.y = np.where(task.hidden, np.nan, values)
    model = adapt(*tables(task), label="y", label_kind="number", jobs=1).model
    assert_agrees(model.at_level(0.5), task.X[task.hidden], tmp_path)


@pytest.mark.parametrize("form", ["probability", "percent", "both", "class", "number"])
def test_an_old_models_scores_and_a_series_of_updates(form, tmp_path):
    kind, names = "number" if form == "number" else "classes", ["p_no", "p_yes"]
    months = []
    for seed in range(3):
        task = scored(kind, seed=seed)
        rows, old = task.X.assign(y=task.y), task.X["old"].mask(task.X.index % 17 == 16)
        if form == "both":
            rows = rows.drop(columns="old").assign(p_no=1 - old, p_yes=old)
        else:
            classes = old.round().map({0: "No", 1: "yes"})
            rows["old"] = {"percent": 100 * old, "class": classes}.get(form, old)
        months.append(rows)
    options = {"old_scores": names if form == "both" else "old"}
    options |= {"positive": "yes"} if kind == "classes" else {}
    for rows in months:
        result = adapt(rows, label="y", jobs=1, **options)
        assert_agrees(result.model, months[0], tmp_path)
        result.save(model=tmp_path / "m")
        options = {"old_model": tmp_path / "m"}


def test_the_command_takes_a_threshold_and_replaces_only_a_graph(cli, tmp_path):
    task, graph = nonlinear(), tmp_path / "m.onnx"
    cli("fit", *write_task(tmp_path, task), "--label=y", "--cost=no=4", "--model", tmp_path / "m")
    for flags, threshold in (([], 0.8), (["--threshold=0.1", "--positive=yes"], 0.1)):
        assert cli("export", tmp_path / "m", "--output", graph, *flags).code == 0
        found = run(graph, task.X)
        assert_array_equal(found["prediction"] == "yes", found["probabilities"][:, 1] > threshold)
    for other in ("m", "t.csv"):
        before = (tmp_path / other).read_bytes()
        assert cli("export", tmp_path / "m", "--output", tmp_path / other).code == 1
        assert (tmp_path / other).read_bytes() == before


def test_an_output_makes_way_for_a_column_of_its_name(tmp_path):
    task = nonlinear("number")
    task.X = task.X.rename(columns={"a": "low", "b": "prediction"})
    assert_agrees(adapt(*tables(task), label="y", jobs=1).model, task.X, tmp_path)
    assert list(run(tmp_path / "m.onnx", task.X)) == ["prediction_", "low_", "high"]


def test_a_graph_that_disagrees_is_not_written(monkeypatch, tmp_path):
    model = adapt(*tables(nonlinear()), label="y", jobs=1).model
    monkeypatch.setattr(
        "kccadaml.export.learners.Features._are_set", lambda f, flags: f.X.columns(flags) * 0
    )
    with pytest.raises(InputError, match="agrees with the model on only"):
        model.export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_text_an_earlier_file_and_a_missing_library_are_refused(cli, fitted, monkeypatch, tmp_path):
    text = next(
        c.name for c in load_model(fitted / "model.kcca").schema.columns if c.kind == "text"
    )
    output = "--output", tmp_path / "m.onnx"
    refusal = cli("export", fitted / "model.kcca", *output).err
    assert repr(text) in refusal and "load_model" in refusal
    assert "Fit it again" in cli("export", VERSION_3 / "segments.kcca", *output).err
    monkeypatch.setattr("kccadaml.model.model.find_spec", lambda name: None)
    assert "pip install onnx" in cli("export", fitted / "model.kcca", *output).err
    assert not list(tmp_path.iterdir())
