"""What runs on Dask workers. None of it reads the project's files."""

from collections.abc import Callable
from functools import cache
from typing import Any

from threadpoolctl import threadpool_limits

from kccadaml import __version__
from kccadaml.errors import InputError
from kccadaml.fingerprint import PACKAGE, fingerprint

# The embedded cluster shares this process, so large inputs need no copy.
IN_PROCESS: dict[int, Any] = {}


@cache
def version() -> str:
    return f"{__version__} (code {fingerprint(*sorted(PACKAGE.glob('numerics/**/*.py')))})"


def check_version(theirs: str, ours: str) -> None:
    if theirs != ours:
        raise InputError(
            f"A Dask worker has another version of kccadaml: {theirs}, against {ours} here. "
            "Install the same one everywhere, and restart the workers. Finished stages are kept."
        )


def run(expected: str, function: Callable[..., Any], item: Any, shared: tuple[Any, ...]) -> Any:
    check_version(version(), expected)  # this worker may have joined after the first check
    _use_one_blas_thread()
    return function(*shared, item)


def identity(value: Any) -> Any:
    return value


def recall(key: int) -> Any:
    return IN_PROCESS[key]


def bundle(*values: Any) -> tuple[Any, ...]:
    return values


@cache
def _use_one_blas_thread() -> None:
    """Worker threads already fill the cores, and results then repeat on any cluster."""
    threadpool_limits(1)
