"""Choose the rows most worth labelling next."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from kccadaml.arrays import Array, Matrix
from kccadaml.numerics.kernel.distances import squared_norms
from kccadaml.numerics.kernel.kernels import Kernel

POOL = 20_000


def suggest_rows(kernel: Kernel, X: Matrix, p: Array, count: int) -> Array:
    """Cluster the rows, weighted by the model's doubt, and take the one nearest each centre.

    The most doubtful rows alone are oddities, and teach less than a random pick.
    `p` is (classes, rows).
    """
    second, first = np.sort(p, axis=0)[-2:]
    doubt = 1 - (first - second) + 1e-9
    pool = np.argsort(-doubt, kind="stable")[:POOL]
    view = kernel.points(X[pool]).view
    if count >= len(pool) or not view.size:
        return np.argsort(-doubt, kind="stable")[:count]
    # It warns when duplicate rows leave fewer clusters than were asked for.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(count, n_init=1, random_state=0).fit(view, sample_weight=doubt[pool])
    picked = np.zeros(len(pool), bool)
    for centre in clusters.cluster_centers_:
        picked[np.where(picked, np.inf, squared_norms(view - centre)).argmin()] = True
    return np.asarray(pool[picked])
