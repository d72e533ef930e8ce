"""Settings that make a short process cheaper. A pipeline run starts a dozen of them."""

import atexit
import gc
import os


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
