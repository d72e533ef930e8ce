"""Each row's reasons, against exact Shapley values and the predictions that they add up to."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from kccadaml import AdaptiveClassifier, AdaptiveRegressor, InputError, adapt, load_model
from kccadaml.core.responses import Number
from kccadaml.explain import shapley
from kccadaml.explain.background import choose_background
from kccadaml.explain.feature_map import FeatureMap
from kccadaml.explain.shapley import Explainer
from kccadaml.task.encoding import matrix_domains
from tests.helpers import TARGET, blobs, nonlinear, scored, write_task

pytestmark = pytest.mark.usefixtures("few_trees")
STORED = Path(__file__).parent.parent / "model"


def explainer_of(function, background):
    schema = matrix_domains(
        background, np.zeros(len(background)), np.zeros(len(background)), None
    ).schema
    return Explainer([lambda X: function(X)[None]], Number(0, 1), FeatureMap.of(schema), background)


def total(table):
    return table["baseline"] + table.filter(regex="^effect_").sum(axis=1) + table["other"]


def explained(table):
    return [row[row["explains"]] for _, row in table.iterrows()]


def test_effects_are_near_the_exact_shapley_values():
    def function(X):
        return X[:, 0] * X[:, 1] + np.abs(X[:, 2]) + 2 * X[:, 3] * (X[:, 0] > 0)

    rng = np.random.default_rng(0)
    background, X = rng.normal(size=(400, 5)), rng.normal(size=(3, 5))
    quick = explainer_of(function, background)
    both = zip(X, replace(quick, paths=400).attribute(X), quick.attribute(X), strict=True)
    for x, found, from_nearest in both:
        exact = np.zeros(5)
        for order in itertools.permutations(range(5)):
            rows = background.copy()
            for column in order:
                before = function(rows).mean()
                rows[:, column] = x[column]
                exact[column] += (function(rows).mean() - before) / 120
        assert_allclose(found.effects[0, 0], exact, atol=0.08)
        assert np.corrcoef(from_nearest.effects[0, 0], exact)[0, 1] > 0.85
        assert from_nearest.effects.sum() == pytest.approx(exact.sum())
        assert found.effects[0, 0, 4] == from_nearest.effects[0, 0, 4] == 0


@pytest.mark.parametrize("max_screened", [1000, 40])
def test_of_many_columns_those_that_matter_to_the_row_get_their_exact_effects(
    max_screened, monkeypatch
):
    monkeypatch.setattr(shapley, "MAX_SCREENED", max_screened)
    rng = np.random.default_rng(0)
    slopes, background = rng.normal(size=60), 0.1 * rng.normal(size=(16, 60))
    X = background[:2].copy()
    X[0, 7], X[1, 55] = 50, -50
    explainer = replace(explainer_of(lambda X: X @ slopes, background), max_screened=max_screened)
    # From the nearest rows, an effect lacks their own if that is not among their largest.
    for paths, tolerance in ((16, 1e-9), (shapley.PATHS, 0.1)):
        rows = replace(explainer, paths=paths).attribute(X)
        for x, found, column in zip(X, rows, (7, 55), strict=True):
            assert len(found.inputs) == 20
            assert column in found.inputs
            exact = (slopes * (x - background.mean(axis=0)))[found.inputs]
            assert_allclose(found.effects[0, 0], exact, atol=tolerance)


def test_the_background_has_the_rows_means_better_than_a_random_sample():
    X = np.random.default_rng(0).exponential(size=(256, 4))
    chosen = choose_background(X, np.zeros(4, int), lambda X: X[:, :1].T ** 2)
    assert len(chosen) == 16
    assert_allclose(chosen.mean(axis=0), X.mean(axis=0), atol=0.1)  # a random one's sd is 0.25


@pytest.mark.parametrize("kind", ["classes", "number"])
def test_the_command_lines_reasons_add_up_and_name_the_cells(cli, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_task(tmp_path, nonlinear(kind))
    cli("fit", "s.csv", "t.csv", "--label=y", "--model=m")
    cli("predict", "m", "t.csv", "--output=plain.csv")
    cli("predict", "m", "t.csv", "--explain", "--output=p.csv")
    table, plain, rows = map(pd.read_csv, ("p.csv", "plain.csv", "t.csv"))
    pd.testing.assert_frame_equal(table[plain.columns], plain)
    assert_allclose(total(table), explained(table), atol=1e-5)
    assert table["reason_1"].isin(["a", "b", "shop"]).mean() > 0.95
    for number, reason in table[:40].iterrows():
        cell = rows.loc[number, reason["reason_1"]]
        assert reason["value_1"] == cell or float(reason["value_1"]) == pytest.approx(cell)
    # With as many reasons as columns nothing is left over, and no row depends on its batch.
    every = load_model("m").explain(rows[5:8], reasons=5).to_pandas()
    assert_allclose(every["other"], 0, atol=1e-5)
    assert_allclose(every["effect_1"], table["effect_1"][5:8], atol=1e-4)
    assert "reasons cannot be 0" in cli("predict", "m", "t.csv", "--reasons=0").err


def test_a_texts_reasons_are_its_words(fitted):
    record = {"message": "please refund my subscription renewal", "amount": None, "channel": "?"}
    table = load_model(fitted / "model.kcca").explain(record).to_pandas()
    assert (table.loc[0, "explains"], table.loc[0, "reason_1"]) == ("p_billing", "message")
    assert table.loc[0, "value_1"] in record["message"]
    assert table.loc[0, "effect_1"] > 0
    table = load_model(fitted / "model.kcca").explain(pd.read_csv(TARGET)[:9]).to_pandas()
    assert_allclose(total(table), explained(table), atol=1e-5)


def test_an_old_models_scores_are_one_reason():
    task = scored("number")
    table = adapt(task.X.assign(y=task.y), label="y", old_scores="old").explain(task.X[:30])
    assert (table["reason_1"] == "(old model)").mean() > 0.5
    assert_allclose(total(table), table["prediction"])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_estimators_explain_matrices(form):
    task = blobs(3)
    model = AdaptiveClassifier().fit(form(task.X), task.y, task.domain)
    table = model.explain(form(task.X[-90:])).to_pandas()
    assert_allclose(total(table), model.predict_proba(task.X[-90:]).max(axis=1), atol=1e-4)
    assert (table["reason_1"] == [f"x{number}" for number in task.truth[-90:]]).mean() > 0.6


def test_one_column_has_the_whole_effect():
    x = np.linspace(0, 1, 60)[:, None]
    model = AdaptiveRegressor().fit(x, 3 * x[:, 0], np.arange(60) % 2 - 1)
    table = model.explain(x[:3]).to_pandas()
    assert_allclose(table["baseline"] + table["effect_1"], table["prediction"])
    assert table["reason_2"].isna().all()
    with pytest.raises(InputError, match="reasons cannot be 99"):
        model.explain(x, reasons=99)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("version_1/dense", "rows.csv"),
        ("version_1/sparse", "rows.csv"),
        ("version_2/classes", "rows.jsonl"),
        ("version_2/number", "rows.jsonl"),
    ],
)
def test_models_of_earlier_releases_are_explained(name, rows):
    path = STORED / f"{name}.kcca"
    table = load_model(path).explain(path.with_name(rows)).to_pandas()
    assert_allclose(total(table), explained(table), atol=1e-4)
    assert table["effect_1"].abs().mean() > 0.05


@pytest.mark.parametrize("seed", range(5))
def test_an_additive_models_effects_are_exact_from_the_nearest_rows(seed):
    """Many cells equal those of a path's start, so that their steps are skipped."""
    rng = np.random.default_rng(seed)
    background, table = 1.0 * rng.integers(3, size=(16, 6)), rng.normal(size=(3, 6))
    X = np.r_[rng.integers(3, size=(20, 6)), background[:2], np.zeros((1, 6))]

    def parts(X):
        return table[X.astype(int), np.arange(6)]

    rows = explainer_of(lambda X: parts(X).sum(axis=1), background).attribute(X)
    expected = parts(X) - parts(background).mean(axis=0)
    assert_allclose([row.effects[0, 0] for row in rows], expected, atol=1e-9)


def test_a_short_screening_keeps_the_columns_that_matter_in_the_background():
    rng = np.random.default_rng(0)
    background, X = rng.normal(size=(8, 300)), rng.normal(size=(5, 300))
    X[:, 3] = background[:, 3].mean() + 0.1  # far nearer to the mean than most columns
    explainer = replace(explainer_of(lambda X: X[:, 3], background), max_screened=40)
    for row in explainer.attribute(X):
        assert row.effects[0, 0, row.inputs == 3] == pytest.approx([0.1])
