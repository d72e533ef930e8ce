"""A real `dask scheduler` and `dask worker` processes on loopback, far from the project's data."""

import shutil
import socket
import threading
import time
from pathlib import Path

import joblib
import psutil
import pytest

from benchmarks.common.cluster import Cluster
from kccadaml import InputError, KCCADAMLClassifier
from kccadaml.pipeline import cluster as runners
from tests.helpers import ROOT, blobs, shell
from tests.pipeline.project import make_project, run_stages, set_params

OUTPUTS = [Path("data/work/blobs", name) for name in ("gram/design.npy", "kcca.npz", "grid.npz")]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(make_project(tmp_path / "project"))
    monkeypatch.delenv(runners.ADDRESS, raising=False)
    monkeypatch.setattr(runners, "PATIENCE_SECONDS", 2)
    run_stages("blobs", "domains", "gram", "source", "kcca", "grid")
    return Path.cwd()


@pytest.fixture
def cluster(project, monkeypatch):
    with Cluster() as started:
        monkeypatch.setenv(runners.ADDRESS, started.address)
        yield started


def outputs():
    return [path.read_bytes() for path in OUTPUTS]


def when_busy(cluster, action):
    """Act once some blocks of the grid are done and others are not. Returns the thread."""

    def states(dask_scheduler):
        return {task.state for key, task in dask_scheduler.tasks.items() if "block" in str(key)}

    def watch():
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            if {"memory", "processing"} <= cluster.client.run_on_scheduler(states):
                return action()
        return None

    thread = threading.Thread(target=watch)
    thread.start()
    return thread


def test_two_workers_give_the_embedded_runs_bytes_and_serve_joblib(cluster):
    expected = outputs()
    cluster.add_workers(2)
    for path in OUTPUTS:
        path.unlink()
    run_stages("blobs", "gram", "kcca", "grid")
    assert outputs() == expected
    task, before = blobs(), cluster.tasks_done()
    assert all(before.values())
    with cluster.client.as_current(), joblib.parallel_config(backend="dask"):
        on_dask = KCCADAMLClassifier(n_jobs=-1).fit(task.X, task.y, task.domain)
    serial = KCCADAMLClassifier().fit(task.X, task.y, task.domain)
    assert on_dask.predict_proba(task.X) == pytest.approx(serial.predict_proba(task.X), abs=1e-3)
    assert cluster.tasks_done() != before


def test_killing_a_worker_in_mid_grid_changes_nothing(project, monkeypatch):
    set_params(project, repeats=10)
    run_stages("blobs", "domains", "kcca", "grid")
    expected = outputs()
    with Cluster() as cluster:
        monkeypatch.setenv(runners.ADDRESS, cluster.address)
        cluster.add_workers(2)
        killer = when_busy(cluster, cluster.workers[0].kill)
        run_stages("blobs", "grid")
        killer.join()
        assert len(cluster.client.nthreads()) == 1
    assert outputs() == expected


@pytest.mark.parametrize(
    ("victim", "message"), [("scheduler", "Lost the"), ("worker", "no workers")]
)
def test_losing_the_cluster_in_mid_grid_is_explained(cluster, victim, message):
    cluster.add_workers(1)
    expected, process = (
        outputs(),
        cluster.scheduler if victim == "scheduler" else cluster.workers[0],
    )
    set_params(Path.cwd(), a=[n / 100 for n in range(50, 150)])
    killer = when_busy(cluster, process.kill)
    with pytest.raises(InputError, match=f"{message}.*Finished stages are kept"):
        run_stages("blobs", "grid")
    killer.join()
    assert outputs() == expected


def test_no_workers_or_another_version_is_explained(cluster, tmp_path):
    with pytest.raises(InputError, match="has no workers"):
        run_stages("blobs", "grid")
    other = shutil.copytree(ROOT / "kccadaml", tmp_path / "other/kccadaml")
    with (other / "numerics/grid.py").open("a") as file:
        file.write("# another build\n")
    cluster.add_workers(1, PYTHONPATH=str(other.parent))
    with pytest.raises(InputError, match="another version of kccadaml"):
        run_stages("blobs", "grid")


def test_an_unreachable_scheduler_gets_one_message(project):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = {runners.ADDRESS: f"tcp://127.0.0.1:{reserved.getsockname()[1]}"}
        output = shell("python -m stages.grid blobs", project, fails=True, **address)
    assert output.startswith("Error: No Dask scheduler answers")
    assert output.count("\n") == 1


def test_the_embedded_cluster_listens_on_loopback_only(monkeypatch):
    monkeypatch.delenv(runners.ADDRESS, raising=False)
    with runners.dask_runner("test") as run:
        assert run(pow, [2], [3, 4]) == [8, 16]
        connections = psutil.Process().net_connections()
    assert {c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
