"""Linear models, boosting and a forest, fitted to the source alone; and an old model."""

from kccadaml.members.source_steps import TEACHERS
from kccadaml.pipeline.artefacts import run_steps
from kccadaml.pipeline.entry import start


def teachers(task: str) -> None:
    run_steps(task, [TEACHERS])


if __name__ == "__main__":
    start(teachers)
