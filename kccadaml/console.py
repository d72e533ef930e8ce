"""How the command line and the stages speak to the user."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kccadaml.errors import OPTION_SPELLING, InputError, option


def say(text: str) -> None:
    """Standard output is kept for results."""
    print(printable(text), file=sys.stderr, flush=True)


def emit(data: bytes) -> None:
    """Write results to standard output, as bytes, so that no locale can refuse a user's script."""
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


def show(text: str) -> None:
    emit(f"{printable(text)}\n".encode(sys.stdout.encoding or "utf-8"))


def _abandon_output() -> None:
    """Python would try to flush it again on exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def printable(text: str) -> str:
    """Users' text must not steer the terminal, nor fail in one that lacks its script."""
    plain = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return plain.encode(encoding, "backslashreplace").decode(encoding)


class _Notes(logging.Handler):
    """Says each note once, though every fold or block of rows may raise it."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (note := record.getMessage()) not in self.said:
            self.said.add(note)
            say(f"Note: {note}")


@contextmanager
def speaking_plainly(spelling: Callable[[str], str]) -> Iterator[None]:
    """Show the package's notes, and end with one message and no traceback on bad input."""
    log, notes = logging.getLogger("kccadaml"), _Notes()
    log.addHandler(notes)
    before = OPTION_SPELLING.set(spelling)
    try:
        yield
    except InputError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        say(f"Error: Out of memory. Lower {option('n_landmarks')}, or use fewer rows.")
        sys.exit(1)
    except KeyboardInterrupt:
        say("Stopped. Finished files are whole.")
        sys.exit(130)
    except BrokenPipeError:
        _abandon_output()  # the reader, such as `head`, has had enough
        sys.exit(141)
    finally:
        log.removeHandler(notes)
        OPTION_SPELLING.reset(before)
