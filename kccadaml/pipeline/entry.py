"""Start a stage from its command line.

Every stage is a new process, so this file imports as little as it can.
"""

import sys
from collections.abc import Callable

from kccadaml.core.errors import InputError
from kccadaml.runtime.console import user_messages


def start(stage: Callable[..., None]) -> None:
    """Call the stage with the process's argument: a task's or a data set's name, or none."""
    with user_messages(_params_key):
        given, parameters = sys.argv[1:], stage.__code__.co_varnames[: stage.__code__.co_argcount]
        if given and not parameters:
            raise InputError(f"This stage runs once for all tasks. Leave out {given[0]!r}.")
        if len(given) != len(parameters):
            raise InputError(f"Give this stage the name of one {parameters[0]} in params.yaml.")
        stage(*given)


def _params_key(name: str) -> str:
    """An option, as a task in params.yaml spells it."""
    from kccadaml.core.settings import KernelOptions, OutputOptions

    in_model = name in KernelOptions.model_fields | OutputOptions.model_fields
    return f"{'model' if in_model else 'domains'}.{name}"
