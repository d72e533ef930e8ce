"""Optional: the method as printed, on rows sorted by their hidden labels and on shuffled rows."""

from pathlib import Path

import numpy as np

from kccadaml.atomic import write_json
from kccadaml.errors import InputError
from kccadaml.paper.order_study import study_order
from kccadaml.pipeline.params import Params
from kccadaml.pipeline.parquet import read_parquet
from kccadaml.pipeline.stage import StoredFit, sealed_labels, start
from kccadaml.responses import Classes


def study(params: Params, name: str) -> None:
    fit = StoredFit(params, name)
    if not isinstance(fit["geometry"].layout.response, Classes):
        raise InputError(f"{name} predicts a number, and the study sorts by class. Leave it out.")
    hidden = np.nan_to_num(read_parquet(sealed_labels(name))[0]["label"], nan=-1).astype(int)
    result = study_order(
        fit["geometry"], fit["source"], fit["kcca"], fit["splits"], params.grid, hidden
    )
    write_json(Path("metrics/study", f"{name}.json"), result)


if __name__ == "__main__":
    start(study)
