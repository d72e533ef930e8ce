"""Keep dataclasses of arrays between stages. These files are a cache, and promise no format."""

import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np

from kccadaml.archive import read_array, read_manifest, write_archive

Stored = TypeVar("Stored")


def save(path: Path, value: Any) -> None:
    arrays: dict[str, Any] = {}
    write_archive(path, _flatten(value, arrays), arrays)


def load(path: Path, kind: type[Stored]) -> Stored:
    with zipfile.ZipFile(path) as archive:
        return cast(Stored, _rebuild(read_manifest(archive), kind, archive))


def _flatten(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = value
        return {"npy": name}
    if hasattr(value, "indptr"):
        parts = [value.data, value.indices, value.indptr]
        return {"csr": _flatten(parts, arrays), "shape": value.shape}
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {"map": {key: _flatten(item, arrays) for key, item in value.items()}}
    return [_flatten(item, arrays) for item in value] if isinstance(value, list | tuple) else value


def _rebuild(node: Any, kind: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(node, list):
        inner = (get_args(kind) or [Any])[0]
        return (get_origin(kind) or list)(_rebuild(item, inner, archive) for item in node)
    if not isinstance(node, dict):
        return node
    if "npy" in node:
        return read_array(archive, node["npy"])
    if "csr" in node:
        from scipy import sparse  # slow to import, and several stages never need it

        return sparse.csr_matrix(tuple(_rebuild(node["csr"], Any, archive)), tuple(node["shape"]))
    items = node["map"].items()
    if get_origin(kind) is dict:
        return {key: _rebuild(item, get_args(kind)[1], archive) for key, item in items}
    hints = get_type_hints(kind)
    return kind(**{key: _rebuild(item, hints[key], archive) for key, item in items})
