"""One model of the source's and the labelled target's rows together, told which is which.

It is boosting on a table, and a linear model on text or vectors.
"""

from dataclasses import dataclass, replace

import numpy as np

from kccadaml.arrays import Array, Matrix, spread
from kccadaml.learners.design import Design, Forms
from kccadaml.learners.linear import fit_linear
from kccadaml.learners.teachers import TEXT_STRENGTH, Lesson, Teacher, text_leads
from kccadaml.learners.trees import boost
from kccadaml.problem import Candidate, Labels, Problem, Splits
from kccadaml.responses import Response
from kccadaml.runner import Runner

# Statistical.
TARGET_WEIGHT = 5  # of a labelled target row, against a source row
ROUNDS, REACH = 100, 10.0
# Time. Folds only weigh and judge the model, so they take fewer and longer steps.
FOLD_ROUNDS = 30
MOST_SOURCE_ROWS, MOST_TARGET_ROWS = 10_000, 100_000


@dataclass(frozen=True)
class Pooled:
    response: Response
    design: Design
    model: Teacher

    def predict(self, X: Matrix) -> Array:
        return self.response.predictions(self.model.scores(Forms(self.design, X), self.response))


def fit_pooled(problem: Problem, splits: Splits, run: Runner) -> list[Candidate]:
    layout, design = problem.layout, Design.fit(problem.X, problem.roles)
    jobs = [
        (labels, FOLD_ROUNDS if fold < split.n_folds else ROUNDS)
        for split in splits.each
        for fold, labels in enumerate(split.training)
    ]
    models, candidates = iter(run(pool, (problem, design, text_leads(problem, design)), jobs)), []
    for split in splits.each:
        held_out = [
            Pooled(layout.response, design, next(models)).predict(
                problem.X[layout.n_source + own.rows]
            )
            for own in split.held_out
        ]
        final = Pooled(layout.response, design, next(models))
        candidates.append(
            Candidate(
                final,
                np.hstack([np.zeros((layout.response.n_outputs, 0)), *held_out]),
                final.predict(problem.X[layout.target]) if splits.hide_labels else None,
            )
        )
    return candidates


def pool(problem: Problem, design: Design, of_text: bool, job: tuple[Labels, int]) -> Teacher:
    (labels, rounds), layout = job, problem.layout
    source, labels = (
        spread(layout.n_source, MOST_SOURCE_ROWS),
        labels[spread(len(labels), MOST_TARGET_ROWS)],
    )
    both = layout.pooled(labels)[np.r_[source, layout.n_source + np.arange(len(labels))]]
    in_source = both.rows < layout.n_source
    forms, weights = (
        Forms(design, problem.X[both.rows]),
        both.weights * np.where(in_source, 1, TARGET_WEIGHT),
    )
    constant = Lesson(forms, layout.response, both.y, weights).constant
    # A flag for each source, all zero on the target, so that prediction needs none.
    flags = [(own.start <= both.rows) & (both.rows < own.stop) for own in layout.sources]
    domains = np.stack(flags, axis=1).astype(np.float32) * bool(len(labels))
    if of_text:
        blocks = [*forms.blocks("text"), domains]
        (linear,) = fit_linear(blocks, layout.response, both.y, weights[None], TEXT_STRENGTH)
        linear = replace(linear, weights=linear.weights[:, : -len(flags)].copy())
        return Teacher("pooled", 0 * constant, linear, "text")
    table, start = np.hstack([forms.table, domains]), np.repeat(constant, len(both), axis=1)
    trees = boost(table, layout.response, both.y, weights, start, rounds, REACH, seed=2)
    return Teacher("pooled", constant, trees=trees.going_left_from(forms.table.shape[1]))
