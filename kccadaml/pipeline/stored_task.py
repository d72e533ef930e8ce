"""A `Task` as files. Its labels are apart, so that the steps that need none stay cached."""

from kccadaml.pipeline.artefacts import StoredFit, TaskFiles, require_file
from kccadaml.pipeline.label_files import save_splits
from kccadaml.runtime import archive
from kccadaml.task.build import Task


def save_task(files: TaskFiles, task: Task) -> None:
    archive.save(files.problem, task.problem)
    save_splits(files.splits, task.splits)
    archive.save(files.description, (task.data, task.row_names, task.positions))


def load_task(fit: StoredFit) -> Task:
    return Task(fit.problem, fit.splits, *archive.load(require_file(fit.files.description)))
