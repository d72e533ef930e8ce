"""Read and check params.yaml."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from kccadaml.data.options import (
    DATASET_OPTIONS,
    DomainOptions,
    Origin,
    TableOptions,
    as_list,
    build_options,
    check_keys,
)
from kccadaml.errors import InputError
from kccadaml.numerics.base.cells import Grid, make_grid
from kccadaml.numerics.base.settings import Settings, check_choice, check_whole

KEYS = ("a", "lambda", "seed", "repeats", "folds", "order_study", "datasets", "tasks")
TASK_KEYS = ("source", "target", "domains", "model")


@dataclass(frozen=True)
class Task:
    source: Path
    target: Path
    dataset: str | None  # a public data set, or None for the user's own files
    options: DomainOptions
    settings: Settings


@dataclass(frozen=True)
class Params:
    grid: Grid
    seed: int
    repeats: int
    folds: int
    order_study: list[str]
    datasets: dict[str, Origin]
    tasks: dict[str, Task]


def receipt(dataset: str) -> Path:
    """What `download` writes, and what a task names to use that data set."""
    return Path("data/raw", f"{dataset}.json")


def read_params(path: Path = Path("params.yaml")) -> Params:
    """All of it is checked by every stage, so that a mistake stops the first one."""
    try:
        # PyYAML would read the 1e-07 that DVC writes as text.
        given = YAML(typ="safe").load(path.read_bytes())
    except (OSError, YAMLError) as error:
        raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}") from None
    with _within(str(path)):
        check_keys(given, KEYS, KEYS)
        datasets = {}
        for name, origin in check_keys(given["datasets"], list(DATASET_OPTIONS)).items():
            with _within(f"datasets.{name}"):
                datasets[name] = build_options(Origin, origin)
        if not isinstance(given["tasks"], dict) or not given["tasks"]:
            raise InputError("tasks must name one task or more.")
        tasks = {name: _task(name, task, datasets) for name, task in given["tasks"].items()}
        return Params(
            make_grid(given["a"], given["lambda"], "lambda"),
            check_whole("seed", given["seed"], 0),
            check_whole("repeats", given["repeats"], 1),
            check_whole("folds", given["folds"], 2),
            _studied(as_list(given["order_study"]), tasks),
            datasets,
            tasks,
        )


def _task(name: Any, given: Any, datasets: dict[str, Origin]) -> Task:
    with _within(f"tasks.{name}"):
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
            raise InputError("Name a task with a word of letters, digits, _ and -.")
        check_keys(given, TASK_KEYS, TASK_KEYS)
        source, target = Path(str(given["source"])), Path(str(given["target"]))
        dataset = next((known for known in DATASET_OPTIONS if receipt(known) == source), None)
        if dataset and (dataset not in datasets or target != source):
            raise InputError(f"List {dataset} under datasets, and give {source} as target too.")
        kind = DATASET_OPTIONS[dataset] if dataset else TableOptions
        options = build_options(kind, given["domains"])
        return Task(source, target, dataset, options, build_options(Settings, given["model"]))


def _studied(names: list[str], tasks: dict[str, Task]) -> list[str]:
    with _within("order_study"):
        for name in names:
            check_choice("task", name, list(tasks))
            if tasks[name].options.labelled is None:
                raise InputError(f"{name} hides no labels to sort by. Set its domains.labelled.")
    return names


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
