"""The check that the labelled target rows are a random sample."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from kccadaml import AdaptiveClassifier, AdaptiveRegressor, load_model
from kccadaml.task.sampling import RowsToCheck, find_differences
from tests.helpers import drifting, hidden_rmse, nonlinear, visits, write_task

pytestmark = pytest.mark.usefixtures("few_trees")
ROWS = 600


def table(rng):
    patient = rng.permutation(ROWS) // 6
    numbers = {"weight": rng.normal(size=100)[patient], "dose": rng.normal(size=ROWS)}
    numbers["week"] = rng.integers(50, size=ROWS) * 1.0
    categories = {"patient": patient, "site": rng.integers(3, size=ROWS)}
    return numbers, {"seen": rng.random(ROWS)}, categories


def differences(labelled, numbers, dates, categories):
    X = np.column_stack([*numbers.values()])
    found = find_differences(RowsToCheck(labelled, X, numbers, dates, categories))
    return [(finding["kind"], finding["column"]) for finding in found]


def with_day_numbers(task):
    task.X["day"] = task.X.index
    return task


def test_random_labels_pass():
    rng, sizes = np.random.default_rng(0), [6, 25, 100, 580] * 50
    assert sum(bool(differences(rng.permutation(ROWS) < n, *table(rng))) for n in sizes) <= 1


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("pick", "expected"),
    [
        (lambda t: t["patient"] < 4, ("entities", "patient")),
        (lambda t: (t["site"] == 0) & (np.arange(ROWS) < 90), ("entities", "site")),
        (lambda t: t["seen"] < 0.05, ("time", "seen")),
        (lambda t: (t["seen"] < 0.4) & (np.arange(ROWS) < 100), ("time", "seen")),
        (lambda t: t["week"] < 3, ("time", "week")),
        (lambda t: t["dose"] > 1.6, ("values", "dose")),
    ],
)
def test_the_cause_is_named(seed, pick, expected):
    numbers, dates, categories = table(np.random.default_rng(seed))
    labelled = pick(numbers | dates | categories)
    assert differences(labelled, numbers, dates, categories) == [expected]


def test_entities_that_no_column_names_are_found_by_their_neighbours():
    rng, entity = np.random.default_rng(0), np.arange(ROWS) // 3
    X = rng.normal(size=(200, 30))[entity] + 0.5 * rng.normal(size=(ROWS, 30))
    assert differences(entity < 12, {f"x{n}": x for n, x in enumerate(X.T)}, {}, {}) == [
        ("neighbours", None)
    ]


@pytest.mark.parametrize(
    ("task", "flags", "remedy"),
    [
        (visits(), [], "--group patient"),
        (visits(), ["--ignore=patient"], "--group patient"),
        (visits(), ["--id=patient"], "--group patient"),
        (drifting(), [], "--time day"),
        (with_day_numbers(drifting()), [], "--time day"),
        (drifting(), ["--ignore=day"], "--time day"),
    ],
)
def test_validation_follows_the_column_that_was_found(cli, tmp_path, task, flags, remedy):
    outputs = [f"--model={tmp_path / 'm'}", f"--report={tmp_path / 'page'}"]
    out = cli("fit", *write_task(tmp_path, task), "--label=y", *flags, *outputs).out
    model = load_model(tmp_path / "m")
    expected, real = model.evidence["adapted"], hidden_rmse(model, task)
    assert real / 2 < expected["error"] < 2 * real
    assert expected["high"] > 0.7 * real
    assert f"as with {remedy}" in out
    assert f"as with {remedy}" in (tmp_path / "page").read_text()


def test_a_drift_between_classes_is_allowed_for_under_any_threshold():
    task = drifting()
    truth = task.truth > 0
    model = AdaptiveClassifier().fit(task.X, np.where(task.hidden, None, truth), task.domain)
    for threshold in (None, 0.4):
        model.set_params(threshold=threshold)
        real = 100 * np.mean(model.predict(task.X[task.hidden]) != truth[task.hidden])
        assert model.evidence_["adapted"]["high"] > real


def one_site():
    task = nonlinear("number", labelled=300)
    hidden = (task.domain < 0) & (task.X["shop"] != "south")
    return SimpleNamespace(**vars(task) | {"hidden": hidden, "y": np.where(hidden, np.nan, task.y)})


def high_values(kind):
    task = nonlinear(kind, labelled=300)
    hidden = (task.domain < 0) & (task.X["a"] < 1.2)
    return SimpleNamespace(**vars(task) | {"hidden": hidden, "y": np.where(hidden, None, task.y)})


@pytest.mark.parametrize(
    ("task", "column"),
    [(one_site(), "shop"), (high_values("number"), "a"), (high_values("classes"), "a")],
)
def test_where_no_column_explains_the_sample_no_figure_is_given(cli, tmp_path, task, column):
    outputs = [f"--model={tmp_path / 'm'}", f"--report={tmp_path / 'page'}"]
    out = cli("fit", *write_task(tmp_path, task), "--label=y", *outputs).out
    evidence = load_model(tmp_path / "m").evidence
    assert {evidence[name]["error"] for name in ("adapted", "source_only", "pooled")} == {None}
    assert (evidence["verdict"], evidence["source_only"]["gain"]) == ("cannot be told", None)
    assert "No expected error is given" in out and repr(column) in out
    assert "No expected error is given" in (tmp_path / "page").read_text().split("</header>")[0]


def test_entities_are_found_in_an_array_too():
    task = visits()
    X = task.X.drop(columns="patient").to_numpy()
    model = AdaptiveRegressor().fit(X, task.y, task.domain)
    assert model.evidence_["sampling"]["found"] == {"group": "x0"}
    assert model.evidence_["adapted"]["error"] > 2.5


def test_python_gets_the_note_and_stated_entities_are_checked_for_their_site(caplog):
    task = visits(200, 2, labelled=30)
    AdaptiveRegressor().fit(task.X, task.y, task.domain)
    assert "as with groups='patient'" in caplog.text
    X = task.X.assign(site=pd.Series(np.arange(800) // 100 % 4).map("site {}".format))
    model = AdaptiveRegressor().fit(X, task.y, task.domain, groups="patient")
    assert model.evidence_["sampling"]["differences"] == [{"kind": "entities", "column": "site"}]


@pytest.mark.parametrize(
    ("stated", "shown", "expected"),
    [
        ({"groups": "patient"}, lambda row: row % 5 == 0, [{"kind": "time", "column": "week"}]),
        ({"groups": "patient"}, lambda row: row % 7 == 0, []),
        ({"times": "week"}, lambda row: row < 350, [{"kind": "entities", "column": "patient"}]),
        ({"times": "week"}, lambda row: (row % 7 < 2) & (row % 5 < 4), []),
    ],
)
def test_one_flag_does_not_hide_the_need_for_the_other(stated, shown, expected):
    task, row = visits(), np.arange(600)
    y = np.where((task.domain == 0) | shown(row), task.truth, np.nan)
    model = AdaptiveRegressor().fit(task.X.assign(week=row % 5), y, task.domain, **stated)
    assert model.evidence_["sampling"]["differences"] == expected


def spread_signal(seed):
    """No one column shows much of the label. The target is the last 400 rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(800, 25))
    return X, X.sum(axis=1) / 5 + 0.3 * rng.normal(size=800), np.repeat([0, -1], 400), rng


