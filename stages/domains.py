"""Build a task's features, draw its labelled target rows, and seal the other labels."""

import numpy as np

from kccadaml.columns.options import TableOptions
from kccadaml.datasets.catalogue import remotes
from kccadaml.datasets.downloads import fetch
from kccadaml.datasets.tasks import public_domains
from kccadaml.pipeline.artefacts import TargetRows, TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.label_files import save_sealed_labels, save_splits
from kccadaml.pipeline.params import Params, Task, read_params
from kccadaml.runtime.console import print_status
from kccadaml.storage.tasks import read_task
from kccadaml.task.domains import Domains
from kccadaml.task.sealing import seal


def domains(task: str) -> None:
    params, files = read_params(), TaskFiles(task)
    options = params.task(task)
    sealed = seal(_build(params, options), options.domains.labelled, params)
    names = sealed.domains.row_names
    files.problem.save(sealed.ordered.problem)
    files.description.save(sealed.domains.description)
    positions = np.argsort(sealed.ordered.target_order)[: len(names.ids)]
    files.target_rows.save(TargetRows(names, positions))
    save_splits(files.splits, sealed.splits)
    save_sealed_labels(files.sealed_labels, sealed.hidden)


def _build(params: Params, task: Task) -> Domains:
    if isinstance(task.domains, TableOptions):
        built = read_task(*task.files(), task.domains, task.model.positive)
        print_status(built.schema.as_text())
        return built
    assert task.dataset
    files = [fetch(file) for file in remotes(task.dataset, params.datasets[task.dataset])]
    return public_domains(task.dataset, files, task.domains, params.seed)


if __name__ == "__main__":
    start(domains)
