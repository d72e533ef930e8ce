from types import SimpleNamespace

import pytest

from kccadaml.cli.main import main
from tests.helpers import SOURCE, TARGET


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        try:
            main([str(argument) for argument in arguments])
            code = 0
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """A folder with the example's model, predictions and report."""
    folder = tmp_path_factory.mktemp("fitted")
    outputs = {"model": "model.kcca", "predictions": "predictions.csv", "report": "report.html"}
    flags = [f"--{flag}={folder / name}" for flag, name in outputs.items()]
    main(["fit", str(SOURCE), str(TARGET), "--label", "team", *flags])
    return folder
