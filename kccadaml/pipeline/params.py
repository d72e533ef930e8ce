"""Read and check params.yaml."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from kccadaml.columns.options import TableOptions
from kccadaml.errors import InputError
from kccadaml.public.catalogue import Origin
from kccadaml.public.options import DATASET_OPTIONS, PublicOptions
from kccadaml.settings import (
    Grid,
    Names,
    Options,
    Settings,
    Shipping,
    Whole,
    check_choice,
    checked,
    make_grid,
)


class _File(Options):
    a: Any
    lam: Any = Field(alias="lambda")
    seed: Whole
    repeats: Annotated[int, Field(ge=1)]
    folds: Annotated[int, Field(ge=2)]
    order_study: Names
    datasets: dict[str, Any]
    tasks: Annotated[dict[Any, Any], Field(min_length=1)]


class _Task(Options):
    source: str
    target: str
    domains: Any
    model: Any


class ModelOptions(Settings, Shipping):
    """The keys of a task's `model`."""


@dataclass(frozen=True)
class Task:
    source: Path
    target: Path
    dataset: str | None  # a public data set, or None for the user's own files
    options: TableOptions | PublicOptions
    settings: ModelOptions

    @property
    def encodes(self) -> bool:
        """Whether it needs a pretrained encoder."""
        return isinstance(self.options, TableOptions) and bool(
            self.options.encoder or self.options.image
        )

    def files(self) -> tuple[list[Path], list[Path]]:
        """The sources and the target; and further labelled target rows."""
        assert isinstance(self.options, TableOptions)
        sources = [self.source / name for name in self.options.source_files] or [self.source]
        targets = [self.target / name for name in self.options.target_files] or [self.target]
        holds_all = self.options.domain and sources == targets[:1]
        return sources if holds_all else [*sources, targets[0]], targets[1:]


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


def read_yaml(path: Path, kind: str = "safe") -> Any:
    try:
        # PyYAML would read the 1e-07 that DVC writes as text.
        return YAML(typ=kind).load(path.read_bytes())
    except (OSError, YAMLError) as error:
        raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}") from None


def read_params(path: Path = Path("params.yaml")) -> Params:
    """All of it is checked by every stage, so that a mistake stops the first one."""
    content = read_yaml(path)
    with _within(str(path)):
        given, datasets = checked(_File, content), {}
        for name, origin in given.datasets.items():
            check_choice("data set", name, list(DATASET_OPTIONS))
            with _within(f"datasets.{name}"):
                datasets[name] = checked(Origin, origin)
        tasks = {name: _task(name, task, datasets) for name, task in given.tasks.items()}
        with _within("order_study"):
            for name in given.order_study:
                check_choice("task", name, list(tasks))
                if tasks[name].options.labelled is None:
                    raise InputError(
                        f"{name} hides no labels to sort by. Set its domains.labelled."
                    )
        grid = make_grid(given.a, given.lam)
    return Params(grid, given.seed, given.repeats, given.folds, given.order_study, datasets, tasks)


def _task(name: Any, content: Any, datasets: dict[str, Origin]) -> Task:
    with _within(f"tasks.{name}"):
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
            raise InputError("Name a task with a word of letters, digits, _ and -.")
        given = checked(_Task, content)
        source, target = Path(given.source), Path(given.target)
        dataset = next((known for known in DATASET_OPTIONS if receipt(known) == source), None)
        if dataset and (dataset not in datasets or target != source):
            raise InputError(f"List {dataset} under datasets, and give {source} as target too.")
        kind: Any = DATASET_OPTIONS[dataset] if dataset else TableOptions
        options, settings = checked(kind, given.domains), checked(ModelOptions, given.model)
        return Task(source, target, dataset, options, settings)


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
