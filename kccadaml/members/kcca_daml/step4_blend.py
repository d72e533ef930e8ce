"""Step 4: w_DAML = ŵ_T + a (w_KCCA − ŵ_T) (eq. 11), for some cells of the λ x a grid."""

from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.grid import Grid
from kccadaml.kernels.solver import multiply
from kccadaml.members.kcca_daml.step3_kcca import KccaFit


@dataclass(frozen=True)
class Blend:
    """Some cells of one fit, with all that step 5 needs."""

    ends: Array  # ŵ_T and w_KCCA, (2, scores, basis)
    a: Array  # (cells,)
    lam: Array  # (cells,)
    trust: Array  # (sources,)
    intercept_shift: float

    @property
    def weights(self) -> Array:
        """w_DAML, (cells, scores, basis)."""
        return self._interpolate(self.ends)

    def scores(self, design: Array) -> Array:
        """w_DAML's scores, (cells, scores, rows). They are linear in a, as the weights are."""
        return self._interpolate(multiply(self.ends, design.T))

    def _interpolate(self, ends: Array) -> Array:
        return np.asarray(ends[0] + self.a.astype(ends.dtype)[:, None, None] * (ends[1] - ends[0]))


def blend(kcca: KccaFit, fit_index: int, grid: Grid, cells: slice) -> Blend:
    ends = np.stack([kcca.target_weights[fit_index], kcca.kcca_weights[fit_index]])
    a, lam = grid.cell_a[cells], grid.cell_lam[cells]
    return Blend(ends, a, lam, kcca.trust[fit_index], float(kcca.intercept_shift[fit_index]))
