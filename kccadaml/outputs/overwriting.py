"""Check the files that a command is to write, before it does any work.

An output may replace only an earlier output of its own kind. That is told from the content, since
a slip in a name is what would destroy a file.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from kccadaml.columns.inference import names_images
from kccadaml.core.draws import SUGGESTED
from kccadaml.core.errors import InputError
from kccadaml.io.frames import from_arrow
from kccadaml.io.parquet import MAGIC
from kccadaml.io.reader import stream_table
from kccadaml.io.table import Table
from kccadaml.runtime.archive import MANIFEST

Kind = Literal["model", "predictions", "report", "suggestions", "ONNX"]

_TABLE = ".csv", ".parquet"
_OWN_SUFFIXES = {"model": (".kcca",), "report": (".html",), "ONNX": (".onnx",)} | dict.fromkeys(
    ("predictions", "suggestions"), _TABLE
)
_OTHER_FORMATS = [
    ".xlsx",
    ".xls",
    ".ods",
    ".gz",
    ".zip",
    ".bz2",
    ".xz",
    ".zst",
    ".json",
    ".jsonl",
    ".ndjson",
    ".tsv",
    ".xml",
    ".html",
    ".pdf",
    ".feather",
    ".arrow",
    ".pq",
    ".pkl",
    ".onnx",
]
FIRST_ROWS = 100
_PREDICTED_COLUMN = re.compile(r"p_.*|low|high|explains|baseline|(reason|value|effect)_\d+|other")
_PRODUCER = b"\x12\x08kccadaml"  # the field that follows an ONNX file's version
_PAGE_POLICY = b"content=\"default-src 'none'; style-src 'unsafe-inline'\">"  # in every release


def check_outputs(outputs: Mapping[Kind, Path | None], inputs: Sequence[Path] = ()) -> None:
    """Check that they can be written, and would replace no input and no other kind of file."""
    taken = {Path(os.path.realpath(path)) for path in inputs}
    for kind, path in outputs.items():
        if path is None:
            continue
        try:
            _check_writable(path, taken)
            _check_suffix(path, kind)
            if path.exists() and path.stat().st_size and not _IS_EARLIER_OUTPUT[kind](path):
                raise InputError(
                    f"{path} is not an earlier {kind} file as kccadaml wrote it, so it is not "
                    "overwritten: it may hold labels. Name another file, or delete this one first."
                )
        except InputError:
            raise
        except (OSError, RuntimeError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"Cannot write {path}: {cause}. Choose another place.") from None


def _check_writable(path: Path, taken: set[Path]) -> None:
    if path.resolve() in taken:
        raise InputError(f"{path} is named twice, and would be overwritten. Choose another.")
    taken.add(path.resolve())
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file to write.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path} inside {folder}. Choose another place.")


def _check_suffix(path: Path, kind: Kind) -> None:
    """A name must not promise a format that the file does not have."""
    suffix, own = path.suffix.lower(), _OWN_SUFFIXES[kind]
    if suffix in _OTHER_FORMATS and suffix not in own:
        raise InputError(f"{path} would not be a {suffix} file. Name it {' or '.join(own)}.")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(500)


def _is_model(path: Path) -> bool:
    """A zip whose first member is our manifest. It may be damaged further on."""
    start = _start(path)
    return start.startswith(b"PK\x03\x04") and start[30:].startswith(MANIFEST.encode())


def _first_rows(path: Path, expected: str) -> Table | None:
    """With all its columns, which a stream of Parquet would not have."""
    try:
        if _start(path).startswith(MAGIC):
            with pq.ParquetFile(path) as file:
                return from_arrow(str(path), pa.table(next(file.iter_batches(FIRST_ROWS))))
        return next(stream_table(path, [expected], rows=FIRST_ROWS))
    except (ValueError, OSError, StopIteration):
        return None


def _is_predictions(path: Path) -> bool:
    """An id, `prediction`, and no column that someone has added."""
    if (table := _first_rows(path, "prediction")) is None:
        return False
    headers = list(table.headers.values())[1:]
    added = [header for header in headers[1:] if not _PREDICTED_COLUMN.fullmatch(header)]
    is_ours = len(headers) > 2 and headers[0] == "prediction" and headers[1] not in added
    return is_ours and all(names_images(table, header) for header in added)


_IS_EARLIER_OUTPUT: dict[Kind, Callable[[Path], bool]] = {
    "model": _is_model,
    "predictions": _is_predictions,
    "report": lambda path: _PAGE_POLICY in _start(path),
    "ONNX": lambda path: _start(path)[2:].startswith(_PRODUCER),
    # `suggest` also looks for labels in it, once it knows which columns are its own.
    "suggestions": lambda path: SUGGESTED in (_first_rows(path, SUGGESTED) or ()),
}
