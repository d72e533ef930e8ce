"""A copy of the repository's pipeline with two small tasks."""

import re
import runpy
import shutil

from ruamel.yaml import YAML

from tests.helpers import ROOT, SOURCE, TARGET, blobs, write_csv

FITTING = ("gram", "source", "kcca", "grid", "baselines", "teachers", "student", "export")


def make_project(folder):
    """`blobs` hides labels for scoring, and `tickets` has none to hide."""
    for name in ("kccadaml", "stages"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in (ROOT / "dvc.yaml", ROOT / "params.yaml", ROOT / ".gitignore", SOURCE, TARGET):
        shutil.copy(path, folder)
    task = blobs(3, shift=4, width=12)
    header = [*(f"x{number:02}" for number in range(12)), "y"]
    rows = [[*x, y] for x, y in zip(task.X.tolist(), task.truth, strict=True)]
    write_csv(folder / "old.csv", [header, *rows[:90]])
    write_csv(folder / "new.csv", [header, *rows[90:]])
    tasks = {
        "blobs": {
            "source": "old.csv",
            "target": "new.csv",
            "domains": {"label": "y", "labelled": 15},
        },
        "tickets": {"source": SOURCE.name, "target": TARGET.name, "domains": {"label": "team"}},
    }
    tasks = {name: {**task, "model": {"kernel": "rbf"}} for name, task in tasks.items()}
    set_params(folder, repeats=2, datasets={"mnist": {}}, tasks=tasks)
    return folder


def set_params(folder, **changes):
    """Keys may be paths, with __ between their parts."""
    params = YAML().load(folder / "params.yaml")
    for path, value in changes.items():
        *parents, key = path.split("__")
        section = params
        for parent in parents:
            section = section[parent]
        section[key] = value
    YAML().dump(params, folder / "params.yaml")


def stages_run(output):
    """All but `code`, which always runs."""
    return set(re.findall(r"Running stage '(.+)'", output)) - {"code"}


def run_stage(name, *arguments):
    """In this process and its working directory, with no DVC."""
    runpy.run_path(str(ROOT / f"stages/{name}.py"))[name](*arguments)


def run_stages(task, *names):
    for name in names:
        run_stage(name, task)
