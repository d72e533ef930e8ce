"""The teachers: several kinds of model, fitted once to the source alone.

They are the paper's w_S in other families. No target label reaches them, so their scores on the
labelled target rows need no folds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from kccadaml.arrays import Array, Matrix, spread
from kccadaml.groups import effective_count
from kccadaml.learners.design import Design, Forms
from kccadaml.learners.lessons import (
    ALL,
    BENT_STRENGTH,
    MOST_LINEAR_ROWS,
    STRAIGHT_STRENGTH,
    TEXT_STRENGTH,
    Lesson,
    Logs,
    Taught,
    Teach,
    Teacher,
    cross_fit,
    lesson_of,
    teach_boosting,
    teach_forest,
    teach_linear,
    teach_logs,
    teach_text_then_trees,
)
from kccadaml.problem import Problem
from kccadaml.responses import Number, Response
from kccadaml.runner import Runner

# Trials in the source's own folds decide which teachers to fit.
MOST_TRIAL_ROWS = 3000
TEXT_MARGIN = 0.93  # of the table's loss, for text to lead
LEAST_SKEW, LOG_MARGIN = 1.0, 0.5  # logarithms run wild on outliers, so they must halve the loss
PATTERN = 2.5  # standard errors of a correlation with left-out labels
FEWEST_OWN_ROWS = 20  # for a domain to be standardised on its own

_STRAIGHT = partial(teach_linear, "straight", STRAIGHT_STRENGTH)
_TEXT = partial(teach_linear, "text", TEXT_STRENGTH)
_RANDOM_CUTS = partial(teach_boosting, True)


@dataclass(frozen=True)
class Panel:
    response: Response
    design: Design
    target_design: Design
    teachers: list[Teacher]
    importance: Array  # of each table feature to the forest, with a mean of one
    text_leads: bool
    has_pattern: bool

    def scores(self, forms: Forms) -> Array:
        """(teachers, scores, rows)."""
        own = Forms(self.target_design, forms.X)
        each = [t.scores(own if t.own_scale else forms, self.response) for t in self.teachers]
        return np.reshape(each, (len(each), self.response.n_scores, forms.X.shape[0]))


def fit_teachers(problem: Problem, run: Runner, estimators: Sequence[Any]) -> Panel:
    """Teachers of all sources together and, if there are several, two of each one."""
    layout, design = problem.layout, Design.fit(problem.X, problem.roles)
    apart = min(layout.n_source, layout.n_target) >= FEWEST_OWN_ROWS and len(design.numbers) > 0
    trial = lesson_of(problem, design, layout.source, MOST_TRIAL_ROWS)
    of_text = _text_leads(trial)
    courses = [(teach, own, ALL) for teach, own in _courses(design, of_text) if apart or not own]
    if logs := _better_logs(trial, layout.source_y, of_text):
        # The forest keeps to the label's own scale, on which its means are unbiased.
        courses = [
            (teach if teach is teach_forest else partial(teach_logs, teach, logs), own, source)
            for teach, own, source in courses
        ]
    if len(layout.sources) > 1:
        each = [_TEXT] if of_text else [_STRAIGHT, _RANDOM_CUTS]
        courses += [(teach, False, n) for n in range(len(layout.sources)) for teach in each]
    taught = run(teach_one, (problem, design), courses)
    teachers = [teacher for teacher, _ in taught]
    found = [own for _, own in taught if own is not None and own.any()]
    importance = found[0] if found else np.ones(len(design.numbers) + len(design.flags))
    target_design = Design.fit(problem.X, problem.roles, layout.target) if apart else design
    if of_text and layout.n_target >= FEWEST_OWN_ROWS:
        teachers += [
            _levelled(own, problem, design) for own in teachers if own.source == ALL and not logs
        ]
    for estimator in estimators:
        fitted = estimator.fit(problem.X[layout.source], layout)
        teachers.append(Teacher(estimator.name, 0 * teachers[0].bias, estimator=fitted))
    importance = importance * len(importance) / (importance.sum() or 1)
    # Two sources that contradict each other show none together.
    trials = (lesson_of(problem, design, own, MOST_TRIAL_ROWS) for own in layout.sources)
    has_pattern = any(
        _shows_a_pattern(own, of_text, layout.design_effect) for own in chain([trial], trials)
    )
    return Panel(
        layout.response,
        design,
        target_design,
        teachers,
        importance,
        of_text,
        has_pattern,
    )


def _courses(design: Design, of_text: bool) -> list[tuple[Teach, bool]]:
    """How each teacher is taught, and whether on its own domain's scale."""
    if of_text:
        both = len(design.vectors) > 0 and len(design.terms) > 0
        return [
            (_TEXT, False),
            *[(partial(teach_linear, "vectors", TEXT_STRENGTH), False)] * both,
            *[(teach_text_then_trees, False)] * design.has_table,
        ]
    return [
        (_STRAIGHT, False),
        (partial(teach_boosting, False), False),
        (teach_forest, False),
        (_RANDOM_CUTS, False),
        (partial(teach_linear, "bent", BENT_STRENGTH), False),
        (_STRAIGHT, True),
        (_RANDOM_CUTS, True),
        *[(teach_text_then_trees, False)] * design.has_text,
    ]


