"""Look for signs that the old model was fitted on the labelled target rows.

It would then do better on them than on any other row, which flatters it and all that builds on it.
A model that has memorised a row departs from its own smooth surrogates there, towards the label.
A model too simple to memorise shows no sign, but is hardly flattered either.
"""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from kccadaml.core.arrays import Array, append_columns, as_dense, centred, evenly_spaced
from kccadaml.core.groups import group_codes, group_sums
from kccadaml.core.problem import OLD_MODEL_SAW_LABELS, Labels, Problem, Role, Split, Splits
from kccadaml.core.responses import Response
from kccadaml.learners.old_model import OldModelFit, fit_old_model
from kccadaml.learners.teacher_models import PROBABILITY_SMOOTHING

# The signs. A perfect model may also be just that, so its scores are kept.
DEPARTS, PERFECT = "departs", "perfect"
SIGNIFICANCE = 0.001  # of each one-sided test
MIN_ROWS, MAX_UNLABELLED = 15, 2000
MAX_LOSS_RATIO = 0.6  # of the old model's loss to its surrogates', for its detail to be tested
# It is too good to be true if it has next to none of its surrogates' loss, and theirs is large.
PERFECT_LOSS_RATIO, MIN_UNEXPLAINED_SHARE, MIN_PERFECT_ROWS = 0.02, 0.25, 25


def guard_against_memorising(problem: Problem, splits: Splits) -> tuple[Problem, Splits]:
    """Withhold a split's figures if the old model seems to have seen its labels.

    Scores that have memorised the labels would also mislead the fit, so they count as missing.
    """
    if not (problem.old and (old_fit := fit_old_model(problem))):
        return problem, splits
    checked, is_memorised = [], np.zeros(problem.layout.n_target, bool)
    for split in splits:
        if sign := _sign_of_memorising(problem, old_fit, split):
            split = split.noting(withheld=OLD_MODEL_SAW_LABELS)
        is_memorised[split.labels.rows] |= sign == DEPARTS
        checked.append(split)
    old = problem.old
    # Too few other rows would leave nothing to estimate the missing scores from.
    n_left = np.count_nonzero(~is_memorised & ~np.isnan(old.predictions[0]))
    if is_memorised.any() and n_left >= MIN_ROWS and not old.is_model_file:
        is_column = problem.roles != Role.OLD_SCORE
        is_kept = np.r_[np.ones(problem.layout.n_source, bool), ~is_memorised]
        scores = as_dense(problem.X[:, ~is_column]) * is_kept[:, None]
        old = replace(old, predictions=np.where(is_memorised, np.nan, old.predictions))
        problem = replace(problem, X=append_columns(problem.X[:, is_column], scores), old=old)
    return problem, replace(splits, items=checked)


def _sign_of_memorising(problem: Problem, old_fit: OldModelFit, split: Split) -> str | None:
    assert problem.old
    response, predictions = problem.layout.response, problem.old.predictions
    has_score, labels = ~np.isnan(predictions[0]), split.validation.raw_labels
    labels = labels[has_score[labels.rows]]
    if len(labels) < MIN_ROWS:
        return None
    unlabelled = np.setdiff1d(np.flatnonzero(has_score), split.labels.rows)
    rows = np.r_[labels.rows, unlabelled[evenly_spaced(len(unlabelled), MAX_UNLABELLED)]]
    old = predictions[:, rows]
    smooth = old_fit.smoothed(problem.X[problem.layout.n_source + rows])

    # Rows that are no random sample may stand out for another reason.
    is_uniform = not (split.sampling.differences or split.draws)
    if is_uniform and _stand_out(response, old, smooth, labels):
        return DEPARTS
    old, smooth = old[:, : len(labels)], smooth[:, : len(labels)]
    truth = response.ideal_predictions(labels.y)
    old_loss, smooth_loss = (np.sum((each - truth) ** 2) for each in (old, smooth))
    if old_loss < PERFECT_LOSS_RATIO * smooth_loss:
        # A strong model of text may well be perfect where a linear surrogate is not.
        is_telling = len(labels) >= MIN_PERFECT_ROWS and not old_fit.predictor.preprocessor.has_text
        variance = np.sum(centred(truth) ** 2)
        is_exact = not response.is_classification and np.allclose(old, truth, rtol=1e-5)
        is_hard = smooth_loss > MIN_UNEXPLAINED_SHARE * variance
        return PERFECT if is_exact or (is_telling and is_hard) else None
    if old_loss >= MAX_LOSS_RATIO * smooth_loss:
        return None
    n_groups = len(np.unique(group_codes(labels.groups, len(labels))))
    critical = stdtrit(max(1, n_groups - 2), 1 - SIGNIFICANCE)
    return DEPARTS if _detail_t_statistic(old, smooth, truth, labels.groups) > critical else None


def _stand_out(response: Response, old: Array, smooth: Array, labels: Labels) -> bool:
    """Whether the labelled rows, which come first, depart further from the surrogates than others.

    These are Mann-Whitney tests, with one row for each labelled entity.
    """
    from scipy.stats import mannwhitneyu  # slow to import

    labelled = np.unique(group_codes(labels.groups, len(labels)), return_index=True)[1]
    if min(len(labelled), old.shape[1] - len(labels)) < MIN_ROWS:
        return False
    difference = response.to_scores(old, PROBABILITY_SMOOTHING) - response.to_scores(smooth, 1e-9)
    statistics = [(difference**2).sum(axis=0)]
    if response.is_classification:  # how much surer it is than its surrogates
        statistics.append((old**2 - smooth**2).sum(axis=0))
    else:  # if the label's level has shifted, memorised rows all depart to one side
        statistics += [difference[0], -difference[0]]
    tests = (mannwhitneyu(s[labelled], s[len(labels) :], alternative="greater") for s in statistics)
    return any(test.pvalue < SIGNIFICANCE for test in tests)


def _detail_t_statistic(old: Array, smooth: Array, truth: Array, groups: Array | None) -> float:
    """Regress the labels on the predictions, and on their detail: what the surrogates miss.

    The predictions hold the detail already, so an honest model leaves it no coefficient of its own.
    Returns that coefficient over its cluster-robust standard error.
    """
    design, y = (
        np.c_[centred(old).ravel(), centred(old - smooth).ravel()],
        centred(truth).ravel(),
    )
    inverse = np.linalg.pinv(design)
    coefficients = inverse @ y
    influence = (inverse[1] * (y - design @ coefficients)).reshape(truth.shape).sum(axis=0)
    variance = np.sum(group_sums(influence, groups) ** 2)
    if len(old) > 1:
        # Where a classifier happens to be right on all rows, their residuals show no variance.
        weights = inverse[1].reshape(truth.shape)
        variance = max(
            variance, np.sum(old * weights**2) - np.sum((old * weights).sum(axis=0) ** 2)
        )
    return float(coefficients[1] / (np.sqrt(variance) + 1e-300))
