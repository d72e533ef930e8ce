"""How a step hands out independent pieces of work, without knowing who runs them."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")


class Runner(Protocol):
    def __call__(
        self, function: Callable[..., Result], shared: Sequence[Any], items: Sequence[Any]
    ) -> list[Result]:
        """Return `function(*shared, item)` for every item. `shared` is sent once."""


def serial(
    function: Callable[..., Result], shared: Sequence[Any], items: Sequence[Any]
) -> list[Result]:
    return [function(*shared, item) for item in items]
