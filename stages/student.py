"""The members that build on the teachers, the learning curve, and a number's noise model."""

from kccadaml.members.curve import LEARNING_CURVE
from kccadaml.members.ensemble import teacher_based_steps
from kccadaml.members.source_steps import NOISE
from kccadaml.pipeline.artefacts import run_steps
from kccadaml.pipeline.entry import start
from kccadaml.runtime.startup import import_xgboost_alone


def student(task: str) -> None:
    run_steps(task, [*teacher_based_steps(), LEARNING_CURVE, NOISE])


if __name__ == "__main__":
    import_xgboost_alone()
    start(student)
