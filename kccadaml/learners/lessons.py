"""The kinds of teacher: what one holds, and how each is fitted to some of the source's rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kccadaml.arrays import Array, spread
from kccadaml.groups import group_codes
from kccadaml.learners.design import Design, Forms
from kccadaml.learners.linear import Linear, fit_linear
from kccadaml.learners.trees import Trees, boost, grow_forest
from kccadaml.problem import Problem
from kccadaml.responses import Number, Response

# Statistical.
STRAIGHT_STRENGTH, BENT_STRENGTH, TEXT_STRENGTH = 0.3, 0.1, 2.5  # scikit-learn's C
ROUNDS, REACH = 100, 11.0
LONGER = 2  # for one teacher of a number, whose labels may be nearly free of noise
FOREST_DOUBT = 0.01  # a forest's share of zero is no certainty
ZERO_SHIFT = 0.05  # of the labels' mean, before a logarithm
FOLDS = 3  # of the source, to see a linear model's scores as if on new rows
# Time and memory.
MOST_ROWS, MOST_LINEAR_ROWS = 150_000, 40_000
MOST_CELLS = 20_000_000  # of features and scores; within these, a teacher's trees take more rows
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
class Lesson:
    """What one teacher is fitted to."""

    forms: Forms
    response: Response
    y: Array
    weights: Array
    groups: Array | None = None

    @property
    def constant(self) -> Array:
        """The scores of the labels' mean, (scores, 1)."""
        mean = self.response.outputs(self.y) @ self.weights / self.weights.sum()
        return self.response.scores(mean[:, None], 1 / (len(self.y) + 1)).astype(np.float32)

    def on(self, logs: Logs) -> "Lesson":
        return replace(self, response=logs.response, y=np.log(self.y + logs.shift))

    def first(self, count: int) -> "Lesson":
        rows = spread(len(self.y), count)
        forms = Forms(self.forms.design, self.forms.X[rows])
        groups = None if self.groups is None else self.groups[rows]
        return Lesson(forms, self.response, self.y[rows], self.weights[rows], groups)

    def folds(self, count: int) -> Array:
        """Each row's fold. An entity's rows share one, unless there are too few entities."""
        entities = group_codes(self.groups, len(self.y))
        return (entities if entities.max() >= count - 1 else np.arange(len(self.y))) % count


def lesson_of(problem: Problem, design: Design, domain: slice, most: int = 0) -> Lesson:
    layout = problem.layout
    most = most or max(MOST_ROWS, MOST_CELLS // (problem.X.shape[1] + layout.response.n_outputs))
    rows = domain.start + spread(domain.stop - domain.start, most)
    forms = Forms(design, problem.X[rows])
    y, weights = layout.source_y[rows], layout.source_row_weights[rows]
    return Lesson(forms, layout.response, y, weights, layout.groups_of(rows))


Taught = tuple[Teacher, Array | None]  # and the importances, from a forest
Teach = Callable[[Lesson], Taught]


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


def teach_text_then_trees(lesson: Lesson) -> Taught:
    """Trees on the table add to the text's scores, which they must meet as if on new rows."""
    lesson = lesson.first(MOST_LINEAR_ROWS)
    linear, start = cross_fit(lesson, "text", TEXT_STRENGTH)
    shared = lesson.forms.table, lesson.response, lesson.y, lesson.weights, start
    trees = boost(*shared, ROUNDS // 2, REACH / 2, seed=0)
    return Teacher("text, then boosting", 0 * lesson.constant, linear, "text", trees), None


def teach_logs(teach: Teach, logs: Logs, lesson: Lesson) -> Taught:
    teacher, importance = teach(lesson.on(logs))
    return replace(teacher, name=f"{teacher.name}, on logarithms", logs=logs), importance


def cross_fit(lesson: Lesson, form: str, strength: float) -> tuple[Linear, Array]:
    """A linear model of all rows, and each row's scores from one that has not seen it."""
    blocks, fold = lesson.forms.blocks(form), lesson.folds(FOLDS)
    weights = lesson.weights * (fold != np.arange(FOLDS + 1)[:, None])
    *folds, linear = fit_linear(blocks, lesson.response, lesson.y, weights, strength)
    return linear, np.choose(fold, [own.scores(blocks) for own in folds])
