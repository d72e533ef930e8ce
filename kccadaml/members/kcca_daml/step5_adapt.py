"""Step 5: w minimises  trust x the mean source loss + λ |w − w_DAML|²  (eq. 13), in every cell.

w − w_DAML lies in the span of the source's kernel rows, so every cell is a problem of the
source's size with one shared matrix. Cross-validation on the labelled target rows chooses a cell.
With three classes or more, the penalty is 2λ: see `solve_dual`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from kccadaml.core.arrays import Array, Rows, evenly_spaced, row_blocks
from kccadaml.core.grid import Grid
from kccadaml.core.problem import Candidate, Layout, Splits
from kccadaml.core.responses import Response
from kccadaml.kernels.gram import Gram
from kccadaml.kernels.solver import TOLERANCE, Operator, Solution, make_operator, minimise, multiply
from kccadaml.members.kcca_daml import constants
from kccadaml.members.kcca_daml.choice import choose_setting
from kccadaml.members.kcca_daml.geometry import GEOMETRY, Geometry, TrainingSample
from kccadaml.members.kcca_daml.step3_kcca import KCCA_FITS, KccaFit
from kccadaml.members.kcca_daml.step4_blend import Blend, blend
from kccadaml.members.steps import Step
from kccadaml.runtime.runner import Runner

FINAL_FIT = -1  # its index among a split's fits


@dataclass(frozen=True)
class GridSearch:
    """One split's search, and the model of the chosen cell."""

    candidate: Candidate
    grid: Grid
    cell: int
    loss: Array  # each cell's held-out Brier score, or squared error in scores; it picks the cell
    error: Array  # each cell's held-out error in percent, or RMSE in the label's units
    trust: Array  # (sources,)
    correlation: float | None
    cell_predictions: Array | None  # (cells, target rows), only if the pipeline will score them

    @property
    def best_params(self) -> dict[str, float]:
        return {
            "a": float(self.grid.cell_a[self.cell]),
            "lam": float(self.grid.cell_lam[self.cell]),
        }


@dataclass(frozen=True)
class SourceLoss:
    """Eq. 13's first term over some source rows, which all cells share."""

    response: Response
    rows: Rows
    targets: Array  # (scores, rows)
    shares: Array  # each row's weight in the mean
    domain: Array  # each row's source domain
    operator: Operator  # K K among the rows
    tolerance: float


def search_grid(
    geometry: Geometry, kcca_fits: Sequence[KccaFit], splits: Splits, grid: Grid, run: Runner
) -> list[GridSearch]:
    """Steps 4 and 5. For each split, choose a cell on its labelled target rows and fit it."""
    sample, response = geometry.training_sample(splits, run), geometry.layout.response
    held_out_scores = _held_out_scores(
        sample, map(geometry.held_out_designs, splits), kcca_fits, grid, run
    )
    choices = [
        choose_setting(scores, split, response, grid.fallback)
        for scores, split in zip(held_out_scores, sample.splits, strict=True)
    ]
    loss = make_source_loss(
        geometry.gram, geometry.sampled_layout, few_cells=not splits.has_hidden_labels
    )
    chosen_cells = [
        blend(kcca, FINAL_FIT, grid, slice(choice.index, choice.index + 1))
        for kcca, choice in zip(kcca_fits, choices, strict=True)
    ]
    weights = run([partial(adapted_weights, geometry.gram, loss, cell) for cell in chosen_cells])
    cell_predictions = None
    if splits.has_hidden_labels:
        cell_predictions = predict_cells(geometry, loss, kcca_fits, grid, run)
    return [
        GridSearch(
            geometry.candidate(weights[number][0], choice, splits),
            grid,
            choice.index,
            choice.loss,
            choice.error,
            kcca.trust[FINAL_FIT],
            kcca.correlation,
            None if cell_predictions is None else cell_predictions[number],
        )
        for number, (kcca, choice) in enumerate(zip(kcca_fits, choices, strict=True))
    ]


