"""The model of a task whose stages have run, which `export` writes and `score` describes."""

from kccadaml.model.fit import Fitted, build_model, check_output_options
from kccadaml.pipeline.artefacts import StoredFit, require_file
from kccadaml.runtime import archive
from kccadaml.task.build import Task


def stored_model(fit: StoredFit) -> Fitted:
    task = Task(fit.problem, fit.splits, *archive.load(require_file(fit.files.description)))
    check_output_options(fit.options.output, task.data)
    return build_model(task, fit)
