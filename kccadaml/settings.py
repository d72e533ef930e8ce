"""A fit's settings, checked once for the estimators, the command line and the pipeline."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from kccadaml.errors import InputError, option
from kccadaml.grid import Grid

KernelName: TypeAlias = Literal["rbf", "linear", "polynomial", "cosine"]
Method: TypeAlias = Literal["auto", "kcca_daml", "source_only", "target_only", "pooled"]
KERNELS = get_args(KernelName)
FOLDS = 5
PAPER_A = tuple(tenths / 10 for tenths in range(5, 16))
PAPER_LAMBDA = tuple(2.0**power for power in range(-4, 11))
LEVEL, LOWEST_LEVEL, HIGHEST_LEVEL = 0.9, 0.01, 0.999  # the coverage of a prediction interval


def as_list(value: Any) -> list[Any]:
    """One value stands for a list of one, and None for an empty one."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]


NonNegativeInt: TypeAlias = Annotated[int, Field(ge=0)]
PositiveFloat: TypeAlias = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Names: TypeAlias = Annotated[list[str], BeforeValidator(as_list)]


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )


OptionsType = TypeVar("OptionsType", bound=Options)


def parse_options(kind: type[OptionsType], given: Any) -> OptionsType:
    """Build options from a mapping, or explain its first fault."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        faults = error.errors()
    fault = next((f for f in faults if f["type"] == "extra_forbidden"), faults[0])
    name = str(fault["loc"][0]) if fault["loc"] else ""
    keys = ", ".join(field.alias or key for key, field in kind.model_fields.items())
    if validator_error := fault.get("ctx", {}).get("error"):
        raise InputError(str(validator_error))
    if fault["type"] == "extra_forbidden":
        raise InputError(f"Unknown key {name!r}. Use one of: {keys}.")
    if fault["type"] == "missing":
        raise InputError(f"The key {name!r} is missing. Add it.")
    if not name:
        raise InputError(f"Expected keys ({keys}), not {given!r}.")
    remedies = (f["msg"] for f in faults if f["loc"][0] == name and f["input"] is fault["input"])
    raise InputError(f"{name} cannot be {fault['input']!r}. {', or: '.join(remedies)}.")


class KernelOptions(Options):
    kernel: KernelName = "rbf"
    scale: Literal["auto", "none", "standard", "range"] = "auto"
    n_landmarks: Annotated[int, Field(ge=2)] | Literal["auto"] | None = "auto"


def parse_level(level: Any) -> float:
    """A share such as 0.8, or a percentage such as 80 or "80%"."""
    try:
        share = float(str(level).removesuffix("%"))
    except ValueError:
        share = np.nan
    share = round(share / 100, 9) if share > 1 or str(level).endswith("%") else share
    if not LOWEST_LEVEL <= share <= HIGHEST_LEVEL:
        raise InputError(
            f"{option('level')} cannot be {level!r}. Give the intervals' coverage, from "
            f"{LOWEST_LEVEL} to {HIGHEST_LEVEL}, such as 0.8."
        )
    return share


class OutputOptions(Options):
    """Which model is shipped, how it decides, and the figure that leads its evidence."""

    method: Method = "auto"
    metric: str | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    cost: dict[str, PositiveFloat] | None = None
    # YAML reads an unquoted true as a truth value.
    positive: Annotated[str, BeforeValidator(str)] | None = None
    level: Annotated[float, BeforeValidator(parse_level)] | None = None


class _GridOptions(Options):
    # The bounds keep single precision from overflowing; nothing changes beyond them.
    a: Annotated[list[Annotated[float, Field(ge=0, le=10**6)]], Field(min_length=1)]
    lam: Annotated[
        list[Annotated[float, Field(gt=0, ge=1e-12, le=10**15)]],
        Field(min_length=1, alias="lambda"),
    ]


def make_grid(a: Any = None, lam: Any = None) -> Grid:
    """Each argument is a number, a list of numbers, or None for the paper's values."""
    a, lam = PAPER_A if a is None else a, PAPER_LAMBDA if lam is None else lam
    axes = parse_options(_GridOptions, {"a": as_list(a), "lambda": as_list(lam)})
    return Grid(tuple(dict.fromkeys(axes.a)), tuple(dict.fromkeys(axes.lam)))
