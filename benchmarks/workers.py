"""One single-thread Dask worker against two, on a long grid. Both must give the same classes."""

import argparse
import os

import numpy as np

from benchmarks.common import data, shifts
from benchmarks.common.cluster import Cluster
from benchmarks.common.running import print_table, timed
from benchmarks.common.steps import PAPER_GRID, prepare
from benchmarks.common.tasks import draw
from kccadaml.arrays import Array
from kccadaml.numerics.grid import predict_grid, search_grid, source_loss
from kccadaml.pipeline.cluster import ADDRESS, dask_runner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--landmarks", action="store_true", help="use the landmark form")
    rows, landmarks, repeats = (
        (16_000, 1000, 1) if parser.parse_args().landmarks else (10_000, 0, 2)
    )
    task = draw(shifts.biased(shifts.sample(data.fashion(), rows)), 10, 0)
    fit = prepare(task, landmarks or "auto")
    splits, anchors = [fit.split] * repeats, [fit.anchors()] * repeats

    def grid_stage() -> Array:
        with dask_runner("fashion") as run:
            shared = fit.gram, fit.layout, source_loss(fit.gram, fit.layout)
            search_grid(*shared, splits, anchors, PAPER_GRID, run)
            return predict_grid(*shared, anchors, PAPER_GRID, run)

    runs = []
    for count in (1, 2):
        with Cluster() as cluster:
            cluster.add_workers(count)
            os.environ[ADDRESS] = cluster.address
            runs.append(timed(grid_stage))
    print_table(["Workers", "Seconds"], [[count, run[0]] for count, run in enumerate(runs, 1)])
    same = np.array_equal(runs[0][1], runs[1][1])
    print(f"\nTwo are {runs[0][0] / runs[1][0]:.2f} times as fast. Equal results: {same}.")


if __name__ == "__main__":
    main()
