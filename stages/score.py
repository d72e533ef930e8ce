"""Score every method. No other stage of a default run reads the sealed labels."""

from pathlib import Path

import numpy as np

from kccadaml.atomic import write_json
from kccadaml.pipeline.gram_file import load_gram
from kccadaml.pipeline.parquet import read_parquet
from kccadaml.pipeline.results import BaselineResult, GridResult
from kccadaml.pipeline.scoring import score_task
from kccadaml.pipeline.splits import load_splits
from kccadaml.pipeline.stage.params import Params
from kccadaml.pipeline.stage.start import start, work_folder
from kccadaml.pipeline.stage.store import load


def score(params: Params, name: str) -> None:
    work = work_folder(name)
    gram, layout = load_gram(work)
    scores = score_task(
        load_splits(work).each,
        load(work / "grid.npz", GridResult),
        load(work / "baselines.npz", list[BaselineResult]),
        gram.design[layout.target],
        np.array(read_parquet(Path("data/sealed", f"{name}.parquet"))[0]["class"]),
    )
    write_json(Path("metrics/tasks", f"{name}.json"), scores)


if __name__ == "__main__":
    start(score)
