"""The first split's model file, predictions and report page. No hidden label reaches them."""

from pathlib import Path

import numpy as np

from kccadaml.atomic import write_text
from kccadaml.data.features.schema import Schema
from kccadaml.model.file import save_model
from kccadaml.model.model import Model
from kccadaml.model.predictions import predictions_csv
from kccadaml.numerics.anchors import Anchors
from kccadaml.arrays import Matrix
from kccadaml.numerics.kernel.kernels import Kernel
from kccadaml.numerics.outcome import conclude
from kccadaml.report.page import render_page
from kccadaml.pipeline.gram_file import load_gram
from kccadaml.pipeline.parquet import read_parquet
from kccadaml.pipeline.results import BaselineResult, GridResult
from kccadaml.pipeline.splits import load_splits
from kccadaml.pipeline.stage.params import Params
from kccadaml.pipeline.stage.start import start, work_folder
from kccadaml.pipeline.stage.store import load


def export(params: Params, name: str) -> None:
    work, results = work_folder(name), Path("results", name)
    gram, layout = load_gram(work)
    X: Matrix = load(work / "rows/features.npz", object)
    schema, ours = load(work / "rows/schema.npz", Schema), load(work / "grid.npz", GridResult)
    outcome = conclude(
        X,
        load(work / "gram/kernel.npz", Kernel),
        gram,
        load_splits(work).each[0],
        load(work / "kcca.npz", list[Anchors])[0],
        ours.grid,
        ours.fitted[0],
        load(work / "baselines.npz", list[BaselineResult])[0].fitted,
    )
    model = Model(schema, outcome.predictor, outcome.best_params, outcome.evidence)
    save_model(model, results / "model.kcca")
    target = read_parquet(work / "rows/target.parquet")[0]
    p = model.predictor.probabilities(X[layout.n_source + np.array(target["row"])])
    predictions = predictions_csv(schema.id_name, target["id"], schema.classes, p)
    write_text(results / "predictions.csv", predictions)
    write_text(results / "report.html", render_page(name, schema, outcome, X, layout.n_source))


if __name__ == "__main__":
    start(export)
