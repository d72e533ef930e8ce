"""Build a task's features, draw its labelled target rows, and seal the other labels."""

import numpy as np

from kccadaml.columns.options import TableOptions
from kccadaml.datasets.catalogue import remotes
from kccadaml.datasets.downloads import fetch
from kccadaml.datasets.tasks import public_domains
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.label_files import save_sealed_labels
from kccadaml.pipeline.params import Params, TaskParams, read_params
from kccadaml.pipeline.sealing import seal
from kccadaml.pipeline.stored_task import save_task
from kccadaml.runtime.console import print_status
from kccadaml.storage.old_model import load_domains
from kccadaml.task.build import build_task
from kccadaml.task.domains import Domains


def domains(task: str) -> None:
    params, files = read_params(), TaskFiles(task)
    given = params.task(task)
    rows, labelled = _read(params, given), given.domains.labelled
    if labelled is None:
        built = build_task(rows, params.folds, params.seed)
        hidden = np.full(built.problem.layout.n_target, np.nan)
    else:
        built, hidden = seal(rows, labelled, params)
    save_task(files, built)
    save_sealed_labels(files.sealed_labels, hidden)


def _read(params: Params, task: TaskParams) -> Domains:
    if isinstance(task.domains, TableOptions):
        built = load_domains(*task.files(), task.domains, task.model.positive)
        print_status(built.schema.as_text())
        return built
    assert task.dataset
    files = [fetch(file) for file in remotes(task.dataset, params.datasets[task.dataset])]
    return public_domains(task.dataset, files, task.domains, params.seed)


if __name__ == "__main__":
    start(domains)
