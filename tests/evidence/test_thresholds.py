"""The table of thresholds, asking for a recall or a share, and changing them with no refit."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

from kccadaml import AdaptiveClassifier, AdaptiveRegressor, InputError, adapt, load_model
from kccadaml.outputs.thresholds import RankedRows
from tests.helpers import blobs, nonlinear, write_task

pytestmark = pytest.mark.usefixtures("few_trees")
FIT = ["fit", "s.csv", "t.csv", "--label=y"]
VERSION_1, VERSION_2 = (Path(__file__).parent.parent / f"model/version_{n}" for n in (1, 2))


def ranked_rows(rng, size):
    p = rng.beta(1, 3, size)
    return RankedRows(p, rng.random(size) < p, np.ones(size), rng.beta(1, 3, 500))


def test_the_table_has_scikit_learns_precision_and_recall():
    rng = np.random.default_rng(0)
    rows = ranked_rows(rng, 200)
    rows = RankedRows(rows.held_out, rows.in_class, rng.exponential(size=200), rows.on_target)
    table = rows.table(in_use=0.25)
    assert [line.threshold for line in table if line.in_use] == [0.25]
    assert len(table) > 5
    for line in map(dict, table):
        flagged = rows.held_out > line["threshold"]
        for key, measure in (("precision", precision_score), ("recall", recall_score)):
            expected = measure(rows.in_class, flagged, sample_weight=rows.weights, zero_division=0)
            assert (line[key] or 0) == pytest.approx(100 * expected)
        assert line["flagged"] == pytest.approx(100 * np.mean(rows.on_target > line["threshold"]))


@pytest.mark.parametrize(("size", "recall"), [(40, 0.8), (200, 0.9), (12, 0.95), (0, 0.7)])
def test_on_average_new_rows_get_the_recall_that_was_asked_for(size, recall):
    rng = np.random.default_rng(0)
    later = ranked_rows(rng, 20_000)
    thresholds = [ranked_rows(rng, size).threshold_for_recall(recall) for _ in range(300)]
    found = np.mean([np.mean(later.held_out[later.in_class] > value) for value in thresholds])
    assert recall - 0.005 < found < recall + 0.07


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_task(tmp_path, nonlinear(labelled=80))


@pytest.mark.parametrize("flag", ["--threshold=0.8", "--recall=90%", "--share=0.2"])
def test_predict_and_evaluate_with_a_flag_equal_a_refit_with_it(cli, folder, flag):
    cli(*FIT, "--model=plain", "--positive=no")
    cli(*FIT, "--model=refit", "--positive=no", flag, "--predictions=p.csv")
    found = cli("predict", "plain", "t.csv", flag).out
    assert found == Path("p.csv").read_text() != cli("predict", "plain", "t.csv").out
    later = [
        cli("evaluate", *model, "all.csv", "--json").out for model in (["refit"], [flag, "plain"])
    ]
    assert json.loads(later[0]) == json.loads(later[1])
    evidence = load_model("refit").evidence
    if "share" in flag:
        assert (pd.read_csv("p.csv")["prediction"] == "no").mean() == pytest.approx(0.2, abs=0.005)
    if "recall" in flag:
        assert 90 <= evidence["adapted"]["classes"][0]["recall"] < 100
        assert evidence["threshold"]["recall"] == 0.9


def test_set_params_takes_effect_at_once_and_is_saved(tmp_path):
    task = nonlinear()
    model, refit = (
        AdaptiveClassifier(positive="yes", threshold=threshold).fit(task.X, task.y, task.domain)
        for threshold in (None, 0.9)
    )
    before = model.predict(task.X), model.evidence_["adapted"]["error"]
    model.set_params(threshold=0.9).save(tmp_path / "m")
    expected = np.where(model.predict_proba(task.X)[:, 1] > 0.9, "yes", "no")
    for found in (model, load_model(tmp_path / "m")):
        assert list(found.predict(task.X)) == list(expected) != list(before[0])
    advice = model.evidence_.pop("advice")
    assert advice == pytest.approx(refit.evidence_.pop("advice"))
    assert model.evidence_ == refit.evidence_
    assert model.evidence_["adapted"]["error"] != before[1]
    model.evidence_["advice"] = advice
    assert list(model.set_params(threshold=None).predict(task.X)) == list(before[0])


def test_costs_and_levels_take_effect_at_once_too(tmp_path):
    task = blobs(3, shift=4)
    model = AdaptiveClassifier().fit(task.X, task.y, task.domain)
    assert (model.set_params(cost={2: 1e6}).predict(task.X) == 2).all()
    with pytest.raises(InputError, match="recall= is for two classes"):
        model.set_params(cost=None, recall=0.5).predict(task.X)
    task = nonlinear("number")
    AdaptiveRegressor().fit(task.X, task.y, task.domain).set_params(level=0.5).save(tmp_path / "m")
    assert load_model(tmp_path / "m").evaluate(task.X.assign(y=task.truth))["level"] == 0.5


def test_an_update_finds_the_threshold_for_the_same_share_anew(folder):
    first = adapt("s.csv", "t.csv", label="y", share=0.1, positive="yes")
    update = adapt(first, "all.csv", label="y")
    assert np.mean(update.predict() == "yes") == pytest.approx(0.1, abs=0.005)


def test_a_model_of_an_earlier_release_takes_a_threshold_and_forgets_its_expected_error():
    model, rows = load_model(VERSION_1 / "dense.kcca"), VERSION_1 / "rows.csv"
    strict = model.with_threshold(0.97)
    expected = model.predict_proba(rows)[:, 1] > 0.97
    assert list(strict.predict(rows) == model.classes[1]) == list(expected)
    assert strict.evidence["kcca_daml"]["error"] is None
    with pytest.raises(InputError, match=r"earlier release.*Fit it again"):
        model.with_threshold(recall=0.9)


def test_mistakes_are_named(cli, folder):
    assert "each set the threshold" in cli(*FIT, "--model=m", "--recall=0.5", "--share=0.5").err
    assert "--recall cannot be '200'" in cli(*FIT, "--model=m", "--recall=200").err
    assert "too few to measure a recall of 99.9%" in cli(*FIT, "--model=m", "--recall=0.999").err
    assert "Give one of --threshold" in cli("predict", "m", "t.csv", "--positive=no").err
    number = [VERSION_2 / name for name in ("number.kcca", "rows.jsonl")]
    assert "--threshold is for classes" in cli("predict", *number, "--threshold=0.5").err
