"""Projects made by `kccadaml init`."""

import json
import shutil
from pathlib import Path

import pytest

from kccadaml import load_model
from kccadaml.pipeline.params import read_params
from tests.helpers import ROOT, SOURCE, TARGET, nonlinear, shell, write_task
from tests.monitoring.conftest import bookings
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


def test_a_project_of_old_rows_alone_watches_each_new_file_with_no_refit(tmp_path):
    bookings(1000, 0).to_csv(tmp_path / "old.csv", index=False)
    bookings(200, 1).to_csv(tmp_path / "may.csv", index=False)
    flags = "--source old.csv --label y --by colour --later may.csv"
    shell(f"kccadaml init project {flags}; cd project; dvc repro", tmp_path)
    project = tmp_path / "project"

    def later():
        return json.loads((project / "metrics/summary.json").read_text())["own"]["later"]

    said = load_model(project / "results/own/model.kcca").evaluate(tmp_path / "may.csv")
    assert (later()["decision"], later()["value"]) == ("keep", pytest.approx(said["error"]))
    stuck = bookings(200, 2).drop(columns="y").assign(deposit="paid")
    stuck.to_csv(project / "data/later/june.csv", index=False)
    output = shell("dvc repro", project)
    assert stages_run(output) == {"score@own", "report"} and "Mend column 'deposit'" in output
    assert later()["decision"] == "mend"
    plots = shell("dvc plots show --json metrics/plots/later", project)
    assert '"segment": "blue"' in plots and "expected by the fit" in plots


def restore_project(folder, name, source, target):
    """The stored files stand for the projects that users have. Never change them."""
    stored = Path(ROOT, "tests/pipeline", name)
    (folder / "data/labels").mkdir(parents=True)
    for original, copy in {
        stored / "pipeline.yaml": "dvc.yaml",
        stored / "parameters.yaml": "params.yaml",
        source: "data/source.csv",
        target: "data/target.csv",
    }.items():
        shutil.copy(original, folder / copy)


def test_a_project_of_the_last_release_runs_unchanged(tmp_path):
    source, target = write_task(tmp_path, nonlinear("number"))
    restore_project(tmp_path, "project_version_3", source, target)
    set_params(tmp_path, tasks__own__domains={"label": "y"})
    assert "--upgrade" not in shell("git init -q; dvc init -q; dvc repro", tmp_path)
    summary = json.loads((tmp_path / "metrics/summary.json").read_text())["own"]
    assert summary["adapted"] < summary["adapted_baselines"]["source_only"]
    assert load_model(tmp_path / "results/own/model.kcca").evidence["method"] == "adapted"
    set_params(tmp_path, tasks__own__model__level=0.5)
    shell("dvc repro score", tmp_path)
    shipped = json.loads((tmp_path / "metrics/tasks/own.json").read_text())["summary"]["shipped"]
    assert shipped["width"] < 0.7 * summary["shipped"]["width"]


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_project_gets_one_message_and_runs_once_it_is_upgraded(tmp_path, version):
    restore_project(tmp_path, f"project_version_{version}", SOURCE, TARGET)
    set_params(tmp_path, tasks__own__domains={"label": "team"})
    parameters = (tmp_path / "params.yaml").read_bytes()
    output = shell("git init -q; dvc init -q; dvc repro", tmp_path, fails=True)
    assert output.count("kccadaml init --upgrade .") == 1
    assert not stages_run(output)
    ran = stages_run(shell("kccadaml init --upgrade .; dvc repro", tmp_path))
    assert "plots/calibration" in (tmp_path / "dvc.yaml").read_text()
    assert (tmp_path / "params.yaml").read_bytes() == parameters
    assert {"teachers@own", "student@own", "export@own"} <= ran
    summary = json.loads((tmp_path / "metrics/summary.json").read_text())["own"]
    assert max(summary["kcca_daml"], summary["adapted"]) < 20


def test_inside_a_git_repository_a_project_is_a_part_of_it(tmp_path):
    write_task(tmp_path, nonlinear("number", n_source=80, n_target=80))
    (tmp_path / ".gitignore").write_text("/hidden/\n*.csv\ndata/\n")
    shell("git init -q; git add .gitignore; git commit -qm a", tmp_path)
    flags = "--source s.csv --target t.csv --label y"
    assert "git repository" in shell(f"kccadaml init team/p {flags} --test all.csv", tmp_path)
    project = tmp_path / "team/p"
    assert not (project / ".git").exists()
    assert "team/p/data/test.csv.dvc" in shell("git ls-files", tmp_path)
    (project / "data/labels/round.csv").touch()
    assert "round.csv" in shell("git status --porcelain -uall; rm data/labels/round.csv", project)
    assert shell("git rev-list --count HEAD", tmp_path) == "1\n"
    assert "failed" not in shell("git commit -qm p; dvc exp run -S a=1; dvc plots show", project)
    summary = json.loads((project / "metrics/summary.json").read_text())["own"]
    later = load_model(project / "results/own/model.kcca").evaluate(tmp_path / "all.csv")
    assert summary["test"]["value"] == pytest.approx(later["error"], abs=1e-3)
    (project / "data/test.csv").write_text(
        (tmp_path / "all.csv").read_text() + (tmp_path / "t.csv").read_text().partition("\n")[2]
    )
    assert stages_run(shell("dvc repro", project)) == {"score@own", "report"}
    with_training_rows = json.loads((project / "metrics/summary.json").read_text())["own"]["test"]
    assert with_training_rows["training_rows"] in (40, 41, 42)  # a new row may match by chance
    assert with_training_rows["value"] == pytest.approx(summary["test"]["value"], rel=0.1)
    assert "ignores hidden" in shell("kccadaml init hidden", tmp_path)
    assert (tmp_path / "hidden/.git").is_dir()


def test_a_failure_at_the_root_of_a_repository_keeps_the_repository(cli, tmp_path):
    shell("git init -q; touch .git/index.lock", tmp_path)
    assert "Cannot set up" in cli("init", tmp_path).err
    assert [path.name for path in tmp_path.iterdir()] == [".git"]


def test_a_test_file_is_checked_before_any_fit(cli, tmp_path):
    flags = ["init", tmp_path / "p", "--source", SOURCE, "--target", TARGET, "--label=team"]
    assert "would flatter" in cli(*flags, "--test", TARGET).err
    (tmp_path / "test.csv").write_text("message,team\nhello,billing\n")
    assert "The test file needs it" in cli(*flags, "--test", tmp_path / "test.csv").err
