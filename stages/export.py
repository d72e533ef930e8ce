"""The first split's model files, predictions and report page. No hidden label reaches them."""

from functools import partial
from pathlib import Path

from kccadaml.members.steps import FitOptions
from kccadaml.model.fit import build_model
from kccadaml.model.predictions import write_tables
from kccadaml.pipeline.artefacts import StoredFit
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.params import read_params
from kccadaml.pipeline.stored_task import load_task
from kccadaml.report.findings import find_all
from kccadaml.report.page import render_page
from kccadaml.report.terminal import verdict_text
from kccadaml.report.verdict import Verdict
from kccadaml.runtime.atomic import text_writer, write_together
from kccadaml.runtime.console import print_status
from kccadaml.runtime.runner import local_runner
from kccadaml.storage.model_file import write_model


def export(task: str) -> None:
    options = read_params().task(task).model
    fit = StoredFit(task, FitOptions(output=options))
    fitted = build_model(load_task(fit), fit)
    model = fitted.model
    verdict = Verdict.of(model.fit_evidence, model.schema)
    print_status(verdict_text(verdict, model.fit_evidence, model.schema))
    results, files = Path("results", task), {}
    with local_runner() as run:
        if not model.fit_evidence.sampling.no_new_rows:
            table = fitted.target_predictions(options.n_reasons, run)
            files[results / "predictions.csv"] = partial(write_tables, [table], as_parquet=False)
        findings = find_all(fitted, run)
    graph = {results / "model.onnx": model.onnx_writer()} if options.onnx else {}
    write_together(
        {
            **graph,
            **files,
            results / "model.kcca": partial(write_model, model),
            results / "report.html": text_writer(render_page(task, fitted, findings)),
        }
    )


if __name__ == "__main__":
    start(export)
