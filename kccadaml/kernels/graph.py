"""The target rows' neighbour graph, for label propagation."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from kccadaml.core.arrays import Array, Matrix, row_blocks, run_starts
from kccadaml.core.hashing import row_hashes
from kccadaml.kernels import constants, limits
from kccadaml.kernels.kernel import Points
from kccadaml.runtime.runner import Runner

NEAR_STEPS = 4  # `_self_weight` is written for exactly this many


@dataclass(frozen=True)
class Graph:
    """Identical rows are one node, or a row's copies would seem to confirm its pseudo-label."""

    copies: Array  # the number of each node's rows, which are adjacent
    step: Matrix  # the transition matrix; its columns sum to one, so hubs get no extra weight
    self_weight: Array  # how much of a node's value returns to it within NEAR_STEPS
    near_total: Array  # the sum of the weights in `neighbour_mean`
    far_total: Array  # and in `propagate`

    def neighbour_mean(self, values: Array) -> Array:
        """For each row, a weighted mean of `values`, (..., rows), over the other rows near it."""
        values = self._sum_by_node(values) / self.copies.astype(values.dtype)
        walked = _random_walk(self.step, values, NEAR_STEPS, constants.NEAR_DECAY)
        return np.repeat(
            (walked - self.self_weight * values) / self.near_total, self.copies, axis=-1
        )

    def propagate(self, values: Array) -> Array:
        """A mean over long walks, which lets a few labelled rows reach whole clusters."""
        walked = _random_walk(
            self.step, self._sum_by_node(values), constants.FAR_STEPS, constants.FAR_DECAY
        )
        return np.repeat(walked / self.far_total, self.copies, axis=-1)

    def _sum_by_node(self, values: Array) -> Array:
        if len(self.copies) == values.shape[-1]:
            return values
        return np.add.reduceat(values, np.cumsum(self.copies) - self.copies, axis=-1)


def build_graph(X: Matrix, points: Points, run: Runner) -> Graph:
    """The graph of the rows of X. `points` has the same rows, scaled for the kernel."""
    hashes = row_hashes(X, 0)
    firsts = np.flatnonzero(run_starts(hashes))  # identical rows are adjacent, and share a node
    return graph_from_neighbours(
        np.diff(firsts, append=len(hashes)), *nearest_neighbours(points[firsts], run)
    )


def nearest_neighbours(points: Points, run: Runner) -> tuple[Array, Array]:
    """Each row's neighbours and their squared distances, both (rows, neighbours)."""
    if len(points) < 2:
        return np.zeros((len(points), 0), np.int32), np.zeros((len(points), 0), np.float32)
    # One product then gives the columns' distance plus the view's, in their shares.
    view = points.view * (constants.VIEW_SHARE / (1 - constants.VIEW_SHARE)) ** 0.5
    joined = replace(points, dense=np.hstack([points.dense, view]))
    blocks = list(row_blocks(len(points), 1, 2 * limits.BLOCK_ROWS))
    index, distances = zip(
        *run([partial(find_neighbours, joined, rows) for rows in blocks]), strict=True
    )
    return np.concatenate(index), np.concatenate(distances)


def find_neighbours(points: Points, rows: slice) -> tuple[Array, Array]:
    count = min(constants.NEIGHBOURS, len(points) - 1)
    similarity = points[rows].negative_distances(points)
    np.fill_diagonal(similarity[:, rows], -np.inf)
    # The k-th nearest among a sixteenth of the rows bounds the search, and leaves few to sort.
    part = similarity[:, : max(count + 1, len(points) // 16)]
    bound = np.partition(part, -count, axis=1)[:, -count, None]
    row, neighbour = np.divmod(np.flatnonzero(similarity >= bound), len(points))
    values = similarity[row, neighbour]
    starts = np.searchsorted(row, np.arange(len(similarity)))
    best = np.lexsort((-values, row))[starts[:, None] + np.arange(count)]
    return neighbour[best].astype(np.int32), np.maximum(-values[best], 0).astype(np.float32)


def graph_from_neighbours(copies: Array, index: Array, distances: Array) -> Graph:
    """From each node's neighbours and their squared distances, both (nodes, neighbours)."""
    size, count = index.shape
    step = sparse.csr_array((size, size), dtype=np.float32)
    if count:
        weights = np.exp(
            -constants.FALL_OFF * distances / (distances.max(axis=1, keepdims=True) + 1e-9)
        )
        starts = np.arange(size + 1) * count
        links = sparse.csr_array((weights.ravel(), index.ravel(), starts), shape=(size, size))
        step = (links + links.T).tocsr()
        step.data /= step.sum(axis=0)[step.indices]
    self_weight, ones = _self_weight(step), np.ones((1, size), np.float32)
    near_total = _random_walk(step, ones, NEAR_STEPS, constants.NEAR_DECAY)[0] - self_weight
    far_total = _random_walk(step, ones, constants.FAR_STEPS, constants.FAR_DECAY)[0]
    return Graph(
        copies, step, self_weight, np.maximum(near_total, 1e-6), np.maximum(far_total, 1e-6)
    )


def _random_walk(step: Matrix, values: Array, steps: int, decay: float) -> Array:
    """The sum of (decay * step)^k values, for k from 1 to `steps`."""
    start = np.ascontiguousarray(values.reshape(math.prod(values.shape[:-1]), values.shape[-1]).T)
    total = np.zeros_like(start)
    for _ in range(steps):
        total += start
        total = step @ total
        total *= decay
    return np.ascontiguousarray(total.T).reshape(values.shape)


def _self_weight(step: Matrix) -> Array:
    """The diagonal of `_random_walk` over four steps, a block of rows at a time."""
    decay = constants.NEAR_DECAY
    self_weight, back = np.zeros(step.shape[0], np.float32), step.T.tocsr()
    for rows in row_blocks(step.shape[0], limits.TWO_STEP_NEIGHBOURS):
        one, two = decay * step[rows], decay**2 * (step[rows] @ step)
        one_back, two_back = decay * back[rows], decay**2 * (back[rows] @ back)
        self_weight[rows] = ((one + two).multiply(one_back) + two.multiply(two_back)).sum(axis=1)
    return self_weight
