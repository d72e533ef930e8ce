"""The λ x a grid of KCCA-DAML's eq. 11 and 13."""

from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array

DEFAULT_A, DEFAULT_LAMBDA = 1.0, 64.0


@dataclass(frozen=True)
class Grid:
    """A cell is one pair of λ and a. Cells run through every a for the first λ, then the second."""

    a: tuple[float, ...]
    lam: tuple[float, ...]

    def __len__(self) -> int:
        return len(self.a) * len(self.lam)

    @property
    def cell_a(self) -> Array:
        return np.tile(self.a, len(self.lam))

    @property
    def cell_lam(self) -> Array:
        return np.repeat(self.lam, len(self.a))

    @property
    def fallback(self) -> int:
        """The cell nearest the defaults. It is used unless validation clearly prefers another."""
        distance = np.abs(self.cell_a - DEFAULT_A) + np.abs(np.log(self.cell_lam / DEFAULT_LAMBDA))
        return int(distance.argmin())
