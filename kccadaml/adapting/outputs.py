"""Check the files that a command is to write, before it does any work."""

import os
from collections.abc import Sequence
from pathlib import Path

from kccadaml.draws import SUGGESTED
from kccadaml.errors import InputError
from kccadaml.tables.reader import stream_table


def check_outputs(
    outputs: Sequence[Path | None], inputs: Sequence[Path], may_replace_suggestions: bool = False
) -> None:
    """Check that they can be written, and would overwrite no input, before any work is done."""
    taken = {Path(os.path.realpath(path)) for path in inputs}
    for path in filter(None, outputs):
        try:
            _check_output(path, taken)
            if not may_replace_suggestions and _is_from_suggest(path):
                raise InputError(f"{path} is from suggest, and may hold labels. Name another file.")
        except InputError:
            raise
        except (OSError, RuntimeError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"Cannot write {path}: {cause}. Choose another place.") from None


def _check_output(path: Path, taken: set[Path]) -> None:
    if path.resolve() in taken:
        raise InputError(f"{path} is named twice, and would be overwritten. Choose another.")
    taken.add(path.resolve())
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file to write.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".gz", ".zip"):
        raise InputError(
            f"{path} would not be a {path.suffix} file. Tables are written as .csv or .parquet."
        )
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path} inside {folder}. Choose another place.")


def _is_from_suggest(path: Path) -> bool:
    if not (path.is_file() and path.suffix.lower() in (".csv", ".parquet")):
        return False
    try:
        return SUGGESTED in next(stream_table(path, [SUGGESTED], rows=1))
    except InputError:
        return False
