"""Run tasks on the Dask cluster at DASK_SCHEDULER_ADDRESS, and explain how it failed if it does.

Dask waits for ever on a frozen scheduler, or on one with no workers. So each call to the scheduler
is made in a thread, while the caller's thread checks that the cluster is alive.
"""

import asyncio
import logging
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures as threads
from contextlib import contextmanager
from functools import partial
from importlib import metadata
from typing import Any
from uuid import uuid4

import dask
import distributed
from distributed import Client, Future, KilledWorker, as_completed
from distributed.versions import VersionMismatchWarning

from kccadaml.core.errors import OPTION_SPELLING, InputError
from kccadaml.runtime import worker
from kccadaml.runtime.runner import ADDRESS, Result, Runner, progress_bar, task_name
from kccadaml.runtime.worker import NOTHING_LOST, Opaque

CONNECT_SECONDS = 5
SILENCE_SECONDS = 20
NO_WORKER_SECONDS = 10
# A cluster manager may have to queue a job or start a machine for its first worker.
MANAGED_NO_WORKER_SECONDS = 1800
CHECK_SECONDS = 0.5
DASK_VERSION = metadata.version("distributed")
CONFIG: dict[str, Any] = {
    "scheduler-address": None,
    "distributed.admin.large-graph-warning-threshold": "1 TB",
}

log = logging.getLogger(__name__)


@contextmanager
def cluster_runner(address: str) -> Iterator[Runner]:
    # Dask's log would bury the one message that matters under tracebacks.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    no_warning = warnings.catch_warnings(action="ignore", category=VersionMismatchWarning)
    with dask.config.set(CONFIG), no_warning:
        # Asked apart from the client, which may fail to connect to another version.
        versions = _in_thread(lambda: asyncio.run(_other_dask_versions(address)))
        client = _connect(address, versions)
        try:
            threads.wait([versions], CONNECT_SECONDS)  # a task may kill the worker that differs
            yield _ClusterRunner(client, address, versions)
        finally:
            threads.wait([_in_thread(client.close)], CONNECT_SECONDS)


class _Client(Client):
    def __del__(self) -> None:
        """It is closed above. One that failed to connect would wait here, and print a traceback."""


async def _other_dask_versions(address: str) -> list[str]:
    """Each version in the cluster that is not this process's, with who has it."""
    security = distributed.Security().get_connection_args("client")
    async with distributed.rpc(address, timeout=CONNECT_SECONDS, connection_args=security) as ask:
        answers = [("the scheduler", await ask.versions())]
        workers = await ask.broadcast(msg={"op": "versions"}, on_error="ignore")
    answers += [("a worker", answer) for answer in workers.values()]
    found = dict.fromkeys((who, answer["packages"]["distributed"]) for who, answer in answers)
    return [f"{who} has {version}" for who, version in found if version != DASK_VERSION]


def _blame_versions(address: str, versions: threads.Future[list[str]]) -> None:
    """For a cluster that has failed. Close versions often work, so no difference is refused."""
    if versions.done() and not versions.exception() and versions.result():
        raise InputError(
            f"The cluster at {address} failed, and runs another version of Dask: "
            f"{' and '.join(versions.result())}, against {DASK_VERSION} here. Install "
            f"the same dask and distributed everywhere, and restart it. {NOTHING_LOST}"
        ) from None


def _connect(address: str, versions: threads.Future[list[str]]) -> Client:
    connect = partial(_Client, address, timeout=CONNECT_SECONDS, set_as_default=False)
    try:
        # Dask's timeout does not cover a port that accepts the connection and never answers.
        return _in_thread(connect).result(timeout=SILENCE_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError, ImportError, AssertionError) as error:
        threads.wait([versions], 0 if isinstance(error, OSError) else CONNECT_SECONDS)
        _blame_versions(address, versions)
        if address.startswith("tls:") or "encryption" in str(error):
            raise InputError(
                f"Cannot make an encrypted connection to the Dask scheduler at {address}. Check "
                "that it runs, that the address starts with tls://, and the keys in Dask's "
                f"distributed.comm.tls settings. {NOTHING_LOST}"
            ) from None
        raise InputError(
            f"No Dask scheduler answers at {address}. Start it, or unset {ADDRESS} to run on "
            f"this machine. {NOTHING_LOST}"
        ) from None


