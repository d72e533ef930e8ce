import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import pairwise
from sklearn.neighbors import NearestNeighbors

from kccadaml import InputError
from kccadaml.numerics import graph, memory
from kccadaml.numerics.base.layout import make_layout, make_split
from kccadaml.numerics.base.settings import KERNELS
from kccadaml.numerics.geometry import gram_blocks
from kccadaml.numerics.geometry.kernel_fit import fit_kernel, plain_kernel
from kccadaml.numerics.geometry.neighbours import nearest
from kccadaml.numerics.kernel.kernels import Points
from kccadaml.numerics.order import row_keys
from kccadaml.runner import serial
from tests.helpers import blobs


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_match_scikit_learn(name, form):
    X = sparse.random(60, 300, density=0.05, random_state=0).toarray()
    centred = X - X.mean(axis=0)
    expected = {
        "rbf": pairwise.rbf_kernel(X, gamma=0.3),
        "linear": 0.3 * pairwise.linear_kernel(centred),
        "polynomial": pairwise.polynomial_kernel(centred, gamma=0.1),
        "cosine": pairwise.cosine_similarity(X),
    }[name]
    kernel = plain_kernel(name, form(X), np.ones(300), 0.3, 1)
    points = kernel.points(form(X))
    assert_allclose(kernel.matrix(points[:20], points), expected[:20], atol=1e-12)


def test_blocks_build_the_whole_gram_matrix_and_landmarks_approach_it(monkeypatch):
    monkeypatch.setattr(gram_blocks, "BLOCK_ROWS", 11)
    task = blobs()
    layout = make_layout(task.y, task.domain, 2)
    kernel = fit_kernel(task.X, layout, "rbf", "auto")
    points = kernel.points(task.X, np.float32)
    whole = kernel.matrix(points, points)
    gaps = []
    for count in (20, 150, None):
        gram = gram_blocks.build_gram(kernel, points, layout, count, serial)
        gaps.append(np.abs(gram.between(slice(None), slice(None)) - whole).mean())
    assert gaps[2] < 1e-6 < gaps[1] < gaps[0] / 5


def plain_points(X):
    return Points(X, np.zeros(X.shape[1]), X)


@pytest.mark.parametrize(("leaf", "least"), [(1000, 1.0), (100, 0.97)])
def test_neighbours_match_an_exhaustive_search(leaf, least):
    X = np.random.default_rng(0).normal(size=(1500, 4))
    expected = NearestNeighbors(n_neighbors=10).fit(X).kneighbors(return_distance=False)
    found = nearest(plain_points(X), leaf)[0]
    assert (
        np.mean([len(set(a) & set(b)) for a, b in zip(found, expected, strict=True)]) >= 10 * least
    )


def test_the_graph_mean_leaves_a_rows_own_value_out():
    rng = np.random.default_rng(0)
    built = graph.build_graph(np.ones(40, int), *nearest(plain_points(rng.normal(size=(40, 3)))))
    step = graph.NEAR_DECAY * built.step.toarray()
    walks = sum(np.linalg.matrix_power(step, k) for k in range(1, graph.NEAR_STEPS + 1))
    np.fill_diagonal(walks, 0)
    values = rng.normal(size=(2, 40)).astype(np.float32)
    assert_allclose(built.near(values), values @ walks.T / walks.sum(axis=1), atol=1e-5)


def test_a_rows_hash_ignores_how_it_is_stored():
    X = sparse.random(50, 20, density=0.2, random_state=0, format="csr")
    assert_array_equal(row_keys(X, 3), row_keys(X.toarray(), 3))
    assert (row_keys(X, 3) != row_keys(X, 4))[X.getnnz(axis=1) > 0].all()


@pytest.mark.parametrize("seed", range(5))
def test_identical_rows_share_a_fold_and_every_label_is_held_out_once(seed):
    rng = np.random.default_rng(seed)
    keys, y = rng.integers(25, size=60), rng.integers(-1, 3, size=60)
    split = make_split(y, keys, 5)
    held = np.concatenate([labels.rows for labels in split.held_out])
    assert_array_equal(np.sort(held), np.flatnonzero(y >= 0))
    for training, held_out in zip(split.training, split.held_out, strict=False):
        assert not set(keys[training.rows]) & set(keys[held_out.rows])


def test_the_form_follows_the_size_and_a_job_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 8e9)
    sizes = (10_000, 10_001, 1_000_000)
    plans = [memory.plan_landmarks(sparse.csr_matrix((n, 50)), 2, "auto") for n in sizes]
    assert plans == [None, 2000, 750]
    with pytest.raises(InputError, match=r"100,000 rows with exact kernels.*n_landmarks"):
        memory.plan_landmarks(sparse.csr_matrix((100_000, 50)), 2, None)
