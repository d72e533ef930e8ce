"""Run a task's texts and images through their encoders, and write a receipt of those."""

from pathlib import Path

from kccadaml.atomic import write_json
from kccadaml.columns.options import TableOptions
from kccadaml.pipeline.params import Params
from kccadaml.pipeline.stage import start


def encode(params: Params, name: str) -> None:
    task, used = params.tasks[name], {}
    if task.encodes and isinstance(task.options, TableOptions):
        from kccadaml.columns.domains import read_domains  # most tasks are spared this import

        for column in read_domains(*task.files(), task.options).schema.columns:
            if encoder := getattr(column, "encoder", None):
                used[column.name] = {"name": encoder.name, "revision": encoder.revision}
    write_json(Path("data/work", name, "encoders.json"), used)


if __name__ == "__main__":
    start(encode)
