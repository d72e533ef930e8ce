"""Find the members inside a fitted predictor."""

import numpy as np

from kccadaml.core.arrays import Matrix
from kccadaml.core.problem import Predictor
from kccadaml.kernels.predictor import KernelPredictor
from kccadaml.learners.segments import SumPredictor
from kccadaml.members.combining import Mixture
from kccadaml.members.student import Student


def _members(predictor: Predictor) -> list[Predictor]:
    if isinstance(predictor, Mixture | SumPredictor):
        parts = predictor.members if isinstance(predictor, Mixture) else predictor.parts
        return [member for part in parts for member in _members(part)]
    return [predictor]


def students_in(predictor: Predictor) -> list[Student]:
    return [member for member in _members(predictor) if isinstance(member, Student)]


def stored_rows(predictor: Predictor, n_features: int) -> Matrix:
    """Its labelled target rows; or else a kernel's landmarks; or else a row of zeros."""
    held = [student.training_X for student in students_in(predictor)]
    held += [m.basis.rows for m in _members(predictor) if isinstance(m, KernelPredictor)]
    return next((rows for rows in held if rows.shape[0]), np.zeros((1, n_features)))
