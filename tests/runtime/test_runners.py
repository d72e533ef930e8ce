"""Dask's local scheduler, and clusters of real `dask scheduler` and `dask worker` processes."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextvars import copy_context
from functools import partial
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import LocalCluster
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.common.cluster import Cluster
from kccadaml.core.errors import OPTION_SPELLING, InputError, option
from kccadaml.runtime import cluster as runners
from kccadaml.runtime.fingerprint import PACKAGE, library_versions
from kccadaml.runtime.runner import ADDRESS, local_runner
from kccadaml.runtime.scheduler import dask_runner

SCRIPT = """
import sys, time
from kccadaml.runtime.console import user_messages
from functools import partial
from kccadaml.runtime import cluster
from kccadaml.runtime import scheduler
with user_messages(str), scheduler.dask_runner() as run:
    {}
"""
IMPATIENT = "cluster.SILENCE_SECONDS = cluster.CONNECT_SECONDS = 2"


@pytest.fixture(autouse=True)
def local_and_impatient(monkeypatch):
    monkeypatch.delenv(ADDRESS, raising=False)
    monkeypatch.setattr(runners, "NO_WORKER_SECONDS", 1)


@pytest.fixture(scope="module")
def two_workers():
    with Cluster() as started:
        started.add_workers(2, memory_limit="1GB")
        yield started


@pytest.fixture(params=["local", "remote"])
def run(request, monkeypatch):
    if request.param == "remote":
        monkeypatch.setenv(ADDRESS, request.getfixturevalue("two_workers").address)
    with dask_runner() as runner:
        yield runner


@pytest.fixture
def cluster(monkeypatch):
    with Cluster() as started:
        monkeypatch.setenv(ADDRESS, started.address)
        yield started


def calls(function, shared, items):
    return [partial(function, *shared, item) for item in items]


def script(body):
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT.format(body)],
        cwd=PACKAGE.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def ahead_on_path(folder):
    return {"PYTHONPATH": f"{folder}{os.pathsep}{PACKAGE.parent}"}


def killing(process):
    """A task that doubles its item, and kills this process when it comes to the fourth."""
    pid = process.pid

    def double(factor, item):
        if item == 3:
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.1)
        return factor * item

    return double


def test_results_come_in_order_and_items_arrive_untouched(run):
    matrix = np.random.default_rng(0).normal(size=(4, 4))
    products = run(calls(np.dot, [matrix], list(matrix)))
    assert np.array(products) == pytest.approx(matrix @ matrix.T)
    # Dask would take the last of these for a call.
    items = [(Path("a"), Path("b")), (Path("a"), Path("b")), None, [1], (len, "abc")]
    assert run(calls(lambda first, item: (first, item), [(len, "x")], items)) == [
        ((len, "x"), item) for item in items
    ]


def test_a_tasks_error_reaches_the_caller_as_it_is(run):
    def refuse(kind, item):
        if item == 2:
            raise kind(f"part {item} lacks {option('label')}")

    context = copy_context()
    context.run(OPTION_SPELLING.set, "--{}".format)
    for kind in (InputError, OSError, RuntimeError):
        with pytest.raises(kind) as caught:
            context.run(run, calls(refuse, [kind], range(4)))
        assert (caught.type, str(caught.value)) == (kind, "part 2 lacks --label")
    assert run([partial(pow, 2, 3)]) == [8]


@pytest.mark.parametrize("remote", [False, True])
def test_tasks_get_one_blas_thread_and_the_caller_gets_its_threads_back(
    remote, two_workers, monkeypatch
):
    def blas_threads(item=None):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    if remote:
        monkeypatch.setenv(ADDRESS, two_workers.address)
    with threadpool_limits(2):
        with dask_runner() as run:
            assert run(calls(blas_threads, [], [np.zeros(1)] * 2)) == [{1}, {1}]
        assert blas_threads() == {2}


def test_both_workers_take_tasks(two_workers, monkeypatch):
    monkeypatch.setenv(ADDRESS, two_workers.address)
    with dask_runner() as run:
        pids = run([lambda: time.sleep(0.1) or os.getpid()] * 12)
    assert set(pids) == {worker.pid for worker in two_workers.workers}
    limits = two_workers.client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit)
    assert set(limits.values()) == {10**9}


def test_the_local_scheduler_opens_no_port_and_needs_no_distributed():
    code = (
        "import sys, psutil; from kccadaml.runtime.scheduler import dask_runner\n"
        "with dask_runner() as run: print(run([psutil.Process().net_connections] * 2))\n"
        "print('dask' in sys.modules, 'distributed' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"[[], []]\nTrue False\n"


@pytest.mark.parametrize("jobs", [1, 2, 3])
def test_exactly_the_given_number_of_tasks_work_at_once(jobs):
    working, counts, together = set(), [], threading.Barrier(jobs, timeout=30)

    def work(number):
        working.add(number)
        if number < jobs:
            together.wait()
        time.sleep(0.01)
        counts.append(len(working))
        working.remove(number)
        return number

    with local_runner(jobs) as run:
        assert run(calls(work, [], range(12))) == list(range(12))
    assert max(counts) == jobs


def test_tasks_may_hand_out_tasks():
    with local_runner(2) as run:
        branches = calls(run, [], [calls(pow, [base], range(3)) for base in (2, 3)])
        assert run(branches) == [[1, 2, 4], [1, 3, 9]]


def test_an_argument_that_all_tasks_share_is_sent_once(two_workers, monkeypatch):
    monkeypatch.setenv(ADDRESS, two_workers.address)
    matrix = np.ones((3, 3))
    with dask_runner() as run:
        for _ in range(2):
            run(calls(np.dot, [matrix], list(np.eye(3))))
        assert list(run.sent) == [id(matrix)]


def test_required_encryption_with_a_plain_address_is_explained(two_workers, monkeypatch):
    monkeypatch.setenv(ADDRESS, two_workers.address)
    with (
        dask.config.set({"distributed.comm.require-encryption": True}),
        pytest.raises(InputError, match="starts with tls://"),
        dask_runner() as run,
    ):
        run([partial(pow, 2, 3)])


def test_an_adaptive_cluster_with_no_workers_gets_one(monkeypatch, caplog):
    with LocalCluster(
        n_workers=0,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as adaptive:
        monkeypatch.setenv(ADDRESS, adaptive.scheduler_address)
        # Slower than the patience for a cluster that nobody manages.
        adaptive.adapt(minimum=0, maximum=1, interval="3s")
        with dask_runner() as run:
            assert run(calls(pow, [2], [3, 4])) == [8, 16]
    assert caplog.text.count("to start a worker") == 1


def test_a_lost_worker_changes_nothing_and_losing_the_last_is_explained(cluster):
    cluster.add_workers(2)
    with dask_runner() as run:
        assert run(calls(killing(cluster.workers[0]), [2], range(12))) == list(range(0, 24, 2))
        assert len(cluster.client.nthreads()) == 1
        with pytest.raises(InputError, match=r"has no workers.*Finished stages are kept"):
            run(calls(killing(cluster.workers[1]), [2], range(12)))


def test_a_lost_scheduler_is_explained(cluster):
    cluster.add_workers(1)
    with pytest.raises(InputError, match="Lost the Dask scheduler"), dask_runner() as run:
        run(calls(killing(cluster.scheduler), [2], range(12)))


def test_a_frozen_scheduler_gets_one_message_and_the_process_ends(cluster):
    cluster.add_workers(1)
    process = script(
        f"run([partial(pow, 2, 3)]); {IMPATIENT}; print(flush=True); "
        "run([partial(time.sleep, 0.5)] * 100)"
    )
    try:
        process.stdout.readline()
        cluster.scheduler.send_signal(signal.SIGSTOP)
        _, err = process.communicate(timeout=60)
    finally:
        process.kill()
        cluster.scheduler.send_signal(signal.SIGCONT)
    assert process.returncode == 1
    assert "has not answered for 2 seconds" in err.splitlines()[-1]
    assert "Traceback" not in err


@pytest.mark.parametrize("listening", [False, True])
def test_a_closed_or_silent_port_gets_one_message(listening, monkeypatch):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        if listening:
            reserved.listen()
        monkeypatch.setenv(ADDRESS, f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
        _, err = script(f"{IMPATIENT}; run([partial(pow, 2, 3)])").communicate(timeout=60)
    assert err.startswith("Error: No Dask scheduler answers")
    assert err.count("\n") == 1


def test_a_worker_with_other_code_or_without_the_package_is_refused(cluster, tmp_path):
    other = shutil.copytree(PACKAGE, tmp_path / "other/kccadaml")
    with (other / "io/__init__.py").open("a") as file:
        file.write("# another build\n")
    (tmp_path / "none/kccadaml").mkdir(parents=True)
    (tmp_path / "none/kccadaml/__init__.py").touch()
    for folder, message in [("other", "another version of kccadaml"), ("none", "cannot load")]:
        cluster.add_workers(1, **ahead_on_path(tmp_path / folder))
        with pytest.raises(InputError, match=message), dask_runner() as run:
            run([partial(pow, 2, 3)])
        worker = cluster.workers.pop()
        worker.kill()
        worker.wait()


def test_another_version_of_dask_is_named_only_if_the_cluster_fails(cluster, tmp_path):
    installed = next(Path(dask.__file__).parent.parent.glob("distributed-*.dist-info"))
    shutil.copytree(installed, tmp_path / "distributed-2020.1.dist-info")
    (tmp_path / "distributed-2020.1.dist-info/METADATA").write_text(
        "Name: distributed\nVersion: 2020.1"
    )
    cluster.add_workers(1, **ahead_on_path(tmp_path))
    assert script("print(run([partial(pow, 2, 3)]))").communicate(timeout=60) == ("[8]\n", "")
    dies = "import os; cluster.NO_WORKER_SECONDS = 1; run([partial(os._exit, 1)])"
    _, err = script(dies).communicate(timeout=60)
    assert f"a worker has 2020.1, against {dask.__version__} here" in err
    assert err.count("\n") == 1


def test_a_late_worker_with_another_library_is_refused(cluster, tmp_path, monkeypatch):
    assert library_versions(["numpy"])["numpy"] == np.__version__
    (tmp_path / "scipy-0.1.dist-info").mkdir()
    (tmp_path / "scipy-0.1.dist-info/METADATA").write_text("Name: scipy\nVersion: 0.1\n")
    monkeypatch.setattr(runners, "NO_WORKER_SECONDS", 60)
    late = threading.Timer(0.5, cluster.add_workers, [1], ahead_on_path(tmp_path))
    late.start()
    with pytest.raises(InputError, match=r"of scipy: 0\.1, against"), dask_runner() as run:
        run([partial(pow, 2, 3)])
    late.join()
