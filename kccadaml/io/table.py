"""A user's table in memory, and the limits on its size."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.errors import InputError, option
from kccadaml.io.cells import TEXT, CellType, Column, as_text, concat_columns

MAX_ROWS = 5_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_BYTES = 4_000_000_000
# Against decompression bombs: past the first size, a file may expand by at most the ratio.
ALWAYS_ALLOWED_BYTES, MAX_EXPANSION = 1_000_000_000, 200
MAX_NAME_CHARACTERS = 1000  # that are compared, since any cell may be tried as a header

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\u00ad"))
_WORD_SEPARATORS = dict.fromkeys(map(ord, "_-.,:/()[]?"), " ")
_SPACE_OUTSIDE_NUMBERS = re.compile(r"(?<!\d) | (?!\d)")
Answer = TypeVar("Answer")


def clean_text(text: str) -> str:
    """Without invisible characters, and with single spaces between words."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_INVISIBLE)
    return " ".join(text.split())


def normalise_text(text: str) -> str:
    """The text without differences of case, spacing or Unicode form, for comparison."""
    return clean_text(unicodedata.normalize("NFKC", text)).casefold()


def loose_name(header: str) -> str:
    """Alike for Order Value, order_value, Order.Value and OrderValue, but not for x1_1 and x11."""
    words = normalise_text(header[:MAX_NAME_CHARACTERS].translate(_WORD_SEPARATORS))
    return _SPACE_OUTSIDE_NUMBERS.sub("", words) or header


def with_its_case(header: str) -> str:
    """A name for one of several headers that differ only in letter case, such as T and t."""
    capitals = " ".join(str(n) for n, letter in enumerate(header, 1) if letter.isupper())
    case = (
        "upper case" if header.isupper() else f"capitals {capitals}" if capitals else "lower case"
    )
    return f"{header} ({case})"


