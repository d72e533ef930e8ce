"""The first split's model file, predictions and report page. No hidden label reaches them."""

import os
from functools import partial
from pathlib import Path

from kccadaml.atomic import text_writer, write_together
from kccadaml.model.file import write_model
from kccadaml.model.fit import finish
from kccadaml.model.predictions import predictions_table, write_tables
from kccadaml.pipeline.params import Params
from kccadaml.pipeline.stage import StoredFit, lacks_new_stages, start
from kccadaml.report.page import render_page
from kccadaml.runner import threads


def export(params: Params, name: str) -> None:
    fit, results = StoredFit(params, name), Path("results", name)
    fitted = finish(fit, params.tasks[name].settings, paper_only=lacks_new_stages())
    model, problem, (ids, places) = fitted.model, fit["problem"], fit["ids"]
    with threads(os.cpu_count() or 1) as run:
        outputs = model.of_features(problem.X[problem.layout.n_source + places], run)
    table = predictions_table(model, model.schema.id_name, ids, outputs)
    write_together(
        {
            results / "model.kcca": partial(write_model, model),
            results / "predictions.csv": partial(write_tables, [table], as_parquet=False),
            results / "report.html": text_writer(render_page(name, fitted)),
        }
    )


if __name__ == "__main__":
    start(export)
