"""List the files in a user's folder, as a file manager shows them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kccadaml.core.errors import InputError

# What operating systems and file servers leave behind, beside names that start with a dot.
CLUTTER = frozenset(("__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"))


def visible_files(folder: Path) -> list[Path]:
    """At any depth, and through links. In natural order, so that part-10 follows part-9."""

    def order(path: Path) -> list[Any]:
        return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"(\d+)", path.as_posix()))]

    try:
        return sorted(_walk(folder, ()), key=order)
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}. Make it readable, or move it away."
        ) from None


def _walk(folder: Path, parents: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if any(parent.is_relative_to(real) for parent in parents):  # a link that leads back up
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(".") or entry.name.lower() in CLUTTER:
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, (*parents, real))
        elif entry.is_file():
            yield folder / entry.name
