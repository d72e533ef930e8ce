"""A zip of one JSON manifest and some npy arrays: no pickle, and the same bytes every time."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kccadaml.atomic import replacing

MANIFEST = "manifest.json"


def write_archive(
    path: Path, manifest: Any, arrays: Mapping[str, NDArray[Any]], compress: bool = False
) -> None:
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with (
        replacing(path) as temporary,
        zipfile.ZipFile(temporary, "w", method, compresslevel=1) as archive,
    ):
        # Members opened by name carry no time of writing.
        with archive.open(MANIFEST, "w") as member:
            member.write(json.dumps(manifest, allow_nan=False).encode())
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_manifest(archive: zipfile.ZipFile) -> Any:
    return json.loads(archive.read(MANIFEST))


def read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    # Reading the member whole checks its CRC before any of it is believed.
    return np.asarray(np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False))
