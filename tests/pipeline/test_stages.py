import json
import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from benchmarks.common.cluster import Cluster
from kccadaml import AdaptiveClassifier, InputError, load_model
from kccadaml.pipeline import label_files
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.label_files import load_splits
from kccadaml.pipeline.params import read_params
from kccadaml.pipeline.parquet import read_parquet, write_parquet
from kccadaml.pipeline.raw_params import read_yaml
from kccadaml.runtime import archive
from kccadaml.runtime.fingerprint import NUMERICAL_LIBRARIES
from tests.helpers import (
    blobs,
    drifting,
    nonlinear,
    parse_csv,
    shell,
    visits,
    write_csv,
    write_task,
)
from tests.pipeline.project import FITTING, make_project, run_stages, set_params

WORK, FILES = Path("data/work/blobs"), TaskFiles("blobs")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(make_project(tmp_path))
    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS", raising=False)
    return tmp_path


def fitted_bytes():
    files = [*WORK.rglob("*.*"), *Path("results").rglob("*.*")]
    return {path: path.read_bytes() for path in files}


def score():
    run_stages("blobs", "score")
    return json.loads(Path("metrics/tasks/blobs.json").read_text())


def positions_in_problem():
    return archive.load(FILES.description)[-1]


def labelled_in_file(split):
    positions = positions_in_problem()
    return np.isin(positions, split.labels.rows)


def test_dvc_yaml_names_every_task_file_that_a_stage_uses(project, few_trees):
    set_params(project, order_study=["blobs"])
    stages, opened = read_yaml(Path("dvc.yaml"))["stages"], []

    def recording(function):
        return lambda path, *rest: opened.append(path) or function(path, *rest)

    for stage in ("domains", *FITTING, "score", "study"):
        opened.clear()
        with pytest.MonkeyPatch.context() as patch:
            for module, names in {
                archive: ("load", "save"),
                label_files: ("read_parquet", "write_parquet"),
            }.items():
                for name in names:
                    patch.setattr(module, name, recording(getattr(module, name)))
            run_stages("blobs", stage)
        named = [*stages[stage]["do"]["deps"], *stages[stage]["do"].get("outs", [])]
        named = [re.sub(r"\$\{\w+\}", "blobs", name) for name in named if isinstance(name, str)]
        assert len(opened) >= 2, stage
        assert [path for path in opened if not any(map(path.is_relative_to, named))] == [], stage


NEW_LEARNER = """
from dataclasses import dataclass
from functools import partial

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.members.steps import Member, cross_fit


@dataclass(frozen=True)
class Shares:
    of_classes: Array

    def predict(self, X):
        return np.repeat(self.of_classes, X.shape[0], axis=1)


def learn(response, labels, is_final):
    return Shares(response.ideal_predictions(labels.y).mean(axis=1, keepdims=True))


def candidates(fit):
    return cross_fit(fit, partial(learn, fit.problem.layout.response))


MEMBER = Member("shares", candidates, title="Class shares", prior=lambda *_: 5.0, stage="student")
"""


def test_a_new_learner_takes_its_own_file_one_line_and_its_stored_form(project):
    Path("kccadaml/members/shares.py").write_text(NEW_LEARNER)
    for name, (before, line) in {
        "members/registry.py": ("MEMBERS = [", "shares.MEMBER,"),
        "storage/parts.py": ("PARTS = {", '"shares": Part(shares.Shares),'),
    }.items():
        path, imports = Path("kccadaml", name), "from kccadaml.members import shares\n"
        path.write_text(path.read_text().replace(before, imports + before + line))
    commands = [f"python -m stages.{stage} tickets" for stage in ("domains", *FITTING)]
    commands += [
        "kccadaml fit last_year.csv this_year.csv --label team --model m --report page",
        "kccadaml predict m this_year.csv --output p.csv",
    ]
    shell(" && ".join(commands), project, PYTHONPATH=str(project))
    for page in ("page", "results/tickets/report.html"):
        assert "Class shares" in Path(page).read_text()
    from_stages, from_file = map(pd.read_csv, ("results/tickets/predictions.csv", "p.csv"))
    pd.testing.assert_frame_equal(from_stages, from_file, atol=1e-3)


