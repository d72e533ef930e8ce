"""One single-thread Dask worker against two, on a long grid. Both must give the same classes."""

import argparse
import os

import numpy as np

from benchmarks.common import data, shifts
from benchmarks.common.cluster import Cluster
from benchmarks.common.running import print_table, timed
from benchmarks.common.tasks import draw
from kccadaml.core.arrays import Array
from kccadaml.core.problem import Splits
from kccadaml.members.kcca_daml.step5_adapt import search_grid
from kccadaml.runtime.runner import ADDRESS
from kccadaml.runtime.scheduler import dask_runner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--landmarks", action="store_true", help="use the landmark form")
    rows, landmarks, repeats = (
        (16_000, 1000, 1) if parser.parse_args().landmarks else (10_000, 0, 2)
    )
    task = draw(shifts.biased(shifts.sample(data.fashion(), rows)), 10, 0)
    fit = task.steps(n_landmarks=landmarks or None)
    splits, kcca = Splits(fit.splits.items * repeats, has_hidden_labels=True), [fit.kcca] * repeats

    def grid_stage() -> Array:
        with dask_runner() as run:
            searches = search_grid(fit.geometry, kcca, splits, fit.grid, run)
            return np.array([search.cell_predictions for search in searches])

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
