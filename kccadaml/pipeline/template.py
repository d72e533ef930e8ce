"""A project's dvc.yaml and params.yaml, derived from the repository's own."""

import io
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML

from kccadaml.pipeline.optional_inputs import shared_dependencies
from kccadaml.pipeline.raw_params import read_yaml
from kccadaml.runtime.fingerprint import PIPELINE


def project_pipeline(tasks: Mapping[str, Any], earlier: Any = None) -> str:
    """The dvc.yaml of a project with these tasks, which runs the installed package.

    What the user added to an `earlier` one is kept.
    """
    pipeline = read_yaml(PIPELINE / "dvc.yaml", "rt")
    stages = pipeline["stages"]
    for name, stage in stages.items():
        body = stage.get("do", stage)
        body["cmd"] = " ".join(["kccadaml", "stage", name, *body["cmd"].split()[3:]])
    for name in ("encode", "domains"):
        stages[name]["do"]["deps"].extend(shared_dependencies(tasks.values()))
    if earlier:
        stages.update({k: v for k, v in earlier.get("stages", {}).items() if k not in stages})
        pipeline.update({k: v for k, v in earlier.items() if k not in ("stages", "plots")})
        ours = list(map(_plot_name, pipeline["plots"]))
        pipeline["plots"].extend(p for p in earlier.get("plots", ()) if _plot_name(p) not in ours)
    return _dump(pipeline)


def _plot_name(plot: Any) -> str:
    """An entry of `plots` is a path, or a path with its settings."""
    return plot if isinstance(plot, str) else str(next(iter(plot)))


def project_params(task: dict[str, Any] | None) -> str:
    """With the user's own `task` in place of the public ones, if it is given."""
    params = read_yaml(PIPELINE / "params.yaml", "rt")
    if task:
        params.update(datasets={}, tasks={"own": task})
    return _dump(params)


def _dump(value: Any) -> str:
    text, yaml = io.StringIO(), YAML()
    yaml.indent(sequence=4, offset=2)
    yaml.width = 200
    yaml.dump(value, text)
    return text.getvalue()
