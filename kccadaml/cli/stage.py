"""`kccadaml stage`: the installed package's stages, for projects made by `init`."""

import runpy
import sys
from argparse import Namespace

from kccadaml.core.errors import check_choice
from kccadaml.runtime.fingerprint import stage_scripts


def run(arguments: Namespace) -> None:
    scripts = stage_scripts()
    check_choice("stage", arguments.name, list(scripts))
    sys.argv[1:] = filter(None, [arguments.task])
    runpy.run_path(str(scripts[arguments.name]), run_name="__main__")
