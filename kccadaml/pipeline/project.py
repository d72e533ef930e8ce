"""Create a DVC project: its files, git, DVC and a first commit."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from kccadaml.atomic import atomic_write, write_text
from kccadaml.columns.further_labels import label_files
from kccadaml.errors import InputError
from kccadaml.pipeline.optional_inputs import optional_files
from kccadaml.pipeline.params import read_params
from kccadaml.pipeline.parquet import write_parquet
from kccadaml.pipeline.raw_params import PARAMS, read_yaml
from kccadaml.pipeline.template import project_params, project_pipeline
from kccadaml.settings import KernelOptions
from kccadaml.tables.reader import read_table
from kccadaml.tables.table import ReadOptions, normalise_text
from kccadaml.tables.vectors import image_cells

DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"
IGNORED = "/dvc_plots/\n/data/code/\n/data/raw/\n/data/sealed/\n/data/work/\n/results/\n"
# Each round's file goes here. Git tracks them, since DVC would delete one that it does not know.
LABELS = "data/labels"


@dataclass(frozen=True)
class UserTask:
    sources: list[Path]  # may be empty with an old model
    target: Path | None  # None where the one source holds the target too
    options: dict[str, Any]
    output_options: dict[str, Any]
    labels: list[Path]


def create_project(folder: Path, user_task: UserTask | None) -> None:
    """The folder may hold other files. They are neither changed nor committed."""
    created = [".git", ".dvc", ".dvcignore", "data", "dvc.yaml", "params.yaml", ".gitignore"]
    _check_free(folder, created)
    existed = folder.exists()
    try:
        task = _copy_in(user_task, folder) if user_task else None
        write_text(folder / "params.yaml", project_params(task))
        write_text(folder / "dvc.yaml", project_pipeline(read_yaml(folder / PARAMS)["tasks"]))
        write_text(folder / ".gitignore", IGNORED)
        data = {task["target"], *optional_files(task).values()} if task else set()
        _start_version_control(folder, sorted(data))
    except BaseException:
        for path in [folder / name for name in created] if existed else [folder]:
            if path.is_file():
                path.unlink()
            shutil.rmtree(path, ignore_errors=True)
        raise


def upgrade_project(folder: Path) -> None:
    """Replace this package's stages in dvc.yaml, and keep all else."""
    if not (folder / "dvc.yaml").is_file():
        raise InputError(f"{folder} has no dvc.yaml. Name a project that `kccadaml init` wrote.")
    read_params(folder / PARAMS)  # checks it
    tasks, earlier = read_yaml(folder / PARAMS)["tasks"], read_yaml(folder / "dvc.yaml", "rt")
    write_text(folder / "dvc.yaml", project_pipeline(tasks, earlier))


def _copy_in(user_task: UserTask, folder: Path) -> dict[str, Any]:
    """Copy the user's files into the project, and return the task that names the copies."""
    options, several = dict(user_task.options), len(user_task.sources) > 1
    copies = []
    for number, path in enumerate(user_task.sources, 1):
        name = f"source/{number}-{path.stem}" if several else "source"
        copies.append(_copy(path, folder / "data" / name, options))
    if several:
        options["source_files"] = [path.name for path in copies]
    paths = {"source": copies[0].parent if several else copies[0]} if copies else {}
    if user_task.target:
        paths["target"] = _copy(user_task.target, folder / "data/target", options)
    else:
        paths["target"] = paths["source"]
    if old_model := options.get("old_model"):
        copy = _copy(Path(old_model), folder / "data/old_model", {})
        options["old_model"] = copy.relative_to(folder).as_posix()
    write_text(folder / LABELS / ".gitkeep", "")
    for number, path in enumerate(label_files(user_task.labels), 1):
        _copy(path, folder / LABELS / f"{number}-{path.stem}", options)
    paths["labels"] = folder / LABELS
    return {
        **{key: path.relative_to(folder).as_posix() for key, path in paths.items()},
        "domains": options,
        "model": {"method": "auto", **user_task.output_options, **KernelOptions().model_dump()},
    }


def _copy(original: Path, stem: Path, options: dict[str, Any]) -> Path:
    """A table that names image files gets them embedded, or DVC could not track them."""
    embeds = original.is_file() and options.get("image")
    copy = Path(f"{stem}{'.parquet' if embeds else original.suffix.lower()}")
    with atomic_write(copy) as temporary:
        if embeds:
            read_options = ReadOptions(
                *(options.get(field.name, field.default) for field in fields(ReadOptions))
            )
            table = read_table(original, [options["label"]], read_options)
            columns = {header: table.column(header) for header in table.headers.values()}
            for header in options["image"]:
                cells = image_cells(table, header)
                embedded = [cell.read_bytes() if isinstance(cell, Path) else cell for cell in cells]
                columns[table.headers[normalise_text(header)]] = embedded
            write_parquet(temporary, columns)
        elif original.is_file():
            shutil.copyfile(original, temporary)
        else:
            shutil.copytree(original, temporary)
    return copy


def _check_free(folder: Path, names: list[str]) -> None:
    if shutil.which("git") is None:
        raise InputError("git is not installed, and DVC needs it. Install git.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a new folder.")
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]}. Name a new or empty folder.")


def _start_version_control(folder: Path, data: list[str]) -> None:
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
