"""Write files so that a failure or a kill leaves the earlier versions whole."""

import json
import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from kccadaml.core.errors import InputError

_DRAFTS: set[Path] = set()


@contextmanager
def draft_beside(path: Path) -> Iterator[Path]:
    """A hidden name for a file or a folder. What is left under it at the end is removed."""
    draft = path.with_name(f".kccadaml.{os.urandom(8).hex()}.tmp")
    _DRAFTS.add(draft)
    try:
        yield draft
    finally:
        _remove(draft)
        _DRAFTS.discard(draft)


def _remove(draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(OSError):
        draft.unlink()


@contextmanager
def drafts_removed_on_kill() -> Iterator[None]:
    """SIGTERM and a closed terminal still end the process at once, but leave no draft behind."""

    def remove_and_die(number: int, frame: object) -> None:
        for draft in list(_DRAFTS):
            _remove(draft)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # a container's first process outlives its own signal

    can_handle_signals = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        for number in signal.Signals if can_handle_signals else ():
            # One that is ignored, as under nohup, stays so.
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, remove_and_die))
        yield


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`. If the block succeeds, it takes that file's place."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_beside(path) as temporary:
            if path.is_file():
                temporary.touch(0o600)  # the earlier file may be private
            yield temporary
            copy_permissions(path, temporary)
            temporary.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose another place, or make room there."
        ) from None


def copy_permissions(earlier: Path, new: Path) -> None:
    """Its mode and access lists, and as far as this user may, its group and its owner."""
    if not earlier.exists():
        return
    found = earlier.stat()
    with suppress(OSError, AttributeError):  # Windows has no chown
        shutil.chown(new, group=found.st_gid)
        shutil.chown(new, user=found.st_uid)
    shutil.copystat(earlier, new)
    os.utime(new)  # that copied the earlier time too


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
