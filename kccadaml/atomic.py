"""Write files so that a failure or a kill leaves the earlier versions whole."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from kccadaml.errors import InputError

_SERIAL = count()


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, and rename it if the block succeeds."""
    temporary = path.with_name(f".kccadaml.{os.getpid()}.{next(_SERIAL)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose another place, or make room there."
        ) from None


def write_together(writers: Mapping[Path, Callable[[Path], object]]) -> None:
    """Replace every file or none: all are written in full before the first is renamed."""
    with ExitStack() as stack:
        for path, write in writers.items():
            write(stack.enter_context(atomic_write(path)))


def text_writer(text: str) -> Callable[[Path], object]:
    return lambda path: path.write_text(text, encoding="utf-8", newline="")


def write_text(path: Path, text: str) -> None:
    write_together({path: text_writer(text)})


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")
