"""Support projects that release 0.1's `kccadaml init` wrote, until they are upgraded.

Such a project keeps its dvc.yaml, which has no `teachers` or `student` stage, and which lists fewer
parameters for two other stages.
"""

from pathlib import Path

from ruamel.yaml import YAML

UPGRADE_NOTE = (
    "Note: This project fits KCCA-DAML alone. For all learners: kccadaml init --upgrade ."
)
# For each stage, the keys of a task that it reads but that the project's dvc.yaml does not list.
UNLISTED_TASK_KEYS = {"domains": ("source", "target"), "export": ("model",)}


def is_version_1_project() -> bool:
    """Of the project in the working directory."""
    return "student" not in YAML(typ="safe").load(Path("dvc.yaml"))["stages"]
