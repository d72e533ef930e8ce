"""Support projects that an earlier `kccadaml init` wrote, until they are upgraded.

Such a project keeps its dvc.yaml. Release 0.1's has no `teachers` or `student` stage, and lists
fewer parameters for two other stages. Neither it nor release 0.2's can track an old model,
further labels, or what `score` reads of a task.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from kccadaml.core.errors import InputError

UPGRADE_NOTE = (
    "Note: This project fits KCCA-DAML alone. For all learners: kccadaml init --upgrade ."
)
# For each stage, the keys of a task that it reads but that the project's dvc.yaml does not list.
UNLISTED_TASK_KEYS = {"domains": ("source", "target"), "export": ("model",)}


def check_tracks_inputs(task: Mapping[str, Any], dependencies: Sequence[str]) -> None:
    """`task` is as in params.yaml, and `dependencies` are those of the `domains` stage."""
    has_old_model = task["domains"].get("old_model") or task["domains"].get("old_scores")
    untracked = "an old model" if has_old_model else "labels" if task.get("labels") else None
    if untracked and not any("code/inputs/" in str(path) for path in dependencies):
        raise InputError(
            f"This project's dvc.yaml is too old to track {untracked}. "
            "Run `kccadaml init --upgrade .` first."
        )


def tracks_scoring(dependencies: Sequence[str]) -> bool:
    """Whether `score`, with these dependencies, reruns for another threshold or test file."""
    return any("code/scoring/" in str(path) for path in dependencies)


def is_version_1_project() -> bool:
    """Of the project in the working directory."""
    return "student" not in YAML(typ="safe").load(Path("dvc.yaml"))["stages"]
