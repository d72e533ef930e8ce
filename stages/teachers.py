"""Linear models, boosting and a forest, fitted to the source alone; and an old model."""

from kccadaml.members.source_steps import TEACHERS
from kccadaml.pipeline.artefacts import run_steps
from kccadaml.pipeline.entry import start
from kccadaml.runtime.startup import import_xgboost_alone


def teachers(task: str) -> None:
    run_steps(task, [TEACHERS])


if __name__ == "__main__":
    import_xgboost_alone()
    start(teachers)