@pytest.mark.parametrize("seed", range(3))
def test_labels_of_the_positives_alone_do_not_make_every_row_positive(seed, caplog):
    X, score, domain, rng = spread_signal(seed)
    truth = (score > 0).astype(float)
    y = np.where((domain == 0) | (truth * rng.random(800) > 0.8), truth, np.nan)
    model = AdaptiveClassifier().fit(X, y, domain)
    assert model.evidence_["adapted"]["error"] is None
    assert np.mean(model.predict(X[400:]) != truth[400:]) < 0.25
    assert "are all '1.0'" in caplog.text


def test_a_target_that_really_has_one_class_keeps_its_labels():
    X, score, domain, _ = spread_signal(0)
    y = np.where(domain == 0, score > 0, np.where(np.arange(800) % 10, np.nan, 1))
    model = AdaptiveClassifier().fit(X, y, domain)
    assert (model.evidence_["rows"], model.predict(X[400:]).mean().round(1)) == (40, 1)


def test_labels_of_the_larger_amounts_give_no_figure():
    X, score, domain, rng = spread_signal(0)
    y = np.where((domain == 0) | ((score > 0) & (rng.random(800) < 0.25)), score, np.nan)
    evidence = AdaptiveRegressor().fit(X, y, domain).evidence_
    assert evidence["sampling"]["differences"] == [{"kind": "labels", "column": None}]
    assert evidence["adapted"]["error"] is None


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: day.dt.strftime("%Y%m%d").astype(int),
        lambda day: day.dt.strftime("%G-W%V"),
        lambda day: day.index.map("INV-{:05}".format),
        lambda day: day.index,
    ],
)
def test_the_first_rows_are_found_by_a_compact_date_or_an_id(spell):
    task = drifting()
    X = task.X.assign(when=spell(task.X["day"])).drop(columns="day")
    model = AdaptiveRegressor().fit(X, task.y, task.domain)
    real = np.sqrt(np.mean((model.predict(X) - task.truth)[task.hidden] ** 2))
    assert model.evidence_["sampling"]["found"] == {"time": "when"}
    assert real / 2 < model.evidence_["adapted"]["error"] < 2 * real


@pytest.mark.parametrize("is_sorted", [False, True])
def test_labelled_rows_that_were_only_numbered_first_are_a_random_sample(is_sorted):
    X, score, domain, _ = spread_signal(0)
    table = pd.DataFrame(X[:, :3], columns=list("abc")).assign(
        y=score[:450].tolist() + [None] * 350
    )
    new = table[400:].sort_values("y") if is_sorted else table[400:]
    table = pd.concat([table[:400], new]).assign(id=[f"r{n}" for n in range(800)])
    model = AdaptiveRegressor().fit(table.drop(columns="y"), table.y, domain)
    assert model.evidence_["sampling"]["differences"] == []


def test_labels_of_the_majority_class_alone_are_learned_from():
    X, score, domain, _ = spread_signal(0)
    y = np.where(domain == 0, score > 0.7, np.where((score < 0) & (X[:, 0] > 0.8), 0, np.nan))
    model = AdaptiveClassifier(method="target_only").fit(X, y, domain)
    assert model.evidence_["sampling"]["withheld"]
    assert model.predict_proba(X)[:, 0].mean() > 0.8
