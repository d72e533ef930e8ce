"""Dataclasses of arrays as a zip of one JSON manifest and npy files.

There is no pickle, and the same value gives the same bytes. The stages' results and the model
file are both stored this way. A dataclass, or a class with `to_dict` and `from_dict`, is stored
as a name and its fields.
"""

import io
import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.runtime.atomic import atomic_write

MANIFEST = "manifest.json"
MAPPED_BYTES = 1 << 20  # arrays this large, saved into a folder, are mapped and not read


Fields: TypeAlias = dict[str, Any]


def field_values(instance: Any) -> Fields:
    if hasattr(instance, "from_dict"):
        return dict(instance.to_dict())
    return {f.name: getattr(instance, f.name) for f in fields(instance) if f.init}


def _describe_by_import_path(instance: Any) -> tuple[str, Fields]:
    return f"{type(instance).__module__}:{type(instance).__name__}", field_values(instance)


def _build_by_import_path(name: str, values: Fields) -> Any:
    module, _, attribute = name.partition(":")
    kind = getattr(import_module(module), attribute) if module.startswith("kccadaml.") else None
    if from_dict := getattr(kind, "from_dict", None):
        return from_dict(values)
    if not (isinstance(kind, type) and is_dataclass(kind)):
        raise ValueError(f"{name} is no part of kccadaml")
    return kind(**values)


@dataclass
class Packer:
    """Turns a value into JSON, and gathers its arrays. Equal ones are stored once."""

    describe: Callable[[Any], tuple[str, Fields]] = _describe_by_import_path
    arrays: dict[str, Array] = field(default_factory=dict)
    _alike: dict[Any, list[str]] = field(default_factory=dict)

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {"npy": self._name_of(value)}
        if hasattr(value, "indptr"):
            parts = [value.data, value.indices, value.indptr]
            return {"csr": self.pack(parts), "shape": value.shape}
        if is_dataclass(value) or hasattr(value, "from_dict"):
            name, values = self.describe(value)
            return {"part": name, "fields": {key: self.pack(item) for key, item in values.items()}}
        if isinstance(value, dict):
            return {"map": {key: self.pack(item) for key, item in value.items()}}
        if isinstance(value, list | tuple):
            items = [self.pack(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        return value.item() if isinstance(value, np.generic) else value

    def _name_of(self, array: Array) -> str:
        """Parts that shared an array hold copies of it, once a worker or a stage has sent them."""
        outline = array.dtype, array.shape, array.flags.f_contiguous, array.flat[:100].tobytes()
        for name in self._alike.setdefault(outline, []):
            if self.arrays[name] is array or np.array_equal(self.arrays[name], array):
                return name
        self._alike[outline].append(name := str(len(self.arrays)))
        self.arrays[name] = array
        return name


@dataclass
class Unpacker:
    archive: zipfile.ZipFile
    build: Callable[[str, Fields], Any] = _build_by_import_path
    folder: Path | None = None
    _arrays: dict[str, Array] = field(default_factory=dict)

    def unpack(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.unpack(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "npy" in node:
            return self.array(node["npy"])
        if "tuple" in node:
            return tuple(self.unpack(node["tuple"]))
        if "map" in node:
            return {key: self.unpack(item) for key, item in node["map"].items()}
        if "csr" in node:
            from scipy import sparse  # slow to import, and several stages never need it

            matrix = sparse.csr_matrix(tuple(self.unpack(node["csr"])), tuple(node["shape"]))
            matrix.check_format()
            return matrix
        return self.build(node["part"], self.unpack({"map": node["fields"]}))

    def array(self, name: str) -> Array:
        if name not in self._arrays:
            if self.folder and (path := self.folder / f"{name}.npy").exists():
                self._arrays[name] = np.asarray(np.load(path, mmap_mode="r"))
            else:
                # Reading the member whole checks its CRC before any of it is parsed.
                data = io.BytesIO(self.archive.read(f"{name}.npy"))
                self._arrays[name] = np.load(data, allow_pickle=False)
        return self._arrays[name]


def write_archive(
    path: Path, manifest: Any, arrays: Mapping[str, Array], compress: bool = False
) -> None:
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
        # Members opened by name carry no time of writing.
        with archive.open(MANIFEST, "w") as member:
            member.write(json.dumps(manifest).encode())
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_manifest(archive: zipfile.ZipFile) -> Any:
    return json.loads(archive.read(MANIFEST))


def save(path: Path, value: Any) -> None:
    """A path with no suffix is a folder, in which large arrays get files of their own."""
    packer = Packer()
    manifest, arrays = packer.pack(value), packer.arrays
    if not path.suffix:
        for stale in path.glob("*.npy"):
            stale.unlink()
        for name in [name for name, array in arrays.items() if array.nbytes > MAPPED_BYTES]:
            with atomic_write(path / f"{name}.npy") as temporary, temporary.open("wb") as file:
                np.save(file, arrays.pop(name))
    with atomic_write(path if path.suffix else path / "value.npz") as temporary:
        write_archive(temporary, manifest, arrays)


def load(path: Path) -> Any:
    with zipfile.ZipFile(path if path.suffix else path / "value.npz") as archive:
        unpacker = Unpacker(archive, folder=None if path.suffix else path)
        return unpacker.unpack(read_manifest(archive))
