"""The cells of the λ x a grid, and the checks on their values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from kccadaml.errors import InputError
from kccadaml.arrays import Array

PAPER_A = tuple(tenths / 10 for tenths in range(5, 16))
PAPER_LAMBDA = tuple(2.0**power for power in range(-4, 11))
FALLBACK_A, FALLBACK_LAMBDA = 1.0, 64.0


@dataclass(frozen=True)
class Grid:
    """Cells run through every a for the first λ, then for the second, and so on."""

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
        """The cell to use unless the labelled rows speak for another."""
        away = np.abs(self.cell_a - FALLBACK_A) + np.abs(np.log(self.cell_lam / FALLBACK_LAMBDA))
        return int(away.argmin())


def make_grid(a: Any, lam: Any, lam_name: str = "lam") -> Grid:
    """Each argument is a number, a list of numbers, or None for the paper's values."""
    grid = Grid(_numbers(a, "a", PAPER_A), _numbers(lam, lam_name, PAPER_LAMBDA))
    if min(grid.lam) <= 0:
        raise InputError(f"{lam_name} must be above 0, not {min(grid.lam):g}. Try {lam_name}=1.")
    if min(grid.a) < 0:
        raise InputError(f"a must be 0 or more, not {min(grid.a):g}. Try a=1.")
    return grid


def _numbers(given: Any, name: str, default: tuple[float, ...]) -> tuple[float, ...]:
    if given is None:
        return default
    plain = given.tolist() if isinstance(given, np.ndarray) else given
    values = list(plain) if isinstance(plain, Iterable) and not isinstance(plain, str) else [plain]
    if not values or not all(
        isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
        for value in values
    ):
        raise InputError(
            f"{name} must be a number or a list of numbers, not {given!r}. Try {name}=1."
        )
    return tuple(dict.fromkeys(float(value) for value in values))
