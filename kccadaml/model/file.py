"""The model file. docs/model-file.md states the format, which later releases must still open."""

import os
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from scipy import sparse

from kccadaml.archive import Packer, Unpacker, read_manifest, write_archive
from kccadaml.columns.checks import Usual
from kccadaml.columns.inference import KINDS
from kccadaml.columns.matrix import MatrixColumns
from kccadaml.columns.schema import Schema
from kccadaml.columns.vectors import Embedding
from kccadaml.columns.wild import Fences
from kccadaml.errors import InputError
from kccadaml.evidence.answers import Decision
from kccadaml.evidence.combining import Mixture
from kccadaml.evidence.intervals import Interval, RowScale
from kccadaml.kernels.kernel import Kernel
from kccadaml.kernels.predictor import Basis, KernelPredictor
from kccadaml.learners.design import Design
from kccadaml.learners.lessons import Logs, Teacher
from kccadaml.learners.linear import Linear
from kccadaml.learners.pooled import Pooled
from kccadaml.learners.segments import Excess, Sum
from kccadaml.learners.student import Student, View
from kccadaml.learners.teachers import Panel
from kccadaml.learners.trees import Trees
from kccadaml.model.model import Model
from kccadaml.model.version_1 import read_version_1
from kccadaml.model.version_2 import read_version_2
from kccadaml.pretrained.encoder import Pretrained
from kccadaml.problem import Predictor, Rules
from kccadaml.responses import Classes, Number
from kccadaml.settings import KERNELS
from kccadaml.tables.table import Reading

FORMAT, VERSION = "kccadaml model", 3
MOST_BYTES = 8_000_000_000  # once unpacked
# All that a file can hold, by the names that it has there. Names and fields are the format.
PARTS: dict[str, type] = {
    "model": Model,
    "schema": Schema,
    "reading": Reading,
    **{f"{kind.kind} column": kind for kind in KINDS},
    "matrix columns": MatrixColumns,
    "fences": Fences,
    "embedding": Embedding,
    "pretrained": Pretrained,
    "usual": Usual,
    "classes": Classes,
    "number": Number,
    "decision": Decision,
    "interval": Interval,
    "row scale": RowScale,
    "mixture": Mixture,
    "kernel predictor": KernelPredictor,
    "basis": Basis,
    "kernel": Kernel,
    "student": Student,
    "view": View,
    "panel": Panel,
    "teacher": Teacher,
    "logs": Logs,
    "design": Design,
    "linear": Linear,
    "trees": Trees,
    "pooled": Pooled,
    "sum": Sum,
    "excess": Excess,
    "rules": Rules,
}
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ArithmeticError),
    *(LookupError, ValueError, TypeError, AttributeError, MemoryError),
)


def write_model(model: Model, path: Path) -> None:
    packer = Packer({kind: name for name, kind in PARTS.items()})
    try:
        manifest = {"format": FORMAT, "version": VERSION, "model": packer.pack(model)}
    except KeyError:
        raise InputError(
            "A model with teachers of your own has no model file, which holds no code. "
            "Store it with joblib.dump, or fit it without them."
        ) from None
    # Terms would hardly shrink for the time spent.
    dense = not any(hasattr(column, "terms") for column in model.schema.columns)
    write_archive(path, manifest, packer.arrays, compress=dense)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open a model file from `kccadaml fit`, the pipeline or `save`. Nothing in it is run."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115  # a failure here is not damage
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise InputError(
                    f"{path} unpacks past the limit of 8 GB. Fit with fewer landmarks."
                )
            manifest = read_manifest(archive)
            if manifest["format"] == FORMAT and manifest["version"] > VERSION:
                raise InputError(
                    f"{path} is a model file of version {manifest['version']}, newer than this "
                    f"kccadaml reads ({VERSION}). Upgrade kccadaml."
                )
            readers = {FORMAT: {1: read_version_1, 2: read_version_2, 3: _read_version_3}}
            read = readers[manifest["format"]][manifest["version"]]
            model = read(manifest, Unpacker(archive, PARTS))
        _check(model)
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(
            f"{path} is damaged, or is not a kccadaml model file. Restore it, or fit again."
        ) from None
    return model


def _read_version_3(manifest: dict[str, Any], unpacker: Unpacker) -> Model:
    model: Model = unpacker.unpack(manifest["model"])
    return model


def _check(model: Model) -> None:
    """Every field has its type, and the parts fit together well enough to predict a row."""
    if not _conforms(model, Model):
        raise TypeError("a field has the wrong type")
    schema = model.schema
    with np.errstate(all="ignore"):
        probe = model.of_block(sparse.csr_matrix((1, len(schema.roles))))
        model.answering.doubt(probe)
    if not (
        probe.shape == (len(schema.classes) if schema.classes else 2, 1)
        and np.isfinite(probe).all()
        and isinstance(model.answering, Decision if schema.classes else Interval)
        and len(model.usual) == len(schema.columns)
        and _conforms(model.evidence["rows"], int)
    ):
        raise ValueError("its parts do not fit together")


def _conforms(value: Any, hint: Any) -> bool:
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if isinstance(hint, UnionType) or getattr(origin, "_name", "") == "Union":
        return any(_conforms(value, own) for own in inner)
    if isinstance(value, np.ndarray) or sparse.issparse(value):
        stored = value if isinstance(value, np.ndarray) else value.data
        return origin in (np.ndarray, Any) and not np.isnan(stored).any()
    if is_dataclass(value):
        hints = get_type_hints(type(value))
        return (
            (hasattr(value, "predict") if hint is Predictor else isinstance(value, origin))
            and (not isinstance(value, Kernel) or value.name in KERNELS)
            and all(_conforms(getattr(value, own.name), hints[own.name]) for own in fields(value))
        )
    if isinstance(value, list | dict) and origin is type(value):
        items = value.values() if isinstance(value, dict) else value
        return inner[-1] is Any or all(_conforms(item, inner[-1]) for item in items)
    if hint is Any:
        return value is None
    return type(value) is origin or (origin is float and type(value) is int)
