"""Linear models, boosting and a forest, fitted to the source alone; and an old model."""

from kccadaml.learners.teachers import fit_teachers
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.runtime.scheduler import dask_runner


def teachers(task: str) -> None:
    files = TaskFiles(task)
    with dask_runner() as run:
        files.teachers.save(fit_teachers(files.problem.load(), run))


if __name__ == "__main__":
    start(teachers)
