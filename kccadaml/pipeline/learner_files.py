"""Load all that a task's learners have fitted, for the stages that combine it."""

from kccadaml.learners.fitting import KernelFits, LearnerFits, TeacherBasedFits
from kccadaml.learners.noise import fit_noise
from kccadaml.learners.old_model import fit_old_model
from kccadaml.legacy.projects import is_version_1_project
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.label_files import load_splits


def load_learners(files: TaskFiles) -> LearnerFits:
    problem, splits = files.problem.load(), load_splits(files.splits)
    clustering = files.geometry.load().clustering
    kernel = KernelFits(files.searches.load(), files.baselines.load().kernel, clustering)
    if is_version_1_project():
        return LearnerFits(problem, splits, kernel, None, fit_noise(problem), None)
    teacher_based = TeacherBasedFits(
        files.students.load(), files.pooled.load(), files.score_forests.load()
    )
    old_model = fit_old_model(problem, teacher_based.preprocessor)
    return LearnerFits(problem, splits, kernel, teacher_based, files.noise.load(), old_model)
