"""Start a stage: check the parameters, and hand it its task."""

import re
import sys
from collections.abc import Callable
from pathlib import Path

from kccadaml.console import speaking_plainly
from kccadaml.errors import InputError
from kccadaml.workflow.stage.params import Params, read_params

FLAG = re.compile(r"(?<= )--(?=(label|id|text|category|number|ignore|encoding|decimal)\b)")


def start(stage: Callable[..., None]) -> None:
    with speaking_plainly():
        params: Params = read_params()
        try:
            stage(params, *sys.argv[1:])
        except InputError as error:
            # Readers name the command line's flags, which here are keys.
            raise InputError(FLAG.sub("domains.", str(error))) from None


def work_folder(task: str) -> Path:
    return Path("data/work", task)
