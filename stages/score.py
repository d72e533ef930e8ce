"""Score every method. No other stage of a default run reads the sealed labels."""

from pathlib import Path

import numpy as np

from kccadaml.atomic import write_json
from kccadaml.pipeline.params import Params
from kccadaml.pipeline.parquet import read_parquet
from kccadaml.pipeline.scoring import score_task
from kccadaml.pipeline.stage import StoredFit, lacks_new_stages, sealed_labels, start


def score(params: Params, name: str) -> None:
    hidden = np.array(read_parquet(sealed_labels(name))[0]["label"], float)
    scores = score_task(StoredFit(params, name), hidden, paper_only=lacks_new_stages())
    write_json(Path("metrics/tasks", f"{name}.json"), scores)


if __name__ == "__main__":
    start(score)
