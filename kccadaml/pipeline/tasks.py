"""What runs on Dask workers, and the check that they would compute what this process would."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from kccadaml import __version__
from kccadaml.errors import OPTION_SPELLING, InputError
from kccadaml.fingerprint import library_versions, package_fingerprint

KEPT = "Finished stages are kept."
# The embedded cluster shares this process, so its tasks are looked up here and nothing is copied.
IN_PROCESS: dict[str, Callable[[int], None]] = {}


class TaskError(Exception):
    """Carries a task's own error, so that it is not taken for the cluster's."""


@dataclass(frozen=True)
class Sealed:
    """Dask searches bare lists and tuples for keys and calls; it leaves this alone."""

    value: Any


@cache
def versions() -> dict[str, str]:
    return {"kccadaml": f"{__version__} (code {package_fingerprint()})", **library_versions()}


def check_versions(theirs: dict[str, str], ours: dict[str, str]) -> None:
    for name, version in ours.items():
        if theirs.get(name) != version:
            raise InputError(
                f"A Dask worker has another version of {name}: {theirs.get(name, 'none')}, against "
                f"{version} here. Install the same one everywhere, and restart the workers. {KEPT}"
            )


def run_remotely(
    expected: dict[str, str],
    spelling: Callable[[str], str],
    function: Callable[..., Any],
    item: Sealed,
    shared: list[Any],
) -> Any:
    try:
        check_versions(versions(), expected)  # this worker may have joined after the first check
        return run(spelling, function, *shared, item.value)
    except Exception as error:
        raise TaskError(error) from error


def run_in_process(number: int, call: str) -> None:
    IN_PROCESS[call](number)


def run(spelling: Callable[[str], str], function: Callable[..., Any], *arguments: Any) -> Any:
    OPTION_SPELLING.set(spelling)
    # Worker threads already fill the cores, and results then repeat on any cluster.
    # OpenMP's limit belongs to the thread, so it is set for every task.
    thread_pools(len(sys.modules)).limit(limits=1)
    return function(*arguments)


@lru_cache(maxsize=1)
def thread_pools(modules: int) -> ThreadpoolController:
    """Finding them is slow, so it is done again only after an import."""
    return ThreadpoolController()


def unseal(sealed: Sealed) -> Any:
    return sealed.value


def bundle(*values: Any) -> list[Any]:
    return list(values)
