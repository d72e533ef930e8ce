"""Choose the rows most worth labelling next."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

from kccadaml.arrays import Array, Matrix
from kccadaml.kernels.kernel import squared_norms
from kccadaml.learners.features import Features, Preprocessor

POOL, COMPONENTS = 20_000, 30


def suggest_rows(X: Matrix, roles: Array, uncertainty: Array, count: int) -> Array:
    """Cluster the rows, weighted by the model's uncertainty, and take the one nearest each centre.

    Pure uncertainty sampling picks outliers, which help less than a random pick.
    """
    pool = np.argsort(-uncertainty, kind="stable")[: max(POOL, count)]
    if count >= len(pool):
        return pool
    points = _directions(X[pool], roles)
    # It warns when duplicate rows leave fewer clusters than were asked for.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        weights = uncertainty[pool] / (uncertainty.max() or 1) + 1e-9
        clusters = KMeans(count, n_init=1, random_state=0).fit(points, sample_weight=weights)
    picked = np.zeros(len(pool), bool)
    for centre in clusters.cluster_centers_:
        picked[np.where(picked, np.inf, squared_norms(points - centre)).argmin()] = True
    return np.asarray(pool[picked])


def _directions(X: Matrix, roles: Array) -> Array:
    """Each row's direction among the leading principal components, which drop most noise."""
    blocks = Features(Preprocessor.fit(X, roles), X).for_linear_model("text")
    features = sparse.hstack(list(map(sparse.csr_matrix, blocks)), "csr")
    axes, sizes, _ = randomized_svd(features, COMPONENTS + 1, random_state=0)
    points = (axes - axes.mean(axis=0)) * sizes
    lengths = squared_norms(points)
    return np.asarray(points / np.sqrt(lengths + 0.1 * np.median(lengths) + 1e-12)[:, None])
