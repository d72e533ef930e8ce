"""Imports point one way, and dvc.yaml names all that each stage reads and runs."""

import ast
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from kccadaml.members.registry import MEMBERS
from kccadaml.members.source_steps import OLD_MODEL_FIT
from kccadaml.members.steps import Step
from kccadaml.pipeline.code import files_run_by, imported_by
from kccadaml.runtime.fingerprint import (
    NUMERICAL_LIBRARIES,
    PACKAGE,
    READER_LIBRARIES,
    stage_scripts,
)
from tests.helpers import ROOT, shell

LAYERS = [
    *("core", "runtime", "io", "values", "encoders", "kernels", "learners", "columns", "task"),
    *("members", "outputs", "evidence", "explain", "export", "model", "storage", "report"),
    *("api", "datasets", "paper", "pipeline", "cli"),
]
STAGES = {
    name: stage.get("do", stage)
    for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()
}


def layer(path):
    folder = path.relative_to(PACKAGE).parts[0]
    return -1 if folder == "__init__.py" else LAYERS.index(folder)


def test_imports_point_one_way():
    imports = {path: imported_by(path) for path in PACKAGE.rglob("*.py")}
    assert not [(a, b) for a, used in imports.items() for b in used if layer(b) > layer(a)]
    TopologicalSorter(imports).prepare()


def test_the_evidence_uses_no_learner():
    used = {file for path in PACKAGE.glob("evidence/*.py") for file in imported_by(path)}
    assert {file.parent.name for file in used} == {"core", "task", "outputs", "evidence"}


@pytest.mark.parametrize("stage", stage_scripts())
def test_a_stage_depends_on_the_modules_that_python_loads_for_it(stage):
    files = '(m.__file__ for name, m in sys.modules.items() if name.startswith("kccadaml"))'
    code = f"import sys, stages.{stage}; print(*{files}, sep=chr(10))"
    loaded = {Path(line).resolve() for line in shell(f"python -c '{code}'", ROOT).splitlines()}
    assert set(files_run_by(stage_scripts()[stage]).values()) >= loaded


def test_every_stage_names_its_fingerprint_and_only_scoring_names_the_sealed_labels():
    deps = {name: stage["deps"] for name, stage in STAGES.items() if name != "code"}
    assert {*deps, "code"} == set(stage_scripts())
    assert all(f"data/code/{name}.txt" in paths for name, paths in deps.items())
    assert {name for name, paths in deps.items() if "sealed" in str(paths)} == {"score", "study"}


def test_every_library_that_reads_files_is_in_the_fingerprint():
    imported = set()
    for path in (PACKAGE).glob("[iv]*/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
    distributions = packages_distributions()
    libraries = {
        distributions[module][0].lower().replace("_", "-")
        for module in imported - sys.stdlib_module_names - {"kccadaml"}
    }
    assert libraries - set(NUMERICAL_LIBRARIES) == set(READER_LIBRARIES)


def test_no_two_steps_share_a_name():
    modules = (import_module(f"stages.{stage}") for stage in stage_scripts())
    steps = {*MEMBERS, OLD_MODEL_FIT}
    steps |= {
        value for module in modules for value in vars(module).values() if isinstance(value, Step)
    }
    assert len({step.name for step in steps}) == len(steps) > len(MEMBERS) + 8
