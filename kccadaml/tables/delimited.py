"""CSV and TSV files, whatever their separator and encoding."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from kccadaml.tables.encoding import decode
from kccadaml.tables.records import LOOK_AHEAD, Record, build_table, filled, find_header
from kccadaml.tables.table import MOST_CELL_CHARACTERS, Table
from kccadaml.errors import InputError

SEPARATORS = ",;\t|"
log = logging.getLogger(__name__)


def read_delimited(
    name: str, data: bytes, expected: Collection[str], encoding: str | None
) -> Table:
    text, guessed = decode(name, data, encoding)
    if guessed:
        log.warning("%s is not UTF-8; read as %s. If that is wrong, set --encoding.", name, guessed)
    if "\0" in text:
        raise InputError(f"{name} is not a text table. Use CSV, TSV, Parquet or .xlsx.")
    text = text.removesuffix("\x1a")
    limit = csv.field_size_limit(MOST_CELL_CHARACTERS)
    try:
        if stated := re.match(r'"?sep=(.)"?[ \t]*(?=[\r\n])', text):
            separator, text = stated[1], text[stated.end() :]
        else:
            sample = text[: 2 * MOST_CELL_CHARACTERS]
            options = "\t" + SEPARATORS if Path(name).suffix.lower() == ".tsv" else SEPARATORS
            separator = max(options, key=lambda option: _fit(sample, option, expected))
        records = _records(name, text, separator)
        return replace(build_table(name, records, expected, "line"), semicolons=separator == ";")
    finally:
        csv.field_size_limit(limit)


def _fit(sample: str, separator: str, expected: Collection[str]) -> tuple[int, bool, float]:
    """How well a separator explains the first rows."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        head = list(islice(filled(enumerate(reader)), LOOK_AHEAD))
    except csv.Error:
        head = []
    if not head:
        return 0, False, 0
    position, matches = find_header(head, expected)
    width = len(head[position][1])
    return matches, width > 1, Counter(len(cells) for _, cells in head)[width] / len(head)


def _records(name: str, text: str, separator: str) -> Iterator[Record]:
    # Many tools write tab-separated text with no quoting at all, so a quote may be just a quote.
    quote = None if separator == "\t" and _stray_quotes(text) else '"'
    reader = csv.reader(
        _lines(text), delimiter=separator, skipinitialspace=True, strict=True, quotechar=quote
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            cause = f"a cell beyond the limit of {MOST_CELL_CHARACTERS:,} characters. Shorten it"
        else:
            cause = 'a quote that does not close its cell. Double ("") the quotes inside a cell'
        raise InputError(f"{name}, line {line} has {cause}.") from None


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text))


def _stray_quotes(text: str) -> bool:
    try:
        for _ in csv.reader(_lines(text), delimiter="\t", strict=True) if '"' in text else ():
            pass
    except csv.Error:
        return True
    return False
