"""Print results, notes and errors, for the command line and the stages."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kccadaml.core.errors import OPTION_SPELLING, InputError, option
from kccadaml.runtime.atomic import drafts_removed_on_kill


def print_status(text: str) -> None:
    """Print to standard error, since standard output is for results."""
    print(printable(text), file=sys.stderr, flush=True)


def write_stdout(data: bytes) -> None:
    """Write bytes, so that the output does not depend on the locale's encoding."""
    try:
        sys.stdout.flush()
        # An unbuffered stream may take only a part, and fails when it is offered the rest.
        while data:
            data = data[sys.stdout.buffer.write(data) or 0 :]
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        _abandon_output()
        raise InputError(
            f"Cannot write to standard output: {error.strerror}. The output is cut short. "
            "Make room, and run again."
        ) from None


def print_result(text: str) -> None:
    write_stdout(f"{printable(text)}\n".encode(sys.stdout.encoding or "utf-8"))


def _abandon_output() -> None:
    """Discard standard output, or Python would fail to flush it again on exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def printable(text: str) -> str:
    """Drop control characters, and escape those that the terminal's encoding lacks."""
    plain = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return plain.encode(encoding, "backslashreplace").decode(encoding)


class _NoteHandler(logging.Handler):
    """Prints each note once, though every fold or block of rows may log it."""

    def __init__(self) -> None:
        super().__init__()
        self.printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (note := record.getMessage()) not in self.printed:
            self.printed.add(note)
            print_status(f"Note: {note}")


@contextmanager
def user_messages(spelling: Callable[[str], str]) -> Iterator[None]:
    """Show the package's notes, and end with one message and no traceback on bad input."""
    log, notes = logging.getLogger("kccadaml"), _NoteHandler()
    log.addHandler(notes)
    before = OPTION_SPELLING.set(spelling)
    try:
        with drafts_removed_on_kill():
            yield
    except InputError as error:
        print_status(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        print_status(f"Error: Out of memory. Lower {option('n_landmarks')}, or use fewer rows.")
        sys.exit(1)
    except KeyboardInterrupt:
        print_status("Stopped. Finished files are whole.")
        sys.exit(130)
    except BrokenPipeError:
        _abandon_output()  # the reader, such as `head`, has had enough
        sys.exit(141)
    finally:
        log.removeHandler(notes)
        OPTION_SPELLING.reset(before)
