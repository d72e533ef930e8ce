from types import SimpleNamespace

import pytest

from kccadaml.cli.main import main
from kccadaml.learners import teacher_models
from kccadaml.members import pooled
from tests.helpers import SOURCE, TARGET

LONGEST = ("test_dvc.py", "test_init.py", "test_docs.py")


def pytest_collection_modifyitems(items):
    """The files that run real DVC start first, so that no core is left alone with one."""
    items.sort(key=lambda item: item.path.name not in LONGEST)


@pytest.fixture
def few_trees(monkeypatch):
    """For tests of many fits, whose subject is not accuracy."""
    monkeypatch.setattr(pooled, "FOLD_ROUNDS", 12)
    for module in (pooled, teacher_models):
        for name in ("CLASS_SCHEDULE", "NUMBER_SCHEDULE"):
            schedule = getattr(module, name)
            monkeypatch.setattr(module, name, schedule._replace(rounds=schedule.rounds // 6))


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
