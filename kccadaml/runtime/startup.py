"""Settings that make a short process cheaper. A pipeline run starts a dozen of them."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.abc import MetaPathFinder


def tune_process() -> None:
    """Call this before importing NumPy, and only in a process that kccadaml started."""
    # Tasks fill the cores, so BLAS gets one thread. Its idle threads would spin as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Torch's threads would spin while they wait, which halves its speed on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Imports create many objects and no garbage. Collecting among them, while they load and again
    # at exit, takes a quarter of the time that imports cost.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # glibc returns large freed blocks to the system, which must then zero them again for the next
    # array. Once a block this large has been freed, it keeps smaller ones: see mallopt(3).
    bytes(30_000_000)


def import_xgboost_alone() -> None:
    """Without its scikit-learn wrappers, whose import would take a quarter of a small fit's time.

    Call this before any thread starts, and only in a process that kccadaml started.
    """
    # Boosting says what is wrong, if it is needed.
    with _hiding("sklearn"), suppress(ImportError, ValueError):
        import xgboost  # noqa: F401


def import_arrow_alone() -> None:
    """Import Arrow without pandas, which it loads for its first array, though no file needs it."""
    with _hiding("pandas"):
        import pyarrow

        pyarrow.array([0])


@contextmanager
def _hiding(module: str) -> Iterator[None]:
    """Importing it fails meanwhile, unless it is loaded already."""

    class Finder(MetaPathFinder):
        def find_spec(self, name: str, *_: object, **__: object) -> None:
            if name == module:
                raise ModuleNotFoundError(name)

    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
