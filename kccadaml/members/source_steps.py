"""The steps that see no target label, and that several members build on."""

from kccadaml.learners.label_shift import find_label_shift
from kccadaml.learners.noise import fit_noise
from kccadaml.learners.old_model import fit_old_model
from kccadaml.learners.tails import Tail
from kccadaml.learners.teachers import fit_teachers
from kccadaml.members.steps import Step

OLD_MODEL_FIT = Step("old_model_fit", lambda fit: fit_old_model(fit.problem))
TEACHERS = Step(
    "teachers",
    lambda fit: fit_teachers(fit.problem, fit.run, fit[OLD_MODEL_FIT], fit.options.user_estimators),
    stage="teachers",
)
LABEL_SHIFT = Step(
    "label_shift", lambda fit: find_label_shift(fit.problem, fit[TEACHERS]), stage="student"
)
TAIL = Step("tail", lambda fit: Tail.of(fit.problem.layout))
NOISE = Step("noise", lambda fit: fit_noise(fit.problem), stage="student")
