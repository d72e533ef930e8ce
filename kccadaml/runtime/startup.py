"""Settings that make a short process cheaper. A pipeline run starts a dozen of them."""

import atexit
import gc
import os
import sys
from contextlib import suppress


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
    if "sklearn" in sys.modules:
        return
    sys.modules["sklearn"] = None  # type: ignore[assignment]  # so importing it fails
    with suppress(ImportError, ValueError):  # boosting says what is wrong, if it is needed
        import xgboost  # noqa: F401
    del sys.modules["sklearn"]
