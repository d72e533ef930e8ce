"""The target rows' neighbour graph, along which class guesses spread."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kccadaml.arrays import Array, Matrix, row_blocks

FALL_OFF = 4
NEAR_STEPS, NEAR_DECAY = 4, 0.95
FAR_STEPS, FAR_DECAY = 30, 0.9
TWO_STEP_REACH = 400  # about how many rows; it only sizes blocks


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
        walked = _walk(self.step, values, NEAR_STEPS, NEAR_DECAY)
        return np.repeat((walked - self.echo * values) / self.near_total, self.copies, axis=-1)

    def far(self, values: Array) -> Array:
        """A mean over long walks, which lets a few labelled rows reach whole clusters."""
        walked = _walk(self.step, self._of_nodes(values), FAR_STEPS, FAR_DECAY)
        return np.repeat(walked / self.far_total, self.copies, axis=-1)

    def _of_nodes(self, values: Array) -> Array:
        if len(self.copies) == values.shape[-1]:
            return values
        return np.add.reduceat(values, np.cumsum(self.copies) - self.copies, axis=-1)


def build_graph(copies: Array, index: Array, distances: Array) -> Graph:
    """From each node's neighbours and their squared distances, both (nodes, neighbours)."""
    size, count = index.shape
    step = sparse.csr_array((size, size), dtype=np.float32)
    if count:
        weights = np.exp(-FALL_OFF * distances / (distances.max(axis=1, keepdims=True) + 1e-9))
        starts = np.arange(size + 1) * count
        links = sparse.csr_array((weights.ravel(), index.ravel(), starts), shape=(size, size))
        step = (links + links.T).tocsr()
        step.data /= step.sum(axis=0)[step.indices]
    echo, ones = _echo(step), np.ones((1, size), np.float32)
    near_total = _walk(step, ones, NEAR_STEPS, NEAR_DECAY)[0] - echo
    far_total = _walk(step, ones, FAR_STEPS, FAR_DECAY)[0]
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
    echo, back = np.zeros(step.shape[0], np.float32), step.T.tocsr()
    for rows in row_blocks(step.shape[0], TWO_STEP_REACH):
        one, two = NEAR_DECAY * step[rows], NEAR_DECAY**2 * (step[rows] @ step)
        one_back, two_back = NEAR_DECAY * back[rows], NEAR_DECAY**2 * (back[rows] @ back)
        echo[rows] = ((one + two).multiply(one_back) + two.multiply(two_back)).sum(axis=1)
    return echo
