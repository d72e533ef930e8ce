"""Optional: the method as printed, on rows sorted by their hidden labels and on shuffled rows."""

from pathlib import Path

import numpy as np

from kccadaml.members.steps import FitOptions
from kccadaml.paper.order_study import study_order
from kccadaml.pipeline.artefacts import StoredFit, require_file
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.label_files import load_sealed_labels
from kccadaml.pipeline.params import read_params
from kccadaml.runtime.atomic import write_json


def study(task: str) -> None:
    fit = StoredFit(task, FitOptions(grid=read_params().grid))
    hidden = np.nan_to_num(load_sealed_labels(require_file(fit.files.sealed_labels)), nan=-1)
    write_json(Path("metrics/study", f"{task}.json"), study_order(fit, hidden))


if __name__ == "__main__":
    start(study)
