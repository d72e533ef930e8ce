"""A uniform sample of each cell of a stream's rows, in memory that does not grow with them."""

from dataclasses import dataclass, field

import numpy as np

from kccadaml.core.arrays import Array, Matrix, stack_rows


@dataclass
class Reservoir:
    """Each row comes with a random key, and each cell keeps its rows with the lowest ones."""

    most: int  # rows in all. Small cells stay whole, and large ones share the rest equally
    most_in_cell: int | None = None
    keys: Array = field(default_factory=lambda: np.zeros(0))
    cells: Array = field(default_factory=lambda: np.zeros(0, int))
    values: Matrix = None  # (rows, columns), in the order of the stream
    _cutoffs: dict[int, float] = field(default_factory=dict)  # each cell's lowest dropped key

    def add(self, keys: Array, cells: Array, values: Matrix) -> None:
        distinct, position = np.unique(cells, return_inverse=True)
        is_new = keys < np.array([self._cutoffs.get(cell, np.inf) for cell in distinct])[position]
        keys, cells, values = (
            np.r_[self.keys, keys[is_new]],
            np.r_[self.cells, cells[is_new]],
            values[is_new],
        )
        if self.values is not None:
            values = stack_rows([self.values, values])
        order = np.lexsort((keys, cells))
        ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
        limit = max(1, np.searchsorted(np.cumsum(np.bincount(ranks)), self.most, "right"))
        limit = min(limit, self.most_in_cell or limit)
        first_dropped, kept = order[ranks == limit], np.sort(order[ranks < limit])
        self._cutoffs |= zip(cells[first_dropped].tolist(), keys[first_dropped], strict=True)
        self.keys, self.cells, self.values = keys[kept], cells[kept], values[kept]

    def uniform_rows(self, cells: Array) -> Array:
        """A uniform sample of these cells together, in the order of the keys."""
        cutoff = min((self._cutoffs.get(cell, np.inf) for cell in cells.tolist()), default=np.inf)
        rows = np.flatnonzero(np.isin(self.cells, cells) & (self.keys < cutoff))
        return rows[np.argsort(self.keys[rows])]
