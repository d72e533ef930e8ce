"""Create a DVC project: its files, git, DVC and a first commit."""

import logging
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from kccadaml.core.errors import InputError
from kccadaml.core.settings import KernelOptions
from kccadaml.io.reader import read_table
from kccadaml.io.table import ReadOptions, normalise_text
from kccadaml.pipeline.optional_inputs import ENCODER_KEYS, encoder_folders, optional_files
from kccadaml.pipeline.params import read_params
from kccadaml.pipeline.parquet import write_parquet
from kccadaml.pipeline.raw_params import PARAMS, read_yaml
from kccadaml.pipeline.template import project_params, project_pipeline
from kccadaml.runtime.atomic import atomic_write, write_text
from kccadaml.task.further_labels import label_files
from kccadaml.values.vectors import image_cells

DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"
IGNORED = "/dvc_plots/\n/data/code/\n/data/raw/\n/data/sealed/\n/data/work/\n/results/\n"
# New files go here. Git tracks them, since DVC would delete one that it does not know.
LABELS, LATER = "data/labels", "data/later"
# These overrule an enclosing repository that ignores such files as *.csv.
TRACKED = [
    "!/data/",
    "!/data/*.dvc",
    *(f"!/{name}/{inside}" for name in (LABELS, LATER, "metrics") for inside in ("", "**/[!.]*")),
]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UserTask:
    sources: list[Path]  # may be empty with an old model
    target: Path | None  # None where the one source holds the target too, or there is none yet
    options: dict[str, Any]
    output_options: dict[str, Any]
    labels: list[Path]
    test: Path | None
    later: list[Path]


def create_project(folder: Path, user_task: UserTask | None) -> Path | None:
    """Returns the git repository that it joined, or None if it got one of its own.

    The folder may hold other files. They are neither changed nor committed.
    """
    created = [".dvc", ".dvcignore", "data", "dvc.yaml", "params.yaml", ".gitignore"]
    _check_free(folder, created)
    existed = folder.exists()
    if not (folder / ".git").exists():
        created.append(".git")
    try:
        task = _copy_in(user_task, folder) if user_task else None
        write_text(folder / "params.yaml", project_params(task))
        write_text(folder / "dvc.yaml", project_pipeline(read_yaml(folder / PARAMS)["tasks"]))
        write_text(folder / ".gitignore", "".join(f"{line}\n" for line in TRACKED) + IGNORED)
        data = {task["target"], task.get("test"), *optional_files(task).values()} if task else set()
        data |= {f"data/{key}" for key in ENCODER_KEYS if (folder / "data" / key).is_dir()}
        return _start_version_control(folder, sorted(filter(None, data)))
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
    if (rules := folder / ".gitignore").is_file():
        # They go first, so that any rule of the user's own here still holds.
        text = rules.read_text(encoding="utf-8")
        write_text(rules, "".join(f"{n}\n" for n in TRACKED if n not in text.splitlines()) + text)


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
    for key, (original, onnx_file) in encoder_folders(options).items():
        shutil.copytree(original, folder / "data" / key, ignore=shutil.ignore_patterns(".*"))
        options[key] = Path("data", key, onnx_file or "").as_posix()
    write_text(folder / LABELS / ".gitkeep", "")
    for number, path in enumerate(label_files(user_task.labels), 1):
        _copy(path, folder / LABELS / f"{number}-{path.stem}", options)
    paths["labels"] = folder / LABELS
    write_text(folder / LATER / ".gitkeep", "")
    for number, path in enumerate(label_files(user_task.later), 1):
        _copy(path, folder / LATER / f"{number:02}-{path.stem}", options)
    paths["later"] = folder / LATER
    if user_task.test:
        paths["test"] = _copy(user_task.test, folder / "data/test", options)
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


def _call(folder: Path, *command: str, check: bool = True) -> str | None:
    """The command's output, or None if it failed."""
    environment = {**os.environ, "DVC_NO_ANALYTICS": "1"}
    result = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    if check and result.returncode:
        raise InputError(f"Cannot set up {folder}: {result.stderr.strip()}")
    return None if result.returncode else result.stdout.removesuffix("\n")


def _repository_around(folder: Path) -> Path | None:
    """The root of the git repository that can track the folder, if there is one."""
    if (root := _call(folder, "git", "rev-parse", "--show-toplevel", check=False)) is None:
        return None
    if _call(folder, "git", "check-ignore", "dvc.yaml", check=False):
        log.warning("The git repository %s ignores %s, which so gets one of its own.", root, folder)
        return None
    return Path(root)


def _start_version_control(folder: Path, data: list[str]) -> Path | None:
    """In the user's own repository the files are staged, and the commit is left to them."""
    call, dvc = partial(_call, folder), (sys.executable, "-m", "dvc")
    if (repository := _repository_around(folder)) is None:
        call("git", "init")
    is_subdir = repository and not repository.samefile(folder)
    call(*dvc, "init", *(["--subdir"] if is_subdir else []))
    write_text(folder / ".dvc/config", DVC_CONFIG)
    if data:
        call(*dvc, "add", *data)
    call("git", "add", "dvc.yaml", "params.yaml", ".gitignore", ".dvc/config")
    if data:
        call("git", "add", "data")
    if repository is None:
        # `dvc exp run` needs a commit, even where git has not been told who the user is.
        known = call("git", "var", "GIT_COMMITTER_IDENT", check=False)
        identity = [] if known else ["-c", "user.name=kccadaml", "-c", "user.email="]
        call("git", *identity, "commit", "-m", "Start a kccadaml project")
    return repository