def test_scrambling_the_sealed_labels_changes_the_score_and_nothing_else(project, few_trees):
    run_stages("blobs", "domains", *FITTING)
    before, honest, sealed = fitted_bytes(), score(), Path("data/sealed/blobs.parquet")
    write_parquet(
        sealed, {"label": np.random.default_rng(0).permutation(read_parquet(sealed)[0]["label"])}
    )
    run_stages("blobs", *FITTING)
    assert fitted_bytes() == before
    assert score()["summary"]["kcca_daml"] > 50 > 10 > honest["summary"]["kcca_daml"]


def test_labels_that_no_split_draws_reach_nothing_even_from_the_users_file(project, few_trees):
    run_stages("blobs", "domains", *FITTING)
    before, (header, *rows) = fitted_bytes(), parse_csv(Path("new.csv").read_text())
    drawn = np.any([labelled_in_file(split) for split in load_splits(FILES.splits)], axis=0)
    changed = [row if kept else [*row[:-1], "-5"] for row, kept in zip(rows, drawn, strict=True)]
    write_csv(Path("new.csv"), [header, *changed])
    run_stages("blobs", "domains", *FITTING)
    assert fitted_bytes() == before
    assert score()["summary"]["kcca_daml"] > 80


@pytest.mark.parametrize(("labelled", "n_landmarks"), [(15, "auto"), (15, 50), (0, "auto")])
def test_the_pipeline_on_dask_agrees_with_the_serial_estimator(
    project, few_trees, labelled, n_landmarks
):
    set_params(
        project,
        tasks__blobs__model={"n_landmarks": n_landmarks},
        tasks__blobs__domains__labelled=labelled,
    )
    run_stages("blobs", "domains", *FITTING)
    task, known = blobs(3, shift=4, width=12), labelled_in_file(load_splits(FILES.splits)[0])
    y = np.where(np.r_[np.ones(90, bool), known], task.truth, -1)
    estimator = AdaptiveClassifier(n_landmarks=n_landmarks).fit(task.X, y, task.domain)
    model, X = load_model("results/blobs/model.kcca"), task.X[90:]
    assert model.best_params == estimator.best_params_
    assert_allclose(model.predict_proba("new.csv"), estimator.predict_proba(X), atol=1e-3)
    written = [row[1] for row in parse_csv(Path("results/blobs/predictions.csv").read_text())[1:]]
    assert written == [str(label) for label in estimator.predict(X)]
    error = 100 * (1 - estimator.score(X[~known], task.truth[90:][~known]))
    assert score()["splits"][0]["error"]["adapted"] == pytest.approx(error, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": "abc"}, "a cannot be 'abc'"),
        ({"lambda": [1, -1]}, "lambda cannot be -1"),
        ({"lamda": 1}, "Unknown key 'lamda'"),
        ({"repeats": 0}, "repeats cannot be 0"),
        ({"tasks": {}}, "tasks cannot be {}"),
        ({"tasks": {"a b": {}}}, "Name a task with"),
        ({"tasks__blobs__label": "y"}, "tasks.blobs: Unknown key 'label'"),
        ({"tasks__blobs__model__kernel": "x"}, "tasks.blobs: kernel cannot be 'x'"),
        ({"tasks__blobs__domains__labelled": 500}, "labelled is 500, but the target has 120"),
        ({"datasets__mnist": {"origin": "x"}}, "datasets.mnist: origin cannot be"),
        ({"order_study": ["tickets"]}, "tickets hides no labels"),
    ],
)
def test_bad_parameters_stop_the_first_stage(project, change, message):
    set_params(project, **change)
    with pytest.raises(InputError, match=message):
        run_stages("blobs", "domains")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gram other", "Unknown task 'other'. Use one of: blobs, tickets"),
        ("grid other", "is missing. Check the task's name"),
        ("download other", "Unknown data set"),
        ("download", "the name of one dataset"),
        ("report blobs", "runs once"),
        ("domains tickets", "Check domains.label"),
    ],
)
def test_a_stage_run_by_hand_explains_mistakes(project, arguments, message):
    set_params(project, tasks__tickets__domains__label="absent")
    assert message in shell(f"kccadaml stage {arguments}", project, fails=True)


