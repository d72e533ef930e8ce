"""Paths that change a background row into another row, one input at a step."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from kccadaml.core.arrays import Array


@dataclass(frozen=True)
class Paths:
    """To several rows that have the same inputs, and so are explained together."""

    features: Array
    values: Array  # (rows, features)
    background: Array  # (background rows, features)
    inputs: Array  # those that get an effect
    step_of: Array  # each feature's index in `inputs`; all other features share the next index
    outputs: Array  # of the rows: (2, models, outputs, rows)
    starts: Array  # the background row that each path begins at, (rows, paths)

    def keeping(self, kept: Array) -> "Paths":
        """With only these of the inputs, by their indices."""
        renumbered = np.full(len(self.inputs) + 1, len(kept))
        renumbered[kept] = np.arange(len(kept))
        return replace(self, inputs=self.inputs[kept], step_of=renumbered[self.step_of])

    @property
    def ranks(self) -> Array:
        n_steps = max(len(self.inputs), int(self.step_of.max(initial=0)) + 1)
        return _ranks(self.starts.shape[1], n_steps)

    def without_each_input(self) -> Array:
        """Of a single row."""
        is_replaced = self.step_of == np.arange(len(self.inputs))[:, None]
        return np.where(is_replaced, self.background.mean(axis=0), self.values)

    @cached_property
    def _progress(self) -> tuple[Array, Array]:
        """Whether each step changes a value, and whether a later one will: (rows, paths, steps)."""
        differs = self.values[:, None] != self.background[self.starts]
        changes = np.zeros((*self.starts.shape, self.ranks.shape[1]), bool)
        row, path, feature = np.nonzero(differs)
        changes[row, path, self.ranks[path, self.step_of[feature]]] = True
        return changes, changes.cumsum(axis=-1) < changes.sum(axis=-1, keepdims=True)

    def waypoints(self) -> Array:
        """The distinct rows between each start and its row, without those two ends."""
        row, path, step = np.nonzero(np.logical_and(*self._progress))
        is_changed = self.ranks[:, self.step_of][path] <= step[:, None]
        return np.where(is_changed, self.values[row], self.background[self.starts[row, path]])

    def moves(self, at_starts: Array, at_waypoints: Array) -> Array:
        """How far the outputs move at each step, (..., rows, paths, steps)."""
        changes, is_under_way = self._progress
        reached = np.zeros((*self.outputs.shape[:-1], *changes.shape))
        reached += self.outputs[..., None, None]
        reached[..., changes & is_under_way] = at_waypoints
        reached = np.concatenate([at_starts[..., None], reached], axis=-1)
        # A step that changes nothing stays where the last one led.
        last = np.maximum.accumulate(changes * np.arange(1, reached.shape[-1]), axis=-1)
        reached[..., 1:] = np.take_along_axis(reached, last[None, None, None], axis=-1)
        return np.diff(reached)


@cache
def _ranks(n_paths: int, n_steps: int) -> Array:
    """When each step comes on each path. Paths are antithetic pairs, to cut the variance."""
    ranks = np.random.default_rng(0).permuted(np.tile(np.arange(n_steps), (n_paths, 1)), axis=1)
    ranks[1::2] = n_steps - 1 - ranks[: n_paths - 1 : 2]
    return ranks
