"""Numbers, several sources, and what a user does with a saved model."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from kccadaml import load_model
from kccadaml.cli.main import main
from kccadaml.model import evaluation, model
from tests.helpers import nonlinear, shell, write_task

FIT = ["fit", "s.csv", "t.csv", "--label", "y", "--model"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    found = {kind: tmp_path_factory.mktemp(kind) for kind in ("classes", "number")}
    for kind, folder in found.items():
        files = write_task(folder, nonlinear(kind))
        outputs = [f"--model={folder / 'm'}", f"--report={folder / 'page'}"]
        main(["fit", *map(str, files), "--label", "y", *outputs])
    return found


@pytest.fixture
def classes(folders, monkeypatch):
    monkeypatch.chdir(folders["classes"])


def test_a_number_is_predicted_with_an_interval_and_evaluated(cli, folders, monkeypatch):
    monkeypatch.chdir(folders["number"])
    cli("predict", "m", "all.csv", "--output", "p.parquet")
    found, truth = pd.read_parquet("p.parquet"), pd.read_csv("all.csv")["y"]
    assert list(found.columns) == ["row", "prediction", "low", "high"]
    result = json.loads(cli("evaluate", "m", "all.csv", "--json").out)
    assert result["error"] == pytest.approx(np.sqrt(np.mean((found["prediction"] - truth) ** 2)))
    assert result["coverage"] == pytest.approx(
        100 * truth.between(found["low"], found["high"]).mean()
    )
    assert result["error"] < 1
    assert "Predicted against true" in (folders["number"] / "page").read_text()
    assert "That is as expected" in cli("evaluate", "m", "all.csv").out


def test_evaluating_in_blocks_gives_the_whole_files_figures(cli, classes, monkeypatch):
    rows, saved = pd.read_csv("all.csv"), load_model("m")
    monkeypatch.setattr(model.Model, "block_rows", 37)
    result = json.loads(cli("evaluate", "m", "all.csv", "--json").out)
    assert result["error"] == pytest.approx(100 * np.mean(saved.predict(rows) != rows["y"]))
    auc = roc_auc_score(rows["y"], saved.predict_proba(rows)[:, 1])
    assert result["metrics"]["auc"]["value"] == pytest.approx(auc)
    rows.assign(y=rows["y"].to_numpy()[::-1]).to_csv("shuffled.csv", index=False)
    assert evaluation.WORSE in cli("evaluate", "m", "shuffled.csv").out
    rows.assign(y="").to_csv("blank.csv", index=False)
    assert "A guess at the error on 260 rows" in cli("evaluate", "m", "blank.csv").out


def test_another_unit_is_noted_and_ordinary_rows_are_not(cli, classes):
    assert not cli("predict", "m", "all.csv").err
    pd.read_csv("all.csv").eval("b = 100 * b").to_csv("cents.csv", index=False)
    assert "column 'b'" in cli("predict", "m", "cents.csv").err


def test_one_file_with_a_domain_column_is_several_files(cli, classes):
    source, target = pd.read_csv("s.csv"), pd.read_csv("t.csv")
    sites = {"a": source[:200], "b": source[200:], "new": target}
    for name, rows in sites.items():
        rows.to_csv(f"{name}.csv", index=False)
    pd.concat([rows.assign(site=name) for name, rows in sites.items()]).to_csv(
        "one.csv", index=False
    )
    apart = cli(
        "fit",
        "a.csv",
        "b.csv",
        "new.csv",
        "--label",
        "y",
        "--model",
        "apart",
        "--metric=auc",
        "--verbose",
    )
    assert "Trust in each source" in apart.out
    assert "Expected AUC" in apart.out
    cli("fit", "one.csv", "--domain", "site", "--label", "y", "--model", "together")
    assert_allclose(
        *(load_model(path).predict_proba("t.csv") for path in ("apart", "together")), atol=1e-3
    )


def test_the_model_remembers_how_its_files_were_read(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{1 + n % 2 * 3}.{100 + 7 * n}\t{n % 2}\n" for n in range(40))
    (tmp_path / "t.tsv").write_text(rows)
    cli("fit", "t.tsv", "t.tsv", "--label", "2", "--no-header", "--decimal", ",", "--model", "m")
    assert list(load_model("m").predict("t.tsv")) == ["0", "1"] * 20


def test_a_folder_of_parts_is_predicted_part_by_part(cli, classes, tmp_path, monkeypatch):
    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS", raising=False)
    pd.read_csv("all.csv").to_parquet(tmp_path / "rows", partition_cols=["shop"], index=False)
    assert cli("predict", "m", tmp_path / "rows", "--output", tmp_path / "out").code == 0
    cli("predict", "m", tmp_path / "rows", "--output", tmp_path / "out.csv")
    assert len(os.listdir(tmp_path / "out")) == 3  # noqa: PTH208
    parts, whole = pd.read_parquet(tmp_path / "out"), pd.read_csv(tmp_path / "out.csv")
    assert list(parts["row"].astype(int)) == list(whole["row"])
    assert_allclose(parts["p_yes"], whole["p_yes"], atol=1e-6)


def test_a_full_disk_replaces_no_output_and_a_short_write_is_an_error(folders, tmp_path):
    write_task(tmp_path, nonlinear(n_source=30, n_target=30, labelled=12))
    outputs = "--model m --report page --method kcca_daml"
    shell(f"kccadaml fit s.csv t.csv --label y {outputs}", tmp_path)
    limit = (tmp_path / "m").stat().st_size // 1024 + 2
    assert limit * 1024 < (tmp_path / "page").stat().st_size
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    command = f"ulimit -f {limit}; kccadaml fit s.csv t.csv --label y --seed 1 {outputs}"
    assert "Cannot write page" in shell(command, tmp_path, fails=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    command = f"ulimit -f 1; kccadaml predict m {folders['classes']}/t.csv > out"
    for unbuffered in ("", "1"):
        assert "cut short" in shell(command, tmp_path, fails=True, PYTHONUNBUFFERED=unbuffered)
