"""Steps 2 and 3: ŵ_T, the learned pairing and w_KCCA, for each split and fold."""

import numpy as np

from kccadaml.numerics.graph import Graph
from kccadaml.numerics.kcca.fit import fit_anchors
from kccadaml.pipeline.cluster import dask_runner
from kccadaml.pipeline.gram_file import load_gram
from kccadaml.pipeline.splits import load_splits
from kccadaml.pipeline.stage.params import Params
from kccadaml.pipeline.stage.start import start, work_folder
from kccadaml.pipeline.stage.store import load, save


def kcca(params: Params, name: str) -> None:
    work = work_folder(name)
    gram, layout = load_gram(work)
    graph, splits = load(work / "gram/graph.npz", Graph), load_splits(work).each
    source_weights = load(work / "source.npz", np.ndarray)[0]
    with dask_runner(name) as run:
        anchors = fit_anchors(gram, graph, layout, source_weights, splits, run)
    save(work / "kcca.npz", anchors)


if __name__ == "__main__":
    start(kcca)
