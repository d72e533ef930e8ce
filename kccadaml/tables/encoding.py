"""Decode a text file whose encoding nobody stated."""

import codecs
import unicodedata
from itertools import pairwise

import regex
from charset_normalizer import from_bytes

from kccadaml.errors import InputError

MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
WINDOWS = ["gb18030", "cp950", "cp932", "cp949", "cp874", *(f"cp125{n}" for n in range(9))]
SAMPLE_BYTES = 200_000


def decode(name: str, data: bytes, encoding: str | None) -> tuple[str, str | None]:
    """The text, and the encoding's name if it had to be guessed."""
    known = encoding or _evident(data)
    try:
        return data.decode(known or "utf-8"), None
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or gb18030.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        # Valid UTF-8 beyond ASCII is rarely an accident, so such a file is damaged, not older.
        valid = len(regex.findall(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}", data))
        damaged = valid > data.decode("utf-8", "replace").count("\ufffd")
        guess = None if known or damaged else _guess(data)
        if guess is None:
            raise InputError(
                f"{name}, line {line} is not valid {known or 'UTF-8'} text. "
                "Save the file as UTF-8, or name its encoding with --encoding."
            ) from None
        return data.decode(guess), guess


def _evident(data: bytes) -> str | None:
    for mark, encoding in MARKS:
        if data.startswith(mark):
            return encoding
    even, odd = data[:4000:2].count(0), data[1:4000:2].count(0)
    if even + odd > min(len(data), 4000) / 50:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _guess(data: bytes) -> str | None:
    if _reads_as_western(data):
        return "cp1252"
    # Only the words beyond ASCII say anything, and numbers would drown them.
    words = b" ".join(
        regex.findall(rb"[A-Za-z]*[\x80-\xff][\x40-\xff]*", data[: 50 * SAMPLE_BYTES])
    )
    for match in from_bytes(words[:SAMPLE_BYTES].rsplit(b" ", 1)[0] or words, cp_isolation=WINDOWS):
        try:
            data.decode(match.encoding)
        except UnicodeDecodeError:
            continue
        return match.encoding
    return None


def _reads_as_western(data: bytes) -> bool:
    """Western text has accents here and there; other scripts read as unbroken runs of them."""
    try:
        text = data.decode("cp1252")[: 10 * SAMPLE_BYTES]
    except UnicodeDecodeError:
        return False
    beyond = [match.start() for match in regex.finditer(r"[^\x00-\x7f]", text)]
    touching = sum(second - first == 1 for first, second in pairwise(beyond))
    odd = sum(unicodedata.category(text[at]) in ("No", "Sk") for at in beyond)
    return touching + odd < 0.35 * len(beyond) or len(beyond) < 3
