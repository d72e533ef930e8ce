"""What a model has learned from, or could not know in time, is no evidence for it."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression

from kccadaml import AdaptiveRegressor, InputError, adapt, load_model
from kccadaml.columns.options import TableOptions
from kccadaml.core.problem import Role
from kccadaml.task.build import build_task
from kccadaml.task.reading import read_domains
from kccadaml.task.seen_rows import SeenRows, find_source_copies, row_keys

pytestmark = pytest.mark.usefixtures("few_trees")


def rows(count, seed, labelled=None, noise=2.0):
    """The label is 2a plus noise, so no model's RMSE is below `noise`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 6)), columns=list("abcdef"))
    y = 2 * table["a"] + noise * rng.normal(size=count)
    return table.assign(y=y.where(table.index < (labelled or count)))


def few_categories(count, seed, labelled=None):
    table = rows(count, seed, labelled)
    return table[["y"]].assign(a=np.where(table["a"] > 0, "up", "down"), b=table["b"].round())


@pytest.mark.parametrize(
    "copy",
    [
        lambda new: new[:60],
        lambda new: new[:60].round(1),
        lambda new: new[:20],
        lambda new: new[:60].assign(f=new.f + 3),
        lambda new: pd.concat([new[:60]] * 3),
    ],
)
def test_source_copies_of_labelled_rows_count_once(copy):
    old, new = rows(300, 0), rows(300, 1, labelled=60).assign(only_here=np.arange(300) % 7)
    leaky = adapt(pd.concat([old, copy(new).drop(columns="only_here")]), new, label="y")
    assert leaky.evidence["rows"] == 60
    expected = adapt(old, new, label="y").evidence["adapted"]["error"]
    assert leaky.evidence["adapted"]["error"] == pytest.approx(expected, rel=0.1)


def test_a_source_of_nothing_but_the_labelled_rows_gives_no_figure():
    new = rows(200, 1, labelled=60)
    stacked = pd.concat([new[:60], new]).to_numpy()
    model = AdaptiveRegressor().fit(stacked[:, :-1], stacked[:, -1], np.repeat([0, -1], [60, 200]))
    assert model.evidence_["adapted"]["error"] is None


@pytest.mark.parametrize("n_values", [2, 4, 8, 20, 1000])
def test_rows_that_repeat_by_chance_are_no_copies(n_values):
    n_alarms = 0
    for rng in np.random.default_rng(n_values).spawn(20):
        X = rng.integers(n_values, size=(900, 3)).astype(float)
        sides = np.split(np.arange(900), [600, 660])
        n_alarms += bool(len(find_source_copies(X, np.zeros(3), *sides)[0]))
    assert n_alarms == 0


def test_a_rows_key_is_part_of_the_file_format():
    X, roles = np.array([[1.5, 0.0, 0.3], [1.5, 0.0, 0.4], [1.5, 1.0, 0.4]]), np.array([0, 1, 2])
    keys = row_keys(X, roles)
    assert keys.tolist() == [3237316587, 3237316587, 4259589580]
    assert_array_equal(row_keys(sparse.csr_matrix(X), roles), keys)
    assert_array_equal(row_keys(np.c_[X, X[:, 2]], np.r_[roles, Role.OLD_SCORE]), keys)


def test_stored_keys_are_of_a_rows_cells_in_three_grids():
    roles, seen = np.array([Role.NUMBER, Role.FLAG]), SeenRows([], 0.0, np.array([0.5, 0]))
    X = np.array([[1.3, 1.0], [-0.3, 0.0], [0.0, 1.0]])
    cells = [[2, -1, 0], [3, -1, 0], [3, 0, 0]]  # of x / 0.5, plus 1/6, 1/2 and 5/6
    expected = [row_keys(np.c_[each, X[:, 1]], roles) + n for n, each in enumerate(cells)]
    assert_array_equal(seen.keys_of(X, roles), expected)
    assert_array_equal(seen.keys_of(sparse.csr_matrix(X), roles), expected)


