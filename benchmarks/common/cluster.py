"""A real Dask scheduler and single-thread workers on loopback, in an empty folder of their own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __enter__(self) -> Self:
        self.folder = tempfile.TemporaryDirectory()
        self.workers: list[subprocess.Popen[bytes]] = []
        note = str(Path(self.folder.name, "scheduler.json"))
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", note)
        self.client = Client(scheduler_file=note, set_as_default=False)
        self.address: str = self.client.scheduler_info()["address"]
        return self

    def __exit__(self, *error: object) -> None:
        self.client.close()
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()
        self.folder.cleanup()

    def add_workers(self, count: int, memory_limit: str = "0", **environment: str) -> None:
        """A limit such as "2GB" is each worker's: near it, Dask spills results and pauses."""
        options = ["--nthreads", "1", "--no-nanny", "--memory-limit", memory_limit]
        for _ in range(count):
            self.workers.append(self._start("worker", self.address, *options, **environment))
        self.client.wait_for_workers(len(self.workers), timeout=60)

    def tasks_done(self) -> Any:
        return self.client.run(lambda dask_worker: dask_worker.state.executed_count)

    def _start(self, *arguments: str, **environment: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *LOOPBACK],
            cwd=self.folder.name,
            env={**os.environ, **environment},
            stderr=subprocess.DEVNULL,
        )
