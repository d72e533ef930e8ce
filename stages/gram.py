"""The kernel, its Gram matrix or landmark factor, and the target's neighbour graph."""

from kccadaml.members.kcca_daml.geometry import build_geometry
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.params import read_params
from kccadaml.runtime.scheduler import dask_runner


def gram(task: str) -> None:
    options, files = read_params().task(task).model, TaskFiles(task)
    with dask_runner() as run:
        files.geometry.save(build_geometry(files.problem.load(), options, run))


if __name__ == "__main__":
    start(gram)
