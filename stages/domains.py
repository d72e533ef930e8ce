"""Build a task's features, draw its labelled target rows, and seal the other labels."""

import numpy as np

from kccadaml.columns.domains import Described, Domains, read_domains
from kccadaml.columns.options import TableOptions
from kccadaml.columns.sampling import sampling_warnings
from kccadaml.console import say
from kccadaml.evidence.answers import check_shipping
from kccadaml.pipeline.params import Params, Task
from kccadaml.pipeline.parquet import write_parquet
from kccadaml.pipeline.sealing import seal
from kccadaml.pipeline.splits import save_splits
from kccadaml.pipeline.stage import StoredFit, sealed_labels, start
from kccadaml.public.catalogue import remotes
from kccadaml.public.downloads import fetch
from kccadaml.public.tasks import public_domains


def domains(params: Params, name: str) -> None:
    task, fit = params.tasks[name], StoredFit(params, name)
    sealed = seal(_build(params, task), task.options.labelled, params)
    built = sealed.domains
    check_shipping(task.settings, built.schema.classes)
    for warning in sampling_warnings(sealed.splits.each[0].sampling):
        say(warning)
    fit.keep("problem", sealed.arranged.problem)
    fit.keep("described", Described(built.schema, built.usual, built.source_names))
    # Where each row of the target's file went among the problem's target rows.
    fit.keep("ids", (built.ids, np.argsort(sealed.arranged.target_order)[: len(built.ids)]))
    save_splits(fit.folder, sealed.splits)
    write_parquet(sealed_labels(name), {"label": sealed.hidden})


def _build(params: Params, task: Task) -> Domains:
    if isinstance(task.options, TableOptions):
        built = read_domains(*task.files(), task.options)
        say(built.schema.as_text())
        return built
    assert task.dataset
    files = [fetch(file) for file in remotes(task.dataset, params.datasets[task.dataset])]
    return public_domains(task.dataset, files, task.options, params.seed)


if __name__ == "__main__":
    start(domains)
