"""Trees, linear models and the student, against independent answers."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge

from kccadaml.core.errors import InputError
from kccadaml.core.problem import Labels, Splits
from kccadaml.core.responses import Classes, Number
from kccadaml.learners import boosting, linear, trees
from kccadaml.learners.boosting import Schedule, fit_boosting
from kccadaml.learners.gaussian_process import GaussianProcess
from kccadaml.learners.teacher_models import CLASS_SCHEDULE
from kccadaml.members import pooled
from kccadaml.members.registry import STUDENT, TARGET_ONLY
from kccadaml.members.steps import Fit, FitOptions
from kccadaml.task.build import build_task
from kccadaml.task.encoding import matrix_domains
from tests.helpers import blobs


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("leaves", [(2, 10, 64), (65, 5, 200)])
def test_plain_arrays_predict_what_scikit_learns_tree_does(splitter, leaves):
    rng = np.random.default_rng(0)
    X = np.float32(rng.integers(40, size=(900, 4)) * 1e-7 + 1)  # neighbours in single precision
    X[:, 2:] = rng.normal(size=(900, 2))
    grown = [
        trees._fit_tree(
            X[:500],
            rng.normal(size=(2, 500)),
            np.ones(500),
            n,
            splitter=splitter,
            max_leaf_nodes=leaves[n],
        )
        for n in range(3)
    ]
    expected = np.mean([model.predict(X) for _, model in grown], axis=0)
    assert_allclose(
        trees.concatenate_trees([part for part, _ in grown], 1 / 3).predict(X).T,
        expected,
        atol=1e-5,
    )


@pytest.mark.parametrize("response", [Classes(2), Classes(4), Number(0, 1)])
@pytest.mark.parametrize("rows", [500, boosting.BINNED_ROWS + 1])
def test_plain_arrays_predict_what_xgboost_does(response, rows, monkeypatch):
    rng, boosters, train = np.random.default_rng(0), [], xgboost.train

    def keeping(*arguments, **options):
        boosters.append(train(*arguments, **options))
        return boosters[0]

    monkeypatch.setattr(xgboost, "train", keeping)
    X = np.float32(rng.integers(40, size=(rows, 4)) * 1e-7 + 1)  # neighbours in single precision
    X[:, 2:] = rng.normal(size=(rows, 2))
    y = X[:, 2] + (X[:, 0] - 1) * 1e6 - 2 + rng.normal(size=rows)
    if isinstance(response, Classes):
        y = np.digitize(y, [0, 1, 2][: response.n_outputs - 1])
    start = np.zeros((response.n_scores, 1))
    ours = fit_boosting(X, response, y, np.ones(rows), start, Schedule(10, 3, min_leaf=1)).trees
    expected = boosters[0].inplace_predict(X, predict_type="margin").reshape(rows, -1)
    assert expected.std() > 0.3
    assert_allclose(ours.predict(X).T, expected, atol=1e-5)


def test_a_missing_xgboost_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    X, y = np.ones((9, 1), np.float32), np.ones(9)
    with pytest.raises(InputError, match="libomp"):
        fit_boosting(X, Number(0, 1), y, y, np.zeros((1, 1)), Schedule(1, 1, 1))


def test_boosting_is_as_good_as_scikit_learns():
    rng, response = np.random.default_rng(0), Classes(3)
    X = np.float32(rng.normal(size=(3000, 5)))
    y = np.digitize(X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 0.5, 3000), [-0.5, 0.5])
    ours = fit_boosting(
        X[:1000], response, y[:1000], np.ones(1000), np.zeros((3, 1000)), CLASS_SCHEDULE
    ).trees
    theirs = HistGradientBoostingClassifier(max_leaf_nodes=10).fit(X[:1000], y[:1000])
    found = response.predictions(ours.predict(X[1000:])), theirs.predict_proba(X[1000:]).T
    losses = response.squared_losses(np.array(found), y[1000:]).mean(axis=1)
    assert losses[0] < 1.05 * losses[1]


def test_boosting_finds_the_columns_that_matter_in_a_wide_table():
    X = np.float32(np.random.default_rng(0).normal(size=(1500, 200)))
    y = (X[:, 17] > 0) * (1 + (X[:, 183] > 0))
    assert X.shape[1] * 3 > boosting.MAX_WIDTH
    found = fit_boosting(
        X[:1000], Classes(3), y[:1000], np.ones(1000), np.zeros((3, 1)), CLASS_SCHEDULE
    )
    assert set(np.argsort(found.feature_importances)[-2:]) == {17, 183}
    assert np.mean(found.trees.predict(X[1000:]).argmax(axis=0) != y[1000:]) < 0.03


@pytest.mark.parametrize("response", [Classes(2), Classes(3), Number(0, 1)])
def test_linear_models_match_scikit_learn(response):
    rng = np.random.default_rng(0)
    X, weights = np.float32(rng.normal(size=(200, 6))), rng.integers(3, size=(2, 200)) * 1.0
    y = X[:, 0] + rng.normal(size=200)
    if isinstance(response, Classes):
        y = np.digitize(y, [0, 1][: response.n_outputs - 1])
    blocks, whole = (
        [X[:, :2], sparse.csr_matrix(X[:, 2:])],
        np.c_[X, np.full(200, linear.INTERCEPT_SCALING)],
    )
    for model, counts in zip(
        linear.fit_linear(blocks, response, y, weights, 0.3), weights, strict=True
    ):
        if isinstance(response, Classes):
            theirs = LogisticRegression(C=0.3, fit_intercept=False).fit(whole, y, counts)
            expected = theirs.predict_proba(whole).T
        else:
            expected = (
                Ridge(1 / 0.3, fit_intercept=False).fit(whole, y, counts).predict(whole)[None]
            )
        assert_allclose(response.predictions(model.scores(blocks)), expected, atol=5e-3)


def small_process(response):
    rng, shape = np.random.default_rng(0), (response.n_scores, 25)
    points = rng.normal(size=(25, 6))
    y = points[:, 0] + rng.normal(size=25)
    if isinstance(response, Classes):
        y = np.digitize(y, [0, 1][: response.n_outputs - 1])
    labels, regressors = Labels(np.arange(25), y, np.ones(25)), 0.2 * rng.normal(size=(2, *shape))
    process = GaussianProcess(response, labels, np.zeros((0, *shape)), regressors, 0.5)
    return process, points @ points.T / 6, rng.normal(size=(1, *shape)) / 2


@pytest.mark.parametrize("response", [Classes(2), Classes(3), Number(0, 1)])
def test_the_students_mode_is_scipys(response):
    process, kernel, mean = small_process(response)
    flat = process.covariates.reshape(2, -1)
    covariance = np.kron(np.eye(response.n_scores), kernel + 0.5) + flat.T @ flat
    root = np.linalg.cholesky(covariance + 1e-9 * np.eye(len(covariance)))

    def objective(z):
        scores = mean[0] + (root @ z).reshape(mean[0].shape)
        return response.training_losses(scores, process.labels.y).sum() + z @ z / 2

    expected = root @ minimize(objective, np.zeros(len(root))).x
    assert_allclose(
        process.posterior_mode(kernel, mean, np.ones((1, 25)))[1].ravel(), expected, atol=0.02
    )


@pytest.mark.parametrize("response", [Classes(2), Classes(3), Number(0, 1)])
def test_the_students_leave_one_out_loss_is_that_of_refitting(response):
    process, kernel, mean = small_process(response)
    change = process.posterior_mode(kernel, np.repeat(mean, 25, axis=0), 1 - np.eye(25))[1]
    refitted = response.training_losses(mean[0] + np.einsum("iki->ki", change), process.labels.y)
    found = process.leave_one_out_losses(kernel, mean, np.ones((1, 25)))
    assert found.sum() == pytest.approx(refitted.sum(), rel=0.06)


@pytest.mark.parametrize("response", [Classes(2), Number(0, 1)])
def test_the_student_leaves_an_entity_out_whole(response):
    process, kernel, mean = small_process(response)
    groups = np.arange(25) % 7
    kernel = kernel + 2 * (groups[:, None] == groups)
    change = process.posterior_mode(kernel, np.repeat(mean, 25, axis=0), groups[:, None] != groups)[
        1
    ]
    refitted = response.training_losses(mean[0] + np.einsum("iki->ki", change), process.labels.y)
    grouped = replace(process, labels=replace(process.labels, groups=groups))
    found, by_row = (
        p.leave_one_out_losses(kernel, mean, np.ones((1, 25))).sum() for p in (grouped, process)
    )
    assert abs(found - refitted.sum()) < abs(by_row - refitted.sum()) / 3


def test_a_fold_never_sees_the_labels_that_it_holds_out():
    task = blobs(3, labelled=8)
    domains = matrix_domains(task.X, np.where(task.hidden, np.nan, task.y), task.domain, [*"abc"])
    built = build_task(domains)
    (split,) = built.splits
    wrong_y = np.where(split.fold == 0, (split.labels.y + 1) % 3, split.labels.y)
    right, wrong = (
        Fit(built.problem, Splits([replace(split, labels=labels)]), FitOptions())
        for labels in (split.labels, replace(split.labels, y=wrong_y))
    )
    first = split.validation.fold == 0
    for member in (STUDENT, TARGET_ONLY, pooled.MEMBER):
        change = np.abs(right[member][0].held_out - wrong[member][0].held_out)
        assert change[:, first].max() < 0.005 < 0.05 < change[:, ~first].max()
