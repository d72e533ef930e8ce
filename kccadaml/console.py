"""How the command line and the stages speak to the user."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from kccadaml.errors import InputError


def say(text: str) -> None:
    """Standard output is kept for results."""
    print(printable(text), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Users' text must not steer the terminal, nor fail in one that lacks its script."""
    plain = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return plain.encode(encoding, "backslashreplace").decode(encoding)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Note: {record.getMessage()}")


@contextmanager
def speaking_plainly() -> Iterator[None]:
    """Show the package's notes, and end with one message and no traceback on bad input."""
    log, notes = logging.getLogger("kccadaml"), _Notes()
    log.addHandler(notes)
    try:
        yield
    except InputError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        say("Error: Out of memory. Lower n_landmarks (--n-landmarks), or use fewer rows.")
        sys.exit(1)
    except KeyboardInterrupt:
        say("Stopped. Finished files are whole.")
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    finally:
        log.removeHandler(notes)
