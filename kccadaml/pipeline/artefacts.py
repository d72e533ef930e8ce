"""The files in which stages pass on a task's results, and the type of each.

Projects of every release name these paths in their dvc.yaml, so none of them may move.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from kccadaml.core.errors import InputError
from kccadaml.runtime import archive

# Only for the annotations: a stage must import, and so depend on, only the code that it runs.
if TYPE_CHECKING:
    from kccadaml.columns.schema import RowNames
    from kccadaml.core.arrays import Array
    from kccadaml.core.problem import Candidate, Problem
    from kccadaml.learners.noise import NoiseModel
    from kccadaml.learners.teachers import TeacherEnsemble
    from kccadaml.members.curve import CurvePoint
    from kccadaml.members.kcca_daml.geometry import Geometry
    from kccadaml.members.kcca_daml.step3_kcca import KccaFit
    from kccadaml.members.kcca_daml.step5_adapt import GridSearch
    from kccadaml.members.student import StudentFit
    from kccadaml.task.domains import DataDescription

Value = TypeVar("Value")


@dataclass(frozen=True)
class TargetRows:
    """The rows of the target's file, in that file's order."""

    names: RowNames
    positions: Array  # among the problem's target rows


@dataclass(frozen=True)
class Baselines:
    """One entry for each split."""

    kernel: list[dict[str, Candidate]]
    textbook: list[dict[str, Array]]  # each model's class for every target row


@dataclass(frozen=True)
class Artefact(Generic[Value]):
    path: Path

    def load(self) -> Value:
        value: Value = archive.load(require_file(self.path))
        return value

    def save(self, value: Value) -> None:
        archive.save(self.path, value)


class TaskFiles:
    def __init__(self, task: str) -> None:
        folder = Path("data/work", task)
        self.problem: Artefact[Problem] = Artefact(folder / "rows/problem.npz")
        self.description: Artefact[DataDescription] = Artefact(folder / "rows/description.npz")
        self.target_rows: Artefact[TargetRows] = Artefact(folder / "rows/target_rows.npz")
        self.geometry: Artefact[Geometry] = Artefact(folder / "gram")
        self.source_weights: Artefact[Array] = Artefact(folder / "source.npz")
        self.kcca_fits: Artefact[list[KccaFit]] = Artefact(folder / "kcca.npz")
        self.searches: Artefact[list[GridSearch]] = Artefact(folder / "grid.npz")
        self.baselines: Artefact[Baselines] = Artefact(folder / "baselines.npz")
        self.teachers: Artefact[TeacherEnsemble] = Artefact(folder / "teachers.npz")
        self.students: Artefact[list[StudentFit]] = Artefact(folder / "student/students.npz")
        self.pooled: Artefact[list[Candidate]] = Artefact(folder / "student/pooled.npz")
        self.score_forests: Artefact[list[Candidate]] = Artefact(folder / "student/forests.npz")
        self.curve: Artefact[list[CurvePoint]] = Artefact(folder / "student/curve.npz")
        self.noise: Artefact[NoiseModel | None] = Artefact(folder / "student/noise.npz")
        # Parquet tables, which `label_files.py` reads and writes.
        self.splits = folder / "splits.parquet"
        self.sealed_labels = Path("data/sealed", f"{task}.parquet")


def require_file(path: Path) -> Path:
    if not path.exists():
        raise InputError(
            f"{path} is missing. Check the task's name, and run the earlier stages with "
            "`dvc repro`."
        )
    return path
