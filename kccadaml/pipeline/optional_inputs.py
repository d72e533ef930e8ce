"""Track the files that a task may leave out: a source, an old model, labels, encoders, a test.

DVC cannot depend on a key that one of the tasks lacks. So dvc.yaml names such a file only if every
task has it. Otherwise the `code` stage hashes it, and the task's stages depend on that hash.
"""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kccadaml.encoders.weights import split_onnx_file
from kccadaml.io.folders import visible_files

SOURCE_DEP, OLD_MODEL_DEP = "${item.source}", "${item.domains.old_model}"
FOLDER = Path("data/code/inputs")
ENCODER_KEYS = ("encoder", "image_encoder")


def optional_files(task: Mapping[str, Any]) -> dict[str, str]:
    """Those that a task from params.yaml has, by their dependency in dvc.yaml."""
    found = {SOURCE_DEP: task.get("source"), OLD_MODEL_DEP: task["domains"].get("old_model")}
    return {dependency: str(path) for dependency, path in found.items() if path}


def encoder_folders(domains: Mapping[str, Any]) -> dict[str, tuple[Path, str | None]]:
    """Those encoders that are local folders, each with any ONNX file that its name ends in."""
    named = {key: split_onnx_file(str(domains[key])) for key in ENCODER_KEYS if domains.get(key)}
    folders = {key: (Path(name).expanduser(), file) for key, (name, file) in named.items()}
    return {key: found for key, found in folders.items() if found[0].is_dir()}


def shared_dependencies(tasks: Iterable[Mapping[str, Any]]) -> list[str]:
    """Those that dvc.yaml can name."""
    files = list(map(optional_files, tasks))
    return [name for name in (SOURCE_DEP, OLD_MODEL_DEP) if all(name in found for found in files)]


def describe_inputs(task: Mapping[str, Any], tracked: Iterable[str]) -> dict[str, Any]:
    """What else decides a task's rows. `tracked` has the dependencies that dvc.yaml names."""
    described: dict[str, Any] = {}
    for dependency, path in optional_files(task).items():
        is_tracked = dependency in tracked or path == task["target"]
        described[dependency] = [path, None if is_tracked else _content_hash(Path(path))]
    if labels := task.get("labels"):
        described["labels"] = [labels, _content_hash(Path(labels))]
    for key, (folder, _) in encoder_folders(task["domains"]).items():
        described[key] = _content_hash(folder)
    if task["domains"].get("old_scores"):
        described["positive"] = str(task["model"].get("positive"))
    return described


def describe_scored(task: Mapping[str, Any]) -> dict[str, list[str]]:
    """Only `score` depends on these, so another test file or a later month refits nothing."""
    paths = {key: task.get(key) for key in ("test", "later")}
    return {key: [path, _content_hash(Path(path))] for key, path in paths.items() if path}


def _content_hash(path: Path) -> str:
    """Of a file or a folder. If it is missing, the stage that reads it says so."""
    digest = hashlib.sha256()
    for file in visible_files(path) if path.is_dir() else filter(Path.is_file, [path]):
        with file.open("rb") as content:
            digest.update(file.relative_to(path).as_posix().encode(errors="replace"))
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()
