"""Locate an encoder's files, in a local folder or on the hub, and identify their revision.

An encoder's `name` is an absolute path for a local folder, and otherwise a name on the hub. Its
`revision` is a hash of the folder's files, or the hub's commit.
"""

import hashlib
import re
from functools import cache
from pathlib import Path

from kccadaml.errors import InputError
from kccadaml.pretrained import hub
from kccadaml.pretrained.safety import allowed_files, check_safe

REVISION = re.compile("[0-9a-f]{40}")
HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


def resolve_name(name_or_folder: str | Path) -> str:
    """The absolute path if the folder exists, and otherwise a well-formed name on the hub."""
    name = str(name_or_folder).strip()
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return str(folder.resolve())
    if isinstance(name_or_folder, Path) or not HUB_NAME.fullmatch(name):
        raise hub.unknown_encoder_error(name)
    return name


def is_local(name: str) -> bool:
    return Path(name).is_absolute()


def folder_revision(folder: Path) -> str:
    """A hash of the folder's settings, vocabularies and weights, as long as a git commit's."""
    try:
        if not folder.is_dir():
            raise InputError(
                f"The encoder's folder {folder} is missing. Put it back, or fit the model again."
            )
        digest = hashlib.sha256()
        for name, path in allowed_files(folder).items():
            stat = path.stat()
            digest.update(name.encode() + _file_hash(path, stat.st_size, stat.st_ctime_ns))
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}. Make the encoder's files readable."
        ) from None
    return digest.hexdigest()[:40]


def checked_folder(name: str, revision: str) -> Path:
    """The folder of the encoder's files, downloaded if necessary and checked as safe to load."""
    folder = Path(name) if is_local(name) else hub.download(name, revision)
    check_safe(name, folder)
    return folder


@cache
def _file_hash(path: Path, size: int, ctime_ns: int) -> bytes:
    """`size` and `ctime_ns` are only part of the cache key, so a changed file is hashed again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
