"""Steps 4 and 5 for a whole λ x a grid (eq. 11, 13).

w - w_DAML lies in the span of the source's kernel rows, so every cell is a problem of the
source's size with one shared matrix, and its offset is linear in a.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kccadaml.numerics.anchors import Anchors
from kccadaml.arrays import Array, Rows, row_blocks, score_count, spread, winners
from kccadaml.numerics.base.cells import Grid
from kccadaml.numerics.base.layout import Layout, Split
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.logistic.loss import targets
from kccadaml.numerics.logistic.solver import TOLERANCE, Solution, minimise
from kccadaml.numerics.operators import Operator, analyse, times
from kccadaml.runner import Runner
from kccadaml.numerics.selection.choice import Fitted, choose

RANK = 16
BLOCK_ELEMENTS = 400_000
# Folds only rank the cells, so they estimate the mean source loss from a sample, less finely.
VALIDATION_SCORES, FEWEST_VALIDATION_ROWS, VALIDATION_TOLERANCE = 2000, 300, 1e-3


@dataclass(frozen=True)
class SourceLoss:
    """Eq. 13's first term over some source rows, ready for any number of cells."""

    rows: Rows
    targets: Array
    operator: Operator
    tolerance: float


@dataclass(frozen=True)
class Block:
    """Some cells of one fit."""

    target_weights: Array
    kcca_weights: Array
    a: Array
    lam: Array

    def blend(self, at_zero: Array, at_one: Array) -> Array:
        """Eq. 11 for each cell, on weights or on anything linear in them."""
        return np.asarray(
            at_zero + self.a.astype(at_zero.dtype)[:, None, None] * (at_one - at_zero)
        )


def source_loss(
    gram: Gram, layout: Layout, validating: bool = False, one_cell: bool = False
) -> SourceLoss:
    sample = max(FEWEST_VALIDATION_ROWS, VALIDATION_SCORES // layout.n_classes)
    rows: Rows = spread(layout.n_source, sample) if validating else layout.source
    y = layout.source_y[rows]
    operator = analyse(gram.squared_product(rows, few_uses=one_cell), len(y), RANK)
    tolerance = VALIDATION_TOLERANCE if validating else TOLERANCE
    return SourceLoss(rows, targets(y, layout.n_classes), operator, tolerance)


def solve_block(gram: Gram, loss: SourceLoss, block: Block) -> Solution:
    # Two softmax scores are +-w/2, so this factor makes the many-class form reduce to the paper's.
    penalty = block.lam * (1 if len(loss.targets) == 1 else 2)
    offset = _anchor_scores(gram, block, loss.rows)
    return minimise(loss.operator, loss.targets, penalty, offset, tolerance=loss.tolerance)


def block_weights(gram: Gram, loss: SourceLoss, block: Block) -> Array:
    """w for each cell, (cells, scores, basis)."""
    step = times(solve_block(gram, loss, block).coefficients, gram.design[loss.rows]) * gram.metric
    return np.asarray(block.blend(block.target_weights, block.kcca_weights) + step)


def block_scores(gram: Gram, loss: SourceLoss, job: tuple[Block, Array]) -> Array:
    """Each cell's scores on a few rows, without forming its weights."""
    block, rows = job
    reach = gram.design[loss.rows] @ (gram.design[rows] * gram.metric).T
    step = times(solve_block(gram, loss, block).coefficients, reach)
    return np.asarray(_anchor_scores(gram, block, rows) + step)


def block_predictions(gram: Gram, loss: SourceLoss, rows: slice, block: Block) -> Array:
    weights, design = block_weights(gram, loss, block).astype(np.float32), gram.design[rows]
    parts = row_blocks(len(design), weights[..., 0].size)
    return np.hstack([winners(times(weights, design[part].T)).astype(np.int16) for part in parts])


def search_grid(
    gram: Gram,
    layout: Layout,
    loss: SourceLoss,
    splits: Sequence[Split],
    anchors: Sequence[Anchors],
    grid: Grid,
    run: Runner,
) -> list[Fitted]:
    """For each split, choose a cell on its labelled target rows and fit it."""
    scores = _validate(gram, layout, splits, anchors, grid, run)
    choices = [choose(*pair, grid.fallback) for pair in zip(scores, splits, strict=True)]
    blocks = [
        _block(own, -1, grid, slice(choice.index, choice.index + 1))
        for own, choice in zip(anchors, choices, strict=True)
    ]
    return [
        Fitted(choice.sharpness * weights[0], choice)
        for weights, choice in zip(run(block_weights, (gram, loss), blocks), choices, strict=True)
    ]


def _validate(
    gram: Gram,
    layout: Layout,
    splits: Sequence[Split],
    anchors: Sequence[Anchors],
    grid: Grid,
    run: Runner,
) -> list[Array]:
    """For each split, every cell's scores on the held-out rows: (cells, scores, rows)."""
    loss = source_loss(gram, layout, validating=True)
    jobs = [
        (block, layout.n_source + labels.rows)
        for split, own in zip(splits, anchors, strict=True)
        for fold, labels in enumerate(split.held_out)
        for block in make_blocks(own, fold, grid, loss)
    ]
    results = iter(run(block_scores, (gram, loss), jobs))
    blocks_a_fold = len(make_blocks(anchors[0], -1, grid, loss))
    scores = []
    for split in splits:
        folds = [[next(results) for _ in range(blocks_a_fold)] for _ in range(split.n_folds)]
        empty = np.zeros((len(grid), score_count(layout.n_classes), 0))
        scores.append(np.concatenate([empty, *map(np.concatenate, folds)], axis=2))
    return scores


def predict_grid(
    gram: Gram,
    layout: Layout,
    loss: SourceLoss,
    anchors: Sequence[Anchors],
    grid: Grid,
    run: Runner,
) -> Array:
    """Every cell's class for every target row: (splits, cells, rows)."""
    blocks = [block for own in anchors for block in make_blocks(own, -1, grid, loss)]
    predictions = run(block_predictions, (gram, loss, layout.target), blocks)
    return np.concatenate(predictions).reshape(len(anchors), len(grid), layout.n_target)


def make_blocks(anchors: Anchors, fit: int, grid: Grid, loss: SourceLoss) -> list[Block]:
    parts = row_blocks(len(grid), loss.targets.size, BLOCK_ELEMENTS)
    return [_block(anchors, fit, grid, cells) for cells in parts]


def _block(anchors: Anchors, fit: int, grid: Grid, cells: slice) -> Block:
    ends = anchors.target_weights[fit], anchors.kcca_weights[fit]
    return Block(*ends, grid.cell_a[cells], grid.cell_lam[cells])


def _anchor_scores(gram: Gram, block: Block, rows: Rows) -> Array:
    ends = gram.scores(np.stack([block.target_weights, block.kcca_weights]), rows)
    return block.blend(ends[0], ends[1])