def test_numbers_as_dvc_writes_them(project):
    path = project / "params.yaml"
    path.write_text(path.read_text().replace("[0.0625,", "[1e-07,"))
    assert read_params().grid.lam[0] == 1e-7


def test_the_first_released_params_file_still_opens():
    """That file stands for users' stored parameters. Never change it."""
    params = read_params(Path(__file__).with_name("params_version_1.yaml"))
    assert (len(params.grid), params.repeats, params.order_study) == (165, 5, ["mnist"])
    assert [task.domains.labelled for task in params.tasks.values()] == [150, 100, 30, 20]
    assert params.tasks["own"].model.n_landmarks == 500


def test_a_number_from_several_sources_with_a_chosen_method(project):
    task, folder = nonlinear("number", labelled=300), project / "own"
    folder.mkdir()
    write_task(folder, task)
    task.X.assign(y=-task.truth)[:200].to_csv(folder / "wrong.csv", index=False)
    domains = {"label": "y", "labelled": 40, "source_files": ["s.csv", "wrong.csv"]}
    given = {"source": "own", "target": "own/t.csv", "domains": domains}
    set_params(project, repeats=1, tasks__blobs={**given, "model": {"method": "target_only"}})
    run_stages("blobs", "domains", *FITTING)
    summary, evidence = score()["summary"], load_model("results/blobs/model.kcca").evidence
    assert summary["adapted"] < 1 < summary["adapted_baselines"]["target_only"]
    assert evidence["method"] == "target_only"
    assert evidence["trust"]["own/s.csv"] > 0.6 > evidence["trust"]["own/wrong.csv"]


def test_real_workers_give_the_local_runs_results_and_serve_joblib(project, monkeypatch):
    run_stages("blobs", "domains", *FITTING)
    expected = Path("results/blobs/predictions.csv").read_bytes(), score()
    with Cluster() as cluster:
        cluster.add_workers(2)
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", cluster.address)
        run_stages("blobs", *FITTING)
        task, before = blobs(), cluster.tasks_done()
        assert all(before.values())
        with cluster.client.as_current(), joblib.parallel_config(backend="dask"):
            on_dask = AdaptiveClassifier(n_jobs=-1).fit(task.X, task.y, task.domain)
        assert cluster.tasks_done() != before
    serial = AdaptiveClassifier().fit(task.X, task.y, task.domain)
    assert_allclose(on_dask.predict_proba(task.X), serial.predict_proba(task.X), atol=1e-3)
    assert (Path("results/blobs/predictions.csv").read_bytes(), score()) == expected


def test_every_stage_depends_on_the_libraries_versions(project):
    shell("python -m stages.code", project)
    listed = Path("data/code/grid.txt").read_text()
    assert f"numpy {np.__version__}" in listed
    assert all(name in listed for name in NUMERICAL_LIBRARIES)


def test_a_task_with_no_encoder_is_encoded_without_importing_numpy(project):
    imports = shell("python -X importtime -m stages.encode blobs", project)
    assert "ruamel" in imports
    assert "numpy" not in imports
    assert json.loads((WORK / "encoders.json").read_text()) == {}


def fit_task(project, task, domains, model=None):
    """In place of `blobs`. With `labelled`, every target row has its label."""
    task.y = task.truth if "labelled" in domains else task.y
    write_task(project, task)
    files = {"source": "s.csv", "target": "t.csv"}
    set_params(
        project, tasks__blobs={**files, "domains": {"label": "y", **domains}, "model": model or {}}
    )
    run_stages("blobs", "domains", *FITTING)
    return load_model("results/blobs/model.kcca")


