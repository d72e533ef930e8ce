"""The command line's time and memory beside a random forest's, as whole processes."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from threading import Timer

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.common.cluster import Cluster
from benchmarks.common.generated import FIT, KCCADAML, Cost, cost_of, mixed_table, write_task
from benchmarks.common.running import print_table
from kccadaml.core.responses import Classes
from kccadaml.runtime.fingerprint import fingerprint

REFERENCE = [sys.executable, "-m", "benchmarks.common.references"]
PREDICT = [*KCCADAML, "predict", "model"]
Row = tuple[str, float, float]


def _least(command: list[str], folder: Path) -> Cost:
    return min((cost_of(command, folder) for _ in range(2)), key=lambda cost: cost.cpu_seconds)


def fit(folder: Path) -> list[Row]:
    write_task(folder, 4500)
    ours, theirs = _least(FIT, folder), _least([*REFERENCE, "six_forests"], folder)
    return [
        ("CPU seconds of a fit on 4,500 rows; six forests", ours.cpu_seconds, theirs.cpu_seconds)
    ]


def predict(folder: Path) -> list[Row]:
    write_task(folder, 4500)
    cost_of(FIT, folder), cost_of([*REFERENCE, "six_forests"], folder)
    costs = []
    for rows in (100_000, 1_000_000):
        pq.write_table(mixed_table(rows, True, seed=1)[0], folder / "new.parquet")
        costs.append(cost_of([*PREDICT, "new.parquet", "--output", "out.parquet"], folder))
    few, many = costs
    theirs = cost_of([*REFERENCE, "forest_predicts", "new.parquet"], folder)
    return [
        ("Seconds to predict a million rows; the forest", many.seconds, theirs.seconds),
        ("The same in CPU seconds", many.cpu_seconds, theirs.cpu_seconds),
        ("GB to predict a million rows; 100,000", many.gigabytes, few.gigabytes),
    ]


def evaluate(folder: Path) -> list[Row]:
    write_task(folder, 4500)
    cost_of(FIT, folder)
    costs = []
    for rows in (200_000, 2_000_000):
        table = mixed_table(rows, True, seed=1)[0]
        shown = pc.if_else(np.arange(rows) % 2 == 0, table["y"], None)
        table = table.drop_columns("y").append_column("y", shown)
        table = table.append_column("shop", pa.array(np.arange(rows) % 51))
        pq.write_table(table, folder / "new.parquet", row_group_size=100_000)
        costs.append(
            cost_of([*KCCADAML, "evaluate", "model", "new.parquet", "--by", "shop"], folder)
        )
    few, many = costs
    predicting = cost_of([*PREDICT, "new.parquet", "--output", "out.parquet"], folder)
    return [
        ("GB to evaluate two million rows in 51 segments; 200,000", many.gigabytes, few.gigabytes),
        ("Their seconds; to predict them", many.seconds, predicting.seconds),
    ]


def cores(folder: Path) -> list[Row]:
    write_task(folder, 60_000, classes=4)
    one, two = (cost_of([*FIT, "--jobs", jobs], folder) for jobs in "12")
    write_task(folder, 4500)
    quiet = cost_of(FIT, folder)
    with subprocess.Popen([sys.executable, "-c", "for _ in range(10**11): pass"]) as rival:
        try:
            busy = cost_of(FIT, folder)
        finally:
            rival.kill()
    return [
        ("Seconds of a fit on 60,000 rows with one core; two", one.seconds, two.seconds),
        ("Seconds of a small fit beside a busy process; alone", busy.seconds, quiet.seconds),
    ]


def million(folder: Path) -> list[Row]:
    y = write_task(folder, 1_000_000)[100:]
    ours = cost_of([*FIT, "--predictions", "out.parquet"], folder)
    theirs = cost_of([*REFERENCE, "boosting"], folder)
    found = (
        np.array(pq.read_table(folder / "out.parquet").columns[2:]),
        np.load(folder / "boosting.npy").T,
    )
    losses = [
        100 * float(Classes(2).squared_losses(probabilities[:, 100:], y).mean())
        for probabilities in found
    ]
    return [
        ("Seconds to fit a million mixed rows; pooled boosting", ours.seconds, theirs.seconds),
        ("Their GB", ours.gigabytes, theirs.gigabytes),
        ("Their Brier scores, times 100", losses[0], losses[1]),
    ]


def tenfold(folder: Path) -> list[Row]:
    base = {"rows": 4500, "columns": 20, "classes": 3, "labels": 100}
    write_task(folder, **base)
    rows, seconds = [], cost_of(FIT, folder).seconds
    for name, value in base.items():
        write_task(folder, **base | {name: 10 * value})
        rows.append(
            (
                f"Seconds with {10 * value:,} {name}; {value:,}",
                cost_of(FIT, folder).seconds,
                seconds,
            )
        )
    return rows


def parts(folder: Path) -> list[Row]:
    """Ten million rows through KCCA-DAML on workers of 2 GB. In a third run, one is killed."""
    write_task(folder, 4500)
    cost_of([*FIT, "--method", "kcca_daml"], folder)
    (folder / "new").mkdir()
    for part in range(40):
        pq.write_table(mixed_table(250_000, True, seed=part)[0], folder / f"new/{part:02}.parquet")
    seconds: list[float] = []
    outputs = []
    for name, workers in (("one", 1), ("two", 2), ("killed", 2)):
        with Cluster() as cluster:
            cluster.add_workers(workers, memory_limit="2GB")
            killer = Timer(0.7 * seconds[-1] if name == "killed" else 1e6, cluster.workers[0].kill)
            killer.start()
            command = [*PREDICT, "new", "--output", name]
            seconds.append(cost_of(command, folder, DASK_SCHEDULER_ADDRESS=cluster.address).seconds)
            killer.cancel()
        outputs.append(fingerprint(*sorted((folder / name).iterdir())))
    print(f"The three outputs are the same: {len(set(outputs)) == 1}.")
    return [("Seconds for ten million rows on one worker; two", seconds[0], seconds[1])]


def main() -> None:
    runs = {run.__name__: run for run in (fit, predict, evaluate, cores, million, tenfold, parts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=runs)
    with tempfile.TemporaryDirectory() as folder:
        rows = runs[parser.parse_args().run](Path(folder))
    print_table(
        ["Measure; reference", "Ours", "Reference", "Ratio"], [[*r, r[1] / r[2]] for r in rows]
    )


if __name__ == "__main__":
    main()
