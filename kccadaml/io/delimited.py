"""CSV, TSV and other delimited text, parsed by `pyarrow.csv` a few megabytes at a time.

Arrow does not detect the separator, count lines or report an unclosed quote, so that is done here.
"""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.io.cells import TEXT, Column, matches, to_numpy
from kccadaml.io.input_file import InputFile
from kccadaml.io.layout import HEAD_ROWS, Row, data_rows, find_header, non_blank, read_header
from kccadaml.io.table import MAX_CELL_CHARACTERS, Table, check_size, new_table

SEPARATORS = ",;\t|"
HEAD_LINES = 5 * HEAD_ROWS  # a row can take several lines
MAX_GUESS_CHARACTERS = 8_000_000
# Our CSV output writes '=1+1 for =1+1, so that a spreadsheet does not run it as a formula.
_ESCAPED_FORMULA = r"^'(\s*[-=+@＝＋－＠])"
_STATED_SEPARATOR = re.compile(r'"?sep=([\t -!#-~])"?[ \t]*(?=[\r\n])')  # Arrow takes ASCII only
_QUOTED = r'"[^"]*(?:""[^"]*)*"'


def read_delimited(file: InputFile) -> Iterator[Table]:
    with file.open_text() as stream:
        text = file.read_chunk(stream).removeprefix("\ufeff")
        if stated := _STATED_SEPARATOR.match(text):
            separator, text = stated[1], text[stated.end() :]
        else:
            separator = _guess_separator(file, text[:MAX_GUESS_CHARACTERS])
        head = _head(file, text, separator)
        header, rows_above = read_header(file, head, "line")
        header = [re.sub(_ESCAPED_FORMULA, r"\1", name) for name in header]
        if _has_row_names(header, head[rows_above:], separator, text):
            header = ["", *header]
            file.note(f"{file.name} has no header for its first column, as R writes row names.")
        lines_above = head[rows_above - 1][0] if rows_above else 0
        text = text[sum(map(len, islice(io.StringIO(text, newline=""), lines_above))) :]
        blocks = _blocks(file, stream, text, lines_above + 1, separator, header)
        for block in data_rows(file, blocks, header):
            yield _without_blank_unnamed_columns(block, header)


def _parse(
    file: InputFile, text: str, separator: str, width: int = 1, quoting: bool = True
) -> tuple[list[pa.Array], Array]:
    """At least `width` columns, with null where a row is short, and each row's count of lines."""
    if not text:
        return [pa.nulls(0, TEXT)] * width, np.zeros(0, np.int64)
    data, longer_rows = text.encode(), []

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        longer_rows.append(row.actual_columns)
        return "skip"

    names = [str(number) for number in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            quote_char='"' if quoting else False,
            newlines_in_values=quoting,
            ignore_empty_lines=False,
            pad_short_rows=True,
            invalid_row_handler=skip,
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, TEXT)),
    )
    if longer_rows:  # parse again, with enough columns for the longest row
        check_size(file.name, 0, max(longer_rows))
        file.check_expanded_size(8 * max(longer_rows) * (len(table) + len(longer_rows)))
        return _parse(file, text, separator, max(longer_rows), quoting)
    columns = [column.combine_chunks() for column in table.columns]
    line_counts = np.ones(len(table), np.int64)
    if '"' in text and _count_lines(text) > len(table):  # some cells hold line breaks
        for cells in columns:
            line_counts += to_numpy(pc.count_substring_regex(cells, r"\r\n|\r|\n").fill_null(0))
    return columns, line_counts


def _count_lines(text: str) -> int:
    lone_returns = text.count("\r") - text.count("\r\n") if "\r" in text else 0
    line_breaks = text.count("\n") + lone_returns
    return line_breaks if text.endswith(("\r", "\n")) else line_breaks + 1


def _head(file: InputFile, text: str, separator: str) -> list[Row]:
    """The first rows that are not blank, each numbered by the line on which it ends."""
    filled_lines = islice(re.finditer(r"[^\s,;|][^\r\n]*", text), HEAD_LINES)
    sample = text[: max((line.end() for line in filled_lines), default=0)]
    sample = "".join(_split_at_bad_quote(sample, separator))

    def rows(text: str) -> list[Row]:
        columns, line_counts = _parse(file, text, separator)
        padded = zip(*(cells.to_pylist() for cells in columns), strict=True)
        cells = ([cell for cell in row if cell is not None] for row in padded)
        numbered = zip(np.cumsum(line_counts).tolist(), cells, strict=True)
        return list(islice(non_blank(numbered), HEAD_ROWS))

    head = rows(sample)
    # Two spaces in a row either surround an empty cell, or only align the columns.
    if separator != " " or (len({len(cells) for _, cells in head}) == 1 and all(head[0][1][1:])):
        return head
    return [(line, cells if cells[-1] else cells[:-1]) for line, cells in rows(_unaligned(sample))]