def teach_one(problem: Problem, design: Design, course: tuple[Teach, bool, int]) -> Taught:
    (teach, own_scale, source), layout = course, problem.layout
    domain = layout.source if source == ALL else layout.sources[source]
    design = Design.fit(problem.X, problem.roles, domain) if own_scale else design
    teacher, importance = teach(lesson_of(problem, design, domain))
    name = teacher.name + ", each domain on its own scale" * own_scale
    return replace(teacher, name=name, own_scale=own_scale, source=source), importance


def _levelled(teacher: Teacher, problem: Problem, design: Design) -> Teacher:
    """The same as centring each domain's features on its own, for a linear model."""
    layout, means = problem.layout, []
    for start, size in ((0, layout.n_source), (layout.n_source, layout.n_target)):
        X: Matrix = problem.X[start + spread(size, MOST_LINEAR_ROWS)]
        means.append(teacher.scores(Forms(design, X), layout.response).mean(axis=1, keepdims=True))
    name = f"{teacher.name}, each domain centred"
    return replace(teacher, name=name, bias=teacher.bias + means[0] - means[1], own_scale=True)


def _text_leads(lesson: Lesson) -> bool:
    """Whether to treat the task as one of text: beside a table, text must clearly add to it."""
    design = lesson.forms.design
    if not (design.has_text and design.has_table):
        return design.has_text
    text, table = (
        lesson.response.losses(lesson.response.predictions(cross_fit(lesson, *own)[1]), lesson.y)
        for own in (("text", TEXT_STRENGTH), ("straight", STRAIGHT_STRENGTH))
    )
    return bool(text @ lesson.weights < TEXT_MARGIN * table @ lesson.weights)


def _better_logs(lesson: Lesson, y: Array, of_text: bool) -> Logs | None:
    """The label's logarithm, if a linear model predicts the label far better through it."""
    if not isinstance(lesson.response, Number) or y.min() < 0:
        return None
    if np.mean((y - y.mean()) ** 3) <= LEAST_SKEW * y.std() ** 3:
        return None
    logs = Logs.fit(y)
    model = ("text", TEXT_STRENGTH) if of_text else ("straight", STRAIGHT_STRENGTH)
    plain = lesson.response.predictions(cross_fit(lesson, *model)[1])
    logged = logs.values(cross_fit(lesson.on(logs), *model)[1])
    losses = lesson.response.losses(np.array([plain, logged]), lesson.y) @ lesson.weights
    return logs if losses[1] < LOG_MARGIN * losses[0] else None


def _shows_a_pattern(lesson: Lesson, of_text: bool, design_effect: float) -> bool:
    """Whether the source's labels can be told from shuffled ones."""
    scores = cross_fit(lesson, *(("text", TEXT_STRENGTH) if of_text else ("bent", BENT_STRENGTH)))
    found = correlation(lesson.response.predictions(scores[1]), lesson.response.outputs(lesson.y))
    count = max(
        len(lesson.y) / design_effect, effective_count(np.ones(len(lesson.y)), lesson.groups)
    )
    return bool(found * np.sqrt(count) > PATTERN)


def correlation(predictions: Array, outputs: Array) -> float:
    """Of predictions with the labels' own, both (outputs, rows)."""
    said, true = ((own - own.mean(axis=1, keepdims=True)).ravel() for own in (predictions, outputs))
    return float(said @ true / (np.linalg.norm(said) * np.linalg.norm(true) + 1e-300))
