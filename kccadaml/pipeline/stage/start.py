"""Start a stage: check the parameters, and hand it its task."""

import re
import sys
from collections.abc import Callable
from inspect import signature
from pathlib import Path

from kccadaml.console import speaking_plainly
from kccadaml.errors import InputError
from kccadaml.numerics.base.settings import check_choice
from kccadaml.pipeline.stage.params import Params, read_params

FLAG = re.compile(r"(?<= )--(?=(label|id|text|category|number|ignore|encoding|decimal)\b)")


def start(stage: Callable[..., None]) -> None:
    with speaking_plainly():
        params = read_params()
        _check_arguments(stage, params)
        try:
            stage(params, *sys.argv[1:])
        except InputError as error:
            # Readers name the command line's flags, which here are keys.
            raise InputError(FLAG.sub("domains.", str(error))) from None


def _check_arguments(stage: Callable[..., None], params: Params) -> None:
    """A stage takes the parameters, and then a task's name, a `dataset` or nothing."""
    wanted, given = list(signature(stage).parameters)[1:], sys.argv[1:]
    if not wanted and given:
        raise InputError(f"This stage runs once for all tasks. Leave out {given[0]!r}.")
    if wanted == ["dataset"]:
        check_choice("data set", " ".join(given), list(params.datasets))
    elif wanted:
        check_choice("task", " ".join(given), list(params.tasks))


def work_folder(task: str) -> Path:
    return Path("data/work", task)
