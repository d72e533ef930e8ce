"""The pipeline's cost: a `small` project beside a plain fit, or the `default` tasks by stage."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.common.generated import KCCADAML, cost_of
from benchmarks.common.running import print_table

ROOT = Path(__file__).parent.parent


def seconds_by_stage(command: str, folder: Path) -> dict[str, float]:
    """A stage lasts until the next one starts, so it includes DVC's own work on it."""
    environment = {**os.environ, "KCCADAML_CACHE": str(folder.parent / "downloads")}
    seconds: dict[str, float] = defaultdict(float)
    stage, since = "DVC's start", time.perf_counter()
    with subprocess.Popen(
        command.split(), cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as run:
        for line in run.stdout or ():
            if found := re.match(r"Running stage '(\w+)", line):
                seconds[stage] += time.perf_counter() - since
                stage, since = found[1], time.perf_counter()
    seconds[stage] += time.perf_counter() - since
    if run.returncode:
        raise SystemExit(f"{command} failed.")
    return {**seconds, "all": sum(seconds.values())}


def small_project() -> None:
    """What the first `dvc repro` of the README's example costs beyond a plain fit."""
    source, target, label = "wind/slow.csv", "wind/fast.csv", "--label=noise"
    print("| Trial | `dvc repro`, CPU seconds | `fit` | Difference, in starts of NumPy |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cost_of([*KCCADAML, "example", "wind"], folder)
        for trial in "123":
            cost_of(
                [*KCCADAML, "init", trial, "--source", source, "--target", target, label], folder
            )
            plain = cost_of([*KCCADAML, "fit", source, target, label, "--model=m"], folder)
            staged = cost_of(["dvc", "repro"], folder / trial)
            starts = [cost_of([sys.executable, "-c", "import numpy"], folder) for _ in range(15)]
            start = median(cost.cpu_seconds for cost in starts)
            extra = (staged.cpu_seconds - plain.cpu_seconds) / start
            print(f"| {trial} | {staged.cpu_seconds:.1f} | {plain.cpu_seconds:.1f} | {extra:.0f} |")


def default_tasks() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        clone = Path(temporary, "clone")
        subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
        cold = seconds_by_stage("dvc repro --force", clone)
        size = sum(path.stat().st_size for path in (clone / ".dvc/cache").rglob("*"))
        again = seconds_by_stage("dvc exp run -S a=1.1", clone)
    print_table(
        ["Stage, over all tasks", "Cold run, seconds", "With `-S a=1.1`"],
        [[s, f"{cold[s]:.1f}", f"{again[s]:.1f}" if s in again else ""] for s in cold],
    )
    print(f"\nRatio: {again['all'] / cold['all']:.2f}. DVC's cache: {size / 1e6:.0f} MB.")


if __name__ == "__main__":
    runs = {"small": small_project, "default": default_tasks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=runs)
    runs[parser.parse_args().run]()
