"""Imports point one way, and dvc.yaml names all that each stage reads and runs."""

import ast
import re
import sys
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.code import files_run_by, imported_by
from kccadaml.runtime.fingerprint import (
    NUMERICAL_LIBRARIES,
    PACKAGE,
    READER_LIBRARIES,
    stage_scripts,
)
from tests.helpers import ROOT, shell

LAYERS = [
    *("parallel", "tables", "pretrained", "kernels", "columns", "learners", "evidence", "explain"),
    *("model", "legacy", "storage", "estimators", "report", "adapting", "public", "paper"),
    *("pipeline", "cli"),
]
STAGES = {
    name: stage.get("do", stage)
    for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()
}


def layer(path):
    folder = path.relative_to(PACKAGE).parts[0]
    return -1 if folder.endswith(".py") else LAYERS.index(folder)


def test_imports_point_one_way():
    imports = {path: imported_by(path) for path in PACKAGE.rglob("*.py")}
    assert not [(a, b) for a, used in imports.items() for b in used if layer(b) > layer(a)]
    TopologicalSorter(imports).prepare()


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


@pytest.mark.parametrize("stage", stage_scripts())
def test_dvc_yaml_names_every_task_file_that_a_stage_uses(stage):
    source = stage_scripts()[stage].read_text()
    if "load_learners" in source:
        source += (PACKAGE / "pipeline/learner_files.py").read_text()
    files = TaskFiles("${item}" if stage == "study" else "${key}")
    named = [*STAGES[stage].get("deps", []), *STAGES[stage].get("outs", [])]
    for attribute in re.findall(r"\bfiles\.(\w+)", source):
        path = getattr(getattr(files, attribute), "path", getattr(files, attribute))
        assert any(path.is_relative_to(name) for name in named if isinstance(name, str)), path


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
