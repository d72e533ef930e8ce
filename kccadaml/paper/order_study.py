"""The method as printed, where eq. 19 pairs source row i with target row i.

It runs on rows sorted by their hidden labels and on shuffled rows, beside the learned pairing.
"""

from dataclasses import replace

import numpy as np

from kccadaml.arrays import Array
from kccadaml.errors import InputError
from kccadaml.kernels.gram import Gram
from kccadaml.kernels.ridge import factorise, factorise_source
from kccadaml.learners.kcca_daml.geometry import Geometry
from kccadaml.learners.kcca_daml.step3_kcca import Correlated
from kccadaml.learners.kcca_daml.step5_adapt import predict_cells, source_loss
from kccadaml.problem import Layout, Splits
from kccadaml.responses import Classes
from kccadaml.runner import serial
from kccadaml.settings import Grid


def study_order(
    geometry: Geometry,
    source: Array,
    kcca: list[Correlated],
    splits: Splits,
    cells: Grid,
    hidden: Array,
) -> dict[str, dict[str, float]]:
    """Mean errors in percent. `hidden` is each target row's class, negative or NaN if unknown."""
    sample = geometry.sample()
    gram, layout = sample.gram, sample.layout
    if not isinstance(layout.response, Classes):
        raise InputError("The order study needs classes. Take this task out of order_study.")
    sorted_rows = [
        np.argsort(y, kind="stable") for y in (layout.source_y, hidden[sample.target_rows])
    ]
    shuffled = [np.arange(layout.n_source), np.arange(layout.n_target)]  # by hash already
    pairings = {"learned": kcca}
    for name, orders in {"sorted": sorted_rows, "shuffled": shuffled}.items():
        weights = positional_weights(gram, layout, source[0], *orders)
        pairings[name] = [_as_printed(own, weights) for own in kcca]
    rows = [np.setdiff1d(np.flatnonzero(hidden >= 0), split.labels.rows) for split in splits.each]
    loss, result = source_loss(gram, layout), {}
    for name, fits in pairings.items():
        wrong = predict_cells(geometry, loss, fits, cells, serial) != hidden
        each = [own[:, scored].mean(axis=1) for own, scored in zip(wrong, rows, strict=True)]
        errors = 100 * np.mean(each, axis=0)
        result[name] = {
            "fallback_cell": round(float(errors[cells.fallback]), 2),
            "best_cell": round(float(errors.min()), 2),
        }
    return result


def positional_weights(
    gram: Gram, layout: Layout, source_weights: Array, source_order: Array, target_order: Array
) -> Array:
    """w_KCCA for rows in these orders. Where sizes differ, like positions are in proportion."""
    source_scores = gram.scores(source_weights, layout.source)[:, source_order]
    partners = np.arange(layout.n_target) * layout.n_source // layout.n_target
    paired = source_scores[:, partners][:, np.argsort(target_order)]
    ridge = factorise(gram, layout.target, factorise_source(gram, [], layout.source_row_weights))
    return ridge.weights(gram, paired[:, :0], paired)


def _as_printed(kcca: Correlated, weights: Array) -> Correlated:
    """No labelled target row enters these weights, and the paper trusts its source in full."""
    everywhere = np.broadcast_to(weights, kcca.kcca_weights.shape)
    return replace(kcca, kcca_weights=everywhere, trust=np.ones_like(kcca.trust))
