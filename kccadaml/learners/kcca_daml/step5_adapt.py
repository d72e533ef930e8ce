"""Step 5: w minimises  trust x the mean source loss + λ |w − w_DAML|²  (eq. 13), in every cell.

w − w_DAML lies in the span of the source's kernel rows, so every cell is a problem of the
source's size with one shared matrix. The labelled target rows then choose one cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array, Rows, row_blocks, spread, winners
from kccadaml.kernels.gram import Gram
from kccadaml.kernels.solver import TOLERANCE, Operator, Solution, analyse, minimise, times
from kccadaml.learners.choice import choose
from kccadaml.learners.kcca_daml import constants
from kccadaml.learners.kcca_daml.geometry import Geometry, Sample
from kccadaml.learners.kcca_daml.step3_kcca import Correlated
from kccadaml.learners.kcca_daml.step4_blend import Blend, blend
from kccadaml.problem import Candidate, Layout, Splits
from kccadaml.responses import Classes, Response
from kccadaml.runner import Runner
from kccadaml.settings import Grid


@dataclass(frozen=True)
class GridSearch:
    """One split's search, and the model of the chosen cell."""

    candidate: Candidate
    cells: Grid
    cell: int
    loss: Array  # each cell's held-out Brier score, or squared error in scores; it picks the cell
    error: Array  # each cell's held-out error in percent, or RMSE in the label's units
    trust: Array  # (sources,)
    correlation: float | None
    cell_predictions: Array | None  # (cells, target rows), where hidden labels will judge them


@dataclass(frozen=True)
class SourceLoss:
    """Eq. 13's first term over some source rows, ready for any number of cells."""

    response: Response
    rows: Rows
    targets: Array
    shares: Array  # each row's share of the mean
    domain: Array
    operator: Operator
    tolerance: float


def search_grid(
    geometry: Geometry, kcca: list[Correlated], splits: Splits, cells: Grid, run: Runner
) -> list[GridSearch]:
    """Steps 4 and 5. For each split, choose a cell on its labelled target rows and fit it."""
    sample, response = geometry.sample(splits.each, run), geometry.layout.response
    scores = _held_out_scores(sample, kcca, cells, run)
    choices = [
        choose(own, split, response, cells.fallback)
        for own, split in zip(scores, sample.splits, strict=True)
    ]
    loss = source_loss(geometry.gram, geometry.gram_layout, few_cells=not splits.hide_labels)
    chosen = [
        blend(own, -1, cells, slice(choice.index, choice.index + 1))
        for own, choice in zip(kcca, choices, strict=True)
    ]
    weights = run(adapted_weights, (geometry.gram, loss), chosen)
    every = predict_cells(geometry, loss, kcca, cells, run) if splits.hide_labels else None
    return [
        GridSearch(
            geometry.candidate(weights[number][0], choice, splits),
            cells,
            choice.index,
            choice.loss,
            choice.error,
            own.trust[-1],
            own.correlation,
            None if every is None else every[number],
        )
        for number, (own, choice) in enumerate(zip(kcca, choices, strict=True))
    ]


def source_loss(
    gram: Gram, layout: Layout, for_folds: bool = False, few_cells: bool = False
) -> SourceLoss:
    response = layout.response
    most = max(constants.FEWEST_FOLD_ROWS, constants.FOLD_SCORES // max(2, response.n_outputs))
    rows: Rows = spread(layout.n_source, most) if for_folds else layout.source
    weights = layout.source_row_weights[rows]
    return SourceLoss(
        response,
        rows,
        response.targets(layout.source_y[rows]),
        weights / weights.sum(),
        np.repeat(np.arange(len(layout.source_sizes)), layout.source_sizes)[rows],
        analyse(gram.squared_product(rows, few_cells), len(weights), constants.GRID_RANK),
        constants.FOLD_TOLERANCE if for_folds else TOLERANCE,
    )


def solve(gram: Gram, loss: SourceLoss, cells: Blend) -> Solution:
    """w − w_DAML for each cell, as coefficients on the source's kernel rows."""
    # Two softmax scores are +-w/2, so this factor makes the many-class form reduce to the paper's.
    penalty = cells.lam * (1 if len(loss.targets) == 1 else 2)
    offset = cells.scores(gram, loss.rows) - cells.level
    shares = np.broadcast_to(loss.shares * cells.trust[loss.domain], offset[:, 0].shape)
    return minimise(
        loss.operator, loss.response, loss.targets, penalty, offset, shares, loss.tolerance
    )


def adapted_weights(gram: Gram, loss: SourceLoss, cells: Blend) -> Array:
    """w for each cell, (cells, scores, basis)."""
    step = times(solve(gram, loss, cells).coefficients, gram.design[loss.rows]) * gram.metric
    return np.asarray(cells.weights + step)


def adapted_scores(gram: Gram, loss: SourceLoss, job: tuple[Blend, Array]) -> Array:
    """Each cell's scores on a few rows, without forming its weights."""
    cells, rows = job
    reach = gram.design[loss.rows] @ (gram.design[rows] * gram.metric).T
    step = times(solve(gram, loss, cells).coefficients, reach)
    return np.asarray(cells.scores(gram, rows) + step)


def adapted_predictions(geometry: Geometry, loss: SourceLoss, cells: Blend) -> Array:
    """Each cell's class numbers or values, (cells, target rows)."""
    weights = adapted_weights(geometry.gram, loss, cells).astype(np.float32)
    classes, size = isinstance(loss.response, Classes), geometry.layout.n_target
    result = np.zeros((len(weights), size), np.int16 if classes else np.float64)
    for rows in row_blocks(size, weights[..., 0].size):
        scores = geometry.target_scores(weights, rows)
        result[:, rows] = winners(scores) if classes else loss.response.predictions(scores)[:, 0]
    return result


def predict_cells(
    geometry: Geometry, loss: SourceLoss, kcca: Sequence[Correlated], grid: Grid, run: Runner
) -> Array:
    """Every cell's prediction for every target row: (splits, cells, rows)."""
    blends = [cells for own in kcca for cells in blends_of(own, -1, grid, loss)]
    predictions = run(adapted_predictions, (geometry, loss), blends)
    return np.concatenate(predictions).reshape(len(kcca), len(grid), geometry.layout.n_target)


def blends_of(kcca: Correlated, fit: int, grid: Grid, loss: SourceLoss) -> list[Blend]:
    """One fit's whole grid, in blocks of cells that are solved together."""
    parts = row_blocks(len(grid), loss.targets.size, constants.GRID_BLOCK_ELEMENTS)
    return [blend(kcca, fit, grid, cells) for cells in parts]


def _held_out_scores(
    sample: Sample, kcca: Sequence[Correlated], grid: Grid, run: Runner
) -> list[Array]:
    """For each split, every cell's scores on the held-out rows: (cells, scores, rows)."""
    loss = source_loss(sample.gram, sample.layout, for_folds=True)
    jobs = [
        (cells, sample.layout.n_source + labels.rows)
        for split, own in zip(sample.splits, kcca, strict=True)
        for fold, labels in enumerate(split.held_out)
        for cells in blends_of(own, fold, grid, loss)
    ]
    results = iter(run(adapted_scores, (sample.gram, loss), jobs))
    blocks_a_fold = len(blends_of(kcca[0], -1, grid, loss))
    scores = []
    for split in sample.splits:
        folds = [[next(results) for _ in range(blocks_a_fold)] for _ in range(split.n_folds)]
        empty = np.zeros((len(grid), len(loss.targets), 0))
        scores.append(np.concatenate([empty, *map(np.concatenate, folds)], axis=2))
    return scores
