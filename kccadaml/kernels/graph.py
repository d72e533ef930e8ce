"""The target rows' neighbour graph, along which class guesses spread."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from kccadaml.arrays import Array, Matrix, row_blocks
from kccadaml.kernels import constants, limits
from kccadaml.kernels.kernel import Points
from kccadaml.problem import row_keys
from kccadaml.runner import Runner

NEAR_STEPS = 4  # `_echo` counts the returns of exactly this many


@dataclass(frozen=True)
class Graph:
    """Identical rows are one node, or each would take its copies for independent support."""

    copies: Array  # each node's rows, which are adjacent
    step: Matrix  # each row shares its value out among its neighbours, so hubs count no more
    echo: Array  # how much of a row's own value returns to it within NEAR_STEPS
    near_total: Array
    far_total: Array

    def near(self, values: Array) -> Array:
        """For each row, a mean of the values around it that leaves its own out."""
        values = self._of_nodes(values) / self.copies.astype(values.dtype)
        walked = _walk(self.step, values, NEAR_STEPS, constants.NEAR_DECAY)
        return np.repeat((walked - self.echo * values) / self.near_total, self.copies, axis=-1)

    def far(self, values: Array) -> Array:
        """A mean over long walks, which lets a few labelled rows reach whole clusters."""
        walked = _walk(self.step, self._of_nodes(values), constants.FAR_STEPS, constants.FAR_DECAY)
        return np.repeat(walked / self.far_total, self.copies, axis=-1)

    def _of_nodes(self, values: Array) -> Array:
        if len(self.copies) == values.shape[-1]:
            return values
        return np.add.reduceat(values, np.cumsum(self.copies) - self.copies, axis=-1)


def build_graph(X: Matrix, points: Points, run: Runner) -> Graph:
    """Over the rows of X, which `points` holds as the kernel sees them."""
    keys = row_keys(X, 0)
    firsts = np.flatnonzero(np.diff(keys, prepend=~keys[:1]))
    return link(np.diff(firsts, append=len(keys)), *nearest(points[firsts], run))


def nearest(points: Points, run: Runner) -> tuple[Array, Array]:
    """Each row's neighbours and their squared distances, both (rows, neighbours)."""
    if len(points) < 2:
        return np.zeros((len(points), 0), np.int32), np.zeros((len(points), 0), np.float32)
    # One product then gives the columns' distance plus the view's, in their shares.
    view = points.view * (constants.VIEW_SHARE / (1 - constants.VIEW_SHARE)) ** 0.5
    joined = replace(points, dense=np.hstack([points.dense, view]))
    blocks = list(row_blocks(len(points), 1, 2 * limits.BLOCK_ROWS))
    index, distances = zip(*run(find_neighbours, (joined,), blocks), strict=True)
    return np.concatenate(index), np.concatenate(distances)


def find_neighbours(points: Points, rows: slice) -> tuple[Array, Array]:
    count = min(constants.NEIGHBOURS, len(points) - 1)
    closeness = points[rows].closeness(points)
    np.fill_diagonal(closeness[:, rows], -np.inf)
    # The nearest rows are at least as near as those of a part, which leaves few to sort.
    part = closeness[:, : max(count + 1, len(points) // 16)]
    bound = np.partition(part, -count, axis=1)[:, -count, None]
    own, other = np.divmod(np.flatnonzero(closeness >= bound), len(points))
    values = closeness[own, other]
    starts = np.searchsorted(own, np.arange(len(closeness)))
    best = np.lexsort((-values, own))[starts[:, None] + np.arange(count)]
    return other[best].astype(np.int32), np.maximum(-values[best], 0).astype(np.float32)


def link(copies: Array, index: Array, distances: Array) -> Graph:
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
    echo, ones = _echo(step), np.ones((1, size), np.float32)
    near_total = _walk(step, ones, NEAR_STEPS, constants.NEAR_DECAY)[0] - echo
    far_total = _walk(step, ones, constants.FAR_STEPS, constants.FAR_DECAY)[0]
    return Graph(copies, step, echo, np.maximum(near_total, 1e-6), np.maximum(far_total, 1e-6))


def _walk(step: Matrix, values: Array, steps: int, decay: float) -> Array:
    """The sum of (decay * step)^k values, for k from 1 to `steps`."""
    start = np.ascontiguousarray(values.reshape(math.prod(values.shape[:-1]), values.shape[-1]).T)
    total = np.zeros_like(start)
    for _ in range(steps):
        total += start
        total = step @ total
        total *= decay
    return np.ascontiguousarray(total.T).reshape(values.shape)


def _echo(step: Matrix) -> Array:
    """The diagonal of `_walk` over four steps, a block of rows at a time."""
    decay = constants.NEAR_DECAY
    echo, back = np.zeros(step.shape[0], np.float32), step.T.tocsr()
    for rows in row_blocks(step.shape[0], limits.TWO_STEP_REACH):
        one, two = decay * step[rows], decay**2 * (step[rows] @ step)
        one_back, two_back = decay * back[rows], decay**2 * (back[rows] @ back)
        echo[rows] = ((one + two).multiply(one_back) + two.multiply(two_back)).sum(axis=1)
    return echo