class _ClusterRunner:
    """The leading arguments that all of a call's tasks share are sent to the cluster only once."""

    def __init__(
        self, client: Client, address: str, dask_versions: threads.Future[list[str]]
    ) -> None:
        self.client, self.address, self.dask_versions = client, address, dask_versions
        self.sent: dict[int, tuple[Any, Future[Any]]] = {}  # by id; the value keeps its id in use
        self.workers_checked = False

    def __call__(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        if not tasks:
            return []
        shared, remainders = _split_shared_arguments([partial(task) for task in tasks])
        with self._explaining_failures():
            if not self.workers_checked:
                self._while_alive(self._check_workers)
            # With one common input, the scheduler queues tasks evenly over its workers.
            inputs = self.client.submit(worker.as_list, *map(self._send, shared), pure=False)
            run = partial(worker.run_task, worker.versions(), OPTION_SPELLING.get())
            group = f"{task_name(tasks[0])}-{uuid4().hex}"
            keys = [(group, number) for number in range(len(tasks))]
            futures = self.client.map(run, list(map(Opaque, remainders)), key=keys, shared=inputs)
            try:
                with progress_bar(tasks) as bar:
                    self._while_alive(partial(self._wait, futures, bar))
                return list(self._while_alive(partial(self.client.gather, futures)))
            finally:
                for future in futures:
                    future.release()

    def _wait(self, futures: "list[Future[Any]]", bar: Any) -> None:
        """Until all have finished, or one has failed."""
        for future in as_completed(futures, loop=self.client.loop):
            if future.status in ("error", "cancelled"):
                future.result()
            bar.update()

    def _check_workers(self) -> None:
        """Check those that are there now. An adaptive cluster has none until it gets tasks."""
        for answer in self.client.run(worker.versions, on_error="return").values():
            if isinstance(answer, dict):
                worker.check_versions(answer, worker.versions())
            elif not isinstance(answer, OSError):  # one that has just died does no harm
                raise ImportError
        self.workers_checked = True

    def _send(self, value: Any) -> "Future[Any]":
        """Send it as a task's result, which the scheduler can rebuild if a worker dies."""
        if id(value) not in self.sent:
            maker = partial(Opaque.unwrap, Opaque(value))
            self.sent[id(value)] = value, self.client.submit(maker, key=f"input-{uuid4().hex}")
        return self.sent[id(value)][1]

    def _while_alive(self, call: Callable[[], Result]) -> Result:
        """The call's result, for as long as the scheduler answers and has workers."""
        outcome, last_worker_seen, noted = _in_thread(call), time.monotonic(), False
        while not threads.wait([outcome], CHECK_SECONDS).done:
            if self._ask(self.client.nthreads):
                last_worker_seen = time.monotonic()
            elif (waited := time.monotonic() - last_worker_seen) > NO_WORKER_SECONDS:
                managed = self._ask(partial(self.client.get_metadata, "cluster-manager-info", {}))
                if not managed or waited > MANAGED_NO_WORKER_SECONDS:
                    _blame_versions(self.address, self.dask_versions)
                    raise InputError(
                        f"The Dask scheduler at {self.address} has no workers. Start some with "
                        f"`dask worker {self.address}`. {NOTHING_LOST}"
                    )
                if not noted:
                    log.warning("Waiting for the cluster at %s to start a worker.", self.address)
                    noted = True
        return outcome.result()

    def _ask(self, question: Callable[[], Result]) -> Result:
        if self.client.status != "running":
            raise ConnectionError
        answer = _in_thread(question)
        if not threads.wait([answer], SILENCE_SECONDS).done:
            _blame_versions(self.address, self.dask_versions)
            raise InputError(
                f"The Dask scheduler at {self.address} has not answered for {SILENCE_SECONDS} "
                f"seconds. Restart it and run again. {NOTHING_LOST}"
            )
        return answer.result()

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except worker.TaskError as wrapper:
            raise wrapper.args[0] from None
        except KilledWorker:
            _blame_versions(self.address, self.dask_versions)
            raise InputError(
                "One task killed several Dask workers, probably for lack of memory. Give them "
                f"more, or lower n_landmarks. {NOTHING_LOST}"
            ) from None
        except Exception as error:
            _blame_versions(self.address, self.dask_versions)
            lost = isinstance(error, OSError | threads.CancelledError)
            if lost or self.client.status != "running":
                raise InputError(
                    f"Lost the Dask scheduler at {self.address}. Start it and run again. "
                    f"{NOTHING_LOST}"
                ) from None
            if isinstance(error, ImportError | AttributeError | RuntimeError):
                raise InputError(
                    f"The Dask cluster at {self.address} cannot load its tasks. Install kccadaml "
                    f"{worker.versions()['kccadaml']} on the scheduler and every worker. "
                    f"{NOTHING_LOST}"
                ) from None
            raise


def _split_shared_arguments(
    calls: Sequence[partial[Result]],
) -> tuple[tuple[Any, ...], list[partial[Result]]]:
    """The leading arguments that are the same objects in every call, and the calls without them."""
    count = 0
    for arguments in zip(*(call.args for call in calls), strict=False):
        if any(argument is not arguments[0] for argument in arguments):
            break
        count += 1
    remainders = [partial(call.func, *call.args[count:], **call.keywords) for call in calls]
    return calls[0].args[:count], remainders


def _in_thread(call: Callable[[], Result]) -> threads.Future[Result]:
    """Use a daemon thread: an executor's thread that never returns keeps Python from exiting."""
    outcome: threads.Future[Result] = threads.Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:  # noqa: BLE001  raised by `result`
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome
