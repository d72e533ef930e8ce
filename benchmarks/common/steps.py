"""KCCA-DAML's steps, each run on first use, for benchmarks that look inside a fit."""

from dataclasses import dataclass, field
from functools import cached_property

from kccadaml.core.arrays import Array
from kccadaml.core.grid import Grid
from kccadaml.core.problem import Candidate, Splits
from kccadaml.core.settings import make_grid
from kccadaml.members.kcca_daml.baselines import fit_kernel_baselines
from kccadaml.members.kcca_daml.geometry import Geometry
from kccadaml.members.kcca_daml.step3_kcca import KccaFit, fit_kcca
from kccadaml.members.kcca_daml.step5_adapt import GridSearch, search_grid
from kccadaml.runtime.runner import serial


@dataclass(frozen=True)
class KernelSteps:
    """`splits` holds one split."""

    geometry: Geometry
    source_weights: Array
    splits: Splits
    grid: Grid = field(default_factory=make_grid)

    @cached_property
    def kcca(self) -> KccaFit:
        return fit_kcca(self.geometry, self.source_weights, self.splits, serial)[0]

    @cached_property
    def search(self) -> GridSearch:
        return search_grid(self.geometry, [self.kcca], self.splits, self.grid, serial)[0]

    @cached_property
    def baselines(self) -> dict[str, Candidate]:
        return fit_kernel_baselines(self.geometry, self.source_weights, self.splits, serial)[0]
