"""Run a step's tasks on Dask: an embedded cluster, or the one at DASK_SCHEDULER_ADDRESS.

Importing Dask costs more than a small stage's work, so nothing does until there is a task.
"""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures as threads
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from tqdm import tqdm

from kccadaml.errors import OPTION_SPELLING, InputError
from kccadaml.pipeline import tasks
from kccadaml.pipeline.tasks import KEPT
from kccadaml.runner import Result, Runner

if TYPE_CHECKING:
    from distributed import Client, Future

ADDRESS = "DASK_SCHEDULER_ADDRESS"
CONNECT_SECONDS = 5
SILENCE_SECONDS = 20
NO_WORKER_SECONDS = 10
# A cluster manager may have to queue a job or start a machine for its first worker.
MANAGED_NO_WORKER_SECONDS = 1800
CHECK_SECONDS = 0.5
CONFIG: dict[str, Any] = {
    "scheduler-address": None,
    "distributed.admin.large-graph-warning-threshold": "1 TB",
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
log = logging.getLogger(__name__)


@contextmanager
def dask_runner(label: str, jobs: int | None = None) -> Iterator[Runner]:
    """`jobs` is the number of the embedded cluster's threads: by default, one a core."""
    address = os.environ.get(ADDRESS)
    with ExitStack() as stack:
        yield _Remote(stack, label, address) if address else _Embedded(stack, label, jobs)


class _Embedded:
    """Threads of this process, which read the caller's inputs and write its results in place."""

    def __init__(self, stack: ExitStack, label: str, jobs: int | None) -> None:
        self.stack, self.label, self.jobs = stack, label, jobs

    def __call__(
        self, function: Callable[..., Result], shared: Sequence[Any], items: Sequence[Any]
    ) -> list[Result]:
        if not len(items):
            return []
        client, call, spelling = self.client, uuid4().hex, OPTION_SPELLING.get()
        results: dict[int, Result] = {}
        errors: list[Exception] = []

        def work(number: int) -> None:
            if not errors:
                try:
                    results[number] = tasks.run(spelling, function, *shared, items[number])
                except Exception as error:  # noqa: BLE001  raised below, in the caller's thread
                    errors.append(error)

        tasks.IN_PROCESS[call] = work
        try:
            with (
                tasks.thread_pools(len(sys.modules)).limit(limits=1),
                _progress(self.label, function, len(items)) as bar,
            ):
                _wait(client, client.map(tasks.run_in_process, range(len(items)), call=call), bar)
        finally:
            del tasks.IN_PROCESS[call]
        if errors:
            raise errors[0]
        return [results[number] for number in range(len(items))]

    @cached_property
    def client(self) -> Client:
        _configure(self.stack)
        import dask
        from dask.system import CPU_COUNT
        from distributed import Client, LocalCluster

        encrypted = bool(dask.config.get("distributed.comm.require-encryption"))
        # Dask's defaults would listen beyond loopback.
        cluster = LocalCluster(
            n_workers=1,
            threads_per_worker=self.jobs or CPU_COUNT,
            processes=False,
            memory_limit=None,
            protocol="tls://" if encrypted else "tcp://",
            security=encrypted or None,  # True makes keys that last for this run
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        )
        client = Client(self.stack.enter_context(cluster), set_as_default=False)
        self.stack.callback(client.close)
        return client


class _Remote:
    """Any call to a scheduler can hang, so each is made in a thread while this one watches."""

    def __init__(self, stack: ExitStack, label: str, address: str) -> None:
        self.stack, self.label, self.address = stack, label, address
        self.sent: dict[int, tuple[Any, Future[Any]]] = {}
        self.checked = False

    def __call__(
        self, function: Callable[..., Result], shared: Sequence[Any], items: Sequence[Any]
    ) -> list[Result]:
        if not len(items):
            return []
        client = self.client
        with self._explaining(), _progress(self.label, function, len(items)) as bar:
            if not self.checked:
                self._watching(self._check_workers)
            # With one common input, the scheduler queues tasks evenly over its workers.
            inputs = client.submit(tasks.bundle, *map(self._send, shared), pure=False)
            run = partial(tasks.run_remotely, tasks.versions(), OPTION_SPELLING.get(), function)
            group = f"{_name(function)}-{uuid4().hex}"
            keys = [(group, number) for number in range(len(items))]
            futures = client.map(run, [*map(tasks.Sealed, items)], key=keys, shared=inputs)
            try:
                self._watching(lambda: _wait(client, futures, bar))
                return list(self._watching(lambda: client.gather(futures)))
            finally:
                for future in futures:
                    future.release()

    @cached_property
    def client(self) -> Client:
        _configure(self.stack)
        from distributed import Client

        connect = partial(Client, self.address, timeout=CONNECT_SECONDS, set_as_default=False)
        try:
            # Dask's own timeout does not cover a port that accepts and then says nothing.
            client = _in_thread(connect).result(timeout=SILENCE_SECONDS)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            if self.address.startswith("tls:") or "encryption" in str(error):
                raise InputError(
                    f"Cannot make an encrypted connection to the Dask scheduler at {self.address}."
                    " Check that it runs, that the address starts with tls://, and the keys in "
                    f"Dask's distributed.comm.tls settings. {KEPT}"
                ) from None
            raise InputError(
                f"No Dask scheduler answers at {self.address}. Start it, or unset {ADDRESS} to "
                f"use the embedded cluster. {KEPT}"
            ) from None
        self.stack.callback(lambda: threads.wait([_in_thread(client.close)], CONNECT_SECONDS))
        return client

    def _check_workers(self) -> None:
        """Those that are there now. An adaptive cluster starts its own only once it has tasks."""
        for answer in self.client.run(tasks.versions, on_error="return").values():
            if isinstance(answer, dict):
                tasks.check_versions(answer, tasks.versions())
            elif not isinstance(answer, OSError):  # one that has just died does no harm
                raise ImportError
        self.checked = True

    def _send(self, value: Any) -> Future[Any]:
        """As a task's result, which Dask rebuilds when a worker dies. Scattered data it cannot."""
        if id(value) not in self.sent:
            maker = partial(tasks.unseal, tasks.Sealed(value))
            self.sent[id(value)] = value, self.client.submit(maker, key=f"input-{uuid4().hex}")
        return self.sent[id(value)][1]

    def _watching(self, call: Callable[[], Result]) -> Result:
        """The call's result, for as long as the scheduler answers and has workers."""
        outcome, staffed_at, noted = _in_thread(call), time.monotonic(), False
        while not threads.wait([outcome], CHECK_SECONDS).done:
            if self._ask(self.client.nthreads):
                staffed_at = time.monotonic()
            elif (waited := time.monotonic() - staffed_at) > NO_WORKER_SECONDS:
                managed = self._ask(partial(self.client.get_metadata, "cluster-manager-info", {}))
                if not managed or waited > MANAGED_NO_WORKER_SECONDS:
                    raise InputError(
                        f"The Dask scheduler at {self.address} has no workers. Start some with "
                        f"`dask worker {self.address}`. {KEPT}"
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
            raise InputError(
                f"The Dask scheduler at {self.address} has not answered for {SILENCE_SECONDS} "
                f"seconds. Restart it and run again. {KEPT}"
            )
        return answer.result()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except InputError:
            raise
        except tasks.TaskError as carrier:
            raise carrier.args[0] from None
        except KilledWorker:
            raise InputError(
                "One task killed several Dask workers, probably for lack of memory. Give them "
                f"more, or lower n_landmarks. {KEPT}"
            ) from None
        except Exception as error:
            lost = isinstance(error, OSError | threads.CancelledError)
            if lost or self.client.status != "running":
                raise InputError(
                    f"Lost the Dask scheduler at {self.address}. Start it and run again. {KEPT}"
                ) from None
            if isinstance(error, ImportError | AttributeError | RuntimeError):
                raise InputError(
                    f"The Dask cluster at {self.address} cannot load its tasks. Install kccadaml "
                    f"{tasks.versions()['kccadaml']} on the scheduler and every worker. {KEPT}"
                ) from None
            raise


def _configure(stack: ExitStack) -> None:
    import dask
    import distributed  # noqa: F401  the import sets up its log

    # That log would bury the one message that matters under tracebacks.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    stack.enter_context(dask.config.set(CONFIG))


def _wait(client: Client, futures: list[Future[Any]], bar: Any) -> None:
    """Until all have finished, or one has failed."""
    from distributed import as_completed

    for future in as_completed(futures, loop=client.loop):
        if future.status in ("error", "cancelled"):
            future.result()
        bar.update()


def _in_thread(call: Callable[[], Result]) -> threads.Future[Result]:
    """A daemon, since an executor's thread that never returns would keep Python from exiting."""
    outcome: threads.Future[Result] = threads.Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:  # noqa: BLE001  raised by `result`
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome


def _progress(label: str, function: Callable[..., Any], total: int) -> Any:
    what = _name(function).replace("_", " ")
    return tqdm(desc=f"{label}: {what}", total=total, unit=" tasks", mininterval=1)


def _name(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", "tasks")).strip("_")
