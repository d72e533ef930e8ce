"""The teachers: several kinds of model, fitted once to the source alone.

They are the paper's w_S in other families. No target label reaches them, so their scores on the
labelled target rows need no folds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from kccadaml.arrays import Array, Matrix, spread
from kccadaml.learners.design import Design, Forms
from kccadaml.learners.linear import Linear, fit_linear
from kccadaml.learners.trees import Trees, boost, grow_forest
from kccadaml.problem import Problem
from kccadaml.responses import Number, Response
from kccadaml.runner import Runner

# Statistical.
STRAIGHT_STRENGTH, BENT_STRENGTH, TEXT_STRENGTH = 0.3, 0.1, 2.5  # scikit-learn's C
ROUNDS, REACH = 100, 11.0
LONGER = 2  # for one teacher of a number, whose labels may be nearly free of noise
FOREST_DOUBT = 0.01  # a forest's share of zero is no certainty
FOLDS = 3  # of the source, where trees continue from a text's scores
TEXT_MARGIN = 0.93  # of the table's loss
LEAST_SKEW, LOG_MARGIN, ZERO_SHIFT = 1.0, 0.5, 0.05  # the shift is of the labels' mean
PATTERN = 2.5  # standard errors of a correlation with left-out source labels
FEWEST_OWN_ROWS = 20  # for a domain to be standardised on its own
# Time and memory.
MOST_ROWS, MOST_LINEAR_ROWS, MOST_TRIAL_ROWS = 150_000, 40_000, 3000
ALL = -1  # in place of one source's number


@dataclass(frozen=True)
class Logs:
    """A skewed label on the scale of its logarithm, where its causes add up."""

    shift: float  # keeps a zero finite
    response: Number
    highest: float  # the exponential must not run far past all that was seen

    @classmethod
    def fit(cls, y: Array) -> "Logs":
        shift = 0.0 if y.min() > 0 else ZERO_SHIFT * float(y.mean())
        logs = np.log(y + shift)
        return cls(
            shift, Number(float(logs.mean()), float(logs.std())), float(logs.max() + logs.std())
        )

    def values(self, scores: Array) -> Array:
        return np.exp(np.minimum(self.response.predictions(scores), self.highest)) - self.shift


@dataclass(frozen=True)
class Teacher:
    """Its scores are the linear model's, if it has one, plus the trees'."""

    name: str
    bias: Array  # (scores, 1)
    linear: Linear | None = None
    form: str = ""  # of the linear model's features
    trees: Trees | None = None
    forest: bool = False  # the trees give predictions, not scores
    own_scale: bool = False  # each domain is standardised on its own, which is adapting
    source: int = ALL
    logs: Logs | None = None  # the scale of its own scores, if not the label's
    estimator: Any = None  # a user's own, which no model file can hold

    def scores(self, forms: Forms, response: Response) -> Array:
        scores = np.repeat(self.bias.astype(np.float64), forms.X.shape[0], axis=1)
        if self.linear:
            scores += self.linear.scores(forms.blocks(self.form))
        if self.trees:
            total = self.trees.total(forms.table)
            scores += response.scores(total, FOREST_DOUBT) if self.forest else total
        if self.estimator is not None:
            scores += response.scores(self.estimator.predict(forms.X), FOREST_DOUBT)
        return response.scores(self.logs.values(scores), 0) if self.logs else scores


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


@dataclass(frozen=True)
class Lesson:
    """What one teacher is fitted to."""

    forms: Forms
    response: Response
    y: Array
    weights: Array

    @property
    def constant(self) -> Array:
        """The scores of the labels' mean, (scores, 1)."""
        mean = self.response.outputs(self.y) @ self.weights / self.weights.sum()
        return self.response.scores(mean[:, None], 1 / (len(self.y) + 1)).astype(np.float32)

    def on(self, logs: Logs) -> "Lesson":
        return Lesson(self.forms, logs.response, np.log(self.y + logs.shift), self.weights)

    def first(self, count: int) -> "Lesson":
        rows = spread(len(self.y), count)
        forms = Forms(self.forms.design, self.forms.X[rows])
        return Lesson(forms, self.response, self.y[rows], self.weights[rows])


Taught = tuple[Teacher, Array | None]  # and the importances, from a forest


def _lesson(problem: Problem, design: Design, domain: slice, most: int = MOST_ROWS) -> Lesson:
    rows, layout = domain.start + spread(domain.stop - domain.start, most), problem.layout
    forms = Forms(design, problem.X[rows])
    return Lesson(forms, layout.response, layout.source_y[rows], layout.source_row_weights[rows])


def teach_linear(form: str, strength: float, lesson: Lesson) -> Taught:
    lesson = lesson.first(MOST_LINEAR_ROWS)
    blocks, weights = lesson.forms.blocks(form), lesson.weights[None]
    (linear,) = fit_linear(blocks, lesson.response, lesson.y, weights, strength)
    return Teacher(f"linear, {form}", 0 * lesson.constant, linear, form), None


def teach_boosting(random_cuts: bool, lesson: Lesson) -> Taught:
    start = np.repeat(lesson.constant, len(lesson.y), axis=1)
    shared = lesson.forms.table, lesson.response, lesson.y, lesson.weights, start
    longer = LONGER if isinstance(lesson.response, Number) and not random_cuts else 1
    trees = boost(*shared, longer * ROUNDS, longer * REACH, int(random_cuts), random_cuts)
    return Teacher("boosting" + ", random cuts" * random_cuts, lesson.constant, trees=trees), None


