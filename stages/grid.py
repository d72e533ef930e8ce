"""Steps 4 and 5: every λ x a cell of eq. 13, and the choice of one on labelled target rows."""

from kccadaml.members.kcca_daml.step5_adapt import search_grid
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.label_files import load_splits
from kccadaml.pipeline.params import read_params
from kccadaml.runtime.scheduler import dask_runner


def grid(task: str) -> None:
    cells, files = read_params().grid, TaskFiles(task)
    geometry, splits = files.geometry.load(), load_splits(files.splits)
    with dask_runner() as run:
        files.searches.save(search_grid(geometry, files.kcca_fits.load(), splits, cells, run))


if __name__ == "__main__":
    start(grid)
