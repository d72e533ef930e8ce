"""Run a task's texts and images through their encoders, and write a receipt of those."""

from pathlib import Path

from kccadaml.core.errors import check_choice
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.raw_params import PARAMS, read_yaml, uses_encoder
from kccadaml.runtime.atomic import write_json


def encode(task: str) -> None:
    tasks = read_yaml(PARAMS)["tasks"]  # unchecked, so that a task with no encoder imports nothing
    check_choice("task", task, tasks)
    receipt = _run_encoders(task) if uses_encoder(tasks[task]) else {}
    write_json(Path("data/work", task, "encoders.json"), receipt)


def _run_encoders(name: str) -> dict[str, dict[str, str]]:
    """Reading the files fills the vector cache. Returns the encoder of each column."""
    from kccadaml.columns.options import TableOptions
    from kccadaml.pipeline.params import read_params
    from kccadaml.storage.old_model import load_domains

    task, receipt = read_params().task(name), {}
    assert isinstance(task.domains, TableOptions)
    for column in load_domains(*task.files(), task.domains, task.model.positive).schema.columns:
        if encoder := getattr(column, "encoder", None):
            receipt[column.name] = {"name": encoder.full_name, "revision": encoder.revision}
    return receipt


if __name__ == "__main__":
    start(encode)
