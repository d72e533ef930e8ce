"""Samples of later rows' columns, to look for broken feeds, drift and unevenly drawn labels."""

import numpy as np

from kccadaml.core.arrays import Array, append_columns, as_dense, evenly_spaced
from kccadaml.core.reservoir import Reservoir
from kccadaml.evidence.by_segment import LABELLED, UNLABELLED
from kccadaml.model.batches import SUMMARY_ROWS, BatchSample
from kccadaml.model.column_changes import WatchedRows
from kccadaml.model.later_rows import ScoredBlock
from kccadaml.task.sampling import RowsToCheck, find_differences

MAX_CELLS = 1_000_000  # of summaries, and of features
FEATURE_ROWS, MAX_FEATURE_ROWS = 192, 20_000  # of a cell, and of all
MAX_CHECKED_COLUMNS = 30  # in which the labelled rows are compared with the others


class ColumnSamples:
    """Methods take the numbers of the cells to sample from, (..., sides, matches)."""

    def __init__(self) -> None:
        self.summaries, self.features = Reservoir(0, SUMMARY_ROWS), Reservoir(0, FEATURE_ROWS)

    def add(
        self, block: ScoredBlock, keys: Array, cells: Array, entities: Array, start: int
    ) -> None:
        """`start` counts the rows before this block."""
        positions, y = start + np.arange(len(keys)), np.nan_to_num(block.rows.y)
        summaries = np.vstack([entities, positions, block.outputs[0], *block.summaries]).T
        self.summaries.most = max(SUMMARY_ROWS, MAX_CELLS // summaries.shape[1])
        self.summaries.add(keys, cells, summaries)
        most = max(FEATURE_ROWS, MAX_CELLS * len(y) // max(1, block.X.size))
        self.features.most = min(most, MAX_FEATURE_ROWS, self.summaries.most)
        self.features.add(keys, cells, append_columns(block.X, y[:, None]))

    def labels_are_uneven(self, cells: Array) -> bool:
        """Whether the labelled rows differ from the rest, in a column or in their place."""
        sides = []
        for side in (LABELLED, UNLABELLED):
            values = self.summaries.values[self.summaries.uniform_rows(cells[side])]
            # Whole entities may have been drawn, so one row stands for each.
            sides.append(values[np.sort(np.unique(values[:, 0], return_index=True)[1]), 1:])
        is_labelled, columns = np.repeat([True, False], list(map(len, sides))), np.vstack(sides).T
        checked = [0, 1, *(2 + evenly_spaced(len(columns) - 2, MAX_CHECKED_COLUMNS))]
        numbers = {str(number): columns[number] for number in checked}
        return bool(find_differences(RowsToCheck(is_labelled, columns[:1].T, numbers, {}, {})))

    def watched(self, cells: Array) -> WatchedRows | None:
        summaries, features = self.summaries, self.features
        rows = summaries.uniform_rows(cells.ravel())[:SUMMARY_ROWS]
        X, labelled = (
            features.values[features.uniform_rows(each.ravel())[:FEATURE_ROWS]]
            for each in (cells, cells[..., LABELLED:, :])
        )
        if not (X := X[: len(rows), :-1]).shape[0]:
            return None
        sample = BatchSample(summaries.keys[rows], summaries.values[rows, 3:].T, X)
        y, n_entities = as_dense(labelled[:, -1:])[:, 0], len(np.unique(summaries.values[rows, 0]))
        return WatchedRows(sample, labelled[:, :-1], y, n_entities)
