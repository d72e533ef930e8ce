"""CSV, TSV and their kin.

Arrow splits each piece of the file whose quotes and rows are regular. It forgives a quote that
never closes and counts no lines, so any other piece goes to the `csv` module, which does both.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kccadaml.arrays import Array
from kccadaml.errors import InputError, option
from kccadaml.tables.cells import TEXT, Column, matches, to_numpy
from kccadaml.tables.input_file import FORMATS, InputFile
from kccadaml.tables.layout import HEAD_ROWS, Record, data_rows, filled, find_header, read_header
from kccadaml.tables.table import MAX_CELL_CHARACTERS, Table, long_cell_error, new_table

SEPARATORS = ",;\t|"
# Our own output puts a quote before a cell that a spreadsheet would run.
_PROTECTED = r"^'(\s*[-=+@＝＋－＠])"
_QUOTED = r'"(?:[^"]|"")*"'
Split = tuple[list[pa.Array], Array]  # columns, and each row's line within the piece, from 0


@dataclass(frozen=True)
class Dialect:
    separator: str
    width: int
    named: int  # cells up to the last one that has a header


def read_delimited(source: InputFile) -> Iterator[Table]:
    with source.text() as file:
        text = source.piece(file).removeprefix("\ufeff")
        while text.isspace() and len(text) < MAX_CELL_CHARACTERS and (more := source.piece(file)):
            text += more
        if text[:4000].count("\0") > 2:
            raise InputError(
                f"{source.name} is not a text table. {FORMATS} If it is UTF-16 or UTF-32 text, "
                f"set {option('encoding')} to utf-16-le, utf-16-be or utf-32."
            )
        if stated := re.match(r'"?sep=([^"\r\n])"?[ \t]*(?=[\r\n])', text):
            separator, text = stated[1], text[stated.end() :]
        else:
            separator = _separator(source, text)
        head = _head(source, text, separator)
        header, above = read_header(source, head, "line")
        header = [re.sub(_PROTECTED, r"\1", name) for name in header]
        if _has_row_names(header, head[above:], separator, text):
            header = ["", *header]
            source.note(f"{source.name} has no header for its first column, as R writes row names.")
        skipped = head[above - 1][0] if above else 0
        lines = io.StringIO(text, newline="")
        text = text[sum(map(len, islice(lines, skipped))) :] or source.piece(file)
        del lines
        blocks = _blocks(source, file, text, skipped + 1, separator, header)
        unnamed = [i for i, name in enumerate(header) if not name.strip()]
        for block in data_rows(source, blocks, header):
            yield _without_blank_columns(block, unnamed)


@contextmanager
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(MAX_CELL_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _head(source: InputFile, text: str, separator: str) -> list[Record]:
    """The first filled rows, read leniently, each with the line on which it ends."""

    def rows(padded: bool) -> list[Record]:
        lines = (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text))
        if separator == " ":
            lines = (line.replace("\t", " ").replace('\\"', '""') for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded)
        head: list[Record] = []
        with _long_cells():
            try:
                head.extend(islice(filled((reader.line_num, row) for row in reader), HEAD_ROWS))
            except csv.Error:
                if not head:
                    raise long_cell_error(f"{source.name}, line {reader.line_num}") from None
        return head

    if separator != " ":
        return rows(padded=True)
    # Two spaces may hold an empty cell between them, or only align the columns.
    head = rows(padded=False)
    if len({len(cells) for _, cells in head}) == 1 and all(head[0][1][1:]):
        return head
    return [(line, cells if cells[-1] else cells[:-1]) for line, cells in rows(padded=True)]


def _separator(source: InputFile, text: str) -> str:
    def fit(separator: str) -> tuple[float, ...]:
        """How well a separator explains the first rows."""
        if not (head := _head(source, text, separator)):
            return (-1,)
        position, found = find_header(head, () if source.reading.no_header else source.expected)
        first, *widths = (len(cells) for _, cells in head[position:])
        width, count = Counter(widths or [first]).most_common(1)[0]
        regular = count / max(1, len(widths)) if width in (first, first + (first > 1)) else 0
        # Prose has spaces too, so they must explain nearly every row, and come last.
        if separator == " " and (regular < 0.8 or first == 1):
            return (-1,)
        return found, first > 1 and regular > 0.5, first > 1 and separator != " ", regular

    preferred = "\t" if ".tsv" in source.name.lower() else ""
    fits = {separator: fit(separator) for separator in preferred + SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if any(fits[best][1:2]) or fits[best] >= fit(" ") else " "


def _has_row_names(header: list[str], rows: list[Record], separator: str, text: str) -> bool:
    """R starts each row with its name, and gives that column no header."""
    names = [cells[0] for _, cells in rows]
    longer = sum(len(cells) == len(header) + 1 for _, cells in rows) > 0.8 * len(rows)
    if not longer or not any(cells[-1].strip() for _, cells in rows) or len(set(names)) < len(rows):
        return False
    # Between commas, the extra cell could be an unquoted decimal comma.
    return separator != "," or f'\n"{names[0]}",' in text


def _blocks(
    source: InputFile, file: IO[str], text: str, line: int, separator: str, header: list[str]
) -> Iterator[Table]:
    named = max(i for i, name in enumerate(header, 1) if name.strip())
    dialect = Dialect(separator, len(header), named)
    while text:
        text = (text + _until_quotes_close(source, file, text)).removesuffix("\x1a")
        if "\0" in text:
            line += _line_ends(text[: text.index("\0")])
            raise InputError(
                f"{source.name}, line {line} has a NUL character, which text does not hold. "
                "Remove it, or export the file again."
            )
        if split := _split_regular(text, dialect):
            lines = _line_ends(text)
        else:
            split, lines = _split_irregular(source, file, text, line, dialect)
        columns, row_numbers = split
        if "'" in text:
            columns = [_rewritten(cells, "'", _PROTECTED) for cells in columns]
        block = new_table(source.name, header, list(map(Column, columns)), line + row_numbers)
        yield replace(block, unit="line", semicolons=separator == ";")
        text, line = source.piece(file), line + lines


def _line_ends(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def _until_quotes_close(source: InputFile, file: IO[str], text: str) -> str:
    """The further lines of a cell that the piece may have cut."""
    more, quotes = "", text.count('"')
    while quotes % 2 and len(more) < MAX_CELL_CHARACTERS and (line := source.line(file)):
        more += line
        quotes += line.count('"')
    return more


def _rewritten(cells: pa.Array, start: str, pattern: str) -> pa.Array:
    if pc.any(pc.starts_with(cells, start)).as_py():
        return pc.replace_substring_regex(cells, pattern, r"\1")
    return cells


def _split_regular(text: str, dialect: Dialect) -> Split | None:
    if '"' not in text:
        return _split_by_arrow(text, dialect, quoted=False)
    # Many tools write tab-separated text with no quoting, so a line with every cell is a row.
    if dialect.separator == "\t" and (split := _split_by_arrow(text, dialect, quoted=False)):
        return [_unquoted(cells) for cells in split[0]], split[1]
    ends = rf"\x{{{ord(dialect.separator):x}}}\r\n"
    indent = "" if dialect.separator == " " else " *"
    cell = rf'(?:{_QUOTED}|{indent}(?:[^" {ends}][^{ends}]*)?)'
    # R and MySQL write a quote inside a cell as \".
    for reading in (text, text.replace('\\"', '""')) if '\\"' in text else (text,):
        if matches(pa.array([reading], TEXT), rf"^{cell}(?:[{ends}]{cell})*$")[0]:
            split = _split_by_arrow(reading, dialect, quoted=True)
            # Between tabs, quotes that join lines may be stray, which takes a closer look.
            joins = split and dialect.separator == "\t" and len(split[1]) < _line_ends(text)
            return None if joins else split
    return None


def _unquoted(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_ltrim(cells, " ")
    if not (quoted := matches(cells, f"^{_QUOTED}$") | matches(cells, r'^"([^"]|\\")*"$')).any():
        return cells
    inner = pc.replace_substring_regex(pc.utf8_slice_codeunits(cells, 1, -1), r'["\\]"', '"')
    return pc.if_else(quoted, inner, cells)


def _split_by_arrow(text: str, dialect: Dialect, quoted: bool) -> Split | None:
    data, names = text.encode(), [str(number) for number in range(dialect.width)]
    try:
        arrow = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=quoted and '"',
                newlines_in_values=quoted,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, TEXT)),
        )
    except ValueError:
        return None
    columns = [column.combine_chunks() for column in arrow.columns]
    row_numbers = np.arange(arrow.num_rows)
    if quoted and _line_ends(text) > arrow.num_rows - (text[-1] not in "\r\n"):
        extra = sum(to_numpy(pc.count_substring_regex(c, r"\r\n|\r|\n")) for c in columns)
        row_numbers += np.cumsum(extra) - extra
    return columns, row_numbers


def _split_irregular(
    source: InputFile, file: IO[str], text: str, line: int, dialect: Dialect
) -> tuple[Split, int]:
    """The piece's rows, and the lines that they took, which may run on past the piece."""
    if dialect.separator == " ":
        text = text.replace("\t", " ").replace('\\"', '""')
    lines = io.StringIO(text, newline="").readlines()
    if dialect.separator == "\t":
        rows = list(filled((n, row.rstrip("\r\n").split("\t")) for n, row in enumerate(lines)))
        if not any(_is_ragged(cells, dialect) for _, cells in rows):
            columns, row_numbers = _transposed(rows, dialect)
            return ([_unquoted(cells) for cells in columns], row_numbers), len(lines)
    rest = iter(lambda: source.line(file), "")
    reader = csv.reader(
        chain(lines, rest), delimiter=dialect.separator, skipinitialspace=True, strict=True
    )
    rows = []
    with _long_cells():
        while (at := reader.line_num) < len(lines):
            place = f"{source.name}, line {line + at}"
            try:
                cells = next(reader)
            except csv.Error as error:
                if "limit" in str(error) and reader.line_num == at + 1:
                    raise long_cell_error(place) from None
                raise InputError(
                    f"{place} has a quote that does not close its cell. "
                    'Double ("") the quotes inside a cell.'
                ) from None
            if any(map(str.strip, cells)):
                if _is_ragged(cells, dialect):
                    raise InputError(
                        f"{place} has {len(cells)} cells, but the "
                        f"{'table' if source.reading.no_header else 'header'} has {dialect.named}. "
                        "Mend that row; a cell that holds the separator needs quotes."
                    )
                rows.append((at, cells))
    return _transposed(rows, dialect), reader.line_num


def _is_ragged(cells: list[str], dialect: Dialect) -> bool:
    return len(cells) < dialect.named or any(map(str.strip, cells[dialect.width :]))


def _transposed(rows: list[Record], dialect: Dialect) -> Split:
    columns = [
        pa.array([cells[i] if i < len(cells) else "" for _, cells in rows], TEXT)
        for i in range(dialect.width)
    ]
    return columns, np.array([number for number, _ in rows], np.int64)


def _without_blank_columns(block: Table, unnamed: list[int]) -> Table:
    keys = list(block.headers)
    blank = {keys[i] for i in unnamed if not matches(block.text(keys[i]), ".").any()}
    kept = [key for key in keys if key not in blank]
    headers = {key: block.headers[key] for key in kept}
    return replace(block, headers=headers, columns={key: block.columns[key] for key in kept})
