"""Generated tables of mixed columns, and whole processes that are measured on them."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kccadaml.core.arrays import Array, softmax

KCCADAML = [sys.executable, "-c", "from kccadaml.cli.main import main; main()"]
FIT = [*KCCADAML, "fit", "source.parquet", "target.parquet", "--label", "y", "--model", "model"]


def mixed_table(
    rows: int, shifted: bool, columns: int = 20, classes: int = 2, seed: int = 0
) -> tuple[pa.Table, Array]:
    """A fifth of the columns are categories. Classes overlap, with nonlinear effects."""
    truth, rng = np.random.default_rng(0), np.random.default_rng([seed, shifted])
    X = rng.normal(0.4 * shifted, size=(rows, columns)).astype(np.float32)
    hidden = np.tanh(X[:, :12] @ truth.normal(size=(12, 8)) / 2)
    weights = truth.normal(size=(8, classes)) + 0.4 * shifted * truth.normal(size=(8, classes))
    p = softmax((hidden @ weights).T.astype(np.float32))
    y = np.minimum((p.cumsum(axis=0) < rng.random(rows)).sum(axis=0), classes - 1)
    cells = {
        f"x{n}": pa.array(list("abcde")).take(np.digitize(values, [-1, -0.3, 0.3, 1]))
        if n % 5 == 0
        else np.exp(values)
        if n % 5 == 1
        else values
        for n, values in enumerate(X.T)
    }
    return pa.table({**cells, "y": pa.array([f"c{n:03}" for n in range(classes)]).take(y)}), y


def write_task(folder: Path, rows: int, labels: int = 100, **shape: int) -> Array:
    """Two thirds of the rows are the source. Returns the target's classes."""
    pq.write_table(mixed_table(rows - rows // 3, False, **shape)[0], folder / "source.parquet")
    target, y = mixed_table(rows // 3, True, **shape)
    shown = pa.concat_arrays(
        [target["y"].combine_chunks()[:labels], pa.nulls(len(y) - labels, pa.string())]
    )
    pq.write_table(target.drop_columns("y").append_column("y", shown), folder / "target.parquet")
    return y


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gigabytes: float


def cost_of(command: list[str], folder: Path, **environment: str) -> Cost:
    # A small go-between starts it, since a child's peak memory begins at its parent's.
    report = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6)"
    )
    start, root = time.perf_counter(), str(Path(__file__).parents[2])
    done = subprocess.run(
        [sys.executable, "-c", report, *command],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": root, **environment},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    return Cost(time.perf_counter() - start, *map(float, done.stdout.split()))
