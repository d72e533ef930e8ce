"""Run a stage's tasks on Dask: an embedded cluster, or the one at DASK_SCHEDULER_ADDRESS."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

import dask
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, LocalCluster
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from kccadaml.errors import InputError
from kccadaml.runner import Result, Runner
from kccadaml.pipeline import tasks

ADDRESS = "DASK_SCHEDULER_ADDRESS"
PATIENCE_SECONDS = 10
KEPT = "Finished stages are kept."
CONFIG = {
    "scheduler-address": None,
    "distributed.admin.large-graph-warning-threshold": "1 TB",
    "distributed.worker.profile.enabled": False,
}


@contextmanager
def dask_runner(label: str) -> Iterator[Runner]:
    address = os.environ.get(ADDRESS)
    # Its log would bury the one message that matters under tracebacks.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with dask.config.set(CONFIG), ExitStack() as stack:
        client = _connect(address) if address else Client(stack.enter_context(_embedded()))
        stack.callback(client.close, timeout=PATIENCE_SECONDS)
        stack.callback(tasks.IN_PROCESS.clear)
        runner = _DaskRunner(client, address, label)
        if address:
            runner.check_workers()
        yield runner


def _embedded() -> LocalCluster:
    """Threads of this process. Dask's defaults would listen beyond loopback."""
    return LocalCluster(
        n_workers=1,
        threads_per_worker=CPU_COUNT,
        processes=False,
        memory_limit=None,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.CRITICAL,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=PATIENCE_SECONDS / 2, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise InputError(
            f"No Dask scheduler answers at {address}. Start it, or unset {ADDRESS} to use the "
            f"embedded cluster. {KEPT}"
        ) from None


class _DaskRunner:
    def __init__(self, client: Client, address: str | None, label: str) -> None:
        self.client, self.address, self.label = client, address, label
        self.sent: dict[int, tuple[Any, Future[Any]]] = {}
        self.pools = ThreadpoolController()

    def __call__(
        self, function: Callable[..., Result], shared: Sequence[Any], items: Sequence[Any]
    ) -> list[Result]:
        name = function.__name__
        with self._explaining(), self.pools.limit(limits=1):
            # With one common input, the scheduler queues tasks evenly over its workers.
            inputs = self.client.submit(tasks.bundle, *map(self._send, shared), pure=False)
            group, run = f"{name}-{uuid4().hex}", partial(tasks.run, tasks.version(), function)
            futures = [
                self.client.submit(partial(run, item), inputs, key=(group, number))
                for number, item in enumerate(items)
            ]
            self._watch(futures, name.replace("_", " "))
            return list(self.client.gather(futures))

    def check_workers(self) -> None:
        with self._explaining():
            self._await_workers()
            try:
                versions = self.client.run(tasks.version).values()
            except (ImportError, AttributeError):
                versions = ["none, or one too different to ask"]
            for version in versions:
                tasks.check_version(version, tasks.version())

    def _send(self, value: Any) -> Future[Any]:
        """As a task's result, which Dask rebuilds when a worker dies. Scattered data it cannot."""
        if id(value) not in self.sent:
            if self.address:
                maker: Callable[[], Any] = partial(tasks.identity, value)
            else:
                tasks.IN_PROCESS[id(value)] = value
                maker = partial(tasks.recall, id(value))
            self.sent[id(value)] = value, self.client.submit(maker, key=f"input-{uuid4().hex}")
        return self.sent[id(value)][1]

    def _watch(self, futures: list[Future[Any]], what: str) -> None:
        with tqdm(
            desc=f"{self.label}: {what}", total=len(futures), unit=" tasks", mininterval=1
        ) as bar:
            pending, checked = futures, time.monotonic()
            while pending and all(
                future.status not in ("error", "cancelled") for future in futures
            ):
                time.sleep(0.01)
                pending = [future for future in pending if not future.done()]
                bar.update(len(futures) - len(pending) - bar.n)
                if self.address and time.monotonic() > checked + 1:
                    self._await_workers()
                    checked = time.monotonic()

    def _await_workers(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.client.status == "running" and not self.client.nthreads():
            if time.monotonic() > deadline:
                raise InputError(
                    f"The Dask scheduler at {self.address} has no workers. Start some with "
                    f"`dask worker {self.address}`. {KEPT}"
                )
            time.sleep(0.2)
        if self.client.status != "running":
            raise ConnectionError

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker:
            raise InputError(
                "One task killed several Dask workers, probably for lack of memory. Give them "
                f"more, or lower n_landmarks. {KEPT}"
            ) from None
        except Exception as error:
            if not self.address:
                raise
            if isinstance(error, OSError | CancelledError) or self.client.status != "running":
                raise InputError(
                    f"Lost the Dask scheduler at {self.address}. Start it and run again. {KEPT}"
                ) from None
            if isinstance(error, ImportError | RuntimeError):
                raise InputError(
                    f"The Dask cluster at {self.address} cannot load its tasks. Install kccadaml "
                    f"{tasks.version()} on the scheduler and every worker. {KEPT}"
                ) from None
            raise
