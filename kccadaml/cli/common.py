"""What several commands do with their arguments."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from kccadaml.atomic import write_text
from kccadaml.data.options import TableOptions
from kccadaml.errors import InputError


def stated_options(arguments: Namespace) -> dict[str, Any]:
    names = (field.name for field in fields(TableOptions))
    return {name: value for name in names if (value := getattr(arguments, name, None))}


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Before any work, so that a slip costs neither time nor a file."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, and would be overwritten. Choose another.")
        taken.add(path.resolve())
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder or a device. Name a file to write.")
        if path.suffix.lower() in (".xlsx", ".xls", ".parquet"):
            raise InputError(
                f"{path} would not be a {path.suffix} file. Tables are written as .csv."
            )
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"Cannot write {path} inside {folder}. Choose another place.")


def emit(text: str, output: Path | None) -> None:
    if output:
        write_text(output, text)
    else:
        # As bytes, so that no locale can refuse a user's script.
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
