"""Imports point one way, and each stage's code dependencies are what it really loads."""

from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from kccadaml.fingerprint import PACKAGE
from kccadaml.fitting import STEPS, inputs_of
from kccadaml.pipeline.code import files_run_by, imported_by, stage_scripts, steps_of
from kccadaml.pipeline.stage import FILES
from tests.helpers import ROOT, shell

LAYERS = [
    *("tables", "pretrained", "kernels", "columns", "learners", "evidence"),
    *("model", "estimators", "report", "public", "paper", "pipeline", "cli"),
]


def layer(path):
    folder = path.relative_to(PACKAGE).parts[0]
    return LAYERS.index(folder) if folder in LAYERS else -1


def test_imports_point_one_way():
    imports = {path: imported_by(path) for path in PACKAGE.rglob("*.py")}
    assert not [(a, b) for a, used in imports.items() for b in used if layer(b) > layer(a)]
    TopologicalSorter(imports).prepare()


@pytest.mark.parametrize("stage", stage_scripts())
def test_a_stage_depends_on_the_modules_that_python_loads_for_it(stage):
    files = '(m.__file__ for name, m in sys.modules.items() if name.startswith("kccadaml"))'
    steps = [STEPS[step].split(":")[0] for step in steps_of(stage_scripts()[stage])]
    code = f"import {', '.join(['sys', f'stages.{stage}', *steps])}; print(*{files}, sep=chr(10))"
    loaded = {Path(line).resolve() for line in shell(f"python -c '{code}'", ROOT).splitlines()}
    listed = {
        path
        for name, path in files_run_by(stage_scripts()[stage]).items()
        if name.startswith("kccadaml") and path.suffix == ".py"
    }
    assert listed >= loaded


def test_every_stage_names_its_own_list_and_only_scoring_names_the_sealed_labels():
    stages = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]
    deps = {
        name: stage.get("do", stage)["deps"] for name, stage in stages.items() if name != "code"
    }
    assert {*deps, "code"} == set(stage_scripts())
    assert all(f"data/code/{name}.txt" in own for name, own in deps.items())
    assert {name for name, own in deps.items() if "sealed" in str(own)} == {"score", "study"}


def test_each_step_has_one_stage_that_depends_on_all_its_inputs():
    stages, produced = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"], []
    for name, script in stage_scripts().items():
        steps = steps_of(script)
        produced += steps
        for needed in {own for step in steps for own in inputs_of(step)} & FILES.keys() - {*steps}:
            assert f"data/work/${{key}}/{FILES[needed].split('/')[0]}" in stages[name]["do"]["deps"]
    assert sorted(produced) == sorted(STEPS)
