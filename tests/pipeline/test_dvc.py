"""Real DVC on small tasks."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from kccadaml.runtime.archive import load
from tests.helpers import ROOT, environment, shell
from tests.pipeline.project import make_project, set_params, stages_run

KERNEL = ("gram", "source", "kcca", "grid", "baselines")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = make_project(tmp_path_factory.mktemp("finished"))
    shell(f"git init -qb main; dvc init -q; cp '{ROOT}/.dvcignore' .", folder)
    shell(f"cp '{ROOT}/.dvc/config' .dvc", folder)
    shell("dvc repro; git add -A; git commit -qm run", folder, KCCADAML_CACHE=str(folder / "cache"))
    return folder


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "project")


def of(task, *stages):
    return {f"{stage}@{task}" for stage in stages}


def test_a_run_leaves_metrics_models_and_plots_and_downloads_nothing_unused(project):
    summary = json.loads((project / "metrics/summary.json").read_text())
    assert [task["measured_on"] for task in summary.values()] == ["hidden labels", "validation"]
    for name, task in summary.items():
        assert task["oracle"] <= task["kcca_daml"] < task["source_only"]
        assert task["adapted"] < task["adapted_baselines"]["source_only"]
        assert {"target_only", "pooled", "a", "lambda"} <= set(task)
        assert {"kcca_daml", "oracle"} <= set(task["spread"])
        assert task["shipped"]["value"] == pytest.approx(task["adapted"], abs=2e-3)
        files = {path.name for path in (project / "results" / name).iterdir()}
        assert files == {"model.kcca", "predictions.csv", "report.html"}
    assert "Measured by validation" in (project / "metrics/report.md").read_text()
    assert not (project / "cache").exists()
    assert "failed" not in shell("dvc plots show", project)
    plots = (project / "dvc_plots/index.html").read_text()
    for name in ("lambda", "learning_curve", "calibration", "precision_recall"):
        assert f"metrics_plots_{name}_blobs_csv" in plots


def test_a_second_run_does_nothing(project):
    assert not stages_run(shell("dvc repro", project))
    assert not shell("git status --short", project)


def test_setting_a_runs_nothing_upstream_of_the_grid(project):
    ran = stages_run(shell("dvc exp run -S a=1.1", project))
    later = ("grid", "export", "score")
    assert ran == of("blobs", *later) | of("tickets", *later) | {"report"}
    assert json.loads((project / "metrics/summary.json").read_text())["blobs"]["a"] == 1.1


def test_one_tasks_parameter_reruns_that_task_and_shows_in_a_diff_of_branches(project):
    shell("git checkout -qb linear", project)
    set_params(project, tasks__blobs__model__kernel="linear")
    assert stages_run(shell("dvc repro", project)) == of("blobs", *KERNEL, "export", "score") | {
        "report"
    }
    diff = json.loads(shell("git commit -qam linear; dvc metrics diff main linear --json", project))
    assert list(diff) == ["metrics/headline/blobs.json"]
    assert diff["metrics/headline/blobs.json"]["kcca_daml"]["diff"] != 0


def test_a_cost_reruns_no_fit_and_moves_only_the_shipped_models_metrics(project):
    set_params(project, tasks__blobs__model__cost={"1": 300})
    assert stages_run(shell("dvc repro", project)) == {"export@blobs", "score@blobs", "report"}
    changed = json.loads(shell("dvc metrics diff --json --targets metrics/summary.json", project))[
        "metrics/summary.json"
    ]
    assert changed["blobs.shipped.error"]["diff"] > 0
    assert all(key.startswith("blobs.shipped.") for key in changed)


def test_upgrading_a_reader_reruns_the_stages_that_read_files(project, tmp_path):
    (tmp_path / "python_calamine-99.dist-info").mkdir()
    metadata = "Name: python-calamine\nVersion: 99\n"
    (tmp_path / "python_calamine-99.dist-info/METADATA").write_text(metadata)
    ran = stages_run(shell("dvc repro", project, PYTHONPATH=str(tmp_path)))
    assert ran == of("blobs", "encode", "domains") | of("tickets", "encode", "domains")


def test_labelling_more_rows_reruns_only_what_labels_affect(project):
    path = project / "this_year.csv"
    path.write_text(path.read_text().replace(",\n", ",billing\n", 10))
    ran = stages_run(shell("dvc repro", project))
    assert ran == of("tickets", "encode", "domains", *KERNEL[2:], "student", "export", "score") | {
        "report"
    }


def test_editing_a_module_reruns_the_stages_that_import_it(project):
    with (project / "kccadaml/paper/textbook.py").open("a") as file:
        file.write("# edited\n")
    ran = stages_run(shell("dvc repro", project))
    assert ran == of("blobs", "baselines", "score") | of("tickets", "baselines", "score")


def test_the_order_study_is_optional(project):
    set_params(project, order_study=["blobs"])
    assert stages_run(shell("dvc repro", project)) == {"study@blobs"}
    study = json.loads((project / "metrics/study/blobs.json").read_text())
    assert study["shuffled"]["fallback_cell"] > 30 > 10 > study["sorted"]["fallback_cell"]


def test_a_bad_override_gets_one_message(project):
    output = shell("dvc exp run -S a=abc", project, fails=True)
    assert output.count("Error: params.yaml: a cannot be 'abc'") == 1


def test_a_killed_run_resumes_to_the_same_bytes(project):
    shell("rm -r data/work/blobs/{kcca,grid}.npz .dvc/cache", project)
    options = {"cwd": project, "env": environment(), "text": True, "start_new_session": True}
    command = "dvc repro grid@blobs"
    with subprocess.Popen(command.split(), stdout=subprocess.PIPE, **options) as run:
        next(line for line in run.stdout if "stages.grid" in line)
        os.killpg(run.pid, signal.SIGKILL)
    resumed = {stage.split("@")[0] for stage in stages_run(shell(command, project))}
    assert "grid" in resumed
    assert "kcca" not in resumed
    assert not shell("git status --short", project)


def test_swapping_source_and_target_reruns_the_task(project):
    set_params(project, tasks__blobs__source="new.csv", tasks__blobs__target="old.csv")
    assert "domains@blobs" in stages_run(shell("dvc repro domains@blobs", project))
    assert load(project / "data/work/blobs/rows/problem.npz").layout.n_target == 90
