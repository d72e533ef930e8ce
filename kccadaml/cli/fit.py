"""`kccadaml fit`."""

import json
from argparse import Namespace

from kccadaml.api.adapt import OPTION_NAMES, adapt
from kccadaml.core.errors import InputError
from kccadaml.report.terminal import verdict_text
from kccadaml.runtime.console import print_result, print_status


def run(arguments: Namespace) -> None:
    if arguments.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {arguments.seed}.")

    def on_read(columns: str) -> None:
        (print_status if arguments.json else print_result)(columns)
        print_status("Fitting the learners")

    print_status("Reading the files")
    options = {name: value for name, value in vars(arguments).items() if name in OPTION_NAMES}
    # It writes the model too, and any other file that the options name.
    result = adapt(arguments.files, labels=arguments.labels, on_read=on_read, **options)
    written = filter(None, [arguments.model, arguments.predictions, arguments.report])
    print_status(f"Wrote {', '.join(map(str, written))}\n")
    if arguments.json:
        print_result(json.dumps(result.to_dict(), indent=2))
    else:
        model = result.model
        print_result(
            verdict_text(result.verdict, model.fit_evidence, model.schema, arguments.verbose)
        )
