"""Tasks with no source. The stages run in this process."""

import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from ruamel.yaml import YAML

from kccadaml import AdaptiveRegressor, InputError, load_model
from kccadaml.pipeline.template import project_pipeline
from tests.helpers import ROOT, scored
from tests.pipeline.project import FITTING, run_stage, run_stages, set_params


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS", raising=False)
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(ROOT / name, tmp_path)


def set_task(**domains):
    task = {"target": "t.csv", "domains": {"label": "y", **domains}, "model": {"kernel": "rbf"}}
    set_params(Path(), repeats=2, tasks={"own": task})
    return task


def test_hidden_labels_score_the_old_model_too():
    task = scored()
    task.X.assign(y=task.truth).to_csv("t.csv", index=False)
    set_task(old_scores=["old"], labelled=30)
    run_stages("own", "domains", *FITTING, "score")
    run_stage("report")
    summary = json.loads(Path("metrics/summary.json").read_text())["own"]
    own_error = 100 * ((task.X["old"] > 0.5) != (task.truth == "yes")).mean()
    assert summary["old_model"] == pytest.approx(own_error, abs=2)
    assert summary["adapted"] < 0.8 * summary["old_model"]
    assert "Better than the old model?" in Path("metrics/report.md").read_text(encoding="utf-8")


def test_an_update_gives_the_estimators_model():
    first, task = scored("number"), scored("number", seed=1)
    AdaptiveRegressor(old_scores="old", level=0.8).fit(first.X, first.y).save("old.kcca")
    task.X.assign(y=task.y).to_csv("t.csv", index=False)
    set_task(old_model="old.kcca")
    run_stages("own", "domains", *FITTING)
    expected = AdaptiveRegressor(old_model="old.kcca").fit(task.X, task.y)
    assert_allclose(
        load_model("results/own/model.kcca").predict_interval("t.csv"),
        expected.predict_interval(task.X, level=0.8),
        atol=0.01,
    )


def test_dvc_sees_a_changed_old_model():
    task, noted = set_task(old_model="old.kcca"), []
    for content in (b"one", b"another"):
        Path("old.kcca").write_bytes(content)
        run_stage("code")
        noted.append(Path("data/code/inputs/own.json").read_text())
    assert noted[0] != noted[1]
    stages = YAML().load(project_pipeline({"own": task}))["stages"]
    assert "${item.domains.old_model}" in stages["domains"]["do"]["deps"]
    assert "${item.source}" not in stages["domains"]["do"]["deps"]


def test_a_task_needs_a_source_or_an_old_model():
    set_task()
    with pytest.raises(InputError, match="old_scores"):
        run_stage("code")
