"""Build a task's features, draw its labelled target rows, and seal the other labels."""

from pathlib import Path

from kccadaml.console import say
from kccadaml.data.domains.build import Domains, read_domains
from kccadaml.data.options import TableOptions
from kccadaml.paper.catalogue import remotes
from kccadaml.paper.downloads import fetch
from kccadaml.paper.paper_tasks import paper_domains
from kccadaml.pipeline.parquet import write_parquet
from kccadaml.pipeline.sealing import seal
from kccadaml.pipeline.splits import save_splits
from kccadaml.pipeline.stage.params import Params, Task
from kccadaml.pipeline.stage.start import start, work_folder
from kccadaml.pipeline.stage.store import save


def domains(params: Params, name: str) -> None:
    task, work = params.tasks[name], work_folder(name)
    built = _build(params, task)
    sealed = seal(built, task.options.labelled, params)
    save(work / "rows/features.npz", sealed.X)
    save(work / "rows/layout.npz", sealed.layout)
    save(work / "rows/schema.npz", sealed.schema)
    write_parquet(work / "rows/target.parquet", {"id": built.ids, "row": sealed.positions})
    save_splits(work, sealed.splits)
    write_parquet(Path("data/sealed", f"{name}.parquet"), {"class": sealed.hidden})


def _build(params: Params, task: Task) -> Domains:
    if isinstance(task.options, TableOptions):
        built = read_domains(task.source, task.target, task.options)
        say(built.schema.as_text())
        return built
    assert task.dataset
    files = [fetch(file) for file in remotes(task.dataset, params.datasets[task.dataset])]
    return paper_domains(files, task.options, params.seed)


if __name__ == "__main__":
    start(domains)
