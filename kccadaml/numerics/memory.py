"""Choose the exact or the landmark form, and refuse at once a job that cannot fit."""

from pathlib import Path

import numpy as np
import psutil

from kccadaml.errors import InputError
from kccadaml.arrays import Matrix

MOST_EXACT_ROWS = 10_000
FEWEST_LANDMARKS, MOST_LANDMARKS = 500, 2000
LANDMARK_BYTES = 3e9  # what the automatic choice spends on rows x landmarks
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def plan_landmarks(X: Matrix, n_classes: int, n_landmarks: int | str | None) -> int | None:
    """The number of landmarks to use, or None for exact kernels."""
    rows = X.shape[0]
    if isinstance(n_landmarks, str):
        affordable = int(np.clip(LANDMARK_BYTES / 4 / rows, FEWEST_LANDMARKS, MOST_LANDMARKS))
        n_landmarks = None if rows <= MOST_EXACT_ROWS else affordable
    if n_landmarks is not None and n_landmarks >= rows:
        n_landmarks = None
    form = "exact kernels" if n_landmarks is None else f"{n_landmarks:,} landmarks"
    remedy = "a number such as 1000" if n_landmarks is None else "a lower number"
    require(
        estimate_bytes(X, n_classes, n_landmarks),
        f"{rows:,} rows with {form}",
        f"Set n_landmarks (--n-landmarks) to {remedy}, or use fewer rows.",
    )
    return n_landmarks


def estimate_bytes(X: Matrix, n_classes: int, n_landmarks: int | None) -> float:
    """Peak memory beyond X itself: copies of X, the kernel, and each row's scores and graph."""
    rows = X.shape[0]
    stored = X.size if isinstance(X, np.ndarray) else 2 * X.nnz
    kernel = 14 * rows**2 if n_landmarks is None else (4 * rows + 48 * n_landmarks) * n_landmarks
    return float(12 * stored + kernel + rows * (1200 + 400 * n_classes))


def require(needed: float, job: str, remedy: str) -> None:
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
