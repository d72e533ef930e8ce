"""Projects made by `kccadaml init`."""

import json
import shutil
from pathlib import Path

from kccadaml import load_model
from kccadaml.pipeline.params import read_params
from tests.helpers import ROOT, SOURCE, TARGET, nonlinear, shell, write_task
from tests.pipeline.project import set_params, stages_run


def test_by_default_a_project_has_the_papers_tasks_and_a_clean_commit(tmp_path):
    shell("kccadaml init 'my project'", tmp_path)
    project = tmp_path / "my project"
    assert list(read_params(project / "params.yaml").tasks) == [
        "news1",
        "news2",
        "mnist",
        "dermatology",
        "wine",
        "abalone",
    ]
    assert "grid@news1" in shell("dvc stage list --name-only", project)
    assert shell("git status --short; dvc config core.analytics", project) == "false\n"


def test_init_refuses_to_overwrite_and_leaves_nothing_after_a_mistake(cli, tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    assert "already holds params.yaml" in cli("init", tmp_path).err
    assert "all of --source" in cli("init", tmp_path / "p", "--source", SOURCE).err
    done = cli("init", tmp_path / "p", "--source", SOURCE, "--target", TARGET, "--label", "no")
    assert "no column 'no'" in done.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def restore_project(folder, name, source, target):
    """The stored files stand for the projects that users have. Never change them."""
    stored = Path(ROOT, "tests/pipeline", name)
    (folder / "data").mkdir()
    for original, copy in {
        stored / "pipeline.yaml": "dvc.yaml",
        stored / "parameters.yaml": "params.yaml",
        source: "data/source.csv",
        target: "data/target.csv",
    }.items():
        shutil.copy(original, folder / copy)


def test_a_project_of_the_second_release_runs_unchanged(tmp_path):
    source, target = write_task(tmp_path, nonlinear("number"))
    restore_project(tmp_path, "project_version_2", source, target)
    set_params(tmp_path, tasks__own__domains={"label": "y"})
    assert "--upgrade" not in shell("git init -q; dvc init -q; dvc repro", tmp_path)
    summary = json.loads((tmp_path / "metrics/summary.json").read_text())["own"]
    assert summary["adapted"] < summary["adapted_baselines"]["source_only"]
    assert load_model(tmp_path / "results/own/model.kcca").evidence["method"] == "adapted"


def test_a_project_of_the_first_release_runs_and_can_be_upgraded(tmp_path):
    restore_project(tmp_path, "project_version_1", SOURCE, TARGET)
    output = shell("git init -q; dvc init -q; dvc repro", tmp_path)
    assert output.count("kccadaml init --upgrade .") == 1
    before = json.loads((tmp_path / "metrics/summary.json").read_text())["own"]
    assert before["kcca_daml"] < 20
    assert "adapted" not in before
    ran = stages_run(shell("kccadaml init --upgrade .; dvc repro", tmp_path))
    assert {"teachers@own", "student@own", "export@own"} <= ran
    after = json.loads((tmp_path / "metrics/summary.json").read_text())["own"]
    assert after["kcca_daml"] == before["kcca_daml"]
    assert after["adapted"] < 20