def test_entities_and_a_level_give_the_command_lines_model(project, few_trees, cli):
    model = fit_task(project, visits(), {"group": "patient"}, {"level": 0.8})
    cli("fit", "s.csv", "t.csv", "--label=y", "--group=patient", "--level=0.8", "--model=m")
    assert_allclose(
        model.predict_interval("t.csv"), load_model("m").predict_interval("t.csv"), atol=0.01
    )
    assert model.evidence["sampling"]["entities"] == 10
    assert "of 10 entities" in Path("results/blobs/report.html").read_text()


def test_a_withheld_figure_is_in_no_metric(project, few_trees):
    task = nonlinear("number", labelled=300)
    task.y[(task.domain < 0) & (task.X["a"] < 1.2)] = np.nan
    fit_task(project, task, {})
    summary = score()["summary"]
    assert {summary[key] for key in ("adapted", "kcca_daml", "oracle", "expected")} == {None}
    assert summary["shipped"]["value"] is None
    assert "No expected error is given" in Path("results/blobs/report.html").read_text()


def test_the_column_that_validation_follows_reaches_the_log_and_the_page(
    project, few_trees, capsys
):
    fit_task(project, visits(), {})
    assert "share their values of 'patient'" in capsys.readouterr().err
    assert "validated on new values" in Path("results/blobs/report.html").read_text()


def test_hidden_labels_are_of_new_entities(project, few_trees):
    fit_task(project, visits(), {"group": "patient", "labelled": 48})
    for split in load_splits(FILES.splits):
        assert labelled_in_file(split).reshape(-1, 5).sum(axis=1).tolist().count(5) == 10
        assert len(split.labels) == 50
    assert score()["summary"]["adapted"] > 3


def test_hidden_labels_are_of_later_rows(project, few_trees):
    fit_task(project, drifting(), {"time": "day", "labelled": 30})
    sealed = np.array(read_parquet(Path("data/sealed/blobs.parquet"))[0]["label"], float)
    assert np.flatnonzero(~np.isnan(sealed[positions_in_problem()])).min() == 100
    assert all(not labelled_in_file(split)[100:].any() for split in load_splits(FILES.splits))


def test_a_task_may_export_its_model(project, few_trees):
    pytest.importorskip("onnx")
    fit_task(project, nonlinear(), {}, {"onnx": True}).export("again.onnx")
    assert Path("results/blobs/model.onnx").read_bytes() == Path("again.onnx").read_bytes()


def test_the_positive_class_is_a_parameter(project, few_trees):
    model = fit_task(project, nonlinear(), {}, {"positive": "no", "threshold": 0.2})
    assert ((model.predict("t.csv") == "no") == (model.predict_proba("t.csv")[:, 0] >= 0.2)).all()


@pytest.mark.parametrize("domains", [{}, {"labelled": 40}])
def test_the_summary_describes_the_shipped_decisions(project, few_trees, domains):
    set_params(project, repeats=1)
    options = {"method": "pooled", "metric": "auc", "recall": 0.9, "positive": "no", "explain": 2}
    task = nonlinear()
    model = fit_task(project, task, domains, options)
    shipped, written = score()["summary"]["shipped"], pd.read_csv("results/blobs/predictions.csv")
    assert [shipped[key] for key in ("method", "metric")] == ["pooled", "auc"]
    assert shipped["verdict"] == model.evidence["verdict"]
    assert f"<h1>{shipped['headline']}</h1>" in Path("results/blobs/report.html").read_text()
    assert shipped["flagged"] == pytest.approx(
        100 * np.mean(written["prediction"] == "no"),
        abs=0.7,  # from blurred probabilities
    )
    assert list(written.columns[-2:]) == ["effect_2", "other"]
    expected = (
        model.evidence["pooled"]["metrics"]["auc"]["value"],
        model.evidence["pooled"]["error"],
    )
    if domains:
        hidden = ~labelled_in_file(load_splits(FILES.splits)[0])
        truth, written = task.truth[task.domain < 0][hidden], written[hidden]
        error = 100 * np.mean(written["prediction"] != truth)
        expected = roc_auc_score(truth == "no", written["p_no"]), error
    assert (shipped["value"], shipped["error"]) == pytest.approx(expected, abs=1e-3)
