"""Gather a fit's pieces into a model and the evidence for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kccadaml.numerics.anchors import Anchors
from kccadaml.arrays import Array, Matrix
from kccadaml.numerics.base.cells import Grid
from kccadaml.numerics.base.layout import Split
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.kernel.kernels import Kernel
from kccadaml.numerics.predictor import Predictor
from kccadaml.numerics.selection.choice import Choice, Fitted
from kccadaml.numerics.selection.evidence import OURS, weigh_evidence


@dataclass(frozen=True)
class Outcome:
    predictor: Predictor
    grid: Grid
    choice: Choice
    held_out_y: Array
    trust: Array
    evidence: dict[str, Any]

    @property
    def best_params(self) -> dict[str, float]:
        cell = self.choice.index
        return {"a": float(self.grid.cell_a[cell]), "lam": float(self.grid.cell_lam[cell])}


def conclude(
    X: Matrix,
    kernel: Kernel,
    gram: Gram,
    split: Split,
    anchors: Anchors,
    grid: Grid,
    ours: Fitted,
    baselines: Mapping[str, Fitted],
) -> Outcome:
    y = split.validation.labels.y
    choices = {name: fitted.choice for name, fitted in {OURS: ours, **baselines}.items()}
    evidence = weigh_evidence(split, choices)
    evidence["correlation"] = next(iter(anchors.correlation.tolist()), None)
    predictor = Predictor(kernel, X[gram.basis], gram.basis_weights(ours.weights))
    return Outcome(predictor, grid, ours.choice, y, anchors.trust[-1], evidence)
