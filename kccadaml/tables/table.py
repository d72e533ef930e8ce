"""A user's table in memory, and the limits on its size."""

import difflib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.errors import InputError
from kccadaml.arrays import Array

MOST_ROWS = 5_000_000
MOST_COLUMNS = 20_000
MOST_CELLS = 200_000_000
MOST_CELL_CHARACTERS = 1_000_000
MOST_BYTES = 4_000_000_000

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\u00ad"))


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def fold(text: str) -> str:
    """The form in which headers, labels and categories are compared."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def shorten(text: str, most: int = 40) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


@dataclass(frozen=True)
class Table:
    """Columns by folded header. Each holds text, or numbers where the file had them typed."""

    name: str
    headers: dict[str, str]
    columns: dict[str, pa.Array]
    places: Array  # each row's number in the file
    unit: str = "row"
    decimal: str | None = None  # "." or ",", where the user has said
    semicolons: bool = False

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, header: str) -> bool:
        return fold(header) in self.columns

    def column(self, header: str, remedy: str = "Add it, or correct the name.") -> pa.Array:
        if header in self:
            return self.columns[fold(header)]
        close = difflib.get_close_matches(fold(header), self.columns, n=1)
        names = [shorten(name) for name in self.headers.values()]
        listed = ", ".join(names[:8]) + (", …" if len(names) > 8 else "")
        hint = f"the closest is {self.headers[close[0]]!r}" if close else f"it has {listed}"
        raise InputError(f"{self.name} has no column {header!r}; {hint}. {remedy}")

    def text(self, header: str) -> pa.Array:
        """The column as text, with "" where it is empty."""
        column = self.column(header)
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        return pc.utf8_trim_whitespace(column.cast(pa.large_string()).fill_null(""))

    def place(self, row: int, header: str) -> str:
        return f"{self.name}, {self.unit} {self.places[row]}, column {header!r}"


def name_columns(name: str, headers: Sequence[str]) -> dict[str, str]:
    """Folded header to header. A column with no header is named by its position."""
    named: dict[str, str] = {}
    for position, header in enumerate(headers, 1):
        header = tidy(header) or f"unnamed {position}"
        if fold(header) in named:
            raise InputError(f"{name} has two columns named {header!r}. Rename one of them.")
        named[fold(header)] = header
    return named


def check_size(name: str, rows: int, columns: int) -> None:
    for count, most, what in (
        (rows, MOST_ROWS, "rows"),
        (columns, MOST_COLUMNS, "columns"),
        (rows * columns, MOST_CELLS, "cells"),
    ):
        if count > most:
            raise InputError(
                f"{name} has more than the limit of {most:,} {what}. Use a part of it."
            )
