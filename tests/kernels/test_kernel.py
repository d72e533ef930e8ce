from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import pairwise
from sklearn.neighbors import NearestNeighbors

from kccadaml.core.errors import InputError
from kccadaml.core.responses import Classes
from kccadaml.core.settings import KERNELS
from kccadaml.kernels import constants, gram, graph, limits
from kccadaml.kernels.kernel import choose_scale, plain_kernel, squared_distances
from kccadaml.kernels.predictor import Basis, KernelPredictor
from kccadaml.runtime.runner import serial
from tests.kernels.steps import Steps, blobs

FORMS = [np.asarray, sparse.csr_matrix]


def unscaled(X, name="rbf"):
    return plain_kernel(name, X, np.ones(X.shape[1]), 1.0, 1)


@pytest.mark.parametrize("asked", FORMS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_match_scikit_learn(name, form, asked):
    X = sparse.random(60, 300, density=0.04, random_state=0).toarray()
    centred = X - X.mean(axis=0)
    expected = {
        "rbf": pairwise.rbf_kernel(X, gamma=0.3),
        "linear": 0.3 * pairwise.linear_kernel(centred),
        "polynomial": pairwise.polynomial_kernel(centred, gamma=0.1),
        "cosine": pairwise.cosine_similarity(X),
    }[name]
    basis = Basis(plain_kernel(name, form(X), np.ones(300), 0.3, 1), form(X))
    scores = KernelPredictor(basis, np.eye(60), Classes(60)).scores(asked(X[:20]))
    assert_allclose(scores, expected[:, :20], atol=1e-12)
    distances = pairwise.euclidean_distances(X, squared=True)
    assert_allclose(squared_distances(form(X), asked(X)), distances, atol=1e-12)


def test_the_adapted_kernel_is_the_mean_of_two_gaussians():
    fit = Steps(blobs())
    kernel, X = fit.geometry.basis.kernel, fit.problem.X
    columns = X * kernel.scale - kernel.centre
    view = columns @ kernel.components
    view *= kernel.view_scale / np.sqrt((view**2).sum(axis=1, keepdims=True) + 0.1)
    expected = (pairwise.rbf_kernel(columns, gamma=1) + pairwise.rbf_kernel(view, gamma=1)) / 2
    assert_allclose(fit.gram.design, expected + 0.15, atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_a_column_in_other_units_is_scaled_to_its_range(form):
    task = blobs()
    task.X[:, 5] *= 1000
    fit = Steps(replace(task, X=form(task.X)))
    assert_allclose(choose_scale(fit.problem.X, fit.layout, "auto"), 1 / np.ptp(task.X, axis=0))
    assert_allclose(choose_scale(fit.problem.X, fit.layout, "standard"), 1 / task.X.std(axis=0))


def test_blocks_build_the_whole_gram_matrix_and_landmarks_approach_it(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_ROWS", 3)
    fit = Steps(blobs())
    kernel = fit.geometry.basis.kernel
    points = kernel.fast_points(fit.problem.X)
    whole, gaps = kernel.matrix(points, points), []
    for count in (20, 150, None):
        built = gram.build_gram(kernel, points, fit.layout, count, serial)
        gaps.append(np.abs(built.kernel_block(slice(None), slice(None)) - whole).mean())
    assert gaps[2] < 1e-6 < gaps[1] < gaps[0] / 5


@pytest.mark.parametrize(
    ("rows", "columns", "expected"),
    [(1000, 40, None), (4500, 40, 450), (4500, 2, 200), (6000, 200, None), (6001, 200, 2000)],
)
def test_landmarks_are_as_few_as_the_rows_allow(rows, columns, expected):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    kernel = plain_kernel("rbf", X, np.ones(columns), None, 1)
    assert gram.plan_landmarks(kernel, X, "auto") == expected


def test_a_job_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "available_bytes", lambda: 8e9)
    with pytest.raises(InputError, match=r"100,000 rows with exact kernels.*n_landmarks"):
        gram.require_memory(sparse.csr_matrix((100_000, 50)), 100_000, 2, None)


def test_single_precision_predicts_as_double_does_and_survives_an_outlier_row(monkeypatch):
    monkeypatch.setattr(limits, "FLOAT32_ROWS", 0)
    fit = Steps(blobs(), n_landmarks=60)
    single, X = fit.search.candidate.predictor, fit.problem.X.copy()
    X[0] = 1e200
    double = replace(single, weights=single.weights.astype(float))
    assert single.weights.dtype == np.float32
    assert_allclose(single.predict(X), double.predict(X), atol=1e-4, equal_nan=False)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", [12, 1500])
def test_neighbours_match_an_exhaustive_search(size, form):
    X = sparse.random(size, 400, density=0.04, random_state=0).toarray()
    distances, index = NearestNeighbors(n_neighbors=10).fit(X).kneighbors()
    found = graph.nearest_neighbours(unscaled(form(X)).points(form(X)), serial)
    assert (found[0] == index).all()
    assert_allclose(found[1], distances**2, rtol=1e-5)


def test_the_graph_mean_leaves_a_rows_own_value_out():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3))
    built = graph.build_graph(X, unscaled(X).points(X), serial)
    step = constants.NEAR_DECAY * built.step.toarray()
    walks = sum(np.linalg.matrix_power(step, k) for k in range(1, graph.NEAR_STEPS + 1))
    np.fill_diagonal(walks, 0)
    values = rng.normal(size=(2, 40)).astype(np.float32)
    assert_allclose(built.neighbour_mean(values), values @ walks.T / walks.sum(axis=1), atol=1e-5)
