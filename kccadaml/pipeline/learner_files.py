"""Load all that a task's learners have fitted, for the stages that combine it."""

from kccadaml.core.settings import OutputOptions
from kccadaml.learners.noise import fit_noise
from kccadaml.learners.old_model import fit_old_model
from kccadaml.members.curve import CurvePoint
from kccadaml.members.fitting import KernelFits, LearnerFits, TeacherBasedFits
from kccadaml.model.fit import Fitted, build_model
from kccadaml.outputs.decisions import check_output_options
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.label_files import load_splits
from kccadaml.pipeline.projects import is_version_1_project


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


def load_curve(files: TaskFiles, learners: LearnerFits) -> list[CurvePoint]:
    return files.curve.load() if learners.teacher_based else []


def shipped_model(files: TaskFiles, learners: LearnerFits, options: OutputOptions) -> Fitted:
    """The first split's, which `export` writes and `score` describes."""
    data = files.description.load()
    check_output_options(options, data)
    if options.method == "kcca_daml":
        learners = learners.only_kcca_daml()
    return build_model(learners, data, options)
