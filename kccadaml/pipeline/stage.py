"""Run a stage: check the parameters, and keep each step's result in the task's folder."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from inspect import signature
from pathlib import Path
from typing import Any

from kccadaml.archive import load, save
from kccadaml.console import speaking_plainly
from kccadaml.errors import InputError
from kccadaml.fitting import Fit
from kccadaml.pipeline.params import ModelOptions, Params, read_params, read_yaml
from kccadaml.runner import Runner, threads
from kccadaml.settings import check_choice

# Where each result is kept under data/work/TASK. Projects of every release name these paths.
FILES = {
    "problem": "rows/problem.npz",
    "described": "rows/described.npz",
    "ids": "rows/ids.npz",
    "splits": "splits.parquet",
    "geometry": "gram",
    "source": "source.npz",
    "kcca": "kcca.npz",
    "grid": "grid.npz",
    "baselines": "baselines.npz",
    "textbook": "baselines.npz",
    "noise": "baselines.npz",
    "teachers": "teachers.npz",
    "students": "student/students.npz",
    "pooled": "student/pooled.npz",
    "curve": "student/curve.npz",
}


def start(stage: Callable[..., None]) -> None:
    with speaking_plainly(_key):
        params = read_params()
        _check_arguments(stage, params)
        stage(params, *sys.argv[1:])


def _key(name: str) -> str:
    return f"{'model' if name in ModelOptions.model_fields else 'domains'}.{name}"


def _check_arguments(stage: Callable[..., None], params: Params) -> None:
    """A stage takes the parameters, and then a task's name, a `dataset` or nothing."""
    wanted, given = list(signature(stage).parameters)[1:], sys.argv[1:]
    if not wanted and given:
        raise InputError(f"This stage runs once for all tasks. Leave out {given[0]!r}.")
    if wanted == ["dataset"]:
        check_choice("data set", " ".join(given), list(params.datasets))
    elif wanted:
        check_choice("task", " ".join(given), list(params.tasks))


def lacks_new_stages() -> bool:
    """Whether the project's dvc.yaml is of a release that had only the paper's method."""
    return "student" not in read_yaml(Path("dvc.yaml"))["stages"]


def sealed_labels(task: str) -> Path:
    return Path("data/sealed", f"{task}.parquet")


class StoredFit(Fit):
    """A task's steps, whose results are read from its folder and never computed unasked."""

    def __init__(self, params: Params, task: str) -> None:
        super().__init__(settings=params.tasks[task].settings, cells=params.grid, estimators=[])
        self.folder = Path("data/work", task)

    def __missing__(self, name: str) -> Any:
        path = self.folder / FILES[name]
        if not path.exists():
            raise InputError(f"{path} is missing. Run the earlier stages, with `dvc repro`.")
        if name == "splits":
            from kccadaml.pipeline.splits import load_splits

            self[name] = load_splits(self.folder)
        elif FILES[name] == FILES["baselines"]:
            self.update(load(path))
        else:
            self[name] = load(path)
        return self[name]

    def keep(self, name: str, value: Any) -> None:
        self[name] = value
        save(self.folder / FILES[name], value)


def produce(
    params: Params,
    task: str,
    *steps: str,
    runner: Callable[[str], AbstractContextManager[Runner]] | None = None,
) -> None:
    """Compute these steps, and keep their results. Without `runner`, on this machine's threads."""
    fit = StoredFit(params, task)
    with runner(task) if runner else threads(os.cpu_count() or 1) as fit["run"]:
        results = {step: fit.setdefault(step, fit.compute(step)) for step in steps}
    if "baselines" in results:  # earlier projects name one file for all of that stage's steps
        results = {"baselines": results}
    for step, result in results.items():
        fit.keep(step, result)
