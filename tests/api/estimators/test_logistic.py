import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

from kccadaml import InputError, KernelLogisticRegression
from tests.helpers import blobs


def reference(C):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("width", [6, 300])
@pytest.mark.parametrize(("n_classes", "C"), [(2, 0.01), (2, 100), (4, 1)])
def test_the_linear_kernel_is_scikit_learns_logistic_regression(n_classes, C, width, form):
    task = blobs(n_classes, width=width, shift=5)
    X, y = task.X[:150] + 3, task.truth[:150]
    ours = KernelLogisticRegression(kernel="linear", C=C, tol=1e-9).fit(form(X), y)
    unseen = task.X[150:] + 3
    assert_allclose(
        ours.predict_proba(unseen), reference(C).fit(X, y).predict_proba(unseen), atol=1e-4
    )


@pytest.mark.parametrize("rows", [200, 1100])  # the larger runs in single precision
def test_the_rbf_kernel_is_logistic_regression_on_the_kernels_factor(rows):
    task = blobs(n_source=rows, n_target=0)
    y = task.truth ^ (np.arange(rows) % 10 == 0)
    factor = np.linalg.cholesky(rbf_kernel(task.X, gamma=0.1) + 1e-10 * np.eye(rows))
    ours = KernelLogisticRegression(C=10, gamma=0.1).fit(task.X, y)
    expected = reference(10).fit(factor, y).predict_proba(factor)
    assert_allclose(ours.predict_proba(task.X), expected, atol=2e-4)


def test_stopping_early_warns():
    task = blobs()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        KernelLogisticRegression(max_iter=1).fit(task.X, task.truth)


@pytest.mark.parametrize("bad", [{"C": 0}, {"gamma": "x"}, {"kernel": "x"}, {"max_iter": 0}])
def test_bad_parameters_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        KernelLogisticRegression(**bad).fit([[0], [1]], [0, 1])
