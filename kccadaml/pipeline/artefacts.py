"""The files in which the stages pass on a task's results.

Users' projects name these paths in their dvc.yaml, so none of them may move.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from kccadaml.core.errors import InputError
from kccadaml.core.problem import Problem, Splits
from kccadaml.members.steps import Fit, FitOptions, Step, Value
from kccadaml.pipeline.label_files import load_splits
from kccadaml.runtime import archive
from kccadaml.runtime.runner import Runner, local_runner, serial
from kccadaml.runtime.scheduler import dask_runner

FOLDER_STAGES = ("gram", "student")  # the others write one file


class TaskFiles:
    def __init__(self, task: str) -> None:
        self.folder = Path("data/work", task)
        self.problem = self.folder / "rows/problem.npz"
        self.description = self.folder / "rows/description.npz"  # the other fields of a `Task`
        self.splits = self.folder / "splits.parquet"
        self.sealed_labels = Path("data/sealed", f"{task}.parquet")

    def of_stage(self, stage: str) -> Path:
        """It holds the results of the stage's steps, by name."""
        return self.folder / (stage if stage in FOLDER_STAGES else f"{stage}.npz")


class StoredFit(Fit):
    """Computes the steps of one stage. All else is read from its file, on first use.

    `options` needs only those that dvc.yaml makes the stage depend on. Its steps may read no other.
    """

    def __init__(
        self, task: str, options: FitOptions, stage: str | None = None, run: Runner = serial
    ) -> None:
        self.files, self.options, self.stage, self.run = TaskFiles(task), options, stage, run
        self.results = {}

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        problem: Problem = archive.load(require_file(self.files.problem))
        return problem

    @cached_property
    def splits(self) -> Splits:  # type: ignore[override]
        return load_splits(require_file(self.files.splits))

    def _obtain(self, step: Step[Value]) -> Value:
        if step.stage is None or step.stage == self.stage:
            return step.compute(self)
        self.results |= archive.load(require_file(self.files.of_stage(step.stage)))
        result: Value = self.results[step.name]
        return result


def run_steps(
    task: str, steps: Sequence[Step[Any]], options: FitOptions | None = None, local: bool = False
) -> None:
    """Compute and store the steps of one stage. Unless `local`, they may use a Dask cluster."""
    (stage,) = {step.stage or "" for step in steps}
    with local_runner() if local else dask_runner() as run:
        fit = StoredFit(task, options or FitOptions(), stage, run)
        archive.save(fit.files.of_stage(stage), fit.compute(steps))


def require_file(path: Path) -> Path:
    if not path.exists():
        raise InputError(
            f"{path} is missing. Check the task's name, and run the earlier stages with "
            "`dvc repro`."
        )
    return path
