"""Find the members inside a fitted predictor."""

from collections.abc import Callable
from dataclasses import replace

from kccadaml.core.problem import Predictor
from kccadaml.learners.segments import SumPredictor
from kccadaml.members.combining import Mixture
from kccadaml.members.student import Student


def members_of(predictor: Predictor) -> list[Predictor]:
    if isinstance(predictor, Mixture | SumPredictor):
        parts = predictor.members if isinstance(predictor, Mixture) else predictor.parts
        return [member for part in parts for member in members_of(part)]
    return [predictor]


def students_in(predictor: Predictor) -> list[Student]:
    return [member for member in members_of(predictor) if isinstance(member, Student)]


def with_members(predictor: Predictor, change: Callable[[Predictor], Predictor]) -> Predictor:
    """With each of `members_of` changed."""
    if isinstance(predictor, Mixture):
        return replace(predictor, members=[with_members(m, change) for m in predictor.members])
    if isinstance(predictor, SumPredictor):
        return SumPredictor([with_members(part, change) for part in predictor.parts])
    return change(predictor)
