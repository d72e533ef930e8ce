"""CSV, TSV and other delimited text, parsed by `pyarrow.csv` a few megabytes at a time.

Arrow does not detect the separator, count lines or report an unclosed quote, so that is done here.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.io.cells import TEXT, Column, matches, to_numpy
from kccadaml.io.input_file import InputFile
from kccadaml.io.layout import Row, data_rows, find_header, first_rows, read_header
from kccadaml.io.table import MAX_CELL_CHARACTERS, Table, check_bytes, check_size, new_table

# Our CSV output writes '=1+1 for =1+1, so that a spreadsheet does not run it as a formula.
_ESCAPED_FORMULA = r"^'(\s*[-=+@＝＋－＠])"
_STATED_SEPARATOR = re.compile(r'"?sep=([\t -!#-~])"?[ \t]*[\r\n]+')  # Arrow takes ASCII only
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_NOT_BLANK = r"[^\s\pZ]"
csv.field_size_limit(2**31 - 1)  # the limit on a cell is checked later, with a message of its own


def read_delimited(file: InputFile) -> Iterator[Table]:
    chunks = file.chunks()
    lines = io.StringIO(next(chunks, ""), newline="").readlines() or [""]
    if stated := _STATED_SEPARATOR.fullmatch(lines[0]):
        separator, lines[0] = stated[1], "\n"
    else:
        separator = max(",;\t| ", key=lambda each: _separator_score(file, lines, each))
    head = _head(lines, separator)
    header, above = read_header(file, head, "line")
    header = [re.sub(_ESCAPED_FORMULA, r"\1", name) for name in header]
    # R starts each row with its name, and gives that column no header. Between commas, the extra
    # cell could come from a decimal comma, so R's quotes must be there.
    rows = [cells for line, cells in head if line > above]
    names = {cells[0] for cells in rows if len(cells) == len(header) + 1}
    has_names = len(names) > 0.8 * len(rows) and any(cells[-1] for cells in rows)
    if has_names and (separator != "," or lines[above].startswith('"')):
        header = ["", *header]
        file.note(f"{file.name} has no header for its first column, as R writes row names.")
    ragged: dict[int, int] = {}  # by line, the cells of a row that is refused unless it is skipped
    text = chain(["".join(lines[above:])], chunks)
    for block in data_rows(file, _blocks(file, text, above + 1, separator, header, ragged), header):
        for line in np.intersect1d(block.row_numbers, list(ragged))[:1]:
            raise InputError(
                f"{file.name}, line {int(line)} has {ragged[int(line)]} cells, but the "
                f"{'table' if file.read_options.no_header else 'header'} has {len(header)}. "
                "Mend that row; a cell that holds the separator needs quotes."
            )
        yield block


def _head(lines: list[str], separator: str) -> list[Row]:
    """Each row is numbered by the line on which it ends."""
    text = (_unaligned(each).replace('\\"', '""') for each in lines) if separator == " " else lines
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    return first_rows((reader.line_num, cells) for cells in reader)


def _separator_score(file: InputFile, lines: list[str], separator: str) -> tuple[float, ...]:
    """The best finds most expected names, and then gives rows of the header's width."""
    if not (head := _head(lines, separator)):
        return (-1,)
    position, names_found = find_header(head, () if file.read_options.no_header else file.expected)
    width, *below = [len(cells) for _, cells in head[position:]]
    # Rows have one more cell than the header if they start with R's row names.
    # A row may also lack its last cells, if those are empty.
    n_short = sum(1 < count < width for count in below) * (separator != " ")
    fitting = max(below.count(width) + n_short, below.count(width + 1) if width > 1 else 0)
    share = fitting / len(below) if below else 1
    # Prose has spaces too, so they must fit nearly every row, and they lose ties.
    if separator == " " and names_found < 2 and (share < 0.8 or width == 1):
        return (-1,)
    is_named = separator == "\t" and ".tsv" in file.name.lower()
    return names_found, width > 1 and share > 0.5, width > 1 and separator != " ", share, is_named


def _blocks(
    file: InputFile,
    chunks: Iterator[str],
    line: int,
    separator: str,
    header: list[str],
    ragged: dict[int, int],
) -> Iterator[Table]:
    """A table for each chunk. The first starts on `line`. Adds to `ragged`."""
    width, rest = max(number for number, name in enumerate(header, 1) if name), ""
    for chunk in chain(filter(None, chunks), [""]):
        text = rest + chunk.removesuffix("\x1a")  # DOS's end-of-file mark
        text, rest = _split_at_bad_quote(_unaligned(text) if separator == " " else text, separator)
        # A quote that is still open may close in the next chunk, unless its row is too long by now.
        bad, rest = ("", rest) if chunk and len(rest) < 4 * MAX_CELL_CHARACTERS else (rest, "")
        # Many tools write TSV with no quoting, so there a line that has every cell is a row.
        quoting = separator != "\t" or not _has_whole_lines(text + bad, width, len(header))
        text = text if quoting else text + bad
        columns, line_counts = _parse(file, text, separator, len(header), quoting)
        lines = line + np.cumsum(line_counts) - line_counts
        line += int(line_counts.sum())
        # Between spaces, nothing shows which cell a short row lacks.
        rows = _ragged_rows(columns, width if separator == " " else 1, len(header))
        counts = sum(to_numpy(cells.take(rows).is_valid()).astype(int) for cells in columns)
        ragged.update(zip(lines[rows].tolist(), np.asarray(counts).tolist(), strict=True))
        if len(rows):  # or one whose first cells are empty would pass for a blank row
            is_blank = np.isin(np.arange(len(lines)), rows) & ~matches(columns[0], _NOT_BLANK)
            columns[0] = pc.if_else(is_blank, "?", columns[0])
        if bad and quoting:
            raise InputError(
                f"{file.name}, line {line} has a quote that does not close its cell. "
                'Double ("") the quotes inside a cell.'
            )
        filled = [Column(_unescaped(c.fill_null(""), quoting)) for c in columns[: len(header)]]
        block = new_table(file.name, header, filled, lines)
        yield replace(block, unit="line", semicolons=separator == ";")


