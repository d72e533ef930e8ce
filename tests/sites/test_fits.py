"""One fit for many sites, as users meet it."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kccadaml import AdaptiveClassifier, AdaptiveRegressor, InputError, adapt, load_model
from tests.helpers import ROOT
from tests.pipeline.project import FITTING, run_stages, set_params
from tests.sites.conftest import as_classes, hospitals, rmse

pytestmark = pytest.mark.usefixtures("few_trees")


def test_the_figures_hold_for_the_mix_for_each_site_and_for_a_new_one(fitted):
    task, result = fitted
    evidence, real = result.evidence, rmse(result, task.hidden)
    assert evidence["adapted"]["low"] < real < 1.1 * evidence["adapted"]["error"] < 1.5 * real
    assert not evidence["sampling"]["differences"]
    said = pd.DataFrame(evidence["segments"]).T
    each = pd.Series({name: rmse(result, rows) for name, rows in task.hidden.groupby("hospital")})
    assert each.between(said.low[each.index], said.high[each.index]).mean() >= 0.9
    assert said.error[said.rows == 40].max() < 0.6 * said.error[said.rows == 10].min()
    new = evidence["new_site"]
    assert new["low"] < rmse(result, task.new) < new["high"] and new["error"] > 1.2 * real


def test_intervals_widen_with_fewer_labels(fitted):
    task, result = fitted
    rows = pd.concat([task.hidden, task.new])
    low, high = result.predict_interval(rows).T
    labels = rows.hospital.map(task.target.groupby("hospital").y.count()).fillna(0)
    widths = pd.Series(high - low, rows.index).groupby(labels).mean()
    assert widths[0] > 1.3 * widths[20] > 1.3 * widths[40]
    assert rows.y.between(low, high).groupby(labels).mean().min() > 0.78


def test_it_beats_a_plain_category_which_does_not_flatter_and_names_the_flag(fitted):
    task, result = fitted
    plain = adapt(task.old, task.target, label="y")
    assert rmse(result, task.hidden) < 0.95 * rmse(plain, task.hidden)
    assert plain.evidence["adapted"]["error"] > 0.95 * rmse(plain, task.hidden)
    assert "site='hospital'" in repr(plain)


def test_sites_that_are_alike_cost_next_to_nothing():
    task = hospitals(spread=0, labels=[8])
    fits = (adapt(task.old, task.target, label="y", **{k: "hospital"}) for k in ("site", "ignore"))
    with_sites, without = (rmse(each, task.hidden) for each in fits)
    assert with_sites < 1.01 * without


def test_a_new_sites_figure_forgets_what_the_source_knows_of_the_sites():
    task = hospitals(n_sites=14, rows=200, spread=8, labels=[200])
    rows = pd.concat([task.old, task.target]).sample(frac=1, random_state=0)
    new = rows[1200:].assign(y=rows.y[1200:].where(np.arange(1200) < 80))
    evidence = adapt(rows[:1200], new, label="y", site="hospital").evidence
    assert evidence["adapted"]["error"] < 3 and evidence["source_only"]["error"] < 3
    new_site = evidence["new_site"]  # with a spread of 8, one site's offset is from 0 to 16
    assert new_site["error"] > 5 and new_site["low"] < 3 and new_site["high"] > 13


def test_labels_at_one_site_give_no_figure_for_the_others(fitted):
    task, _ = fitted
    target = task.target.assign(y=task.target.y.where(task.target.hospital == "H7"))
    evidence = adapt(task.old, target, label="y", site="hospital").evidence
    assert evidence["adapted"]["error"] is None and "new_site" not in evidence


def test_labels_that_are_uneven_within_sites_are_still_found(fitted):
    task, _ = fitted
    target = task.hidden.assign(y=task.hidden.y.where(task.hidden.c > 1.2))
    assert adapt(task.old, target, label="y", site="hospital").evidence["sampling"]["withheld"]


def test_the_model_file_the_graph_and_the_reasons_know_the_sites(fitted, tmp_path):
    task, result = fitted
    result.save(tmp_path / "m.kcca", report=tmp_path / "r.html")
    model, rows = load_model(tmp_path / "m.kcca"), pd.concat([task.hidden, task.new])
    assert model.evidence == result.evidence
    assert_allclose(model.predict_interval(rows), result.predict_interval(rows), atol=1e-5)
    page, said = (tmp_path / "r.html").read_text(encoding="utf-8"), result.segments
    assert "at a new hospital" in page
    worst, best = (said.iloc[:, 0][n] for n in (said.error.idxmax(), said.error.idxmin()))
    assert page.index(f">{worst}<") < page.index(f">{best}<")
    reasons = model.explain(rows[::40], reasons=4).to_pandas()
    values = [reasons[f"value_{n}"][reasons[f"reason_{n}"] == "hospital"] for n in range(1, 5)]
    named = rows.hospital[::40].where(rows.hospital.isin(task.hidden.hospital), "(a new site)")
    assert list(pd.concat(values).sort_index()) == list(named.str.lower())
    pytest.importorskip("onnx")
    from tests.model.test_export import assert_agrees

    assert_agrees(model, rows, tmp_path)


def test_suggest_goes_to_the_sites_with_the_fewest_labels(fitted):
    task, result = fitted
    labels = result.suggest(60).hospital.map(task.target.groupby("hospital").y.count())
    assert np.mean(labels <= 10) > 0.8 and np.mean(labels == 40) < 0.1


def test_evaluate_expects_of_each_site_its_own_error(fitted):
    task, result = fitted
    said = result.evidence
    noisy = max(said["segments"], key=lambda name: said["segments"][name]["error"])
    rows = task.hidden[task.hidden.hospital == noisy]
    found = result.evaluate(rows.assign(hospital=noisy.lower()))
    assert found["expected"]["error"] == pytest.approx(said["segments"][noisy]["error"])
    assert found["verdict"] != "worse than expected" and not found["columns"]
    found = result.evaluate(task.new)
    assert found["segments"]["H21"]["expected"]["error"] == said["new_site"]["error"]
    assert result.evaluate(task.hidden)["decision"]["action"] == "keep"
    drifted = task.hidden.assign(y=task.hidden.y + 10 * (task.hidden.hospital == "H7"))
    decision = result.evaluate(drifted)["decision"]
    assert decision["action"] == "refit"


def test_a_site_is_known_with_or_without_its_leading_zeros():
    task = hospitals(n_sites=10, labels=[30])
    old, target, hidden = (
        rows.assign(hospital=rows.hospital.str[1:].str.zfill(3))
        for rows in (task.old, task.target, task.hidden)
    )
    result = adapt(old, target, label="y", site="hospital")
    plain = hidden.assign(hospital=hidden.hospital.astype(int))
    assert result.evaluate(plain)["expected"] == result.evaluate(hidden)["expected"]
    both = pd.concat([plain[::2].astype({"hospital": str}), hidden[1::2]])
    found, said = (each["segments"] for each in (result.evaluate(both), result.evidence))
    assert len(found) == 4 and found["5"]["expected"]["error"] == said["005"]["error"]


def test_sites_whose_codes_differ_only_in_case_stay_apart(tmp_path):
    task = hospitals(n_sites=10, labels=[30])
    codes = {f"H{n}": code for n, code in enumerate(map("".join, product("xX", "yY", "zZ", "wW")))}
    old, target, hidden = (
        rows.assign(hospital=rows.hospital.map(codes))
        for rows in (task.old, task.target, task.hidden)
    )
    result = adapt(old, target, label="y", site="hospital")
    assert set(result.evaluate(hidden)["segments"]) == set(hidden.hospital)
    assert set(result.evidence["segments"]) == set(hidden.hospital)
    plain = adapt(task.old, task.target, label="y", site="hospital")
    result.save(tmp_path / "m.kcca")
    model = load_model(tmp_path / "m.kcca")
    assert rmse(model, hidden) == pytest.approx(rmse(plain, task.hidden), rel=0.05)
    pytest.importorskip("onnx")
    from tests.model.test_export import assert_agrees

    assert_agrees(model, hidden, tmp_path)


def test_a_site_that_never_had_a_column_is_served_and_one_that_lost_it_is_not():
    task = hospitals()
    target = task.target.assign(a=task.target.a.mask(task.target.hospital == "H5"))
    result = adapt(task.old, target, label="y", site="hospital")
    assert np.isfinite(result.predict(target[target.hospital == "H5"])).all()
    with pytest.raises(InputError, match="'a' is empty"):
        result.predict(target[target.hospital == "H6"].assign(a=np.nan))


def test_updates_keep_the_flag_and_what_earlier_ones_learned(fitted, tmp_path):
    task, result = fitted
    rows, turn = pd.concat([task.hidden, task.new]), np.arange(len(task.hidden) + len(task.new)) % 8
    first = adapt(result, rows.assign(y=rows.y.where(turn == 0)), label="y")
    later = rows.assign(y=rows.y.where((turn == 1) & rows.hospital.isin(task.hidden.hospital)))
    second = adapt(first, later, label="y")
    new = task.new[turn[-len(task.new) :] > 1]
    assert rmse(second, new) < 1.15 * rmse(first, new) < 0.9 * rmse(result, new)
    assert second.evidence["new_site"]["error"] > 1.2 * second.evidence["adapted"]["error"]
    pytest.importorskip("onnx")
    from tests.model.test_export import assert_agrees

    assert_agrees(second.model, rows, tmp_path)


def test_classes_in_the_estimator_with_a_source_that_names_no_site(tmp_path):
    task = as_classes(hospitals(n_sites=14, labels=[20]))
    rows = pd.concat([task.old.assign(hospital=None), task.target])
    X, right = rows.drop(columns="y"), task.hidden.y
    model = AdaptiveClassifier(site="hospital").fit(X, rows.y)
    blind = AdaptiveClassifier(ignore="hospital").fit(X, rows.y)
    assert model.score(task.hidden, right) > blind.score(task.hidden, right) + 0.02
    assert set(model.evidence_["segments"]) == set(task.target.hospital)
    pytest.importorskip("onnx")
    from tests.model.test_export import assert_agrees

    assert_agrees(model.model_, task.hidden, tmp_path)


def test_the_pipeline_gives_the_same_model(fitted, tmp_path, monkeypatch):
    task, _ = fitted
    monkeypatch.chdir(tmp_path)
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    task.old.to_parquet("s.parquet", index=False)
    task.target.to_parquet("t.parquet", index=False)
    own = {"source": "s.parquet", "target": "t.parquet", "model": {"kernel": "rbf"}}
    set_params(Path(), tasks={"own": own | {"domains": {"label": "y", "site": "hospital"}}})
    run_stages("own", "domains", *FITTING, "score")
    expected = adapt("s.parquet", "t.parquet", label="y", site="hospital")
    model = load_model("results/own/model.kcca")
    assert_allclose(
        model.predict_interval(task.new), expected.predict_interval(task.new), atol=0.05
    )
    assert len(json.loads(Path("metrics/tasks/own.json").read_text())["splits"]) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"site": "a"}, "sites, beyond the limit of 1,000"),
        ({"site": "clinic"}, "no column 'clinic'"),
        ({"site": "y"}, "given as label and as site"),
        ({"site": "hospital", "group": "hospital"}, "given as site and as group"),
        ({"site": "hospital", "ignore": ["a", "b", "c"]}, "can be a feature"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    task = hospitals()
    with pytest.raises(InputError, match=message):
        adapt(task.old, task.target, label="y", **options)


def test_an_array_has_no_site_column():
    with pytest.raises(InputError, match="site= needs named columns"):
        AdaptiveRegressor(site="x0").fit(np.eye(9), np.arange(9.0))
