"""The model file. docs/model-file.md states the format, which later releases must still open."""

import os
import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from kccadaml.archive import read_array, read_manifest, write_archive
from kccadaml.data.features.schema import CATEGORY, NUMBER, TEXT, Schema
from kccadaml.errors import InputError
from kccadaml.model.model import Model
from kccadaml.arrays import score_count
from kccadaml.numerics.base.settings import KERNELS
from kccadaml.numerics.kernel.kernels import Kernel
from kccadaml.numerics.predictor import Predictor

FORMAT, VERSION = "kccadaml model", 1
KERNEL_ARRAYS = ("scale", "centre", "components")
SPARSE_PARTS = ("data", "indices", "indptr")
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    RuntimeError,
)


def save_model(model: Model, path: Path) -> None:
    kernel, rows = model.predictor.kernel, model.predictor.basis
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "schema": model.schema.to_json(),
        "kernel": {
            "name": kernel.name,
            "view_scale": kernel.view_scale,
            "constant": kernel.constant,
        },
        "sparse": sparse.issparse(rows),
        "best_params": model.best_params,
        "evidence": model.evidence,
    }
    arrays = {name: getattr(kernel, name) for name in KERNEL_ARRAYS}
    arrays["weights"] = model.predictor.weights
    if sparse.issparse(rows):
        arrays |= {f"rows_{part}": getattr(rows, part) for part in SPARSE_PARTS}
    else:
        arrays["rows"] = rows
    # Dense rows are mostly repeated bytes; sparse ones would hardly shrink for the time spent.
    write_archive(path, manifest, arrays, compress=not sparse.issparse(rows))


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open a model file from `kccadaml fit` or the pipeline. Nothing in the file is run."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115  # a failure here is not damage
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            manifest = read_manifest(archive)
            if manifest["format"] == FORMAT and manifest["version"] > VERSION:
                raise InputError(
                    f"{path} is a model file of version {manifest['version']}, newer than this "
                    f"kccadaml reads ({VERSION}). Upgrade kccadaml."
                )
            return _read_version_1(manifest, archive)
    except InputError:
        raise
    except (OSError, *DAMAGE):
        raise InputError(
            f"{path} is damaged, or is not a kccadaml model file. Restore it, or fit again."
        ) from None


def _read_version_1(manifest: dict[str, Any], archive: zipfile.ZipFile) -> Model:
    read, schema = partial(read_array, archive), Schema.from_json(manifest["schema"])
    kernel = Kernel(**manifest["kernel"] | {name: read(name) for name in KERNEL_ARRAYS})
    weights, width = read("weights"), sum(column.width for column in schema.columns)
    shape = (weights.shape[1], width)
    if manifest["sparse"]:
        rows = sparse.csr_matrix(tuple(read(f"rows_{part}") for part in SPARSE_PARTS), shape)
        rows.check_format()
    else:
        rows = read("rows")
    numbers = (weights, kernel.scale, kernel.centre, kernel.components, kernel.view_scale)
    consistent = (
        (manifest["format"], manifest["version"]) == (FORMAT, 1)
        and kernel.name in KERNELS
        and all(column.kind in (NUMBER, CATEGORY, TEXT) for column in schema.columns)
        and all(len(c.idf) == len(c.levels) for c in schema.columns if c.kind == TEXT)
        and rows.shape == shape
        and weights.shape == (score_count(len(schema.classes)), shape[0])
        and kernel.scale.shape == kernel.centre.shape == kernel.components.shape[:-1] == (width,)
        and all(np.isfinite(part).all() for part in (*numbers, kernel.constant, rows.sum()))
    )
    if not consistent:
        raise ValueError("its parts do not fit together")
    predictor = Predictor(kernel, rows, weights)
    return Model(schema, predictor, manifest["best_params"], manifest["evidence"])
