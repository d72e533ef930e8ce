"""Open a user's file as bytes, decompressed if need be, or as text."""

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

from kccadaml.core.errors import InputError, option
from kccadaml.io.table import MAX_BYTES, ReadOptions, check_bytes

USE_A_SUPPORTED_FORMAT = "Use CSV, TSV, JSON, Parquet, .xlsx, .xls or .ods."
SAMPLE_BYTES = 65_536
CHUNK_CHARACTERS, MAX_LINE_CHARACTERS = 4_000_000, 64_000_000
WIDE_ENCODINGS = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# Files in these encodings usually come from Windows, whose versions have more characters.
_WINDOWS_SUPERSETS = {"gbk": "gb18030", "big5": "cp950", "shift_jis": "cp932", "euc_kr": "cp949"}
_COMPRESSORS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}
log = logging.getLogger(__name__)


class InputFile:
    """A file or folder being read, and the header names that the caller expects in it.

    If `streamed`, its rows are not all held at once, so the size limits apply to each block.
    """

    def __init__(
        self, path: Path, expected: Sequence[str], read_options: ReadOptions, streamed: bool
    ) -> None:
        self.path, self.name = path, str(path)
        self.expected, self.read_options, self.streamed = expected, read_options, streamed
        self._logged: set[str] = set()

    def note(self, message: str) -> None:
        """Log a warning once, even if the file is read several times."""
        if message not in self._logged:
            self._logged.add(message)
            log.warning("%s", message)

    @cached_property
    def _pipe_content(self) -> bytes | None:
        """A pipe can be read only once, so its content is kept. None for a regular file."""
        if self.path.is_file():
            return None
        content = io.BytesIO()
        with self.path.open("rb") as pipe:
            while content.write(pipe.read(CHUNK_CHARACTERS)):
                check_bytes(self.name, content.tell())
        return content.getvalue()

    @cached_property
    def stored_bytes(self) -> int:
        return self.path.stat().st_size if self._pipe_content is None else len(self._pipe_content)

    def check_expanded_size(self, size: float) -> None:
        if size > MAX_BYTES and self.stored_bytes > MAX_BYTES:
            raise InputError(f"{self.name} is larger than the limit of 4 GB. Use a part of it.")
        check_bytes(self.name, size, self.stored_bytes)

    def check_decompressed_size(self) -> None:
        """Decompress the file without keeping the result, and stop once it passes the limit."""
        self.check_expanded_size(self.stored_bytes)
        with self.open() as stream:
            while not isinstance(stream, io.BufferedReader) and stream.read(CHUNK_CHARACTERS):
                self.check_expanded_size(stream.tell())

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                piped = self._pipe_content
                raw = self.path.open("rb") if piped is None else io.BytesIO(piped)
                yield stack.enter_context(self._decompressed(stack.enter_context(raw)))
        except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, OSError) as error:
            # EINVAL comes from a damaged archive that seeks to a negative offset.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                message = f"Cannot read {self.name}: {error.strerror}. Check the path."
            else:
                message = f"{self.name} is damaged or cut short ({error}). Copy or pack it again."
            raise InputError(message) from None

    def _decompressed(self, raw: IO[bytes]) -> IO[bytes]:
        start = raw.read(8)
        raw.seek(0)
        for signature, module in _COMPRESSORS.items():
            if re.match(signature, start):
                stream: IO[bytes] = module.open(raw)
                return stream
        if not start.startswith(b"PK\x03\x04"):
            return raw
        try:
            archive = zipfile.ZipFile(raw)
            if not _WORKBOOK_MEMBERS.intersection(archive.namelist()):
                return archive.open(self._only_table(archive))
        except (zipfile.BadZipFile, RuntimeError, UnicodeError) as error:
            raise InputError(
                f"{self.name} is not a readable Excel workbook or zip file ({error}). "
                "Save it again, with no password."
            ) from None
        raw.seek(0)
        return raw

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
        if self.read_options.encoding:
            return self.read_options.encoding
        with self.open() as stream:  # plain ASCII shows nothing, so the sample starts past it
            blocks = iter(lambda: stream.read(SAMPLE_BYTES), b"")
            sample = next((block for block in blocks if b"\0" in block or not block.isascii()), b"")
        encoding = _detect_encoding(sample)
        if encoding is None:
            raise InputError(
                f"{self.name} is not a text table. {USE_A_SUPPORTED_FORMAT} If it is text, name "
                f"its encoding with {option('encoding')}."
            )
        if not encoding.startswith("utf"):
            self.note(
                f"{self.name} is not UTF-8; read as {encoding}. "
                f"If that is wrong, set {option('encoding')}."
            )
        return encoding

    @contextmanager
    def open_text(self, newline: str | None = "") -> Iterator[IO[str]]:
        encoding = self.encoding
        with self.open() as stream:
            try:
                text = io.TextIOWrapper(stream, encoding, newline=newline)
            except LookupError:
                raise InputError(
                    f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or gb18030."
                ) from None
            try:
                yield text
            except UnicodeError as error:
                # The error holds the bytes that were read last. Count the lines before the fault.
                end = stream.tell() - len(getattr(error, "object", "")) + getattr(error, "start", 0)
                stream.seek(0)
                sizes = (min(SAMPLE_BYTES, end - start) for start in range(0, end, SAMPLE_BYTES))
                line = 1 + sum(stream.read(size).count(b"\n") for size in sizes)
                raise InputError(
                    f"{self.name}, line {line} is not valid {encoding.upper()} text. "
                    f"Save the file as UTF-8, or name its encoding with {option('encoding')}."
                ) from None

    def read_line(self, text: IO[str], already_read: int = 0) -> str:
        """The rest of the current line, of which `already_read` characters came before."""
        line = text.readline(MAX_LINE_CHARACTERS - already_read)
        if already_read + len(line) == MAX_LINE_CHARACTERS:
            raise InputError(
                f"{self.name} has a line beyond the limit of {MAX_LINE_CHARACTERS:,} characters. "
                "Put each row on a line of its own, and shorten the longest cells."
            )
        return line

    def read_chunk(self, text: IO[str]) -> str:
        """The next few megabytes of whole lines."""
        chunk = text.read(CHUNK_CHARACTERS)
        last_line_start = max(chunk.rfind("\n"), chunk.rfind("\r")) + 1
        return chunk + self.read_line(text, len(chunk) - last_line_start)


def _detect_encoding(sample: bytes) -> str | None:
    """None if the bytes are not text.

    Firefox's detector, chardetng, does not know UTF-16 or UTF-32, and only those have NUL bytes.
    chardet knows all encodings, but misreads short tables in some, such as EUC-JP.
    """
    if sample.count(b"\0") > 2:
        import chardet  # slow to import

        guess = chardet.detect(sample, include_encodings=WIDE_ENCODINGS, no_match_encoding=None)
        return guess["encoding"] and guess["encoding"].lower()
    detector = EncodingDetector()
    detector.feed(sample, last=len(sample) < SAMPLE_BYTES)
    label = detector.guess(tld=None, allow_utf8=True).replace("cp874", "windows-874")
    name: str = webencodings.decode(sample, label)[1].codec_info.name  # a byte-order mark wins
    return _WINDOWS_SUPERSETS.get(name, name)
