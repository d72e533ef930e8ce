"""A cold default run in a fresh clone, stage by stage, beside `dvc exp run -S a=1.1`."""

import os
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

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


def own_project() -> None:
    """`dvc repro` on a table of 600 rows, beside `kccadaml fit` with the same outputs."""
    files = [str(ROOT / "examples" / f"{name}_year.csv") for name in ("last", "this")]
    outputs = [f"--{name}={name}" for name in ("model", "predictions", "report")]
    with tempfile.TemporaryDirectory() as name:
        folder, label = Path(name), ["--label", "team"]
        plain = cost_of([*KCCADAML, "fit", *files, *label, *outputs], folder).seconds
        cost_of(
            [*KCCADAML, "init", "p", "--source", files[0], "--target", files[1], *label], folder
        )
        staged = cost_of(["dvc", "repro"], folder / "p").seconds
    print(f"600 rows: dvc repro {staged:.1f} s, fit {plain:.1f} s, ratio {staged / plain:.1f}.")


def main() -> None:
    own_project()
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
    main()
