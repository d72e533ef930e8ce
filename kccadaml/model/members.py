"""Find the members inside a fitted predictor."""

from kccadaml.evidence.combining import Mixture
from kccadaml.learners.segments import SumPredictor
from kccadaml.learners.student import Student
from kccadaml.problem import Predictor


def students_in(predictor: Predictor) -> list[Student]:
    if isinstance(predictor, Mixture | SumPredictor):
        parts = predictor.members if isinstance(predictor, Mixture) else predictor.parts
        return [student for part in parts for student in students_in(part)]
    return [predictor] if isinstance(predictor, Student) else []
