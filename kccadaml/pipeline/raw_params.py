"""Read params.yaml without checking it, for stages that should not pay to import pydantic."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from kccadaml.core.errors import InputError

PARAMS = Path("params.yaml")


def read_yaml(path: Path, kind: str = "safe") -> Any:
    try:
        # PyYAML would read the 1e-07 that DVC writes as text.
        return YAML(typ=kind).load(path.read_bytes())
    except (OSError, YAMLError) as error:
        raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}") from None


def uses_encoder(task: Any) -> bool:
    """Whether a task, as `read_yaml` gives it, needs a pretrained encoder."""
    return bool(task["domains"].get("encoder") or task["domains"].get("image"))
