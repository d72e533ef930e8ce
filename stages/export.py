"""The first split's model file, predictions and report page. No hidden label reaches them."""

from functools import partial
from pathlib import Path

from kccadaml.model.predictions import write_tables
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.learner_files import load_curve, load_learners, shipped_model
from kccadaml.pipeline.params import read_params
from kccadaml.report.findings import find_all
from kccadaml.report.notes import validation_notes
from kccadaml.report.page import render_page
from kccadaml.report.verdict import Verdict
from kccadaml.runtime.atomic import text_writer, write_together
from kccadaml.runtime.console import print_status
from kccadaml.runtime.runner import local_runner
from kccadaml.storage.model_file import write_model


def export(task: str) -> None:
    options, files = read_params().task(task).model, TaskFiles(task)
    fitted = shipped_model(files, load_learners(files), options)
    model, problem, target_rows = fitted.model, fitted.learners.problem, files.target_rows.load()
    for note in validation_notes(model.evidence):
        print_status(note)
    verdict = Verdict.of(model.evidence, model.schema)
    print_status(f"Verdict: {verdict.headline}.\nNext step: {verdict.next_step}")
    X = problem.X[problem.layout.n_source + target_rows.positions]
    with local_runner() as run:
        table = model.predictions(target_rows.names, X, options.n_reasons, run)
        findings = find_all(fitted, run)
    curve = load_curve(files, fitted.learners)
    results = Path("results", task)
    write_together(
        {
            results / "model.kcca": partial(write_model, model),
            results / "predictions.csv": partial(write_tables, [table], as_parquet=False),
            results / "report.html": text_writer(render_page(task, fitted, findings, curve)),
        }
    )


if __name__ == "__main__":
    start(export)
