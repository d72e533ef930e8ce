"""The model's settings, checked once for the estimator, the command line and the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from kccadaml.errors import InputError

KERNELS = ("rbf", "linear", "polynomial", "cosine")
SCALINGS = ("auto", "none", "standard", "range")
MOST_CLASSES = 1000
FOLDS = 5


@dataclass(frozen=True)
class Settings:
    kernel: str = "rbf"
    scale: str = "auto"
    n_landmarks: int | str | None = "auto"

    def __post_init__(self) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("scale", self.scale, SCALINGS)
        if self.n_landmarks not in ("auto", None):
            check_whole(
                "n_landmarks", self.n_landmarks, 2, ", auto, or None (YAML's null) for exact"
            )


def check_choice(name: str, value: Any, allowed: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"Unknown {name} {value!r}. Use one of: {', '.join(allowed)}.")


def check_whole(name: str, value: Any, least: int, otherwise: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(
            f"{name} must be a whole number of {least} or more{otherwise}, not {value!r}."
        )
    return int(value)
