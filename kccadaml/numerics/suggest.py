"""Choose the rows most worth labelling next."""

import numpy as np

from kccadaml.numerics.base.arrays import Array, Matrix
from kccadaml.numerics.kernel.distances import squared_distances
from kccadaml.numerics.kernel.kernels import Kernel

POOL = 3000
REACH = 10  # a label is taken to settle about this many rows around it


def suggest_rows(kernel: Kernel, X: Matrix, p: Array, count: int) -> Array:
    """Greedily cover the model's doubt: each pick is unsure, typical and unlike earlier picks.

    `p` is (classes, rows).
    """
    second, first = np.sort(p, axis=0)[-2:]
    doubt = 1 - (first - second)
    by_doubt = np.argsort(-doubt, kind="stable")
    pool = by_doubt[:POOL]
    points = kernel.points(X[pool], np.float32)
    distances = squared_distances(points.columns, points.columns)
    distances += squared_distances(points.view, points.view)
    near = min(REACH, len(pool) - 1)
    width = np.partition(distances, near, axis=1)[:, near] + 1e-6
    settled = np.exp(-np.minimum(2 * distances / width, 40))
    left = doubt[pool].astype(np.float32)
    picks: list[int] = []
    for _ in range(min(count, len(pool))):
        gains = (settled @ left) * left
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        left *= 1 - settled[picks[-1]]
    return np.concatenate([pool[picks], by_doubt[POOL:count]])
