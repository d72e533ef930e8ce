"""A cold default run in a fresh clone, stage by stage, beside `dvc exp run -S a=1.1`."""

import os
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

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


def main() -> None:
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
