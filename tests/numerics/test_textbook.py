from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from kccadaml.numerics.textbook import LINEAR_PENALTY, Network, fit_linear, fit_network, with_ones
from tests.helpers import blobs


@pytest.mark.parametrize("n_classes", [2, 3])
def test_linear_logistic_regression_matches_scikit_learn(n_classes):
    task = blobs(n_classes)
    X = task.X + np.random.default_rng(0).normal(scale=3, size=task.X.shape)
    C = 1 / (2 * LINEAR_PENALTY)
    expected = LogisticRegression(C=C, fit_intercept=False, solver="newton-cg", tol=1e-12)
    expected.fit(with_ones(X), task.truth)
    assert_allclose(fit_linear(X, task.truth, n_classes, 1e-10), expected.coef_, atol=1e-5)


def test_back_propagation_follows_the_finite_difference_gradient():
    rng = np.random.default_rng(0)
    network = Network(*(rng.normal(size=shape) for shape in [(4, 3), 3, (3, 2), 2]))
    x, wanted, updated = rng.normal(size=4), np.array([1.0, 0.0]), deepcopy(network)
    updated.update(slice(None), x, wanted, rate=1)
    for name, values in vars(network).items():
        for index in np.ndindex(values.shape):
            errors = []
            for step in (1e-6, -1e-6):
                moved = deepcopy(network)
                getattr(moved, name)[index] += step
                errors.append(np.sum((moved.outputs(x) - wanted) ** 2) / 2)
            change = getattr(updated, name)[index] - values[index]
            assert change == pytest.approx((errors[1] - errors[0]) / 2e-6, abs=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_network_learns_exclusive_or(form):
    X, y = form(np.array([[-2.0, -2], [-2, 2], [2, -2], [2, 2]])), np.array([0, 1, 1, 0])
    assert list(fit_network(X, y, 2, seed=0).outputs(X).argmax(axis=1)) == list(y)
