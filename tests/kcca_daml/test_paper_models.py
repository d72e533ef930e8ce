"""The textbook models, and the method as printed."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from kccadaml.core.problem import Labels
from kccadaml.core.responses import Classes
from kccadaml.members.steps import Fit, FitOptions
from kccadaml.paper import textbook
from kccadaml.paper.order_study import study_order
from tests.kernels.steps import Steps, blobs, curve

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])


def all_of(y):
    return Labels(np.arange(len(y)), y, np.ones(len(y)))


def networks(rng):
    return textbook.Networks(*(rng.normal(size=(1, *shape)) for shape in [(4, 3), (3, 2), (1, 2)]))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_linear_logistic_regression_matches_scikit_learn(n_classes):
    task = blobs(n_classes)
    X = task.X + np.random.default_rng(0).normal(scale=3, size=task.X.shape)
    C = 1 / (2 * textbook.LINEAR_PENALTY)
    expected = LogisticRegression(C=C, fit_intercept=False, solver="newton-cg", tol=1e-12)
    found = textbook.fit_linear(X, all_of(task.truth), Classes(n_classes), 1e-10)
    assert_allclose(found, expected.fit(X, task.truth).coef_, atol=1e-5)


def test_back_propagation_follows_the_finite_difference_gradient():
    rng = np.random.default_rng(0)
    network, x, wanted = networks(rng), rng.normal(size=(1, 4)), np.array([[[1.0, 0.0]]])
    updated = deepcopy(network)
    updated.learn([x], wanted, rate=1)
    for name, values in vars(network).items():
        for index in np.ndindex(values.shape):
            errors = []
            for step in (1e-6, -1e-6):
                moved = deepcopy(network)
                getattr(moved, name)[index] += step
                errors.append(np.sum((moved.outputs(x) - wanted) ** 2) / 2)
            change = getattr(updated, name)[index] - values[index]
            assert change == pytest.approx((errors[1] - errors[0]) / 2e-6, abs=1e-8)


@FORMS
def test_a_stretch_of_rows_is_learned_exactly_as_one_row_after_another(form):
    rng = np.random.default_rng(0)
    together, X, wanted = networks(rng), rng.normal(size=(9, 4)), rng.random((1, 9, 2))
    singly = deepcopy(together)
    together.learn([form(X)], wanted, rate=2)
    for row in range(9):
        singly.learn([X[[row]]], wanted[:, [row]], rate=2)
    for name, values in vars(singly).items():
        assert_allclose(getattr(together, name), values)


def test_networks_in_step_each_learn_their_own_exclusive_or():
    X, y = (
        np.tile([[-2.0, -2, 1], [-2, 2, 1], [2, -2, 1], [2, 2, 1]], (30, 1)),
        np.tile([0, 1, 1, 0], 30),
    )
    found = textbook.fit_networks(X, [all_of(y), all_of(1 - y[:100])], 2).outputs(X)
    assert (found.argmax(axis=2) == [y, 1 - y]).all()


@FORMS
def test_the_textbook_models_run_only_where_hidden_classes_will_judge_them(form, monkeypatch):
    monkeypatch.setattr(textbook, "UPDATES", 2000)
    task = blobs(3)
    task.X = form(task.X)
    fit, *others = (
        Steps(task, has_hidden_labels=True),
        Steps(task),
        Steps(curve(), has_hidden_labels=True),
    )
    (found,) = textbook.predict_textbook(fit.problem, fit.geometry, fit.splits)
    assert all(np.mean(found[name] == fit.truth) > 0.9 for name in ("linear", "network"))
    for other in others:
        assert textbook.predict_textbook(other.problem, other.geometry, other.splits) == [{}]


def test_positional_pairing_works_only_on_rows_sorted_by_their_hidden_labels():
    fit = Steps(blobs(n_source=200, n_target=200), a=1, lam=[64, 1024])
    found = study_order(Fit(fit.problem, fit.splits, FitOptions(grid=fit.cells)), fit.truth)
    assert found["learned"]["fallback_cell"] == pytest.approx(fit.error(), abs=0.6)
    assert found["sorted"]["best_cell"] < 3
    assert found["shuffled"]["best_cell"] > 20