def teach_forest(lesson: Lesson) -> Taught:
    wanted = lesson.response.outputs(lesson.y)
    trees, importance = grow_forest(lesson.forms.table, wanted, lesson.weights, seed=0)
    return Teacher("forest", 0 * lesson.constant, trees=trees, forest=True), importance


def _cross_fit(lesson: Lesson, form: str, strength: float) -> tuple[Linear, Array]:
    """A linear model of all rows, and each row's scores from one that has not seen it."""
    blocks, fold = lesson.forms.blocks(form), np.arange(len(lesson.y)) % FOLDS
    weights = lesson.weights * (fold != np.arange(FOLDS + 1)[:, None])
    *folds, linear = fit_linear(blocks, lesson.response, lesson.y, weights, strength)
    return linear, np.choose(fold, [own.scores(blocks) for own in folds])


def _text_leads(lesson: Lesson) -> bool:
    """Whether to treat the task as one of text: beside a table, text must clearly add to it."""
    design = lesson.forms.design
    if not (design.has_text and design.has_table):
        return design.has_text
    text, table = (
        lesson.response.losses(lesson.response.predictions(_cross_fit(lesson, *own)[1]), lesson.y)
        for own in (("text", TEXT_STRENGTH), ("straight", STRAIGHT_STRENGTH))
    )
    return bool(text @ lesson.weights < TEXT_MARGIN * table @ lesson.weights)


def correlation(predictions: Array, outputs: Array) -> float:
    """Of predictions with the labels' own, both (outputs, rows)."""
    said, true = ((own - own.mean(axis=1, keepdims=True)).ravel() for own in (predictions, outputs))
    return float(said @ true / (np.linalg.norm(said) * np.linalg.norm(true) + 1e-300))


def _shows_a_pattern(lesson: Lesson, of_text: bool) -> bool:
    """Whether the source's labels can be told from shuffled ones."""
    scores = _cross_fit(lesson, *(("text", TEXT_STRENGTH) if of_text else ("bent", BENT_STRENGTH)))
    found = correlation(lesson.response.predictions(scores[1]), lesson.response.outputs(lesson.y))
    return bool(found * np.sqrt(len(lesson.y)) > PATTERN)


def _better_logs(lesson: Lesson, y: Array, of_text: bool) -> Logs | None:
    """The label's logarithm, if a linear model predicts the label far better through it."""
    if not isinstance(lesson.response, Number) or y.min() < 0:
        return None
    if np.mean((y - y.mean()) ** 3) <= LEAST_SKEW * y.std() ** 3:
        return None
    logs = Logs.fit(y)
    model = ("text", TEXT_STRENGTH) if of_text else ("straight", STRAIGHT_STRENGTH)
    plain = lesson.response.predictions(_cross_fit(lesson, *model)[1])
    logged = logs.values(_cross_fit(lesson.on(logs), *model)[1])
    losses = lesson.response.losses(np.array([plain, logged]), lesson.y) @ lesson.weights
    return logs if losses[1] < LOG_MARGIN * losses[0] else None


def teach_logs(teach: "Teach", logs: Logs, lesson: Lesson) -> Taught:
    teacher, importance = teach(lesson.on(logs))
    return replace(teacher, name=f"{teacher.name}, on logarithms", logs=logs), importance


def teach_text_then_trees(lesson: Lesson) -> Taught:
    """Trees on the table add to the text's scores, which they must meet as if on new rows."""
    lesson = lesson.first(MOST_LINEAR_ROWS)
    linear, start = _cross_fit(lesson, "text", TEXT_STRENGTH)
    shared = lesson.forms.table, lesson.response, lesson.y, lesson.weights, start
    trees = boost(*shared, ROUNDS // 2, REACH / 2, seed=0)
    return Teacher("text, then boosting", 0 * lesson.constant, linear, "text", trees), None


Teach = Callable[[Lesson], Taught]
_STRAIGHT = partial(teach_linear, "straight", STRAIGHT_STRENGTH)
_TEXT = partial(teach_linear, "text", TEXT_STRENGTH)
_RANDOM_CUTS = partial(teach_boosting, True)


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


def fit_teachers(problem: Problem, run: Runner, estimators: Sequence[Any]) -> Panel:
    """Teachers of all sources together and, if there are several, two of each one."""
    layout, design = problem.layout, Design.fit(problem.X, problem.roles)
    apart = min(layout.n_source, layout.n_target) >= FEWEST_OWN_ROWS and len(design.numbers) > 0
    trial = _lesson(problem, design, layout.source, MOST_TRIAL_ROWS)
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
    trials = (_lesson(problem, design, own, MOST_TRIAL_ROWS) for own in layout.sources)
    has_pattern = any(_shows_a_pattern(own, of_text) for own in chain([trial], trials))
    return Panel(
        layout.response,
        design,
        target_design,
        teachers,
        importance,
        of_text,
        has_pattern,
    )


def teach_one(problem: Problem, design: Design, course: tuple[Teach, bool, int]) -> Taught:
    (teach, own_scale, source), layout = course, problem.layout
    domain = layout.source if source == ALL else layout.sources[source]
    design = Design.fit(problem.X, problem.roles, domain) if own_scale else design
    teacher, importance = teach(_lesson(problem, design, domain))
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