def shorten(text: str, most: int = 40) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def listed(names: Sequence[str], limit: int = 20, separator: str = ", ") -> str:
    shown = separator.join(names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


@dataclass(frozen=True)
class ReadOptions:
    """The user's options for reading a file."""

    encoding: str | None = None
    decimal: str | None = None  # "." or ","
    no_header: bool = False


@dataclass(frozen=True)
class Stream:
    """State shared by the blocks of a streamed file, so that all are interpreted alike."""

    reread: Callable[[], Iterator["Table"]]
    from_start: bool = True  # False for one part of a folder
    decisions: dict[object, Any] = field(default_factory=dict)  # see `Table.decide_for_file`


@dataclass(frozen=True)
class Table:
    """A file, a frame or one block of a file. Both dicts are keyed by `normalise_text(header)`."""

    name: str
    headers: dict[str, str]
    columns: dict[str, Column]
    row_numbers: Array  # each row's number in the file, for messages
    unit: str = "row"  # what those numbers count: "row" or "line"
    decimal: str | None = None  # "." or ",", if the user stated it
    semicolons: bool = False  # the separator was ";", which suggests decimal commas
    folder: Path = field(default_factory=Path.cwd)  # relative paths of images start here
    start: int = 0  # data rows before this block
    index: tuple[str, ...] = ()  # headers that came from a named pandas index
    stream: Stream | None = None

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __contains__(self, header: str) -> bool:
        return normalise_text(header) in self.columns

    def find(self, header: str, remedy: str = "Add it, or correct the name.") -> Column:
        if header in self:
            return self.columns[normalise_text(header)]
        close = difflib.get_close_matches(normalise_text(header), self.columns, n=1)
        names = listed([shorten(name) for name in self.headers.values()], 8)
        hint = f"the closest is {self.headers[close[0]]!r}" if close else f"it has {names}"
        if header.isdecimal():
            remedy += f" If the file has no header, set {option('no_header')}."
        raise InputError(f"{self.name} has no column {header!r}; {hint}. {remedy}")

    def cell_type(self, header: str) -> CellType:
        """How the file typed the column. Delimited text is always "text"."""
        return self.find(header).cell_type

    def column(self, header: str, remedy: str = "Add it, or correct the name.") -> pa.Array:
        column = self.find(header, remedy)
        if column.cell_type == "other":
            raise InputError(
                f"{self.name}, column {header!r} has the type {shorten(column.type_name, 80)}, "
                "which cannot be used. Convert it to numbers or text, or leave it out."
            )
        return column.cells

    def text(self, header: str) -> pa.Array:
        """The column as text, with "" where it is empty."""
        if pa.types.is_nested((cells := self.column(header)).type):
            raise InputError(
                f"{self.name}, column {header!r} has the type {shorten(str(cells.type), 80)}, but "
                "must hold one number or text in each cell. Convert it, or use another column."
            )
        return pc.utf8_trim_whitespace(as_text(cells))

    def cell_location(self, row: int, header: str) -> str:
        """Where a cell is, for a message."""
        return f"{self.name}, {self.unit} {self.row_numbers[row]}, column {header!r}"

    def take(self, rows: Array | slice) -> "Table":
        rows = rows if isinstance(rows, slice) else np.asarray(rows, np.int64)
        columns = {key: column.take(rows) for key, column in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def with_headers(self, headers: dict[str, str]) -> "Table":
        """Only these columns, in this order. One that the table lacks is empty."""
        columns = {
            key: self.columns.get(key) or Column(pa.nulls(len(self), TEXT)) for key in headers
        }
        return replace(self, headers=headers, columns=columns)

    def sample_of(self, header: str, rows: int) -> "Table":
        """One column, on evenly spaced rows."""
        column = self.with_headers({normalise_text(header): header})
        return column.take(evenly_spaced(len(self), rows))

    def lacking(self, names: Sequence[str]) -> list[str]:
        """Those that it has in no spelling."""
        table = self.spelt_as(names)
        return [name for name in names if name not in table]

    def with_empty(self, names: Sequence[str]) -> "Table":
        """With an empty column for each of these that it lacks."""
        added = {normalise_text(name): name for name in self.lacking(names)}
        return self.with_headers(self.headers | added) if added else self

    def spelt_as(self, names: Sequence[str]) -> "Table":
        """Give each of `names` that it lacks to the one column that is another spelling of it."""
        wanted, others = set(map(normalise_text, names)), defaultdict(list)
        for key in self.headers.keys() - wanted:
            others[loose_name(key)].append(key)
        renamed: dict[str, str] = {}
        # Of headers that differ only in case, one file or a name may have just one.
        as_twins = {with_its_case(header): key for key, header in self.headers.items()}
        for name in (name for name in names if name in as_twins and name not in self):
            renamed[as_twins[name]] = name
        for name in names:
            if name not in self and (twin := normalise_text(with_its_case(name))) in self.headers:
                if twin not in wanted and normalise_text(name) not in map(
                    normalise_text, renamed.values()
                ):
                    renamed[twin] = name
            elif name not in self and len(keys := others[loose_name(name)]) == 1:
                renamed.setdefault(keys[0], clean_text(name))
        spelt = [renamed.get(key, header) for key, header in self.headers.items()]
        headers = {normalise_text(header): header for header in spelt}
        columns = {new: self.columns[old] for new, old in zip(headers, self.headers, strict=True)}
        index = tuple(renamed.get(normalise_text(header), header) for header in self.index)
        return replace(self, headers=headers, columns=columns, index=index)

    def beside(self, other: "Table") -> "Table":
        """With the columns of another table of the same rows."""
        headers, columns = self.headers | other.headers, self.columns | other.columns
        return replace(self, headers=headers, columns=columns)

    def decide_for_file(
        self, question: object, ask: Callable[["Table"], Answer | None], answer_here: Answer | None
    ) -> Answer | None:
        """One answer for all blocks of a file, such as which decimal mark a column uses.

        It is that of the first block for which `ask` is not None. The file is read again to find
        that block, unless this is its first block and `answer_here`, its answer, is not None.
        """
        if self.stream is None:
            return answer_here
        if question not in self.stream.decisions:
            if answer_here is None or self.start > 0 or not self.stream.from_start:
                answers = map(ask, self.stream.reread())
                answer_here = next((each for each in answers if each is not None), None)
            self.stream.decisions[question] = answer_here
        answer: Answer | None = self.stream.decisions[question]
        return answer


def new_table(
    name: str, headers: Sequence[str], columns: Sequence[Column], row_numbers: Array
) -> Table:
    """A column with no header is named by its position."""
    table = Table(name, {}, {}, row_numbers)
    headers = [clean_text(name) or f"unnamed {n}" for n, name in enumerate(headers, 1)]
    n_spellings = Counter(map(normalise_text, set(headers)))
    for header, column in zip(headers, columns, strict=True):
        header = with_its_case(header) if n_spellings[normalise_text(header)] > 1 else header
        if (key := normalise_text(header)) in table.headers:
            raise InputError(f"{name} has two columns named {shorten(header)!r}. Rename one.")
        table.headers[key], table.columns[key] = header, column
        if column.cells.type == TEXT and column.cells.nbytes > MAX_CELL_CHARACTERS:
            lengths = pc.utf8_length(column.cells)
            if (row := pc.index(pc.greater(lengths, MAX_CELL_CHARACTERS), True).as_py()) >= 0:
                raise InputError(
                    f"{table.cell_location(row, header)} has a cell beyond the limit of "
                    f"{MAX_CELL_CHARACTERS:,} characters. Shorten it."
                )
    return table


def concat_tables(tables: Sequence[Table]) -> Table:
    """The rows of every table in turn. A column that one table lacks is empty in its rows."""
    headers = {key: header for table in tables for key, header in table.headers.items()}
    check_size(tables[0].name, 0, len(headers))
    tables = [table.with_headers(headers) for table in tables]
    columns = {key: concat_columns([table.columns[key] for table in tables]) for key in headers}
    row_numbers = np.concatenate([table.row_numbers for table in tables])
    return replace(tables[0], columns=columns, row_numbers=row_numbers)


def check_size(name: str, rows: int, columns: int) -> None:
    for count, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"{name} is over the limit of {limit:,} {what}. Use a part of it.")


def check_bytes(name: str, expanded: float, stored: float = np.inf) -> None:
    limit = min(MAX_BYTES, max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * stored))
    if expanded > limit:
        raise InputError(
            f"{name} expands past the limit of {limit / 1e9:.2g} GB for its size. Use a part of it."
        )
