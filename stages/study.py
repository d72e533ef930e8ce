"""Optional: the method as printed, on rows sorted by their hidden labels and on shuffled rows."""

from pathlib import Path

import numpy as np

from kccadaml.atomic import write_json
from kccadaml.numerics.anchors import Anchors
from kccadaml.numerics.grid import predict_grid, source_loss
from kccadaml.numerics.positional import positional_weights, with_kcca_weights
from kccadaml.runner import serial
from kccadaml.pipeline.gram_file import load_gram
from kccadaml.pipeline.parquet import read_parquet
from kccadaml.pipeline.scoring import error, hidden_rows
from kccadaml.pipeline.splits import load_splits
from kccadaml.pipeline.stage.params import Params
from kccadaml.pipeline.stage.start import start, work_folder
from kccadaml.pipeline.stage.store import load


def study(params: Params, name: str) -> None:
    work = work_folder(name)
    gram, layout = load_gram(work)
    splits, learned = load_splits(work).each, load(work / "kcca.npz", list[Anchors])
    source_weights, loss = load(work / "source.npz", np.ndarray)[0], source_loss(gram, layout)
    hidden = np.array(read_parquet(Path("data/sealed", f"{name}.parquet"))[0]["class"])
    anchors = {"learned": learned}
    for label, orders in {
        "sorted": [np.argsort(y, kind="stable") for y in (layout.source_y, hidden)],
        "shuffled": [np.arange(layout.n_source), np.arange(layout.n_target)],  # by hash already
    }.items():
        weights = positional_weights(gram, layout, source_weights, *orders)
        anchors[label] = [with_kcca_weights(own, weights) for own in learned]
    rows = [hidden_rows(hidden, split) for split in splits]
    result = {}
    for label, own in anchors.items():
        cells = predict_grid(gram, layout, loss, own, params.grid, serial)
        errors = np.mean([error(p[:, r], hidden[r]) for p, r in zip(cells, rows, strict=True)], 0)
        result[label] = {
            "fallback_cell": round(errors[params.grid.fallback], 2),
            "best_cell": round(errors.min(), 2),
        }
    write_json(Path("metrics/study", f"{name}.json"), result)


if __name__ == "__main__":
    start(study)
