"""Locate an encoder's files, in a local folder or on the hub, and identify their revision.

An encoder's `name` is an absolute path for a local folder, and otherwise a name on the hub. Its
`revision` is a hash of the folder's files, or the hub's commit.
"""

import hashlib
import re
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from kccadaml.core.errors import InputError
from kccadaml.encoders import hub
from kccadaml.encoders.safety import ALLOWED_FILE, ONNX_FILE, allowed_files, check_safe

REVISION = re.compile("[0-9a-f]{40}")
HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
# In order of preference. 8-bit weights are far faster, and about as accurate.
ONNX_STEMS = ("model_quantized", "model_quint8_avx2", "model_int8", "model")


def resolve_name(name_or_folder: str | Path) -> tuple[str, str | None]:
    """The folder's absolute path or a well-formed name on the hub, and any ONNX file after it."""
    given = str(name_or_folder).strip()
    name, onnx_file = split_onnx_file(given)
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return str(folder.resolve()), onnx_file
    if isinstance(name_or_folder, Path) or not HUB_NAME.fullmatch(name):
        raise hub.unknown_encoder_error(given)
    return name, onnx_file


def split_onnx_file(name: str) -> tuple[str, str | None]:
    """Split "owner/model/onnx/model.onnx" into "owner/model" and "onnx/model.onnx"."""
    path = Path(name)
    if path.suffix != ".onnx" or path.is_dir():
        return name, None
    # An export into a folder named onnx has its tokenizer there, and nothing above it.
    folder = path.parent
    is_alone = (folder / "tokenizer.json").is_file() and not any(
        (folder.parent / file).is_file() for file in ("tokenizer.json", "modules.json")
    )
    is_nested = folder.name == "onnx" and not is_alone
    folder = folder.parent if is_nested else folder
    return folder.as_posix(), path.relative_to(folder).as_posix()


def choose_onnx_file(name: str, revision: str, asked: str | None, has_torch: bool) -> str | None:
    """The ONNX weights to run, or None to run the safetensors weights with torch."""
    if is_local(name):
        paths = [*Path(name).glob("*"), *Path(name).glob("*/*")]
        files = [path.relative_to(name).as_posix() for path in sorted(paths)]
    else:
        files = sorted(hub.list_files(name, revision)[1])
    graphs = list(filter(ONNX_FILE.fullmatch, files))
    if asked and asked not in graphs:
        remedy = f"Use one of: {', '.join(graphs)}" if graphs else "It has no ONNX weights"
        raise InputError(f"The encoder {name} has no file {asked}. {remedy}.")
    if asked or (has_torch and any(file.endswith(".safetensors") for file in files)):
        return asked
    preferred = [file for stem in ONNX_STEMS for file in graphs if Path(file).stem == stem]
    return next(iter(preferred + graphs), None)


def is_local(name: str) -> bool:
    return Path(name).is_absolute()


def find_moved(name: str, revision: str, onnx_file: str | None, start: Path) -> str:
    """A folder that is gone may have moved with its project. It is sought from `start` upwards."""
    if not is_local(name) or Path(name).is_dir():
        return name
    parts, start = Path(name).parts, start.absolute()
    places = (p.joinpath(*parts[n:]) for p in (start, *start.parents) for n in range(1, len(parts)))
    found = (p for p in places if p.is_dir() and folder_revision(p, onnx_file) == revision)
    return str(next(found, name))


def folder_revision(folder: Path, onnx_file: str | None = None) -> str:
    """A hash of the folder's settings, vocabularies and weights, as long as a git commit's."""
    try:
        if not folder.is_dir():
            raise InputError(
                f"The encoder's folder {folder} is missing. Put it back, or fit the model again."
            )
        digest = hashlib.sha256()
        for name, path in _loaded_files(folder, onnx_file).items():
            stat = path.stat()
            digest.update(name.encode() + _file_hash(path, stat.st_size, stat.st_ctime_ns))
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}. Make the encoder's files readable."
        ) from None
    return digest.hexdigest()[:40]


def checked_folder(name: str, revision: str) -> Path:
    """A torch encoder's folder, downloaded if necessary and checked as safe to load."""
    folder = Path(name) if is_local(name) else hub.download(name, revision, ALLOWED_FILE.fullmatch)
    check_safe(name, folder)
    return folder


def onnx_folder(name: str, revision: str, onnx_file: str) -> Path:
    """The folder with these ONNX weights, their tokenizer, settings and card."""

    def is_needed(file: str) -> bool:
        is_text = Path(file).name == "tokenizer.json" or hub.SETTINGS_FILE.fullmatch(file)
        return bool(is_text) or file == onnx_file

    if is_local(name):
        return Path(name)
    folder = hub.download(name, revision, is_needed)
    hub.download(name, revision, _external_weights(folder, onnx_file).__contains__)
    with suppress(InputError):  # offline, an encoder is complete without its card
        hub.download(name, revision, "README.md".__eq__)
    return folder


def _external_weights(folder: Path, onnx_file: str) -> list[str]:
    """The files of any name that a graph keeps its weights in, by their paths in the folder."""
    if not (graph := folder / onnx_file).is_file():
        return []
    names = _locations(graph, (stat := graph.stat()).st_size, stat.st_ctime_ns)
    paths = (PurePosixPath(onnx_file).parent / name for name in names)
    return [str(path) for path in paths if not (path.is_absolute() or ".." in path.parts)]


@cache
def _locations(graph: Path, size: int, ctime_ns: int) -> list[str]:
    """Each is a protobuf entry with the key "location". The library onnx may not be installed."""
    found = re.findall(rb"(?s)\n\x08location\x12(?=([\0-\x7f])(.{1,127}))", graph.read_bytes())
    return sorted({name[: ord(length)].decode(errors="replace") for length, name in found})


def _loaded_files(folder: Path, onnx_file: str | None) -> dict[str, Path]:
    """The files that an encoder is loaded from, by their relative paths."""
    files = allowed_files(folder)
    if onnx_file:
        files = {name: path for name, path in files.items() if path.suffix != ".safetensors"}
        graph = sorted(folder.glob(f"{onnx_file}*"))
        graph += [folder / name for name in _external_weights(folder, onnx_file)]
        files |= {path.relative_to(folder).as_posix(): path for path in graph}
    return files


@cache
def _file_hash(path: Path, size: int, ctime_ns: int) -> bytes:
    """`size` and `ctime_ns` are only part of the cache key, so a changed file is hashed again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
