import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from kccadaml.numerics.base.cells import make_grid
from kccadaml.numerics.grid import block_scores, block_weights, make_blocks, source_loss
from kccadaml.numerics.logistic.loss import curvature_along, probabilities, targets
from kccadaml.numerics.operators import analyse, dense, times
from kccadaml.numerics.supervised import PENALTIES, fit_subsets
from tests.helpers import prepared


def log_loss(scores, y):
    """The mean loss and its gradient, for scores (1 or classes, rows)."""
    if len(scores) == 1:
        return np.mean(np.logaddexp(0, scores) - y * scores), (expit(scores) - y) / len(y)
    truth = np.eye(len(scores))[y].T
    value = -(log_softmax(scores, axis=0) * truth).sum() / len(y)
    return value, (softmax(scores, axis=0) - truth) / len(y)


def scipy_optimum(design, y, anchor, penalty):
    def objective(flat):
        w = flat.reshape(anchor.shape)
        value, gradient = log_loss(w @ design.T, y)
        step = w - anchor
        return value + (penalty * step**2).sum(), (gradient @ design + 2 * penalty * step).ravel()

    options = {"gtol": 1e-11, "ftol": 0, "maxiter": 20_000, "maxfun": 40_000}
    found = minimize(objective, np.zeros(anchor.size), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(anchor.shape)


@pytest.mark.parametrize("n_landmarks", [None, 40])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_cell_reaches_scipys_optimum_of_eq_13(n_classes, n_landmarks):
    fit = prepared(n_landmarks, n_classes=n_classes)
    anchors, loss = fit.anchors(), source_loss(fit.gram, fit.layout)
    (block,) = make_blocks(anchors, -1, make_grid([0.5, 1.5], [0.0625, 4, 1024]), loss)
    design = fit.gram.design[fit.layout.source].astype(float)
    start, end = anchors.target_weights[-1].astype(float), anchors.kcca_weights[-1]
    weights = block_weights(fit.gram, loss, block)
    for w, a, lam in zip(weights, block.a, block.lam, strict=True):
        penalty = lam * (1 if n_classes == 2 else 2) / np.asarray(fit.gram.metric, float)
        expected = scipy_optimum(design, fit.layout.source_y, start + a * (end - start), penalty)
        assert_allclose(w, expected, atol=2e-5)
    rows = fit.unlabelled[:7]
    shortcut = block_scores(fit.gram, loss, (block, rows))
    assert_allclose(shortcut, fit.gram.scores(weights, rows), atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_source_weights_reach_scipys_optimum_of_eq_8(n_classes):
    fit = prepared(n_classes=n_classes)
    rows, y = fit.layout.source, fit.layout.source_y
    features = np.linalg.cholesky(fit.gram.between(rows, rows).astype(float))
    for weights, penalty in zip(fit.source_weights, PENALTIES, strict=True):
        best = scipy_optimum(features, y, np.zeros((len(weights), len(y))), penalty / len(y))
        found = probabilities(fit.gram.scores(weights, rows))
        assert_allclose(found, probabilities(best @ features.T), atol=5e-3)
        assert not weights[:, fit.layout.target].any()


@pytest.mark.parametrize("n_landmarks", [30, 150])  # fewer and more than the rows fitted
def test_weighted_fits_on_landmarks_match_scikit_learn(n_landmarks):
    fit = prepared(n_landmarks, n_classes=3)
    rows, y = fit.layout.pooled(fit.split.labels)
    used = np.random.default_rng(0).integers(4, size=(2, len(y)))
    found, Z = fit_subsets(fit.gram, rows, y, 3, used, [0.1])[0], fit.gram.design[rows]
    for weights, counts in zip(found, used, strict=True):
        expected = LogisticRegression(C=5, fit_intercept=False, solver="newton-cg", tol=1e-8)
        expected.fit(Z.astype(float), y, counts)
        assert_allclose(probabilities(weights @ Z.T).T, expected.predict_proba(Z), atol=5e-3)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_gradient_and_curvature_match_finite_differences(n_classes):
    rng, step = np.random.default_rng(0), 1e-4
    y = rng.integers(n_classes, size=30)
    truth = targets(y, n_classes)
    scores, direction = rng.normal(size=(2, *truth.shape))
    before, here, after = (log_loss(scores + t * direction, y)[0] for t in (-step, 0, step))
    p = probabilities(scores)
    assert np.sum((p - truth) * direction) / 30 == pytest.approx((after - before) / (2 * step))
    bend = curvature_along(p[None], direction[None], np.full((1, 1, 30), 1 / 30))
    assert bend[0] == pytest.approx((after - 2 * here + before) / step**2, rel=1e-4)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 60])
def test_times_is_a_matrix_product_on_every_path(count):
    rng = np.random.default_rng(count)
    vectors, matrix = rng.normal(size=(count, 1, 5)), rng.normal(size=(5, 4))
    assert_allclose(times(vectors, matrix), vectors @ matrix)


def test_leading_directions_are_eigenvectors():
    rows = np.random.default_rng(0).normal(size=(50, 50)) * 0.6 ** np.arange(50)
    found = analyse(dense(rows @ rows.T), 50, rank=12, passes=3).values
    assert_allclose(found[:5], np.linalg.eigvalsh(rows @ rows.T)[::-1][:5], rtol=1e-6)
