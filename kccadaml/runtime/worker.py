"""What runs on a cluster's workers, and the check that they have this process's software."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from kccadaml import __version__
from kccadaml.core.errors import OPTION_SPELLING, InputError
from kccadaml.runtime.fingerprint import NUMERICAL_LIBRARIES, library_versions, package_fingerprint

NOTHING_LOST = "Finished stages are kept."


class TaskError(Exception):
    """Wraps an exception that a task raised, so that it is not taken for a fault of the cluster."""


@dataclass(frozen=True)
class Opaque:
    """Hides a value from Dask, which would search lists and tuples for keys and calls."""

    value: Any

    def unwrap(self) -> Any:
        return self.value


@cache
def versions() -> dict[str, str]:
    build = f"{__version__} (code {package_fingerprint()})"
    return {"kccadaml": build, **library_versions(NUMERICAL_LIBRARIES)}


def check_versions(on_worker: dict[str, str], on_client: dict[str, str]) -> None:
    for name, version in on_client.items():
        if on_worker.get(name) != version:
            raise InputError(
                f"A Dask worker has another version of {name}: {on_worker.get(name, 'none')}, "
                f"against {version} here. Install the same one everywhere, and restart the "
                f"workers. {NOTHING_LOST}"
            )


def as_list(*values: Any) -> list[Any]:
    return list(values)


def run_task(
    client_versions: dict[str, str], spelling: Callable[[str], str], task: Opaque, shared: list[Any]
) -> Any:
    """`task` holds a `partial` that lacks its leading arguments, which are `shared`."""
    try:
        check_versions(versions(), client_versions)  # this worker may have joined late
        OPTION_SPELLING.set(spelling)
        # Worker threads already fill the cores, and with one thread results repeat on any cluster.
        # OpenMP's limit belongs to the thread, so it is set for every task.
        _thread_pools(len(sys.modules)).limit(limits=1)
        return task.value.func(*shared, *task.value.args, **task.value.keywords)
    except Exception as error:
        raise TaskError(error) from error


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding them is slow, so the result is kept until another module has been imported."""
    return ThreadpoolController()