def _guess_separator(file: InputFile, text: str) -> str:
    """The separator that finds most expected names, and then gives rows of the header's width."""

    def score(separator: str) -> tuple[float, ...]:
        try:
            head = _head(file, text, separator)
        except InputError:  # too many columns, which a long cell split wrongly also gives
            if separator in text.partition("\n")[0]:
                raise
            head = []
        if not head:
            return -1, False
        position, names_found = find_header(
            head, () if file.read_options.no_header else file.expected
        )
        header_width, *widths = (len(cells) for _, cells in head[position:])
        splits = header_width > 1
        usual_width, count = Counter(widths or [header_width]).most_common(1)[0]
        # Rows have one more cell than the header if they start with R's row names.
        fits = usual_width == header_width or (splits and usual_width == header_width + 1)
        regular_share = count / max(1, len(widths)) if fits else 0
        # Prose has spaces too, so they must fit nearly every row, and they lose ties.
        if separator == " " and (regular_share < 0.8 or not splits):
            return -1, False
        return (
            names_found,
            splits and regular_share > 0.5,
            splits and separator != " ",
            regular_share,
        )

    candidates = "\t" + SEPARATORS if ".tsv" in file.name.lower() else SEPARATORS
    scores = {separator: score(separator) for separator in candidates}
    best = max(scores, key=scores.__getitem__)
    gives_regular_columns = scores[best][1]
    return best if gives_regular_columns or scores[best] >= score(" ") else " "


def _has_row_names(header: list[str], rows: list[Row], separator: str, text: str) -> bool:
    """R starts each row with its name, and gives that column no header."""
    names = [cells[0] for _, cells in rows]
    longer = sum(len(cells) == len(header) + 1 for _, cells in rows) > 0.8 * len(rows)
    if not longer or not any(cells[-1].strip() for _, cells in rows) or len(set(names)) < len(rows):
        return False
    # Between commas, the extra cell could come from a decimal comma, so R's quotes must be there.
    return separator != "," or f'\n"{names[0]}",' in text


def _blocks(
    file: InputFile, stream: IO[str], text: str, line: int, separator: str, header: list[str]
) -> Iterator[Table]:
    """A table for `text`, which starts on `line`, and for each further chunk of `stream`."""
    while text := (text or file.read_chunk(stream)).removesuffix("\x1a"):  # DOS's end-of-file mark
        if "\0" in text:
            line += _count_lines(text[: text.index("\0") + 1]) - 1
            raise InputError(
                f"{file.name}, line {line} has a NUL character, which text does not hold. "
                "Remove it, or export the file again."
            )
        columns, line_counts, bad_quote = _parse_chunk(file, stream, text, separator, header)
        lines = line + np.cumsum(line_counts) - line_counts
        line += int(line_counts.sum())
        if (ragged := _ragged_rows(columns, header)).size:
            count = sum(cells[ragged[0]].is_valid for cells in columns)
            reference = "table" if file.read_options.no_header else "header"
            raise InputError(
                f"{file.name}, line {lines[ragged[0]]} has {count} cells, but the "
                f"{reference} has {_named_width(header)}. "
                "Mend that row; a cell that holds the separator needs quotes."
            )
        if bad_quote:
            raise InputError(
                f"{file.name}, line {line} has a quote that does not close its cell. "
                'Double ("") the quotes inside a cell.'
            )
        filled = [Column(_unescape_formulas(c.fill_null(""))) for c in columns[: len(header)]]
        block = new_table(file.name, header, filled, lines)
        yield replace(block, unit="line", semicolons=separator == ";")
        text = ""


