"""The positive class, and what `evaluate` says of later rows."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from kccadaml import AdaptiveClassifier, InputError, load_model
from kccadaml.cli.main import main
from kccadaml.core.responses import Classes
from kccadaml.evidence.evidence import Figure
from kccadaml.evidence.metrics import ScoredRows, measure_all
from tests.helpers import blobs

pytestmark = pytest.mark.usefixtures("few_trees")
FIT = ["fit", "s.csv", "t.csv", "--label=y"]
STORED = Path(__file__).parent.parent / "model"


def loans(seed, size=1000):
    """One in twenty is bad, which sorts first."""
    rng = np.random.default_rng(seed)
    bad, (a, b) = rng.random(size) < 0.05, rng.normal(size=(2, size))
    return pd.DataFrame({"a": a + 1.6 * bad, "b": b, "y": np.where(bad, "bad", "good")})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    loans(0).to_csv(folder / "s.csv", index=False)
    loans(1).assign(y=lambda rows: rows["y"][:300]).to_csv(folder / "t.csv", index=False)
    main(
        [
            "fit",
            str(folder / "s.csv"),
            str(folder / "t.csv"),
            "--label=y",
            f"--model={folder / 'm'}",
        ]
    )
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.mark.parametrize(("flags", "name"), [([], "bad"), (["--positive=GOOD"], "good")])
def test_average_precision_names_its_class(cli, flags, name):
    out = cli(*FIT, "--model=p", "--report=page", "--metric=average_precision", *flags).out
    model, later = load_model("p"), loans(2)
    assert f"Expected average precision for {name}:" in out
    assert f"For class {name}" in Path("page").read_text()
    real = average_precision_score(
        later["y"] == name, model.predict_proba(later)[:, model.classes.index(name)]
    )
    expected = model.evidence["adapted"]["metrics"]["average_precision"]
    assert expected["low"] < real < expected["high"]
    assert model.evaluate(later)["metrics"]["average_precision"]["value"] == pytest.approx(real)


@pytest.mark.parametrize(("flags", "name"), [([], "good"), (["--positive=bad"], "bad")])
def test_the_threshold_is_for_the_positive_class_or_else_the_second(cli, flags, name):
    done = cli(*FIT, "--model=p", "--threshold=0.4", "--predictions=p.csv", *flags)
    found = pd.read_csv("p.csv")
    assert ((found["prediction"] == name) == (found[f"p_{name}"] >= 0.4)).all()
    assert ("commoner class. To apply it to 'bad', add --positive bad" in done.err) == (not flags)
    assert f"Class {name} is predicted from a probability of 0.4" in done.out


def test_any_of_many_classes_can_be_positive():
    task = blobs(3, shift=4)
    model = AdaptiveClassifier(positive=2).fit(task.X, task.y, task.domain)
    assert model.evidence_["positive"] == "2"
    with pytest.raises(InputError, match="Unknown class '7'"):
        model.set_params(positive=7).fit(task.X, task.y, task.domain)


def test_a_sample_with_no_mistake_proves_no_perfect_model():
    y = np.arange(30) % 2
    p = np.where(y, 0.99, 0.01)
    found = measure_all(Classes(2), ScoredRows(np.stack([1 - p, p]), y, y, 1), np.ones(30))
    assert found["auc"].low < 0.97 < found["auc"].value
    assert found["brier"].high > 0.1


def test_a_dead_model_is_worse_though_its_error_is_as_expected(cli):
    later = loans(2, 3000)
    later.to_csv("later.csv", index=False)
    later.assign(a=np.random.default_rng(0).normal(size=3000)).to_csv("dead.csv", index=False)
    assert cli("evaluate", "m", "later.csv", "--fail-if-worse").code == 0
    assert cli("evaluate", "m", "dead.csv").code == 0
    done = cli("evaluate", "m", "dead.csv", "--fail-if-worse", "--json")
    checks = json.loads(done.out)["checks"]
    assert done.code == 3
    assert [checks[name]["verdict"] for name in ("error", "auc")] == [
        "as expected",
        "worse than expected",
    ]
    assert json.loads(done.out) == load_model("m").evaluate("dead.csv")


@pytest.mark.parametrize("metric", ["brier", "balanced_accuracy"])
def test_the_loss_and_the_chosen_metric_each_decide(metric):
    model = load_model("m")
    model = replace(model, fit_evidence=model.fit_evidence.replace(metric="balanced_accuracy"))
    assert model.evaluate(loans(2))["verdict"] == "as expected"
    hoped = 0.001 if metric == "brier" else 99
    model.fit_evidence.shipped.metrics[metric] = Figure(value=hoped, low=hoped, high=hoped)
    assert model.evaluate(loans(2))["verdict"] == "worse than expected"


def test_an_auc_of_chance_is_worse_even_if_the_fit_was_unsure():
    model, later = load_model("m"), loans(2, 3000).assign(a=loans(3, 3000)["b"])
    for expected in (
        {"value": 0.8, "low": 0.3, "high": 1},
        {"value": None, "low": None, "high": None},
    ):
        model.fit_evidence.shipped.metrics["auc"] = Figure(**expected)
        assert model.evaluate(later)["verdict"] == "worse than expected"


def test_unseen_classes_are_named_and_counted_over_blocks(cli, monkeypatch):
    monkeypatch.setattr("kccadaml.model.model.Model.block_rows", 64)
    later = loans(2, 300)
    later.loc[::3, "y"] = "Maybe"
    later.to_csv("later.csv", index=False)
    assert "Maybe (100 rows)" in cli("evaluate", "m", "later.csv").out


def test_a_scheduled_job_learns_that_there_is_nothing_to_compare_with(cli):
    loans(1).assign(y="").to_csv("blank.csv", index=False)
    cli("fit", "s.csv", "blank.csv", "--label=y", "--model=p", "--method=kcca_daml")
    loans(2).to_csv("later.csv", index=False)
    done = cli("evaluate", "p", "later.csv", "--fail-if-worse")
    assert (done.code, "no expected error" in done.err) == (1, True)


@pytest.mark.parametrize(
    ("file", "rows"),
    [
        ("version_1/dense.kcca", "version_1/rows.csv"),
        ("version_2/classes.kcca", "version_2/rows.jsonl"),
        ("version_2/number.kcca", "version_2/rows.jsonl"),
    ],
)
def test_earlier_releases_models_are_evaluated(file, rows):
    model = load_model(STORED / file)
    later = (
        pd.read_csv(STORED / rows)
        if rows.endswith("csv")
        else pd.read_json(STORED / rows, lines=True)
    )
    result = model.evaluate(later.assign(**{model.schema.label: model.predict(later)}))
    assert result["error"] == 0
    assert result["verdict"] in ("as expected", "better than expected")
