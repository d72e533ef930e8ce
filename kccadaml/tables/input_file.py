"""A file's bytes, unpacked if they are packed, and its text."""

import bz2
import errno
import gzip
import io
import logging
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import webencodings
from chardetng_py import EncodingDetector

from kccadaml.errors import InputError, option
from kccadaml.tables.table import MAX_BYTES, Reading, check_bytes

FORMATS = "Use CSV, TSV, JSON, Parquet, .xlsx, .xls or .ods."
SAMPLE_BYTES = 65_536
CHUNK_CHARACTERS, MAX_LINE_CHARACTERS = 4_000_000, 64_000_000
# Windows writes these encodings with additions of its own.
_ON_WINDOWS = {"gbk": "gb18030", "big5": "cp950", "shift_jis": "cp932", "euc_kr": "cp949"}
_PACKERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}
log = logging.getLogger(__name__)


class InputFile:
    """One file being read. `whole` says that all its rows will be held at once."""

    def __init__(self, path: Path, expected: Sequence[str], reading: Reading, whole: bool) -> None:
        self.path, self.name = path, str(path)
        self.expected, self.reading, self.whole = expected, reading, whole
        self._said: set[str] = set()

    def note(self, message: str) -> None:
        """Said once, however often the file is read."""
        if message not in self._said:
            self._said.add(message)
            log.warning("%s", message)

    @cached_property
    def _piped(self) -> bytes | None:
        """A pipe can be read only once."""
        if self.path.is_file():
            return None
        with self.path.open("rb") as file:
            pieces = []
            while piece := file.read(CHUNK_CHARACTERS):
                pieces.append(piece)
                check_bytes(self.name, len(pieces) * CHUNK_CHARACTERS)
        return b"".join(pieces)

    @cached_property
    def stored_bytes(self) -> int:
        return self.path.stat().st_size if self._piped is None else len(self._piped)

    def check_expanded(self, size: float) -> None:
        if size > MAX_BYTES and self.stored_bytes > MAX_BYTES:
            raise InputError(f"{self.name} is larger than the limit of 4 GB. Use a part of it.")
        check_bytes(self.name, size, self.stored_bytes)

    def check_unpacked(self) -> None:
        """Measure the file without keeping it."""
        self.check_expanded(self.stored_bytes)
        with self.open() as file:
            while not isinstance(file, io.BufferedReader) and file.read(CHUNK_CHARACTERS):
                self.check_expanded(file.tell())

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                file = self.path.open("rb") if self._piped is None else io.BytesIO(self._piped)
                yield stack.enter_context(self._unpacked(stack.enter_context(file)))
        except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, OSError) as error:
            # An invalid argument is a damaged archive asking for a place before its start.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                message = f"Cannot read {self.name}: {error.strerror}. Check the path."
            else:
                message = f"{self.name} is damaged or cut short ({error}). Copy or pack it again."
            raise InputError(message) from None

    def _unpacked(self, file: IO[bytes]) -> IO[bytes]:
        start = file.read(8)
        file.seek(0)
        for mark, packer in _PACKERS.items():
            if re.match(mark, start):
                unpacked: IO[bytes] = packer.open(file)
                return unpacked
        if not start.startswith(b"PK\x03\x04"):
            return file
        try:
            archive = zipfile.ZipFile(file)
            if not _WORKBOOK_PARTS.intersection(archive.namelist()):
                return archive.open(self._only_table(archive))
        except (zipfile.BadZipFile, RuntimeError, UnicodeError) as error:
            raise InputError(
                f"{self.name} is not a readable Excel workbook or zip file ({error}). "
                "Save it again, with no password."
            ) from None
        file.seek(0)
        return file

    def _only_table(self, archive: zipfile.ZipFile) -> str:
        names = [n for n in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX)|/$", n)]
        if len(names) > 1:
            names = [n for n in names if not re.search(r"(?i)(^|/)(readme|licen[cs]e)", n)]
        if len(names) != 1:
            raise InputError(
                f"{self.name} holds {len(names)} files, not one table. "
                "Unpack it, and name the table or the folder."
            )
        return names[0]

    @cached_property
    def encoding(self) -> str:
        if self.reading.encoding:
            return self.reading.encoding
        with self.open() as file:  # plain ASCII says nothing, so the sample starts past it
            blocks = iter(lambda: file.read(SAMPLE_BYTES), b"")
            sample = next((block for block in blocks if not block.isascii()), b"")
        # As a browser does it, with a browser's libraries.
        detector = EncodingDetector()
        detector.feed(sample, last=len(sample) < SAMPLE_BYTES)
        guess = detector.guess(tld=None, allow_utf8=True).replace("cp874", "windows-874")
        found = webencodings.decode(sample, guess)[1]
        encoding: str = _ON_WINDOWS.get(found.codec_info.name, found.codec_info.name)
        if not encoding.startswith("utf"):
            self.note(
                f"{self.name} is not UTF-8; read as {encoding}. "
                f"If that is wrong, set {option('encoding')}."
            )
        return encoding

    @contextmanager
    def text(self, newline: str | None = "") -> Iterator[IO[str]]:
        encoding = self.encoding
        with self.open() as file:
            try:
                text = io.TextIOWrapper(file, encoding, newline=newline)
            except LookupError:
                raise InputError(
                    f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or gb18030."
                ) from None
            try:
                yield text
            except UnicodeError as error:
                after = file.tell() - len(getattr(error, "object", "")) + getattr(error, "start", 0)
                file.seek(0)
                sizes = (min(SAMPLE_BYTES, after - at) for at in range(0, after, SAMPLE_BYTES))
                line = 1 + sum(file.read(size).count(b"\n") for size in sizes)
                raise InputError(
                    f"{self.name}, line {line} is not valid {encoding.upper()} text. "
                    f"Save the file as UTF-8, or name its encoding with {option('encoding')}."
                ) from None

    def line(self, text: IO[str]) -> str:
        """The rest of the current line."""
        line = text.readline(MAX_LINE_CHARACTERS)
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(
                f"{self.name} has a line beyond the limit of {MAX_LINE_CHARACTERS:,} characters. "
                "Put each row on a line of its own, and shorten the longest cells."
            )
        return line

    def piece(self, text: IO[str]) -> str:
        """The next few megabytes of whole lines."""
        return text.read(CHUNK_CHARACTERS) + self.line(text)
