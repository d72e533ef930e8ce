from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression

from kccadaml.core.responses import Classes
from kccadaml.kernels.constants import PENALTIES
from kccadaml.kernels.kernel import plain_kernel
from kccadaml.kernels.logistic import fit_subsets, fit_with_intercept
from kccadaml.kernels.predictor import Basis, KernelPredictor
from kccadaml.kernels.solver import dense_product, make_operator, minimise, multiply
from kccadaml.members.kcca_daml import step5_adapt as step5
from tests.kernels.steps import Steps, blobs, curve


def log_losses(scores, y):
    """Each row's loss and its gradient, for scores (1 or classes, rows)."""
    if len(scores) == 1:
        return (np.logaddexp(0, scores) - y * scores)[0], expit(scores) - y
    truth = np.eye(len(scores))[y].T
    return -(log_softmax(scores, axis=0) * truth).sum(axis=0), softmax(scores, axis=0) - truth


def scipy_optimum(design, y, shares, anchor, penalty):
    def objective(flat):
        w = flat.reshape(anchor.shape)
        values, gradient = log_losses(w @ design.T, y)
        step = w - anchor
        gradient = (gradient * shares) @ design + 2 * penalty * step
        return values @ shares + (penalty * step**2).sum(), gradient.ravel()

    options = {"gtol": 1e-11, "ftol": 0, "maxiter": 20_000, "maxfun": 40_000}
    found = minimize(objective, np.zeros(anchor.size), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(anchor.shape)


@pytest.mark.parametrize("n_landmarks", [None, 40])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_cell_reaches_scipys_optimum_of_eq_13(n_classes, n_landmarks):
    weights, cells = 1.0 + np.arange(210) % 5, {"a": [0.5, 1.5], "lam": [0.0625, 4, 1024]}
    fit = Steps(blobs(n_classes), weights, n_landmarks=n_landmarks, **cells)
    kcca, loss = fit.kcca, step5.make_source_loss(fit.gram, fit.layout)
    (cells,) = step5.blend_in_blocks(kcca, -1, fit.cells, loss)
    design, row_weights = (
        fit.gram.design[fit.layout.source].astype(float),
        fit.layout.source_row_weights,
    )
    start, end = kcca.target_weights[-1].astype(float), kcca.kcca_weights[-1]
    found, shares = (
        step5.adapted_weights(fit.gram, loss, cells),
        kcca.trust[-1] * row_weights / row_weights.sum(),
    )
    assert 0.2 < shares.sum() < 1
    for w, a, lam in zip(found, cells.a, cells.lam, strict=True):
        penalty = lam * (1 if n_classes == 2 else 2) / np.asarray(fit.gram.penalty_scale, float)
        anchor = start + a * (end - start)
        assert_allclose(
            w, scipy_optimum(design, fit.layout.source_y, shares, anchor, penalty), atol=2e-5
        )
    rows = np.arange(100, 107)
    shortcut = step5.adapted_scores(fit.gram, loss, cells, fit.gram.design[rows])
    assert_allclose(shortcut, fit.gram.scores(found, rows), atol=1e-3)


def test_eq_13_for_a_number_is_a_linear_solve_at_the_targets_level():
    fit = Steps(curve(level=3), a=1, lam=0.1)
    kcca, loss = fit.kcca, step5.make_source_loss(fit.gram, fit.layout)
    K, anchor = fit.gram.design[fit.layout.source].astype(float), kcca.kcca_weights[-1, 0]
    share, wanted = kcca.trust[-1, 0] / len(K), loss.targets[0] + kcca.intercept_shift[-1]
    system = share * K.T @ K + 0.2 * np.eye(len(anchor))
    expected = np.linalg.solve(system, share * wanted @ K + 0.2 * anchor)
    found = step5.adapted_weights(fit.gram, loss, *step5.blend_in_blocks(kcca, -1, fit.cells, loss))
    assert_allclose(found[0, 0], expected, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_source_weights_reach_scipys_optimum_of_eq_8(n_classes):
    fit = Steps(blobs(n_classes))
    rows, y, expected = fit.layout.source, fit.layout.source_y, fit.layout.response.inverse_link
    features = np.linalg.cholesky(fit.gram.kernel_block(rows, rows).astype(float))
    for weights, penalty in zip(fit.source, PENALTIES, strict=True):
        zeros = np.zeros((len(weights), 90))
        best = scipy_optimum(features, y, np.full(90, 1 / 90), zeros, penalty / 90)
        assert_allclose(
            expected(fit.gram.scores(weights, rows)), expected(best @ features.T), atol=5e-3
        )
        assert not weights[:, fit.layout.target].any()


def test_source_weights_for_a_number_match_weighted_kernel_ridge():
    fit = Steps(curve(), 1.0 + np.arange(400) % 3)
    layout, K = fit.layout, fit.gram.design[:250, :250].astype(float)
    for weights, penalty in zip(fit.source, PENALTIES, strict=True):
        model = KernelRidge(alpha=2 * penalty, kernel="precomputed")
        model.fit(K, layout.response.label_codes(layout.source_y)[0], layout.source_row_weights)
        assert_allclose(weights[0, :250] @ K, model.predict(K), atol=0.05)


@pytest.mark.parametrize("n_landmarks", [30, 150])  # fewer and more than the rows fitted
def test_weighted_fits_on_landmarks_match_scikit_learn(n_landmarks):
    fit, rng = Steps(blobs(3), n_landmarks=n_landmarks), np.random.default_rng(0)
    labels = replace(fit.layout.pooled(fit.split.labels), weights=rng.integers(1, 4, size=102))
    used, Z = rng.random((2, 102)) < 0.8, fit.gram.design[labels.rows]
    found = fit_subsets(fit.gram, Classes(3), labels, used, [0.1])[0]
    for weights, mask in zip(found, used, strict=True):
        expected = LogisticRegression(C=5, fit_intercept=False, solver="newton-cg", tol=1e-8)
        expected.fit(Z.astype(float), labels.y, mask * labels.weights)
        assert_allclose(softmax(Z @ weights.T, axis=1), expected.predict_proba(Z), atol=5e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_linear_fit_with_a_free_intercept_matches_scikit_learn(form):
    task = blobs(3)
    X = np.hstack([task.X / 4 + 5, sparse.random(210, 20, density=0.02, random_state=0).toarray()])
    kernel = plain_kernel("linear", form(X), np.ones(26), 1.0, 1)
    weights, intercept, _ = fit_with_intercept(kernel, form(X), task.truth, 3, 1 / 420, 1e-8, 500)
    scores = KernelPredictor(Basis(kernel, form(X)), weights, Classes(3)).scores(X).T + intercept
    expected = LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, task.truth)
    assert_allclose(softmax(scores, axis=1), expected.predict_proba(X), atol=1e-4)


def test_the_solver_says_when_it_stops_at_its_cap(caplog):
    fit, response = Steps(blobs()), Classes(2)
    operator = make_operator(fit.gram.product(fit.layout.source), 90, rank=4)
    problem = operator, response, response.loss_targets(fit.layout.source_y), np.array([1e-4])
    assert minimise(*problem).iterations[0] > 2
    assert not caplog.text
    minimise(*problem, max_iterations=2)
    assert "cap of 2 iterations" in caplog.text


@pytest.mark.parametrize("n_classes", [2, 5])
def test_gradient_and_curvature_match_finite_differences(n_classes):
    rng, step, response = np.random.default_rng(0), 1e-4, Classes(n_classes)
    y = rng.integers(n_classes, size=30)
    truth = response.loss_targets(y)
    scores, direction = rng.normal(size=(2, *truth.shape))
    before, here, after = (log_losses(scores + t * direction, y)[0].sum() for t in (-step, 0, step))
    p = response.inverse_link(scores)
    assert np.sum((p - truth) * direction) == pytest.approx((after - before) / (2 * step))
    curvature = response.second_derivative_along(p[None], direction[None]).sum()
    assert curvature == pytest.approx((after - 2 * here + before) / step**2, rel=1e-4)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 60])
def test_times_is_a_matrix_product_on_every_path(count):
    rng = np.random.default_rng(count)
    vectors, matrix = rng.normal(size=(count, 1, 5)), rng.normal(size=(5, 4))
    assert_allclose(multiply(vectors, matrix), vectors @ matrix)


def test_leading_directions_are_eigenvectors():
    rows = np.random.default_rng(0).normal(size=(50, 50)) * 0.6 ** np.arange(50)
    found = make_operator(dense_product(rows @ rows.T), 50, rank=12, passes=3).eigenvalues
    assert_allclose(found[:5], np.linalg.eigvalsh(rows @ rows.T)[::-1][:5], rtol=1e-6)