def _parse_chunk(
    file: InputFile, stream: IO[str], text: str, separator: str, header: list[str]
) -> tuple[list[pa.Array], Array, bool]:
    """As `_parse`, up to the first row with a bad quote, and whether there is such a row."""
    valid, invalid = _split_at_bad_quote(text, separator)
    if more := _rest_of_quoted_cell(file, stream, invalid):
        text += more
        valid, invalid = _split_at_bad_quote(text, separator)
    if separator == "\t" and '"' in text:
        # Many tools write TSV with no quoting, so a line that has every cell is a row.
        columns, line_counts = _parse(file, text, separator, len(header), quoting=False)
        if not _ragged_rows(columns, header).size:
            return [_strip_quotes(cells.fill_null("")) for cells in columns], line_counts, False
    columns, line_counts = _parse(file, valid, separator, len(header))
    if separator == " " and _ragged_rows(columns, header).size:
        columns, line_counts = _parse(file, _unaligned(valid), separator, len(header))
    return columns, line_counts, bool(invalid)


def _named_width(header: list[str]) -> int:
    return max(number for number, name in enumerate(header, 1) if name.strip())


def _ragged_rows(columns: list[pa.Array], header: list[str]) -> Array:
    """Rows that end before the last named column or have text past the header, unless blank."""

    def has_text(cells: pa.Array) -> Array:
        return to_numpy(pc.not_equal(pc.utf8_trim_whitespace(cells), "").fill_null(False))

    too_short = to_numpy(columns[_named_width(header) - 1].is_null())
    rows = np.flatnonzero(np.any([too_short, *map(has_text, columns[len(header) :])], axis=0))
    if not rows.size:
        return rows
    return rows[np.any([has_text(cells.take(rows)) for cells in columns], axis=0)]


def _split_at_bad_quote(text: str, separator: str) -> tuple[str, str]:
    r"""The leading rows whose quoting is valid CSV, and the rest.

    Two common departures are first made valid: spaces before an opening quote, and the \" that
    R and MySQL write for a quote inside a cell.
    """
    between = r" \t" if separator == " " else rf"\x{ord(separator):02x}"
    cell = rf'(?:{_QUOTED}| *(?:[^" {between}\r\n][^{between}\r\n]*)?)'
    valid_rows = rf"^(?:{cell}(?:[{between}]{cell})*(?:[\r\n]|$))*"
    padding = "" if separator == " " else " *"

    def invalid_rest(text: str) -> str:
        return str(pc.replace_substring_regex(pa.scalar(text, TEXT), valid_rows, "").as_py())

    if '"' not in text or not (rest := invalid_rest(text)):
        return text, ""
    repairs = [
        re.sub(rf"(?<![^{between}\r\n]){padding}({_QUOTED})", r"\1", variant)
        for variant in (rest, rest.replace('\\"', '""'))
    ]
    repaired = min(repairs, key=lambda repair: len(invalid_rest(repair)))
    invalid = invalid_rest(repaired)
    return text.removesuffix(rest) + repaired.removesuffix(invalid), invalid


def _rest_of_quoted_cell(file: InputFile, stream: IO[str], text: str) -> str:
    """If `text` ends inside quotes, the further lines that it takes to close them."""
    more, quotes = io.StringIO(), text.count('"')
    while quotes % 2 and more.tell() < MAX_CELL_CHARACTERS and (line := file.read_line(stream)):
        more.write(line)
        quotes += line.count('"')
    return more.getvalue()


def _unaligned(text: str) -> str:
    """Columns that are aligned with spaces or tabs, rewritten with one space between cells."""
    indent, quoted, gap = r"(?<![^\r\n])[ \t]+", rf"(?<!\S)({_QUOTED})", r"([ \t]+)"
    return re.sub(f"{indent}|{quoted}|{gap}", lambda m: " " if m[2] else m[1] or "", text)


def _strip_quotes(cells: pa.Array) -> pa.Array:
    """Unquote the cells that are wholly in quotes."""
    cells = pc.utf8_ltrim(cells, " ")
    if not (quoted := matches(cells, rf'^(?:{_QUOTED}|"(?:[^"]|\\")*")$')).any():
        return cells
    inner = pc.replace_substring_regex(pc.utf8_slice_codeunits(cells, 1, -1), r'["\\]"', '"')
    return pc.if_else(quoted, inner, cells)


def _unescape_formulas(cells: pa.Array) -> pa.Array:
    if pc.any(pc.starts_with(cells, "'")).as_py():  # far faster than the regular expression
        return pc.replace_substring_regex(cells, _ESCAPED_FORMULA, r"\1")
    return cells


def _without_blank_unnamed_columns(block: Table, header: list[str]) -> Table:
    keys = [
        key
        for key, name in zip(block.headers, header, strict=True)
        if name.strip() or matches(block.text(key), ".").any()
    ]
    return block.with_headers({key: block.headers[key] for key in keys})
