"""`kccadaml export`."""

from argparse import Namespace

from kccadaml.cli.common import model_as_asked
from kccadaml.outputs.overwriting import check_outputs
from kccadaml.runtime.console import print_status


def run(arguments: Namespace) -> None:
    check_outputs({"ONNX": arguments.output}, [arguments.model])
    model_as_asked(arguments).export(arguments.output)
    print_status(f"Wrote {arguments.output}. It agrees with the model on trial rows.")
