"""The model file. docs/reference/model-file.md has its format, which later releases must open."""

import os
import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import Any

from kccadaml.core.errors import InputError
from kccadaml.encoders.encoder import Pretrained
from kccadaml.model.model import Model
from kccadaml.runtime.archive import Fields, Packer, Unpacker, read_manifest, write_archive
from kccadaml.storage.checks import check_stored
from kccadaml.storage.migrations import read_version_1, read_version_2, read_version_3
from kccadaml.storage.parts import build_part, describe_part

FORMAT, VERSION = "kccadaml model", 4
MAX_BYTES = 8_000_000_000  # once unpacked
# What parsing a damaged file, or predicting with it, can raise.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ArithmeticError),
    *(LookupError, ValueError, TypeError, AttributeError, MemoryError),
)


def write_model(model: Model, path: Path) -> None:
    packer = Packer(describe_part)
    try:
        manifest = {"format": FORMAT, "version": VERSION, "model": packer.pack(model)}
    except KeyError:
        raise InputError(
            "A model with teachers of your own has no model file, which holds no code. "
            "Store it with joblib.dump, or fit it without them."
        ) from None
    # A text model's arrays compress too little to be worth the time.
    dense = not any(hasattr(column, "terms") for column in model.schema.columns)
    write_archive(path, manifest, packer.arrays, compress=dense)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open a model file from `kccadaml fit`, the pipeline or `save`. Nothing in it is run."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115  # a failure here is not damage
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    try:
        if file.peek(1).startswith(b"\x80"):
            file.close()
            raise InputError(
                f"{path} is a pickle, which is never opened, since that could run code. Write its "
                "scores to columns of your table, and give those to fit with --old-scores."
            )
        with file, zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(
                    f"{path} unpacks past the limit of 8 GB. Fit with fewer landmarks."
                )
            manifest = read_manifest(archive)
            if manifest["format"] == FORMAT and manifest["version"] > VERSION:
                raise InputError(
                    f"{path} is a model file of version {manifest['version']}, newer than this "
                    f"kccadaml reads ({VERSION}). Upgrade kccadaml."
                )
            readers = {1: read_version_1, 2: read_version_2, 3: read_version_3, 4: _read_version_4}
            read = {FORMAT: readers}[manifest["format"]][manifest["version"]]
            model = read(manifest, Unpacker(archive, partial(_build_near, Path(path).parent)))
        check_stored(model, Model)
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(
            f"{path} is damaged, or is not a kccadaml model file. Restore it, or fit again."
        ) from None
    vars(model)["path"] = os.fspath(path)
    return model


def _build_near(folder: Path, name: str, stored: Fields) -> Any:
    part = build_part(name, stored)
    return part.found_from(folder) if isinstance(part, Pretrained) else part


def _read_version_4(manifest: dict[str, Any], unpacker: Unpacker) -> Model:
    model: Model = unpacker.unpack(manifest["model"])
    return model
