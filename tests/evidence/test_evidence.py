import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax
from sklearn import metrics

from kccadaml.core.problem import Candidate, Labels, Split
from kccadaml.core.responses import Classes, Number
from kccadaml.evidence.estimates import exact_interval
from kccadaml.evidence.metrics import ScoredRows, by_class, calibration_error, measure_all
from kccadaml.evidence.verdict import compare
from kccadaml.members.combining import Prior, combine
from kccadaml.task.folds import make_split
from kccadaml.task.ordering import order_rows

TWO = Classes(2)


def labels_of(y):
    return Labels(np.arange(len(y)), y, np.ones(len(y)))


def both(p):
    return np.stack([1 - p, p])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_metrics_of_classes_are_scikit_learns(n_classes):
    rng = np.random.default_rng(0)
    y, w = rng.integers(n_classes, size=80), rng.uniform(0.5, 2, 80)
    p = softmax(np.round(np.eye(n_classes)[y] + rng.normal(size=(80, n_classes))), axis=1).round(12)
    scored, kept = (
        ScoredRows(p.T, p.argmax(axis=1), y, 1 if n_classes == 2 else None),
        slice(n_classes == 2, None),
    )
    truth = np.eye(n_classes)[y][:, kept]
    expected = {
        "error": 100 * metrics.zero_one_loss(y, scored.point_predictions, sample_weight=w),
        "auc": metrics.roc_auc_score(truth, p[:, kept], sample_weight=w),
        "average_precision": metrics.average_precision_score(truth, p[:, kept], sample_weight=w),
        "balanced_accuracy": 100
        * metrics.balanced_accuracy_score(y, scored.point_predictions, sample_weight=w),
        "log_loss": metrics.log_loss(y, p, sample_weight=w),
        "brier": metrics.brier_score_loss(y, p, sample_weight=w, scale_by_half=False),
    }
    found = measure_all(Classes(n_classes), scored, w)
    assert {name: v.value for name, v in found.items()} == pytest.approx(expected)
    assert all(v.low < v.value < v.high for v in found.values())
    each = metrics.precision_recall_fscore_support(y, scored.point_predictions, sample_weight=w)[:2]
    assert_allclose(
        [[c.precision, c.recall] for c in by_class(scored, w)], 100 * np.transpose(each)
    )


def test_metrics_of_a_number_are_scikit_learns():
    y, miss = np.random.default_rng(0).normal(size=(2, 50))
    found = measure_all(Number(0, 1), ScoredRows((y + miss)[None], y + miss, y), np.ones(50))
    measures = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    assert_allclose(
        [v.value for v in found.values()], [measure(y, y + miss) for measure in measures]
    )


def test_calibration_error_tells_true_probabilities_from_overconfident_ones():
    rng = np.random.default_rng(0)
    scores = 2 * rng.normal(size=2000)
    y = (rng.random(2000) < expit(scores)).astype(int)
    assert (
        calibration_error(both(expit(scores)), y)
        < 3
        < 10
        < calibration_error(both(expit(4 * scores)), y)
    )


@pytest.mark.parametrize("wrong", [0, 1, 7, 100])
def test_the_interval_is_scipys_exact_one(wrong):
    exact = stats.binomtest(wrong, 100).proportion_ci(method="exact")
    assert_allclose(exact_interval(wrong, 100), 100 * np.array(exact), atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_the_verdict_is_scipys_paired_test(seed):
    y, ours, theirs = np.random.default_rng(seed).normal(size=(3, 40))
    ours, theirs = y + ours * (0.5 + seed / 10), y + theirs
    found = compare(Number(0, 1), labels_of(y), ours[None], theirs[None])
    test = stats.ttest_rel((theirs - y) ** 2, (ours - y) ** 2)
    clear = "helped" if test.statistic > 0 else "hurt"
    assert found.verdict == (clear if test.pvalue < 0.2 else "cannot be told")
    low = test.confidence_interval(0.8).low / np.mean((theirs - y) ** 2)
    assert found.gain.low == pytest.approx(100 * low)
    if found.more_labels:
        needed = 40 * (stats.t.ppf(0.9, 39) / test.statistic) ** 2
        assert 0 <= 40 + found.more_labels - needed <= 10


def test_a_sample_without_the_rare_class_proves_nothing():
    ours, theirs = both(np.full(25, 0.03)), both(np.full(25, 0.05))
    assert compare(TWO, labels_of(np.zeros(25, int)), ours, theirs).verdict == "cannot be told"


def combined(y, *members):
    split = Split.plain(labels_of(y), np.arange(len(y)) * 5 // len(y))
    named = {str(n): Candidate(None, both(p)) for n, p in enumerate(members)}
    return combine(TWO, split, named, Prior(dict.fromkeys(named, 1), concentration=3))


def test_weights_follow_the_held_out_labels():
    rng = np.random.default_rng(0)
    p, noise = expit(2 * rng.normal(size=(2, 400)))
    weights = combined((rng.random(400) < p).astype(int), p, noise)[1]
    assert weights["0"] > 0.85


def test_combining_useless_members_does_not_flatter_the_estimate():
    rng, errors = np.random.default_rng(0), []
    for _ in range(150):
        y = rng.integers(2, size=20)
        held_out = combined(y, *expit(3 * rng.normal(size=(4, 20))))[0].held_out
        errors.append(np.mean(held_out.argmax(axis=0) != y))
    assert 0.47 < np.mean(errors) < 0.53


def split_of(X, y, suggested=False):
    ones, domain = np.ones(len(y)), np.where(np.arange(len(y)) < 2, 0, -1)
    ordered = order_rows(X * 1.0, np.zeros(1), y, domain, ones, 2, 0)
    return make_split(ordered, y, ones, np.broadcast_to(suggested, len(y)), 5), ordered


def test_rows_that_are_common_anyway_all_count_and_share_a_fold():
    rng = np.random.default_rng(0)
    X, y = rng.integers(8, size=(500, 1)), np.r_[0, 1, rng.integers(2, size=60), [np.nan] * 438]
    split, ordered = split_of(X, y)
    assert len(split.labels) == 60
    values = X[ordered.target_order][split.labels.rows, 0]
    assert all(len(set(split.fold[values == value])) == 1 for value in set(values))


def test_suggested_rows_train_every_fold_and_validate_none():
    split, _ = split_of(np.arange(32)[:, None], np.arange(32) % 2.0, np.arange(32) >= 22)
    assert len(split.validation.labels) == 20
    assert [len(rows) for rows in split.training] == [26] * 5 + [30]
