"""Open a user's file as bytes, decompressed if need be, or as text."""

import bz2
import codecs
import gzip
import io
import logging
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import IO, Any, cast
from zipfile import BadZipFile, ZipFile

import webencodings
from chardetng_py import EncodingDetector

from kccadaml.core.errors import InputError, option
from kccadaml.io.table import ReadOptions, check_bytes

SAMPLE_BYTES, CHUNK_CHARACTERS, MAX_LINE_CHARACTERS = 65_536, 4_000_000, 64_000_000
MAX_STRAYS = 0.25  # of the characters beyond ASCII
ZIP_MAGIC = b"PK\x03\x04"
_COMPRESSORS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}
_NO_TABLE = re.compile(r"(?i)(^|/)(\.|__MACOSX|readme|licen[cs]e)|/$")
_LABELS = {"cp874": "windows-874", "GBK": "gb18030"}  # where the two libraries' names differ
_DAMAGE = (EOFError, OSError, RuntimeError, UnicodeError, zlib.error, lzma.LZMAError, BadZipFile)
log = logging.getLogger(__name__)
# No text holds a NUL, so it can mark the line of a byte that does not decode.
codecs.register_error("as_nul", lambda error: ("\0", cast(UnicodeDecodeError, error).end))


class InputFile:
    """A file or folder being read, and the header names that the caller expects in it.

    If `streamed`, its rows are not all held at once, so the size limits apply to each block.
    """

    def __init__(
        self, path: Path, expected: Sequence[str], read_options: ReadOptions, streamed: bool
    ) -> None:
        self.path, self.name = path, str(path)
        self.expected, self.read_options, self.streamed = expected, read_options, streamed
        self.stored_bytes = path.stat().st_size if path.is_file() else 0
        # Each note is logged once, even if the file is read several times.
        self.note: Callable[[str], None] = cache(partial(log.warning, "%s"))

    @cached_property
    def _pipe_content(self) -> bytes:
        """A pipe can be read only once, so its content is kept."""
        with self.path.open("rb") as pipe, io.BytesIO() as content:
            while content.write(pipe.read(CHUNK_CHARACTERS)):
                check_bytes(self.name, content.tell(), self.stored_bytes)
            return content.getvalue()

    def check_decompressed_size(self) -> None:
        """Skip through the file without keeping it, and stop once it passes the limit."""
        check_bytes(self.name, self.stored_bytes)
        with self.open() as stream:
            while not isinstance(stream, io.BufferedReader) and stream.read(CHUNK_CHARACTERS):
                check_bytes(self.name, stream.tell(), self.stored_bytes)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            raw = self.path.open("rb") if self.path.is_file() else io.BytesIO(self._pipe_content)
            with raw, self._decompressed(raw) as stream:
                yield stream
        except (FileNotFoundError, NotADirectoryError, PermissionError) as err:
            raise InputError(f"Cannot read {self.name}: {err.strerror}. Check the path.") from None
        except _DAMAGE as error:
            raise InputError(
                f"{self.name} is damaged, cut short or locked ({error}). "
                "Copy or save it again, with no password."
            ) from None

    def _decompressed(self, raw: IO[bytes]) -> Any:
        start = raw.read(8)
        members = (archive := ZipFile(raw)).namelist() if start.startswith(ZIP_MAGIC) else []
        if members and _WORKBOOK_MEMBERS.isdisjoint(members):
            names = [name for name in members if not _NO_TABLE.search(name)]
            if len(members) > 1 and len(names) != 1:
                raise InputError(f"{self.name} holds {len(names)} files. Unpack it, and name one.")
            return archive.open((names or members)[0])
        raw.seek(0)
        module = next((m for magic, m in _COMPRESSORS.items() if re.match(magic, start)), None)
        return module.open(raw) if module else raw

    @cached_property
    def _guessed_encoding(self) -> str:
        """As Firefox decides: by the byte-order mark, or else by the guess of chardetng."""
        with self.open() as stream:  # plain ASCII shows nothing, so the sample starts past it
            blocks = iter(lambda: stream.read(SAMPLE_BYTES), b"")
            sample = next((block for block in blocks if not block.isascii()), b"")
        detector, text = EncodingDetector(), sample.decode(errors="replace")
        detector.feed(sample, last=len(sample) < SAMPLE_BYTES)
        # To chardetng, one stray byte rules out UTF-8. Other encodings give far more of them.
        is_utf8 = text.count("\ufffd") < MAX_STRAYS * sum(not c.isascii() for c in text)
        label = "utf-8" if is_utf8 else detector.guess(tld=None, allow_utf8=True)
        return str(webencodings.decode(sample, _LABELS.get(label, label))[1].codec_info.name)

    def chunks(self) -> Iterator[str]:
        """The text, in whole lines, a few megabytes at a time."""
        encoding = self.read_options.encoding or self._guessed_encoding
        line, remedy = 1, f"set {option('encoding')}."
        errors = "as_nul" if self.read_options.encoding else "replace"  # as a browser reads on
        try:
            with self.open() as raw, io.TextIOWrapper(raw, encoding, errors, newline="") as text:
                while chunk := text.read(CHUNK_CHARACTERS):
                    line_start = max(chunk.rfind("\n"), chunk.rfind("\r")) + 1
                    chunk += text.readline(MAX_LINE_CHARACTERS)
                    if len(chunk) - line_start >= MAX_LINE_CHARACTERS:
                        raise InputError(
                            f"{self.name} has a line beyond the limit of {MAX_LINE_CHARACTERS:,} "
                            "characters. Put each row on a line of its own, and shorten long cells."
                        )
                    line += chunk.partition("\0")[0].count("\n")
                    if "\0" in chunk:
                        raise InputError(
                            f"{self.name}, line {line} has a NUL or is not valid {encoding} text. "
                            f"Save the table as UTF-8 CSV, Parquet or .xlsx, or {remedy}"
                        )
                    if errors == "replace" and "\ufffd" in chunk:
                        self.note(f"{self.name} has bytes that are not {encoding}, read as \ufffd.")
                    if not (self.read_options.encoding or encoding.startswith("utf")):
                        self.note(f"{self.name} is read as {encoding}. If that is wrong, {remedy}")
                    yield chunk.removeprefix("\ufeff")
        except LookupError:
            raise InputError(f"Unknown encoding {encoding!r}. Try utf-8 or cp1252.") from None
