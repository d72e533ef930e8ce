"""Create a DVC project: its files, git, DVC and a first commit."""

import os
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kccadaml.atomic import replacing, write_text
from kccadaml.errors import InputError
from kccadaml.numerics.base.settings import Settings
from kccadaml.pipeline.template import project_params, project_pipeline

DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"
IGNORED = "/dvc_plots/\n/data/code/\n/data/raw/\n/data/sealed/\n/data/work/\n/results/\n"


@dataclass(frozen=True)
class OwnTask:
    source: Path
    target: Path
    options: dict[str, Any]


def create_project(folder: Path, own: OwnTask | None) -> None:
    """The folder may hold other files. They are neither changed nor committed."""
    originals = {"source": own.source, "target": own.target} if own else {}
    copies = {role: f"data/{role}{path.suffix.lower()}" for role, path in originals.items()}
    tasks = (
        {"own": {**copies, "domains": own.options, "model": asdict(Settings())}} if own else None
    )
    files = {
        "dvc.yaml": project_pipeline(),
        "params.yaml": project_params(tasks),
        ".gitignore": IGNORED,
    }
    made = [".git", ".dvc", ".dvcignore", "data", *files]
    _check_free(folder, made)
    existed = folder.exists()
    try:
        for name, text in files.items():
            write_text(folder / name, text)
        for role, original in originals.items():
            with replacing(folder / copies[role]) as temporary:
                shutil.copyfile(original, temporary)
        _version(folder, list(copies.values()))
    except BaseException:
        for path in [folder / name for name in made] if existed else [folder]:
            if path.is_file():
                path.unlink()
            shutil.rmtree(path, ignore_errors=True)
        raise


def _check_free(folder: Path, names: list[str]) -> None:
    if shutil.which("git") is None:
        raise InputError("git is not installed, and DVC needs it. Install git.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a new folder.")
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]}. Name a new or empty folder.")


def _version(folder: Path, data: list[str]) -> None:
    def call(*command: str, check: bool = True) -> bool:
        result = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "DVC_NO_ANALYTICS": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
        if check and result.returncode:
            raise InputError(f"Cannot set up {folder}: {result.stderr.strip()}")
        return not result.returncode

    call("git", "init")
    call(sys.executable, "-m", "dvc", "init")
    write_text(folder / ".dvc/config", DVC_CONFIG)
    if data:
        call(sys.executable, "-m", "dvc", "add", *data)
    call(
        "git",
        "add",
        "dvc.yaml",
        "params.yaml",
        ".gitignore",
        ".dvc/config",
        *(["data"] if data else []),
    )
    # `dvc exp run` needs a commit, even where git has not been told who the user is.
    known = call("git", "var", "GIT_COMMITTER_IDENT", check=False)
    identity = [] if known else ["-c", "user.name=kccadaml", "-c", "user.email="]
    call("git", *identity, "commit", "-m", "Start a kccadaml project")