def make_source_loss(
    gram: Gram, layout: Layout, for_folds: bool = False, few_cells: bool = False
) -> SourceLoss:
    """Prepare eq. 13's data term.

    With `for_folds` it covers a sample of the source. `few_cells` affects only the speed.
    """
    response = layout.response
    limit = max(constants.MIN_FOLD_ROWS, constants.FOLD_SCORES // max(2, response.n_outputs))
    rows: Rows = evenly_spaced(layout.n_source, limit) if for_folds else layout.source
    weights = layout.source_row_weights[rows]
    return SourceLoss(
        response,
        rows,
        layout.source_targets(rows),
        weights / weights.sum(),
        np.repeat(np.arange(len(layout.source_sizes)), layout.source_sizes)[rows],
        make_operator(gram.squared_product(rows, few_cells), len(weights), constants.GRID_RANK),
        constants.FOLD_TOLERANCE if for_folds else TOLERANCE,
    )


def solve_dual(gram: Gram, loss: SourceLoss, cells: Blend) -> Solution:
    """Solve eq. 13 for w − w_DAML, as dual coefficients (cells, scores, source rows)."""
    # Two softmax scores are +-w/2, so this factor makes the many-class form reduce to the paper's.
    penalty = cells.lam * (1 if loss.response.n_scores == 1 else 2)
    # The model is for the target, so its scores are moved back to the source's level.
    offset = cells.scores(gram.design[loss.rows]) - cells.intercept_shift
    weights = np.broadcast_to(loss.shares * cells.trust[loss.domain], offset[:, 0].shape)
    return minimise(
        loss.operator, loss.response, loss.targets, penalty, offset, weights, loss.tolerance
    )


def adapted_weights(gram: Gram, loss: SourceLoss, cells: Blend) -> Array:
    """w = w_DAML + (dual @ design[source rows]) * penalty_scale: (cells, scores, basis)."""
    change = multiply(solve_dual(gram, loss, cells).coefficients, gram.design[loss.rows])
    return np.asarray(cells.weights + change * gram.penalty_scale)


def adapted_scores(gram: Gram, loss: SourceLoss, cells: Blend, design: Array) -> Array:
    """Each cell's scores on a few rows' `design`, (cells, scores, rows), without its weights."""
    # (K K)[source rows, rows], which takes dual coefficients to their change of scores.
    source_to_rows = gram.design[loss.rows] @ (design * gram.penalty_scale).T
    change = multiply(solve_dual(gram, loss, cells).coefficients, source_to_rows)
    return np.asarray(cells.scores(design) + change)


def adapted_predictions(geometry: Geometry, loss: SourceLoss, cells: Blend) -> Array:
    """Each cell's class numbers or values, (cells, target rows)."""
    weights = adapted_weights(geometry.gram, loss, cells).astype(np.float32)
    no_rows = np.zeros((*weights.shape[:2], 0))
    blocks = row_blocks(geometry.layout.n_target, weights[..., 0].size)
    scores = chain([no_rows], (geometry.target_scores(weights, rows) for rows in blocks))
    return np.hstack([loss.response.point_predictions(block) for block in scores])


def predict_cells(
    geometry: Geometry, loss: SourceLoss, kcca_fits: Sequence[KccaFit], grid: Grid, run: Runner
) -> Array:
    """Every cell's prediction for every target row: (splits, cells, rows)."""
    tasks = [
        partial(adapted_predictions, geometry, loss, cells)
        for kcca in kcca_fits
        for cells in blend_in_blocks(kcca, FINAL_FIT, grid, loss)
    ]
    return np.concatenate(run(tasks)).reshape(len(kcca_fits), len(grid), geometry.layout.n_target)


def blend_in_blocks(kcca: KccaFit, fit_index: int, grid: Grid, loss: SourceLoss) -> list[Blend]:
    """Step 4 for one fit's whole grid, in blocks of cells that are solved together."""
    blocks = row_blocks(len(grid), loss.targets.size, constants.GRID_BLOCK_ELEMENTS)
    return [blend(kcca, fit_index, grid, cells) for cells in blocks]


def _held_out_scores(
    sample: TrainingSample,
    designs: Iterable[list[Array]],
    kcca_fits: Sequence[KccaFit],
    grid: Grid,
    run: Runner,
) -> list[Array]:
    """For each split, every cell's out-of-fold scores: (cells, scores, held-out rows)."""
    loss = make_source_loss(sample.gram, sample.layout, for_folds=True)
    tasks = [
        partial(adapted_scores, sample.gram, loss, cells, design)
        for of_folds, kcca in zip(designs, kcca_fits, strict=True)
        for fold, design in enumerate(of_folds)
        for cells in blend_in_blocks(kcca, fold, grid, loss)
    ]
    results, scores = iter(run(tasks)), []  # in the tasks' order: by split, fold and block
    blocks_per_fold = len(blend_in_blocks(kcca_fits[0], FINAL_FIT, grid, loss))
    no_rows = np.zeros((len(grid), len(loss.targets), 0))
    for split in sample.splits:
        folds = [[next(results) for _ in range(blocks_per_fold)] for _ in range(split.n_folds)]
        scores.append(np.concatenate([no_rows, *map(np.concatenate, folds)], axis=2))
    return scores


SEARCHES = Step(
    "searches",
    lambda fit: search_grid(fit[GEOMETRY], fit[KCCA_FITS], fit.splits, fit.options.grid, fit.run),
    stage="grid",
)
# It sets the method's prior weight. Stored here, it spares later stages the Gram matrix.
CLUSTERING = Step("clustering", lambda fit: fit[GEOMETRY].clustering, stage="grid")