@pytest.mark.parametrize("n_columns", [1, 2, 5])
def test_the_grids_leave_new_rows_apart_from_many_training_rows(n_columns):
    X, roles = np.random.default_rng(0).normal(size=(7000, n_columns)), np.zeros(n_columns)
    seen = SeenRows.of(X[:6000], roles, np.arange(5000), np.ones(5000), np.arange(5000, 6000))
    is_seen = seen.matches(X, roles) == 3
    assert is_seen[:5000].all() and is_seen[6000:].mean() < 0.06


@pytest.mark.parametrize("digits", [None, "%.4f"])
def test_evaluate_leaves_out_the_source_and_the_labelled_rows(cli, tmp_path, digits):
    old, new, later = rows(300, 0), rows(200, 1, labelled=80), rows(25, 2).round(4)
    adapt(old, new, label="y", model=tmp_path / "m")
    pd.concat([old, new, later]).to_csv(tmp_path / "all.csv", index=False, float_format=digits)
    said = json.loads(cli("evaluate", tmp_path / "m", tmp_path / "all.csv", "--json").out)
    model = load_model(tmp_path / "m")
    # The filter is coarse, so a row or two may fall on the wrong side.
    assert said["rows"] == 405 - said["training_rows"] == pytest.approx(25, abs=2)
    rmse = np.sqrt(np.mean((model.predict(later) - later.y) ** 2))
    assert said["labelled_error"]["value"] == pytest.approx(rmse, rel=0.08)
    with pytest.raises(InputError, match="learned from every labelled row"):
        model.evaluate(new.dropna())
    assert model.evaluate(new)["is_guess"]


def test_evaluate_refuses_copies_that_are_too_rounded_to_find_and_keeps_later_rows():
    old, new = (t.assign(months=t.index % 200) for t in (rows(300, 0), rows(200, 1, labelled=80)))
    model = adapt(old, new, label="y").model
    with pytest.raises(InputError, match="rounded copies"):
        model.evaluate(old.assign(a=old.a.round(1), b=old.b.round(1)))
    assert model.evaluate(old.assign(months=old.months + 1))["rows"] == 300


def test_an_old_model_that_is_nearly_always_right_has_not_seen_the_labels():
    rng = np.random.default_rng(0)
    for X in rng.normal(size=(25, 700, 4)):
        y = np.digitize(X @ [2, -1.5, 1, 0] + 0.7 * rng.normal(size=700), [-1.2, 1.2])
        scores = LogisticRegression().fit(X[:400], y[:400]).predict_proba(X[400:])
        table = pd.DataFrame(np.c_[X[400:], scores], columns=[*"abcd", "p_0", "p_1", "p_2"])
        table["y"] = pd.Series(y[400:460])
        options = TableOptions(label="y", old_scores=["p_0", "p_1", "p_2"])
        assert not build_task(read_domains([table], [], options)).splits[0].sampling.withheld


def test_a_table_of_few_categories_is_judged_on_all_its_rows():
    result = adapt(few_categories(300, 0), few_categories(200, 1, 60), label="y")
    assert result.evidence["adapted"]["error"] is not None
    assert result.evaluate(few_categories(100, 2))["rows"] == 100


def test_a_series_of_updates_remembers_every_months_rows(tmp_path):
    old, months = rows(300, 0), [rows(150, seed, labelled=30) for seed in range(1, 6)]
    adapt(old, months[0], label="y", model=tmp_path / "m")
    for month in months[1:4]:
        adapt(load_model(tmp_path / "m"), month, label="y", model=tmp_path / "m")
    model, year = load_model(tmp_path / "m"), pd.concat([old[:50], *months])
    assert 27 <= model.evaluate(year)["rows"] <= 30  # 1 in 125 matches each filter by chance
    assert 27 <= adapt(model, year, label="y").evidence["rows"] <= 30


