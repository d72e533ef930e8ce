"""A new project's dvc.yaml and params.yaml, derived from the repository's own."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from kccadaml.fingerprint import PACKAGE

# A wheel carries the pipeline inside the package; a checkout has it beside the package.
PIPELINE = PACKAGE / "pipeline" if (PACKAGE / "pipeline/stages").is_dir() else PACKAGE.parent
PACKAGE_STAGE, PACKAGE_FILE = "package", Path("data/work/package.txt")
HEADER = """\
# The stages are those of the installed kccadaml. `package` hashes it on every run, so that
# an upgrade reruns them all.
"""


def project_pipeline() -> str:
    pipeline = YAML(typ="safe", pure=True).load((PIPELINE / "dvc.yaml").read_bytes())
    for definition in pipeline["stages"].values():
        stage = definition.get("do", definition)
        stage["cmd"] = stage["cmd"].replace("python -m stages.", "kccadaml stage ")
        data = [path for path in stage["deps"] if not re.match("(kccadaml|stages)/", path)]
        stage["deps"] = [PACKAGE_FILE.as_posix(), *data]
    package = {
        "cmd": f"kccadaml stage {PACKAGE_STAGE}",
        "always_changed": True,
        "outs": [PACKAGE_FILE.as_posix()],
    }
    return HEADER + _dump({**pipeline, "stages": {PACKAGE_STAGE: package, **pipeline["stages"]}})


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
