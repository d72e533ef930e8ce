"""One model of the source's and the labelled target's rows together, told which is which.

It is boosting on a table, and a linear model on text or vectors.
"""

from dataclasses import dataclass, replace

import numpy as np

from kccadaml.arrays import Array, Matrix, spread
from kccadaml.learners.design import Design, Forms
from kccadaml.learners.lessons import ALL, MOST_ROWS, TEXT_STRENGTH, Lesson, Teacher
from kccadaml.learners.linear import fit_linear
from kccadaml.learners.teachers import Panel
from kccadaml.learners.trees import boost
from kccadaml.problem import Candidate, Labels, Layout, Problem, Splits
from kccadaml.responses import Number, Response
from kccadaml.runner import Runner

# Statistical.
TARGET_WEIGHT = 5  # of a labelled target row, against a source row
ROUNDS, REACH = 100, 10.0
FEWEST_TO_RESCALE = 5  # labels
# Time. Folds only weigh and judge the model, so they take fewer and longer steps.
FOLD_ROUNDS = 30
MOST_TARGET_ROWS, MOST_RESCALING_ROWS = 100_000, 1000
MOST_TEXT_ROWS = 10_000  # of the source, where text leads


@dataclass(frozen=True)
class Pooled:
    response: Response
    design: Design
    model: Teacher

    def predict(self, X: Matrix) -> Array:
        return self.response.predictions(self.model.scores(Forms(self.design, X), self.response))


def fit_pooled(problem: Problem, teachers: Panel, splits: Splits, run: Runner) -> list[Candidate]:
    layout = problem.layout
    jobs = [
        (labels, FOLD_ROUNDS if fold < split.n_folds else ROUNDS)
        for split in splits.each
        for fold, labels in enumerate(split.training)
    ]
    models, candidates = iter(run(pool, (problem, teachers), jobs)), []
    for split in splits.each:
        held_out = [next(models).predict(problem.features_of(own)) for own in split.held_out]
        final = replace(next(models), design=teachers.design)
        candidates.append(
            Candidate(
                final,
                np.hstack([np.zeros((layout.response.n_outputs, 0)), *held_out]),
                final.predict(problem.X[layout.target]) if splits.hide_labels else None,
            )
        )
    return candidates


def pool(problem: Problem, panel: Panel, job: tuple[Labels, int]) -> Pooled:
    (labels, rounds), layout, response = job, problem.layout, problem.layout.response
    labels, own_response = labels[spread(len(labels), MOST_TARGET_ROWS)], response
    if isinstance(response, Number) and _needs_rescaling(layout, labels):
        own_response = _rescaled(problem, panel, labels[spread(len(labels), MOST_RESCALING_ROWS)])
        labels = replace(labels, y=response.predictions(own_response.codes(labels.y))[0])
    source = spread(layout.n_source, MOST_TEXT_ROWS if panel.text_leads else MOST_ROWS)
    both = layout.pooled(labels)[np.r_[source, layout.n_source + np.arange(len(labels))]]
    forms = Forms(panel.design, problem.X[both.rows])
    # The source's weights were scaled up by the design effect, so the target's must be too.
    target_weight = TARGET_WEIGHT * layout.design_effect
    weights = both.weights * np.where(both.rows < layout.n_source, 1, target_weight)
    constant = Lesson(forms, response, both.y, weights).constant
    # A flag for each source, all zero on the target, so that prediction needs none.
    flags = [(own.start <= both.rows) & (both.rows < own.stop) for own in layout.sources]
    domains = np.stack(flags, axis=1).astype(np.float32) * bool(len(labels))
    if panel.text_leads:
        blocks = [*forms.blocks("text"), domains]
        (linear,) = fit_linear(blocks, response, both.y, weights[None], TEXT_STRENGTH)
        linear = replace(linear, weights=linear.weights[:, : -len(flags)].copy())
        model = Teacher("pooled", 0 * constant, linear, "text")
    else:
        table, start = np.hstack([forms.table, domains]), np.repeat(constant, len(both), axis=1)
        trees = boost(table, response, both.y, weights, start, rounds, REACH, seed=2)
        model = Teacher("pooled", constant, trees=trees.going_left_from(forms.table.shape[1]))
    return Pooled(own_response, panel.design, model)


def _needs_rescaling(layout: Layout, labels: Labels) -> bool:
    """With very few labels, only if all of them lie outside the source's range."""
    inside = (layout.source_y.min() <= labels.y) & (labels.y <= layout.source_y.max())
    return len(labels) >= FEWEST_TO_RESCALE or (len(labels) > 0 and not inside.any())


def _rescaled(problem: Problem, panel: Panel, labels: Labels) -> Number:
    """The units in which the target's labels are on the source's level and scale.

    A slope below one on the teachers' scores may only mean that those are poor, so the scale
    shrinks no further than the labels' own spread.
    """
    plain = [own for own in panel.teachers if own.source == ALL and not own.own_scale]
    forms = Forms(panel.design, problem.features_of(labels))
    scores = replace(panel, teachers=plain).scores(forms).mean(axis=0, dtype=np.float64)[0]
    scale = float(problem.layout.source_y.std()) or 1.0
    if len(labels) >= FEWEST_TO_RESCALE:
        slope = np.cov(scores, labels.y)[0, 1] / (scores.var(ddof=1) + 0.01)
        scale = max(float(slope), min(scale, 2 * float(labels.y.std()))) or 1.0
    return Number(float(labels.y.mean() - scale * scores.mean()), scale)
