"""Estimates of the teachers' reliability that need no target label.

stacking weights   how much each teacher counts in their mean, from held-out source rows
domain classifier  the probability that a row is from the target, high where the source has none
"""

import numpy as np
from scipy.special import expit

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.problem import Problem
from kccadaml.core.responses import Classes
from kccadaml.learners.boosting import Schedule, fit_boosting
from kccadaml.learners.features import Features, Preprocessor
from kccadaml.learners.teacher_models import Teacher, zero_bias

# Statistical constants.
STACKING_PENALTY = 50.0  # on the weights' squared distance from equal ones, in units of the noise
DOMAIN_SCHEDULE = Schedule(rounds=30, total_learning_rate=4.0, symmetric=True)
# A limit on time.
MAX_DOMAIN_ROWS = 3000  # of each domain


def stacking_weights(residuals: Array, sample_weight: Array) -> Array:
    """The convex mix of the teachers' `residuals`, (teachers, rows), with the least squared error.

    A ridge holds the weights near equal ones. A teacher with a negative weight is
    left out, and the others are solved again.
    """
    moments = (residuals * sample_weight) @ residuals.T
    noise = moments.diagonal().min() / sample_weight.sum() + 1e-12
    # As the weights sum to one, a ridge towards zero is also one towards equal weights.
    quadratic = moments / noise + STACKING_PENALTY * np.eye(len(moments))
    kept, weights = np.ones(len(moments), bool), np.zeros(len(moments))
    while True:
        weights[kept] = np.linalg.solve(quadratic[kept][:, kept], np.ones(kept.sum()))
        if weights.min() >= 0:
            return np.asarray(weights / weights.sum())
        worst = weights.argmin()
        kept[worst], weights[worst] = False, 0


def fit_domain_classifier(problem: Problem, preprocessor: Preprocessor) -> Teacher:
    """A classifier of the target's rows against the source's, with equal weight on both."""
    layout, response = problem.layout, Classes(2)
    source = evenly_spaced(layout.n_source, MAX_DOMAIN_ROWS)
    target = layout.sample_of_target(MAX_DOMAIN_ROWS)
    weights = [layout.source_row_weights[source], np.ones(len(target))]
    weights = [part * min(len(source), len(target)) / part.sum() for part in weights]
    table = Features(preprocessor, problem.X[np.r_[source, target]]).table
    is_target, bias = np.repeat([0, 1], [len(source), len(target)]), zero_bias(response)
    boosted = fit_boosting(
        table, response, is_target, np.concatenate(weights), bias, DOMAIN_SCHEDULE
    )
    return Teacher("domain classifier", bias, trees=boosted.trees)


def target_probability(classifier: Teacher, features: Features) -> Array:
    """A half where a row is as common in both domains, and near one where the source has none."""
    assert classifier.trees
    return np.asarray(expit(classifier.trees.predict(features.table)[0]))
