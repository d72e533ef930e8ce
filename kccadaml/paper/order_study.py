"""The method as printed, where eq. 19 pairs source row i with target row i.

It runs on rows sorted by their hidden labels and on shuffled rows, beside the learned pairing.
"""

from dataclasses import replace

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.core.problem import Layout
from kccadaml.kernels.gram import Gram
from kccadaml.kernels.ridge import factorise_joint, factorise_source
from kccadaml.members.kcca_daml.geometry import GEOMETRY
from kccadaml.members.kcca_daml.step1_source import SOURCE_WEIGHTS
from kccadaml.members.kcca_daml.step3_kcca import KCCA_FITS, KccaFit
from kccadaml.members.kcca_daml.step5_adapt import make_source_loss, predict_cells
from kccadaml.members.steps import Fit
from kccadaml.runtime.runner import serial


def study_order(fit: Fit, hidden: Array) -> dict[str, dict[str, float]]:
    """Mean errors in percent. `hidden` is each target row's class, negative or NaN if unknown."""
    geometry, source, kcca = fit[GEOMETRY], fit[SOURCE_WEIGHTS], fit[KCCA_FITS]
    splits, grid, sample = fit.splits, fit.options.grid, geometry.training_sample()
    gram, layout = sample.gram, sample.layout
    if not layout.response.is_classification:
        raise InputError("The order study needs classes. Take this task out of order_study.")
    sorted_rows = [
        np.argsort(y, kind="stable") for y in (layout.source_y, hidden[sample.target_rows])
    ]
    shuffled = [np.arange(layout.n_source), np.arange(layout.n_target)]  # by hash already
    pairings = {"learned": kcca}
    for name, orders in {"sorted": sorted_rows, "shuffled": shuffled}.items():
        weights = positional_weights(gram, layout, source[0], *orders)
        pairings[name] = [_as_printed(each, weights) for each in kcca]
    rows = [np.setdiff1d(np.flatnonzero(hidden >= 0), split.labels.rows) for split in splits]
    loss, result = make_source_loss(gram, layout), {}
    for name, fits in pairings.items():
        wrong = predict_cells(geometry, loss, fits, grid, serial) != hidden
        by_split = [
            mistakes[:, scored].mean(axis=1) for mistakes, scored in zip(wrong, rows, strict=True)
        ]
        errors = 100 * np.mean(by_split, axis=0)
        result[name] = {
            "fallback_cell": round(float(errors[grid.fallback]), 2),
            "best_cell": round(float(errors.min()), 2),
        }
    return result


def positional_weights(
    gram: Gram, layout: Layout, source_weights: Array, source_order: Array, target_order: Array
) -> Array:
    """w_KCCA for rows in these orders. Where sizes differ, positions are matched in proportion."""
    source_scores = gram.scores(source_weights, layout.source)[:, source_order]
    partners = np.arange(layout.n_target) * layout.n_source // layout.n_target
    paired = source_scores[:, partners][:, np.argsort(target_order)]
    ridge = factorise_joint(
        gram, layout.target, factorise_source(gram, [], layout.source_row_weights)
    )
    return ridge.weights(gram, paired[:, :0], paired)


def _as_printed(kcca: KccaFit, weights: Array) -> KccaFit:
    """No labelled target row enters these weights, and the paper trusts its source in full."""
    everywhere = np.broadcast_to(weights, kcca.kcca_weights.shape)
    return replace(kcca, kcca_weights=everywhere, trust=np.ones_like(kcca.trust))
