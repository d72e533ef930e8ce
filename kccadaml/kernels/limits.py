"""Sizes that bound time and memory, and the check that refuses a job too large for the machine."""

from pathlib import Path

import psutil

from kccadaml.core.errors import InputError

# Sample sizes, beyond which more rows hardly change the estimate
MEDIAN_ROWS = 600  # for a median distance
TRIAL_ROWS = 500  # to compare scalings, at a cubic cost
REFERENCE_ROWS = 5000  # for the columns' spreads and the principal components
PRECONDITIONER_ROWS, PRECONDITIONER_RANK = 10_000, 128  # these affect speed alone
SOURCE_ROWS, TARGET_ROWS = 30_000, 20_000  # that a fit learns from, beside the labelled ones
REDUCED_TARGET_ROWS, REDUCED_SOURCE_ROWS = 3000, 1000  # on which a reduced set matches the scores
REDUCED_POINTS = 1000  # that it has
ROWS_PER_CLASS = 200  # that a sample of the source keeps of each class, if it can

# The choice between the exact kernel and Nyström landmarks
WIDE_LANDMARKS = 2000  # text and images gain up to here, at a cost that grows with the square
NARROW_COLUMNS = 150  # with at most this many, the approximation's error is mostly noise
ROWS_PER_LANDMARK, NARROW_LANDMARKS = 10, (400, 1000)  # the count for such a table, and its range
FEWER_LANDMARKS = (200, 400)  # are tried first, in case they explain the kernel
LANDMARK_SAVING = 3  # with fewer rows per landmark than this, the exact kernel is as fast

# Sparse rows. BLAS is faster on the few common columns, which cause nearly all the work.
COMMON_SHARE, COMMON_COLUMNS = 0.04, 2000

# Blocks, in elements unless named otherwise
CACHE_ELEMENTS = 100_000  # kernel values that stay in a core's cache between passes
BLOCK_ROWS = 256  # the fewest at which a matrix product runs at full speed
BLOCKS_AT_ONCE = 16  # handed out together, so that no matrix is held twice
BATCH_ELEMENTS = 8_000_000  # scores of the problems that are solved together
PARALLEL_ROWS = 5000  # a fit to more rows is split among workers
TWO_STEP_NEIGHBOURS = 400  # about how many rows lie within two steps on the graph
FEW_VECTORS, CACHE_BYTES = 48, 32_000_000  # below these, `multiply` reorders a product

# Single precision (float32) is twice as fast, and is used within these bounds
FLOAT32_SQUARED_NORM = 1e3  # of a row, or its distances would be rounded away
FLOAT32_WEIGHT_NORM = 3e3  # of a predictor's weights, which magnify the kernel's rounding
FLOAT32_ROWS = 1000  # with fewer, there is no time to save
FLOAT32_TOLERANCE = 1e-5  # of the solver

CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_free_memory(needed: float, job: str, remedy: str) -> None:
    free = available_bytes()
    if needed > free:
        raise InputError(
            f"{job} need about {needed / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free. {remedy}"
        )


def available_bytes() -> float:
    """Free memory, or the container's limit where that is lower."""
    limits = [psutil.virtual_memory().available]
    for path in map(Path, CGROUP_LIMITS):
        if path.is_file() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return float(min(limits))
