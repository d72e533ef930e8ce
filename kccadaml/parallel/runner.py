"""How a step hands out independent tasks, and Dask's local scheduler, which runs them by default.

A task is a call with no arguments, usually a `functools.partial`:

    results = run([partial(fit_one, problem, labels) for labels in split.training])
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import Context, copy_context
from functools import partial
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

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


@contextmanager
def local_runner(jobs: int | None = None, progress: bool = False) -> Iterator[Runner]:
    """Dask's threaded scheduler, with `jobs` threads at work: by default, one for each core.

    A task may hand out tasks too. It gives up its slot while it waits for them, so the limit holds.
    BLAS gets one thread: its pool spins while it waits, which is very slow on a busy machine.
    """
    from dask.system import CPU_COUNT  # importing kccadaml must not load Dask
    from dask.threaded import get

    n_threads = jobs or CPU_COUNT
    free_slots = threading.Semaphore(n_threads - 1)  # the calling thread holds the first

    def in_slot(context: Context, task: Callable[[], Result], bar: Any) -> Result:
        with free_slots:
            result = context.run(task)  # the context says how messages spell an option
        bar.update()
        return result

    def run(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        if len(tasks) < 2:
            return serial(tasks)
        with progress_bar(tasks, shown=progress) as bar:
            graph = {
                ("task", number): (partial(in_slot, copy_context(), task, bar),)
                for number, task in enumerate(tasks)
            }
            free_slots.release()
            try:
                return list(get(graph, list(graph), num_workers=n_threads))
            finally:
                free_slots.acquire()

    with threadpool_limits(1, "blas"):
        yield run


def progress_bar(tasks: Sequence[Callable[[], Any]], shown: bool = True) -> Any:
    from tqdm import tqdm

    title = task_name(tasks[0]).replace("_", " ")
    return tqdm(desc=title, total=len(tasks), unit=" tasks", delay=QUIET_SECONDS, disable=not shown)


def task_name(task: Callable[[], Any]) -> str:
    return str(getattr(partial(task).func, "__name__", "task")).strip("_")
