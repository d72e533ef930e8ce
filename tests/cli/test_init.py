"""Projects made by `kccadaml init`."""

import json
import shutil
from pathlib import Path

from kccadaml.pipeline.params import read_params
from tests.helpers import ROOT, SOURCE, TARGET, shell
from tests.pipeline.project import stages_run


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


def test_a_project_of_the_first_release_runs_and_can_be_upgraded(tmp_path):
    """Those files stand for the projects that users have. Never change them."""
    stored = Path(ROOT, "tests/pipeline/project_version_1")
    (tmp_path / "data").mkdir()
    for original, name in {
        stored / "pipeline.yaml": "dvc.yaml",
        stored / "parameters.yaml": "params.yaml",
        SOURCE: "data/source.csv",
        TARGET: "data/target.csv",
    }.items():
        shutil.copy(original, tmp_path / name)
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
