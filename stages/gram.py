"""The kernel, its Gram matrix or landmark factor, and the target's neighbour graph."""

from kccadaml.numerics.base.layout import Layout
from kccadaml.numerics.geometry.fit import fit_geometry
from kccadaml.pipeline.cluster import dask_runner
from kccadaml.pipeline.gram_file import save_gram
from kccadaml.pipeline.stage.params import Params
from kccadaml.pipeline.stage.start import start, work_folder
from kccadaml.pipeline.stage.store import load, save


def gram(params: Params, name: str) -> None:
    work = work_folder(name)
    X, layout = load(work / "rows/features.npz", object), load(work / "rows/layout.npz", Layout)
    with dask_runner(name) as run:
        kernel, matrix, graph = fit_geometry(X, layout, params.tasks[name].settings, run)
    save_gram(work, matrix, layout)
    save(work / "gram/kernel.npz", kernel)
    save(work / "gram/graph.npz", graph)


if __name__ == "__main__":
    start(gram)
