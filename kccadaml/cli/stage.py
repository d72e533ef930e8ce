"""`kccadaml stage`: the installed package's stages, for projects made by `init`."""

import runpy
import sys
from argparse import Namespace

from kccadaml.atomic import write_text
from kccadaml.fingerprint import PACKAGE, fingerprint
from kccadaml.numerics.base.settings import check_choice
from kccadaml.workflow.template import PACKAGE_FILE, PACKAGE_STAGE, PIPELINE


def run(arguments: Namespace) -> None:
    scripts = {path.stem: path for path in sorted((PIPELINE / "stages").glob("[a-z]*.py"))}
    check_choice("stage", arguments.name, [PACKAGE_STAGE, *scripts])
    if arguments.name == PACKAGE_STAGE:
        write_text(PACKAGE_FILE, fingerprint(PACKAGE, PIPELINE / "stages") + "\n")
    else:
        sys.argv[1:] = filter(None, [arguments.task])
        runpy.run_path(str(scripts[arguments.name]), run_name="__main__")
