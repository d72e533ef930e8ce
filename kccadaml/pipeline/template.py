"""A new project's dvc.yaml and params.yaml, derived from the repository's own."""

import io
from typing import Any

from ruamel.yaml import YAML

from kccadaml.fingerprint import PIPELINE


def project_pipeline() -> str:
    """It runs the installed package, which DVC cannot watch, so that is hashed on every run."""
    text = (PIPELINE / "dvc.yaml").read_text(encoding="utf-8")
    text = text.replace("deps: [kccadaml, stages]", "always_changed: true  # to notice an upgrade")
    return text.replace("python -m stages.", "kccadaml stage ")


def project_params(tasks: dict[str, Any] | None) -> str:
    """With the user's `tasks` in place of the paper's, if any are given."""
    text = (PIPELINE / "params.yaml").read_text(encoding="utf-8")
    if tasks is None:
        return text
    head = text[: text.index("\n# The public data sets")]
    return f"{head}\n{_dump({'datasets': {}, 'tasks': tasks})}"


def _dump(value: Any) -> str:
    text, yaml = io.StringIO(), YAML()
    yaml.indent(sequence=4, offset=2)
    yaml.dump(value, text)
    return text.getvalue()