@pytest.mark.parametrize("for_classes", [False, True])
def test_scores_that_saw_the_labels_give_no_figure(for_classes):
    old, new = rows(300, 0), rows(300, 1, labelled=60)
    seen, X = pd.concat([old, new[:60]]), new.drop(columns="y")

    def scores(table):
        if for_classes:
            forest = ExtraTreesClassifier(30, random_state=0).fit(table[X.columns], table.y > 0)
            return forest.predict_proba(X)[:, 1]
        return RandomForestRegressor(30, random_state=0).fit(table[X.columns], table.y).predict(X)

    y = (new.y > 0).where(new.y.notna()) if for_classes else new.y
    leaky, fair = (
        adapt(X.assign(y=y, old=scores(table)), label="y", old_scores="old")
        for table in (seen, old)
    )
    assert fair.evidence["rows"] == 60
    assert (leaky.evidence["adapted"]["error"], leaky.evidence["verdict"]) == (
        None,
        "cannot be told",
    )
    assert "fitted on the labelled rows" in str(leaky)
    truth = rows(300, 1).y[60:]
    found, expected = (
        np.mean(
            ((r.predict_proba()[60:, 1] - (truth > 0)) if for_classes else r.predict()[60:] - truth)
            ** 2
        )
        for r in (leaky, fair)
    )
    assert found < 1.1 * expected


@pytest.mark.parametrize(
    ("value", "blank"),
    [
        (lambda n: np.array(["price", "moved"])[n % 2], None),
        (lambda n: np.array(["price", "moved"])[n % 2], "still here"),
        (lambda n: 10.0 + n % 50, 0.0),
        (lambda n: np.where(n % 3, "called", None), None),
        (lambda n: [f"2024-01-{1 + day % 28:02}" for day in n], None),
    ],
)
@pytest.mark.parametrize("labelled", [0, 60])
def test_a_column_that_follows_the_label_is_not_learned_from(value, blank, labelled):
    def churn(table):
        is_yes = table.y > 0
        y = np.where(table.y.isna(), None, np.where(is_yes, "yes", "no"))
        return table.assign(y=y, after=np.where(is_yes, value(table.index.to_numpy()), blank))

    new = rows(300, 1)
    result = adapt(churn(rows(300, 0)), churn(new.assign(y=new.y[:labelled])), label="y")
    assert "after" in result.model.schema.unused
    assert np.mean((result.predict() == "yes") != (new.y > 0)) < 0.33


def test_such_a_column_is_kept_only_if_rows_to_predict_have_it():
    old, new = (
        table.assign(y=table.y > 0, after=table.b.where(table.y > 0))
        for table in (rows(300, 0), rows(100, 1))
    )
    assert "after" in adapt(old, new, label="y").model.schema.unused
    with_some = new.assign(y=new.y.where(new.index > 9))
    assert not adapt(old, with_some, label="y").model.schema.unused


def test_such_a_column_is_found_in_an_array_too():
    table, domain = rows(500, 0), np.repeat([0, -1], [300, 200])
    y = table.y.where(table.index < 340)
    X = np.c_[table.a, y.where(y > 0)]
    model = AdaptiveRegressor().fit(X, y, domain)
    assert_array_equal(model.predict(X), model.predict(X * [1, -3]))
    assert np.std(model.predict(X) - table.y) < 2.2


def test_a_column_that_is_sparse_on_all_rows_is_kept():
    old, new = (
        table.assign(b=table.b.where(table.b > 1)) for table in (rows(300, 0), rows(300, 1, 60))
    )
    assert not adapt(old, new, label="y").model.schema.unused


@pytest.mark.parametrize("factor", [100, 10, 2, 0.01, 0, -1])
def test_one_mistyped_label_counts_only_in_the_intervals_top(factor):
    old, new = (t.assign(y=t.y + 50) for t in (rows(300, 0, noise=1), rows(300, 1, 40, noise=1)))
    new.loc[7, "y"] *= factor
    result, later = adapt(old, new, label="y"), rows(300, 2, noise=1)
    expected, real = result.evidence["adapted"], result.evaluate(later.assign(y=later.y + 50))
    assert result.evidence["outliers"] == 1
    assert max(expected["error"], real["error"]) < 1.5
    assert expected["high"] > abs(new.y[7] - 50) / 10
