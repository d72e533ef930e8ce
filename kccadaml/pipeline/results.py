"""What the fitting stages hand to scoring and to export."""

from dataclasses import dataclass

from kccadaml.arrays import Array
from kccadaml.numerics.base.cells import Grid
from kccadaml.numerics.selection.choice import Fitted


@dataclass(frozen=True)
class GridResult:
    grid: Grid
    fitted: list[Fitted]  # one a split
    predictions: Array | None  # (splits, cells, target rows), where hidden labels will judge them


@dataclass(frozen=True)
class BaselineResult:
    """Of one split."""

    fitted: dict[str, Fitted]
    textbook: dict[str, Array]  # each target row's class, where hidden labels will judge it
