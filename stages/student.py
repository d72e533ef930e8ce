"""The student, its learning curve, the pooled model or score forest, and a number's noise model."""

from kccadaml.learners.noise import fit_noise
from kccadaml.members.curve import fit_learning_curve
from kccadaml.members.pooled import fit_pooled
from kccadaml.members.score_forest import fit_score_forests
from kccadaml.members.student import fit_students
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.label_files import load_splits
from kccadaml.runtime.scheduler import dask_runner


def student(task: str) -> None:
    files = TaskFiles(task)
    problem, splits = files.problem.load(), load_splits(files.splits)
    teachers = files.teachers.load()
    with dask_runner() as run:
        students = fit_students(problem, teachers, splits, run)
        files.students.save(students)
        files.curve.save(fit_learning_curve(problem, students[0], splits[0], run))
        files.pooled.save(fit_pooled(problem, teachers, splits, run))
        files.score_forests.save(fit_score_forests(problem, teachers, splits, run))
        files.noise.save(fit_noise(problem))


if __name__ == "__main__":
    start(student)
