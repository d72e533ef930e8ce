"""The first split's model file, predictions and report page. No hidden label reaches them."""

from functools import partial
from pathlib import Path

from kccadaml.atomic import text_writer, write_together
from kccadaml.console import print_status
from kccadaml.evidence.decisions import check_output_options
from kccadaml.evidence.leakage import leakage_warnings
from kccadaml.model.fit import build_model
from kccadaml.model.predictions import predictions_table, write_tables
from kccadaml.parallel.runner import local_runner
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.learner_files import load_learners
from kccadaml.pipeline.params import read_params
from kccadaml.report.page import render_page
from kccadaml.report.wording import advice_text
from kccadaml.storage.model_file import write_model


def export(task: str) -> None:
    options, files = read_params().task(task).model, TaskFiles(task)
    data, target_rows = files.description.load(), files.target_rows.load()
    check_output_options(options, data)
    learners = load_learners(files)
    if options.method == "kcca_daml":
        learners = learners.only_kcca_daml()
    fitted = build_model(learners, data, options)

    model, problem = fitted.model, learners.problem
    for warning in leakage_warnings(model.evidence):
        print_status(warning)
    print_status(advice_text(model.evidence))
    X = problem.X[problem.layout.n_source + target_rows.positions]
    with local_runner() as run:
        outputs = model.outputs_for_features(X, run)
    table = predictions_table(model, model.schema.id_name, target_rows.ids, outputs)
    curve = files.curve.load() if learners.teacher_based else []
    results = Path("results", task)
    write_together(
        {
            results / "model.kcca": partial(write_model, model),
            results / "predictions.csv": partial(write_tables, [table], as_parquet=False),
            results / "report.html": text_writer(render_page(task, fitted, curve)),
        }
    )


if __name__ == "__main__":
    start(export)
