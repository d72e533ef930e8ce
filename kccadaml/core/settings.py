"""A fit's settings, checked once for the estimators, the command line and the pipeline."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from kccadaml.core.errors import InputError, option
from kccadaml.core.grid import Grid

KernelName: TypeAlias = Literal["rbf", "linear", "polynomial", "cosine"]
Method: TypeAlias = Literal["auto", "kcca_daml", "source_only", "target_only", "pooled"]
KERNELS = get_args(KernelName)
FOLDS = 5
PAPER_A = tuple(tenths / 10 for tenths in range(5, 16))
PAPER_LAMBDA = tuple(2.0**power for power in range(-4, 11))
LEVEL, LOWEST_LEVEL, HIGHEST_LEVEL = 0.9, 0.01, 0.999  # the coverage of a prediction interval
REASONS, MAX_REASONS = 3, 20  # for each row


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


def parse_share(name: str, meaning: str, lowest: float, highest: float, given: Any) -> float:
    """A share such as 0.8, or a percentage such as 80 or "80%"."""
    try:
        share = float(str(given).removesuffix("%"))
    except ValueError:
        share = np.nan
    share = round(share / 100, 9) if share > 1 or str(given).endswith("%") else share
    if not lowest <= share <= highest:
        raise InputError(
            f"{option(name)} cannot be {given!r}. Give {meaning}, from {lowest} to {highest}, "
            "such as 0.8."
        )
    return share


parse_level = partial(parse_share, "level", "the intervals' coverage", LOWEST_LEVEL, HIGHEST_LEVEL)
_parse_recall = partial(parse_share, "recall", "the share of the class to find", 0.01, 0.999)
_parse_flagged = partial(parse_share, "share", "the share of the rows to flag", 0.001, 0.999)


def _with_text_keys(given: Any) -> Any:
    """Classes may be numbers or truth values."""
    return {str(key): value for key, value in given.items()} if isinstance(given, dict) else given


class DecisionOptions(Options):
    """How a class is chosen from the probabilities. These can change with no refit."""

    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    # Each of these two asks for the threshold that achieves it.
    recall: Annotated[float, BeforeValidator(_parse_recall)] | None = None
    share: Annotated[float, BeforeValidator(_parse_flagged)] | None = None
    cost: Annotated[dict[str, PositiveFloat], BeforeValidator(_with_text_keys)] | None = None
    # YAML reads an unquoted true as a truth value.
    positive: Annotated[str, BeforeValidator(str)] | None = None

    @property
    def stated_rules(self) -> list[str]:
        """The names of the options that set a rule, of which only one may be given."""
        return [name for name in ("threshold", "recall", "share", "cost") if getattr(self, name)]


class OutputOptions(DecisionOptions):
    """Which model is shipped, how it decides, and the figure that leads its evidence."""

    method: Method = "auto"
    metric: str | None = None
    level: Annotated[float, BeforeValidator(parse_level)] | None = None


ReasonCount: TypeAlias = Annotated[int, Field(ge=1, le=MAX_REASONS)]


class ExplainOptions(Options):
    reasons: ReasonCount = REASONS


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
