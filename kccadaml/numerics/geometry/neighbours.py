"""Each row's nearest rows: exactly for few rows, and in a random forest's leaves for many."""

from collections.abc import Iterator

import numpy as np

from kccadaml.arrays import Array, row_blocks
from kccadaml.numerics.kernel.distances import squared_distances
from kccadaml.numerics.kernel.kernels import Points

NEIGHBOURS = 10
VIEW_SHARE = 0.2
TREES, LEAF = 8, 1000


def nearest(points: Points, leaf: int = LEAF) -> tuple[Array, Array]:
    """Row numbers and squared distances, each (rows, neighbours)."""
    count = min(NEIGHBOURS, len(points) - 1)
    if count < 1:
        return np.zeros((len(points), 0), np.int32), np.zeros((len(points), 0), np.float32)
    if len(points) <= TREES * leaf:
        return _among(points, count)
    rng = np.random.default_rng(0)
    index = np.zeros((len(points), TREES, count), np.int32)
    distances = np.zeros(index.shape, np.float32)
    for tree in range(TREES):
        for rows in _leaves(points.view, np.arange(len(points)), leaf, rng):
            found, distances[rows, tree] = _among(points[rows], count)
            index[rows, tree] = rows[found]
    parts = [
        _merge(index[rows], distances[rows]) for rows in row_blocks(len(points), TREES * count)
    ]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _among(points: Points, count: int) -> tuple[Array, Array]:
    index = np.zeros((len(points), count), np.int32)
    found = np.zeros(index.shape, np.float32)
    for rows in row_blocks(len(points), len(points)):
        distances = (1 - VIEW_SHARE) * squared_distances(points.columns[rows], points.columns)
        distances += VIEW_SHARE * squared_distances(points.view[rows], points.view)
        np.fill_diagonal(distances[:, rows], np.inf)
        index[rows] = np.argpartition(distances, count - 1, axis=1)[:, :count]
        found[rows] = np.take_along_axis(distances, index[rows], axis=1)
    return index, found


def _leaves(view: Array, rows: Array, leaf: int, rng: np.random.Generator) -> Iterator[Array]:
    """Halve the rows across the line between two of them, until the parts are small."""
    if len(rows) <= leaf:
        yield rows
        return
    one, other = view[rng.choice(rows, 2, replace=False)]
    order = np.argsort(view[rows] @ (one - other), kind="stable")
    for half in np.array_split(rows[order], 2):
        yield from _leaves(view, half, leaf, rng)


def _merge(index: Array, distances: Array) -> tuple[Array, Array]:
    """The nearest of what the trees found, each neighbour once."""
    count = index.shape[2]
    index, distances = index.reshape(len(index), -1), distances.reshape(len(index), -1)
    order = np.argsort(index, axis=1)
    index, distances = np.take_along_axis(index, order, 1), np.take_along_axis(distances, order, 1)
    distances[:, 1:][index[:, 1:] == index[:, :-1]] = np.inf
    best = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return np.take_along_axis(index, best, 1), np.take_along_axis(distances, best, 1)
