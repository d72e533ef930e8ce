"""How a step hands out independent tasks, and Dask's local scheduler, which runs them by default.

A task is a call with no arguments, usually a `functools.partial`:

    results = run([partial(fit_one, problem, labels) for labels in split.training])
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import copy_context
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

from kccadaml.core.errors import InputError, option

ADDRESS = "DASK_SCHEDULER_ADDRESS"
QUIET_SECONDS = 2  # before a progress bar appears

Result = TypeVar("Result")
Other = TypeVar("Other")


class Runner(Protocol):
    def __call__(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Each task's result, in order. A task's exception is raised here."""


def serial(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    return [task() for task in tasks]


def run_both(
    run: Runner, first: Callable[[], Result], second: Callable[[], Other]
) -> tuple[Result, Other]:
    """`run` for two tasks whose results have different types."""
    tasks: list[Callable[[], Any]] = [first, second]
    first_result, second_result = run(tasks)
    return first_result, second_result


def job_count(jobs: int | None) -> int:
    """The cores to use: all by default, and never more."""
    from joblib import cpu_count  # slow to import, and no stage needs it

    if jobs is not None and jobs < 1:
        raise InputError(f"{option('jobs')} must be 1 or more, not {jobs}.")
    return int(min(jobs or cpu_count(), cpu_count()))


@contextmanager
def local_runner(jobs: int | None = None, progress: bool = False) -> Iterator[Runner]:
    """Dask's threaded scheduler, with `jobs` threads at work: by default, one for each core.

    BLAS gets one thread: its pool spins while it waits, which is very slow on a busy machine.
    """
    runner = _LocalRunner(jobs, progress)
    try:
        with threadpool_limits(1, "blas"):
            yield runner
    finally:
        runner.is_closed = True


class _LocalRunner:
    """A working thread holds a slot, and gives it up while it waits for tasks of its own.

    So tasks may hand out further tasks, and still only `jobs` threads work at once.
    """

    def __init__(self, jobs: int | None, progress: bool) -> None:
        self.jobs, self.progress = jobs, progress
        self.is_closed = False  # after Ctrl-C or an error, threads still at work start no more

    def __call__(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        # Dask takes longer to import than a small stage takes to run.
        if len(tasks) < 2 or (self.jobs == 1 and not self.progress):
            return serial(tasks)
        from dask.threaded import get

        with progress_bar(tasks, shown=self.progress) as bar:
            # The context says how error messages spell an option.
            graph = {
                ("task", number): (partial(copy_context().run, self._run_in_slot, task, bar),)
                for number, task in enumerate(tasks)
            }
            self._free_slots.release()
            results = list(get(graph, list(graph), num_workers=self._n_threads))
            # Not after a failure: a caller that left with the slot would strand the other threads.
            self._free_slots.acquire()
            return results

    def _run_in_slot(self, task: Callable[[], Result], bar: Any) -> Result:
        with self._free_slots:
            if self.is_closed:
                raise CancelledError
            result = task()
        bar.update()
        return result

    @cached_property
    def _n_threads(self) -> int:
        from dask.system import CPU_COUNT

        return self.jobs or CPU_COUNT

    @cached_property
    def _free_slots(self) -> threading.Semaphore:
        return threading.Semaphore(self._n_threads - 1)  # the first caller holds the other


def progress_bar(tasks: Sequence[Callable[[], Any]], shown: bool = True) -> Any:
    from tqdm import tqdm

    title = task_name(tasks[0]).replace("_", " ")
    return tqdm(desc=title, total=len(tasks), unit=" tasks", delay=QUIET_SECONDS, disable=not shown)


def task_name(task: Callable[[], Any]) -> str:
    return str(getattr(partial(task).func, "__name__", "task")).strip("_")
