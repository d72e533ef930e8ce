"""How a step hands out independent tasks, and Dask's local scheduler, which runs them by default.

A task is a call with no arguments, usually a `functools.partial`:

    results = run([partial(fit_one, problem, labels) for labels in split.training])
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

from kccadaml.core.errors import InputError, option

ADDRESS = "DASK_SCHEDULER_ADDRESS"
QUIET_SECONDS = 2  # before a progress bar appears

Result = TypeVar("Result")


class Runner(Protocol):
    def __call__(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Each task's result, in order. A task's exception is raised here."""


def serial(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    return [task() for task in tasks]


def in_turns(tasks: Iterable[Callable[[], Result]], run: Runner, at_once: int) -> Iterator[Result]:
    """Each result in order, with only so many tasks in memory."""
    waiting = iter(tasks)
    while batch := list(islice(waiting, at_once)):
        yield from run(batch)


def job_count(jobs: int | None) -> int:
    """The cores to use: all by default, and never more."""
    from joblib import cpu_count  # slow to import, and no stage needs it

    if jobs is not None and jobs < 1:
        raise InputError(f"{option('jobs')} must be 1 or more, not {jobs}.")
    return int(min(jobs or cpu_count(), cpu_count()))


@contextmanager
def local_runner(jobs: int | None = None, progress: bool = False) -> Iterator[Runner]:
    """Dask's threaded scheduler, with `jobs` threads: by default, one for each core.

    BLAS gets one thread: its pool spins while it waits, which is very slow on a busy machine.
    """
    runner = _ThreadedRunner(jobs, progress)
    try:
        with threadpool_limits(1, "blas"):
            yield runner
    except BaseException:
        runner.has_failed = True
        raise


@dataclass
class _ThreadedRunner:
    jobs: int | None
    progress: bool
    has_failed: bool = False  # after Ctrl-C, a thread that hands out tasks must stop too

    def __call__(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        # Dask takes longer to import than a small stage takes to run.
        if len(tasks) < 2 or (self.jobs == 1 and not self.progress):
            return serial(tasks)
        from dask.threaded import get

        with progress_bar(tasks, shown=self.progress) as bar:
            # The context says how error messages spell an option.
            graph = {
                ("task", number): (partial(copy_context().run, self._run_one, task, bar),)
                for number, task in enumerate(tasks)
            }
            return list(get(graph, list(graph), num_workers=self.jobs))

    def _run_one(self, task: Callable[[], Result], bar: Any) -> Result:
        if self.has_failed:
            raise CancelledError
        result = task()
        bar.update()
        return result


def progress_bar(tasks: Sequence[Callable[[], Any]], shown: bool = True) -> Any:
    from tqdm import tqdm

    title = task_name(tasks[0]).replace("_", " ")
    return tqdm(desc=title, total=len(tasks), unit=" tasks", delay=QUIET_SECONDS, disable=not shown)


def task_name(task: Callable[[], Any]) -> str:
    return str(getattr(partial(task).func, "__name__", "task")).strip("_")
