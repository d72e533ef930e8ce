"""How a step hands out independent pieces of work, without knowing who runs them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

Result = TypeVar("Result")


class Runner(Protocol):
    def __call__(
        self, function: Callable[..., Result], shared: Sequence[Any], items: Sequence[Any]
    ) -> list[Result]:
        """Return `function(*shared, item)` for every item. `shared` is sent once."""


def serial(
    function: Callable[..., Result], shared: Sequence[Any], items: Sequence[Any]
) -> list[Result]:
    return [function(*shared, item) for item in items]


@contextmanager
def threads(count: int) -> Iterator[Runner]:
    """At most `count` threads at work, also where a piece of work hands out pieces of its own.

    BLAS keeps to one thread: its pool spins while it waits, and so collapses on a busy machine.
    """
    working = threading.local()

    def run(
        function: Callable[..., Result], shared: Sequence[Any], items: Sequence[Any]
    ) -> list[Result]:
        work = [partial(function, *shared, item) for item in items]
        futures = [pool.submit(copy_context().run, own) for own in work]
        # A worker that only waited for its own pieces could wait for ever, so it takes them back.
        own = {
            number: work[number]()
            for number in reversed(range(len(items) * hasattr(working, "here")))
            if futures[number].cancel()
        }
        return [own[n] if n in own else future.result() for n, future in enumerate(futures)]

    pool = ThreadPoolExecutor(count, initializer=lambda: setattr(working, "here", True))
    try:
        with threadpool_limits(1, "blas"):
            yield run if count > 1 else serial
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
