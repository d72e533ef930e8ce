"""Optional: the method as printed, on rows sorted by their hidden labels and on shuffled rows."""

from pathlib import Path

import numpy as np

from kccadaml.paper.order_study import study_order
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.label_files import load_sealed_labels, load_splits
from kccadaml.pipeline.params import read_params
from kccadaml.runtime.atomic import write_json


def study(task: str) -> None:
    files = TaskFiles(task)
    result = study_order(
        files.geometry.load(),
        files.source_weights.load(),
        files.kcca_fits.load(),
        load_splits(files.splits),
        read_params().grid,
        np.nan_to_num(load_sealed_labels(files.sealed_labels), nan=-1),
    )
    write_json(Path("metrics/study", f"{task}.json"), result)


if __name__ == "__main__":
    start(study)
