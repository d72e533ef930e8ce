"""The one exception that users are meant to see, and how its messages name an option."""

import shlex
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ONE_LABEL = "One label is fitted at a time: fit a model for each, and ignore the others there."


class InputError(ValueError):
    """Bad input, with a message that names the cause and the remedy."""


def _argument(name: str) -> str:
    return f"{name}s=" if name in ("group", "time") else f"{name}="


# How messages spell an option. The command line and the pipeline each replace the default.
OPTION_SPELLING: ContextVar[Callable[[str], str]] = ContextVar("spelling", default=_argument)


@contextmanager
def keyword_spelling() -> Iterator[None]:
    """Spell options as the keywords of `adapt`, unless the command line has set its own way."""
    before = OPTION_SPELLING.set(OPTION_SPELLING.get("{}=".format))
    try:
        yield
    finally:
        OPTION_SPELLING.reset(before)


def option(name: str) -> str:
    """An option as this user would type it: --label, domains.label or label=."""
    return OPTION_SPELLING.get()(name)


def option_with(name: str, value: str) -> str:
    """The same with a value: --group patient, domains.group: patient or groups='patient'."""
    spelt = option(name)
    if spelt.startswith("--"):
        return f"{spelt} {shlex.quote(value)}"
    return f"{spelt}{value!r}" if spelt.endswith("=") else f"{spelt}: {value}"


def check_choice(name: str, value: object, allowed: Collection[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"Unknown {name} {value!r}. Use one of: {', '.join(allowed)}.")
