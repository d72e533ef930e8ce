"""`kccadaml evaluate`."""

import json
import sys
from argparse import Namespace

from kccadaml.api.evaluate import evaluate_and_report
from kccadaml.cli.common import model_as_asked
from kccadaml.core.errors import InputError
from kccadaml.evidence.checks import WORSE
from kccadaml.model.later_rows import Request
from kccadaml.report.terminal import evaluation_text
from kccadaml.runtime.console import print_result

WORSE_EXIT_CODE = 3  # 1 is for bad input and 2 for bad syntax


def run(arguments: Namespace) -> None:
    model = model_as_asked(arguments)
    read_options = model.read_options(arguments.encoding, arguments.decimal, arguments.no_header)
    asked = Request(
        arguments.files, arguments.labels, arguments.by, read_options, str(arguments.model)
    )
    result = evaluate_and_report(model, asked, arguments.report, arguments.jobs)
    print_result(
        json.dumps(result.to_dict(), indent=2)
        if arguments.json
        else evaluation_text(result, model.schema, model.fit_evidence)
    )
    if arguments.fail_if_worse and result.verdict is None:
        raise InputError(
            f"{arguments.model} has no expected error, so --fail-if-worse has nothing to compare "
            "with. Fit it again with some target rows labelled at random."
        )
    if arguments.fail_if_worse and result.verdict == WORSE:
        sys.exit(WORSE_EXIT_CODE)
