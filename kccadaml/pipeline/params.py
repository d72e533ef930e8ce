"""Read and check params.yaml."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StrictBool

from kccadaml.columns.options import TableOptions
from kccadaml.core.errors import InputError, check_choice
from kccadaml.core.grid import Grid
from kccadaml.core.settings import (
    REASONS,
    KernelOptions,
    Names,
    NonNegativeInt,
    Options,
    OutputOptions,
    ReasonCount,
    make_grid,
    parse_options,
)
from kccadaml.datasets.catalogue import Origin
from kccadaml.datasets.options import DATASET_OPTIONS, PublicOptions
from kccadaml.pipeline.raw_params import PARAMS, read_yaml


class _File(Options):
    a: Any
    lam: Any = Field(alias="lambda")
    seed: NonNegativeInt
    repeats: Annotated[int, Field(ge=1)]
    folds: Annotated[int, Field(ge=2)]
    order_study: Names
    datasets: dict[str, Any]
    tasks: Annotated[dict[Any, Any], Field(min_length=1)]


class _Task(Options):
    source: str | None = None
    target: str
    labels: str | None = None
    test: str | None = None
    later: str | None = None
    domains: Any
    model: Any


class ModelOptions(KernelOptions, OutputOptions):
    """The keys of a task's `model`."""

    explain: StrictBool | ReasonCount = False
    onnx: StrictBool = False

    @property
    def n_reasons(self) -> int:
        """For each row of the predictions."""
        return REASONS if self.explain is True else int(self.explain)


@dataclass(frozen=True)
class TaskParams:
    source: Path | None
    target: Path
    dataset: str | None  # a public data set, or None for the user's own files
    domains: TableOptions | PublicOptions
    model: ModelOptions
    labels: Path | None = None  # further labelled target rows: a file, or a folder of them
    test: Path | None = None  # fixed labelled rows, which only `score` reads
    later: Path | None = None  # likewise, rows to watch the model on: a file, or a folder of them

    def files(self) -> tuple[list[Path], list[Path]]:
        """The paths of the sources and the target, and those of further labelled target rows."""
        assert isinstance(self.domains, TableOptions)
        options, source = self.domains, self.source
        targets = [self.target / name for name in options.target_files] or [self.target]
        labels = [*targets[1:], *filter(None, [self.labels])]
        if source is None:
            return targets[:1], labels
        sources = [source / name for name in options.source_files] or [source]
        return sources if sources == targets[:1] else [*sources, targets[0]], labels


@dataclass(frozen=True)
class Params:
    grid: Grid
    seed: int
    repeats: int
    folds: int
    order_study: list[str]
    datasets: dict[str, Origin]
    tasks: dict[str, TaskParams]

    def task(self, name: str) -> TaskParams:
        check_choice("task", name, self.tasks)
        return self.tasks[name]


def receipt(dataset: str) -> Path:
    """What `download` writes, and what a task names to use that data set."""
    return Path("data/raw", f"{dataset}.json")


def read_params(path: Path = PARAMS) -> Params:
    """Check all of it. The first stage calls this, so a mistake stops a run at once."""
    content = read_yaml(path)
    with _prefixing_errors(str(path)):
        given, datasets = parse_options(_File, content), {}
        for name, origin in given.datasets.items():
            check_choice("data set", name, list(DATASET_OPTIONS))
            with _prefixing_errors(f"datasets.{name}"):
                datasets[name] = parse_options(Origin, origin)
        tasks = {name: _task(name, task, datasets) for name, task in given.tasks.items()}
        with _prefixing_errors("order_study"):
            for name in given.order_study:
                check_choice("task", name, list(tasks))
                if tasks[name].domains.labelled is None:
                    raise InputError(
                        f"{name} hides no labels to sort by. Set its domains.labelled."
                    )
        grid = make_grid(given.a, given.lam)
    return Params(grid, given.seed, given.repeats, given.folds, given.order_study, datasets, tasks)


def _task(name: Any, content: Any, datasets: dict[str, Origin]) -> TaskParams:
    with _prefixing_errors(f"tasks.{name}"):
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
            raise InputError("Name a task with a word of letters, digits, _ and -.")
        given = parse_options(_Task, content)
        source, target = Path(given.source) if given.source else None, Path(given.target)
        dataset = next((known for known in DATASET_OPTIONS if receipt(known) == source), None)
        if dataset and (dataset not in datasets or target != source):
            raise InputError(f"List {dataset} under datasets, and give {source} as target too.")
        kind: Any = DATASET_OPTIONS[dataset] if dataset else TableOptions
        domains, model = (
            parse_options(kind, given.domains),
            parse_options(ModelOptions, given.model),
        )
        if isinstance(domains, TableOptions):
            _check_old_model(source, domains)
        paths = {
            key: Path(path) for key in ("labels", "test", "later") if (path := getattr(given, key))
        }
        if dataset and paths:
            raise InputError(f"{next(iter(paths))} is for your own files. Leave it out.")
        task = TaskParams(source, target, dataset, domains, model, **paths)
        if task.test:
            check_test_is_apart(task.test, chain(*task.files()))
        return task


def check_test_is_apart(test: Path, learnt_from: Iterable[Path]) -> None:
    if any(test.resolve().is_relative_to(path.resolve()) for path in learnt_from):
        raise InputError(
            f"The test file {test} is also learnt from, so its score would flatter the "
            "model. Give rows that are in no other file."
        )


def _check_old_model(source: Path | None, options: TableOptions) -> None:
    if not (source or options.old_scores or options.old_model):
        raise InputError(
            "The key 'source' is missing. Add it; or to start from a model that you have, add "
            "old_scores or old_model under domains."
        )
    if options.old_model and Path(options.old_model).resolve().is_relative_to(
        Path("results").resolve()
    ):
        raise InputError(
            f"old_model is {options.old_model}, which the run itself replaces. Copy it to another "
            "folder, and name the copy."
        )


@contextmanager
def _prefixing_errors(location: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
