"""A problem's fit, step by step, for benchmarks that look inside it."""

from dataclasses import dataclass

import numpy as np

from benchmarks.common.tasks import Problem
from kccadaml.numerics.anchors import Anchors
from kccadaml.arrays import Array, winners
from kccadaml.numerics.base.cells import make_grid
from kccadaml.numerics.base.layout import Layout, Split, make_layout, make_split
from kccadaml.numerics.base.settings import FOLDS, Settings
from kccadaml.numerics.geometry.fit import fit_geometry
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.graph import Graph
from kccadaml.numerics.grid import search_grid, source_loss
from kccadaml.numerics.kcca.fit import FULL_RECIPE, fit_anchors
from kccadaml.numerics.kcca.pairing import Recipe
from kccadaml.numerics.order import canonical_order
from kccadaml.runner import serial
from kccadaml.numerics.selection.choice import Fitted
from kccadaml.numerics.supervised import fit_source

PAPER_GRID = make_grid(None, None)


@dataclass(frozen=True)
class Prepared:
    gram: Gram
    graph: Graph
    layout: Layout
    split: Split
    source_weights: Array
    unlabelled: Array
    truth: Array  # of the unlabelled rows

    def anchors(self, recipe: Recipe = FULL_RECIPE) -> Anchors:
        shared = self.gram, self.graph, self.layout, self.source_weights[0]
        return fit_anchors(*shared, [self.split], serial, recipe)[0]

    def search(self, anchors: Anchors) -> Fitted:
        shared = self.gram, self.layout, source_loss(self.gram, self.layout)
        return search_grid(*shared, [self.split], [anchors], PAPER_GRID, serial)[0]

    def scores(self, weights: Array) -> Array:
        return self.gram.scores(weights, self.unlabelled)

    def error(self, weights: Array) -> float:
        return 100 * float(np.mean(winners(self.scores(weights)) != self.truth))


def prepare(task: Problem, n_landmarks: int | str = "auto") -> Prepared:
    order, keys = canonical_order(task.X, task.y, task.domain, seed=0)
    y = task.y[order]
    layout = make_layout(y, task.domain[order], int(y.max()) + 1)
    split = make_split(y[layout.target], keys[layout.target], FOLDS)
    _, gram, graph = fit_geometry(task.X[order], layout, Settings(n_landmarks=n_landmarks), serial)
    hidden = np.flatnonzero(y < 0)
    return Prepared(
        gram, graph, layout, split, fit_source(gram, layout), hidden, task.truth[order][hidden]
    )
