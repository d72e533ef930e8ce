"""An output replaces only an earlier output, and keeps its permissions. Ctrl-C ends a fit."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from kccadaml import InputError, KCCADAMLClassifier
from tests.helpers import ROOT, SOURCE, TARGET, blobs, environment

FIT = ["fit", SOURCE, TARGET, "--label=team", "--method=kcca_daml", "--a=1", "--lambda=1"]
OUTPUTS = ("model.kcca", "predictions.csv", "report.html")


@pytest.fixture(autouse=True)
def folder(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fitted, tmp_path / "work"))
    shutil.copy(SOURCE, "labels.csv")
    pd.read_csv(SOURCE).to_parquet("labels.parquet")
    pd.read_csv("predictions.csv").assign(truth="billing").to_csv("checked.csv", index=False)
    Path("page.html").write_text("<!doctype html><title>Notes</title>")


@pytest.mark.parametrize(
    "name", ["labels.csv", "labels.parquet", "checked.csv", "page.html", *OUTPUTS]
)
@pytest.mark.parametrize(
    ("command", "own"),
    [
        ([*FIT, "--model"], "model.kcca"),
        ([*FIT, "--model=new", "--predictions"], "predictions.csv"),
        ([*FIT, "--model=new", "--report"], "report.html"),
        (["predict", "model.kcca", TARGET, "--output"], "predictions.csv"),
        (["suggest", "model.kcca", TARGET, "--output"], None),
    ],
)
def test_only_an_earlier_output_of_the_same_kind_is_replaced(cli, command, own, name):
    Path(name).chmod(0o640)
    before, content = Path(name).stat(), Path(name).read_bytes()
    done, after = cli(*command, name), Path(name).stat()
    assert (done.code, after.st_ino != before.st_ino) == ((0, True) if name == own else (1, False))
    assert after.st_mode == before.st_mode
    assert name == own or (Path(name).read_bytes() == content and name in done.err)


def test_reasons_an_empty_file_and_a_model_of_the_first_release_are_replaced(cli):
    Path("out.parquet").touch()
    for flags in (["--explain"], []):
        assert cli("predict", "model.kcca", TARGET, *flags, "--output=out.parquet").code == 0
    pd.read_parquet("out.parquet").assign(truth="billing").to_parquet("out.parquet")
    assert cli("predict", "model.kcca", TARGET, "--output=out.parquet").code == 1
    shutil.copy(ROOT / "tests/model/version_1/dense.kcca", "first")
    assert cli(*FIT, "--model=first").code == 0


def test_an_estimator_saves_over_no_table():
    task = blobs()
    with pytest.raises(InputError, match="not an earlier model"):
        KCCADAMLClassifier().fit(task.X, task.y, task.domain).save("labels.csv")


@pytest.mark.parametrize("flag", ["--label", "--group", "--old-model"])
def test_a_second_value_of_a_flag_is_refused(cli, flag):
    done = cli(
        "fit", SOURCE, TARGET, "--model=new", f"{flag}=amount", f"{flag}=team", "--label=team"
    )
    assert done.code == 2
    assert f"{flag} is given as amount and as team" in done.err


NESTED_WORK = """
import sys, time
from functools import partial
from kccadaml.runtime.console import user_messages
from kccadaml.runtime.runner import local_runner
def step():
    print(flush=True)
    time.sleep(0.05)
with user_messages(str), local_runner(int(sys.argv[1]), progress=True) as run:
    run([lambda: [run([step] * 4) for _ in range(9999)]] * 2)
"""


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_ends_tasks_that_hand_out_tasks(jobs):
    with subprocess.Popen(
        [sys.executable, "-c", NESTED_WORK, jobs],
        env=environment(),
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            # While the main thread starts a worker, Python may hold a signal until a task ends.
            process.stdout.read(24)
            os.kill(process.pid, signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
