"""The one exception that users are meant to see, and how its messages name an option."""

from collections.abc import Callable
from contextvars import ContextVar


class InputError(ValueError):
    """Bad input, with a message that names the cause and the remedy."""


# The command line and the pipeline each set their own.
OPTION_SPELLING: ContextVar[Callable[[str], str]] = ContextVar("spelling", default="{}=".format)


def option(name: str) -> str:
    """An option as this user would type it: --label, domains.label or label=."""
    return OPTION_SPELLING.get()(name)
