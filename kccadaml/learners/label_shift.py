"""Estimate the target's class shares with no target label, where they alone have changed.

Under label shift, each class looks the same in both domains, so a model's mean prediction on the
target gives away the shares (Lipton et al., 2018). Any other drift makes that estimate wrong. So it
is used only if the source, reweighted to those shares, can no longer be told from the target, and
if a move of one feature, such as a drifting sensor, would not explain the target as well.
"""

from dataclasses import dataclass, replace

import numpy as np

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.problem import Problem
from kccadaml.core.responses import Classes, Response
from kccadaml.learners.features import Features
from kccadaml.learners.teachers import MAX_TRIAL_ROWS, TeacherEnsemble
from kccadaml.learners.training_set import TrainingSet, cross_fit_linear, out_of_fold_predictions

# In standard errors: how far the predictions must have moved, in all and beyond what one feature
# explains; and what reweighting may leave.
MIN_MOVE, MIN_FURTHER_CHANGE, MAX_REMAINDER = 4.0, 3.0, 2.0
RATIO_VARIANCE = 1.0  # a priori, of a class's new share over its old one
MIN_RATIO = 0.05  # so that no class is ruled out
MIN_ROWS = 100  # of each domain


@dataclass(frozen=True)
class LabelShift:
    """Each class's share."""

    source: Array
    target: Array

    def score_change(self, response: Response) -> Array:
        """By Bayes' rule, (scores, 1)."""
        ratios = np.where(self.source > 0, self.target / np.maximum(self.source, 1e-300), 1)
        return response.to_scores(ratios[:, None], smoothing=0)


def find_label_shift(problem: Problem, teachers: TeacherEnsemble) -> LabelShift | None:
    layout, response = problem.layout, problem.layout.response
    if problem.old or not response.is_classification:
        return None
    if min(layout.n_source, layout.n_target) < MIN_ROWS:
        return None
    source = evenly_spaced(layout.n_source, MAX_TRIAL_ROWS)
    rows = np.r_[source, layout.sample_of_target(MAX_TRIAL_ROWS)]
    in_target, of_target = rows >= layout.n_source, (0, len(rows) - len(source))
    # Target rows have no weight here, so that the same folds' models predict both domains.
    data = TrainingSet(
        Features(teachers.preprocessor, problem.X[rows]),
        response,
        np.pad(layout.source_y[source], of_target),
        np.pad(layout.source_row_weights[source], of_target),
    )
    weights = data.sample_weight + in_target
    _, scores = cross_fit_linear(data, "text" if teachers.is_text_task else "linear")
    predictions = response.predictions(scores)
    change, error = _difference(predictions, weights, in_target)
    if (np.abs(change) < MIN_MOVE * error).all():
        return None
    if _is_one_features_move(data.features.table, scores, weights, in_target):
        return None

    by_class = response.ideal_predictions(data.y) * data.sample_weight / data.sample_weight.sum()
    shares, confusion = by_class.sum(axis=1), predictions @ by_class.T
    # Ridge regression, since a weak model hardly tells some classes apart.
    covariance = confusion @ confusion.T + np.diag(error**2) / RATIO_VARIANCE
    ratios = np.maximum(1 + confusion.T @ np.linalg.lstsq(covariance, change)[0], MIN_RATIO)

    reweighted = ratios @ by_class
    weights = reweighted * in_target.sum() / reweighted.sum() + in_target
    domains = replace(data, response=Classes(2), y=in_target.astype(int), sample_weight=weights)
    guesses = out_of_fold_predictions(domains, "text" if teachers.is_text_task else "additive")
    remainder, error = _difference(guesses[1:], weights, in_target)
    if remainder > MAX_REMAINDER * error:
        return None
    return LabelShift(shares, shares * ratios / (shares @ ratios))


def _is_one_features_move(table: Array, scores: Array, weights: Array, in_target: Array) -> bool:
    """Whether linear scores have kept their shape, and moved only as far as one feature implies."""
    if not table.shape[1]:
        return False
    change, error = _difference(table.T, weights, in_target)
    values = np.vstack([table[:, np.argmax(np.abs(change) / error)], scores])
    direction = np.sign(_difference(scores, weights, in_target)[0])
    deviations = values.copy()
    for rows in (~in_target, in_target):
        deviations[:, rows] -= np.average(values[:, rows], 1, weights[rows], keepdims=True)
    moments = deviations @ (deviations[0] * weights)
    residuals = scores - np.outer(moments[1:] / (moments[0] + 1e-30), values[0])
    moved, error = _difference(residuals, weights, in_target)
    powers = np.vstack([deviations[1:] ** 2, deviations[1:] ** 3])
    reshaped, shape_error = _difference(powers, weights, in_target)
    z_scores = np.r_[direction * moved / error, np.abs(reshaped) / shape_error]
    return bool(z_scores.max() < MIN_FURTHER_CHANGE)


def _difference(values: Array, weights: Array, in_target: Array) -> tuple[Array, Array]:
    """The target's mean less the source's, and its standard error, for (outputs, rows)."""
    means, variance = [], 1e-30
    for rows in (~in_target, in_target):
        shares = weights[rows] / weights[rows].sum()
        means.append(values[:, rows] @ shares)
        variance += (values[:, rows] - means[-1][:, None]) ** 2 @ shares**2
    return means[1] - means[0], np.sqrt(variance)
