"""Steps 4 and 5: every λ x a cell of eq. 13, and the choice of one on labelled target rows."""

from kccadaml.numerics.anchors import Anchors
from kccadaml.numerics.grid import predict_grid, search_grid, source_loss
from kccadaml.pipeline.cluster import dask_runner
from kccadaml.pipeline.gram_file import load_gram
from kccadaml.pipeline.results import GridResult
from kccadaml.pipeline.splits import load_splits
from kccadaml.pipeline.stage.params import Params
from kccadaml.pipeline.stage.start import start, work_folder
from kccadaml.pipeline.stage.store import load, save


def grid(params: Params, name: str) -> None:
    work, cells = work_folder(name), params.grid
    gram, layout = load_gram(work)
    splits, anchors = load_splits(work), load(work / "kcca.npz", list[Anchors])
    with dask_runner(name) as run:
        loss = source_loss(gram, layout)
        fitted = search_grid(gram, layout, loss, splits.each, anchors, cells, run)
        predictions = None
        if splits.hide_labels:
            predictions = predict_grid(gram, layout, loss, anchors, cells, run)
    save(work / "grid.npz", GridResult(cells, fitted, predictions))


if __name__ == "__main__":
    start(grid)