def _has_whole_lines(text: str, least: int, most: int) -> bool:
    """Whether TSV has quotes, and yet no line has too few cells or too many."""
    lines = filter(str.strip, io.StringIO(text, newline=""))
    # Spare tabs may end a line, unless two of its quotes could hold a tab.
    tabs = ((s.count("\t"), (s if s.count('"') > 1 else s.rstrip()).count("\t")) for s in lines)
    return '"' in text and all(every >= least - 1 and inner < most for every, inner in tabs)


def _parse(
    file: InputFile, text: str, separator: str, width: int, quoting: bool
) -> tuple[list[pa.Array], Array]:
    """At least `width` columns, with null where a row is short, and each row's count of lines."""
    data, longer_rows = text.encode() or b"\n", []  # Arrow refuses an empty text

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
    if longer_rows:  # they may only end in spare separators, so make room for them
        check_size(file.name, 0, max(longer_rows))
        check_bytes(file.name, 8 * max(longer_rows) * len(table), len(data))
        return _parse(file, text, separator, max(longer_rows), quoting)
    columns = [column.combine_chunks() for column in table.columns]
    line_counts = np.full(len(table), int(bool(text)))
    if '"' in text and len(data.splitlines()) > len(table):  # some cells hold line breaks
        for cells in columns:
            line_counts += to_numpy(pc.count_substring_regex(cells, r"\r\n|\r|\n").fill_null(0))
    return columns, line_counts


def _ragged_rows(columns: list[pa.Array], least: int, most: int) -> Array:
    """The rows that are not blank, and have too few cells or text in too many."""
    too_short = to_numpy(columns[least - 1].is_null())
    too_long = [matches(cells.fill_null(""), _NOT_BLANK) for cells in columns[most:]]
    rows = np.flatnonzero(np.any([too_short, *too_long], axis=0))
    return rows[np.any([matches(c.take(rows).fill_null(""), _NOT_BLANK) for c in columns], axis=0)]


def _split_at_bad_quote(text: str, separator: str) -> tuple[str, str]:
    r"""The leading rows whose quoting is valid CSV, and the rest.

    Two common departures are first made valid: spaces before an opening quote, and the \" that
    R, Spark and MySQL write for a quote inside a cell.
    """
    between = rf"\x{ord(separator):02x}"
    cell = rf'(?:{_QUOTED}| *(?:[^" {between}\r\n][^{between}\r\n]*)?)'
    valid_rows = rf"^(?:{cell}(?:{between}{cell})*(?:[\r\n]|$))*"

    def invalid_rest(text: str) -> str:
        return str(pc.replace_substring_regex(pa.scalar(text, TEXT), valid_rows, "").as_py())

    if '"' not in text or not (rest := invalid_rest(text)):
        return text, ""
    variants = [rest] if separator == "\t" else [rest, rest.replace('\\"', '""')]
    repairs = [re.sub(rf"(?<![^{between}\r\n]) *({_QUOTED})", r"\1", each) for each in variants]
    repaired = min(repairs, key=lambda repair: len(invalid_rest(repair)))
    invalid = invalid_rest(repaired)
    return text.removesuffix(rest) + repaired.removesuffix(invalid), invalid


def _unaligned(text: str) -> str:
    """Columns that are aligned with spaces or tabs, rewritten with one space between cells."""
    if not matches(pa.array([text]), r"(?m)  |\t|^ | \r?$")[0]:  # far faster than the rewrite
        return text
    margin, quoted = r"(?<![^\r\n])[ \t]+|[ \t]+(?![^\r\n])", rf"(?<!\S)({_QUOTED})"
    return re.sub(rf"{margin}|{quoted}|([ \t]{{2,}}|\t)", lambda m: " " if m[2] else m[1], text)


def _unescaped(cells: pa.Array, quoting: bool) -> pa.Array:
    """Without the mark before a formula, and without enclosing quotes if Arrow left them."""
    # Testing the first character is far faster than the regular expressions.
    if not quoting and pc.any(pc.starts_with(cells, '"')).as_py():
        inner = pc.replace_substring_regex(pc.utf8_slice_codeunits(cells, 1, -1), r'["\\]"', '"')
        cells = pc.if_else(matches(cells, r'^"([^"]|["\\]")*"$'), inner, cells)
    if pc.any(pc.starts_with(cells, "'")).as_py():
        cells = pc.replace_substring_regex(cells, _ESCAPED_FORMULA, r"\1")
    return cells
