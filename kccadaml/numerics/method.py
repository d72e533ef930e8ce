"""All steps in one call. The pipeline's stages run the same steps one at a time."""

from collections.abc import Callable

from kccadaml.arrays import Array, Matrix
from kccadaml.numerics.base.cells import Grid
from kccadaml.numerics.base.layout import make_layout, make_split
from kccadaml.numerics.base.settings import Settings
from kccadaml.numerics.baselines import fit_baselines
from kccadaml.numerics.geometry.fit import fit_geometry
from kccadaml.numerics.grid import search_grid, source_loss
from kccadaml.numerics.kcca.fit import fit_anchors
from kccadaml.numerics.order import canonical_order
from kccadaml.numerics.outcome import Outcome, conclude
from kccadaml.runner import Runner
from kccadaml.numerics.supervised import fit_source


def adapt(
    X: Matrix,
    y: Array,
    domain: Array,
    n_classes: int,
    grid: Grid,
    settings: Settings,
    n_folds: int,
    seed: int,
    run: Runner,
    announce: Callable[[str], None] = lambda step: None,
) -> Outcome:
    """Fit KCCA-DAML. `y` holds class numbers or -1, and `domain` is negative on target rows."""
    order, keys = canonical_order(X, y, domain, seed)
    X, y = X[order], y[order]
    layout = make_layout(y, domain[order], n_classes)
    split = make_split(y[layout.target], keys[layout.target], n_folds)
    announce("Building the kernel")
    kernel, gram, graph = fit_geometry(X, layout, settings, run)
    announce("Fitting the source")
    source_weights = fit_source(gram, layout)
    announce("Pairing the domains")
    anchors = fit_anchors(gram, graph, layout, source_weights[0], [split], run)
    announce("Searching the grid")
    loss = source_loss(gram, layout, one_cell=True)
    ours = search_grid(gram, layout, loss, [split], anchors, grid, run)[0]
    announce("Fitting the baselines")
    baselines = fit_baselines(gram, layout, source_weights, split)
    return conclude(X, kernel, gram, split, anchors[0], grid, ours, baselines)
