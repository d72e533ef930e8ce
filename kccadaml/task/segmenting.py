"""Sort rows into segments by the values of one column. Dates go by their month."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from kccadaml.columns.category import CategoryColumn
from kccadaml.columns.column import Column
from kccadaml.columns.date import DateColumn
from kccadaml.columns.schema import Schema
from kccadaml.columns.site import SiteColumn
from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError, option
from kccadaml.io.cells import matches
from kccadaml.io.table import Table, normalise_text, shorten
from kccadaml.task.sampling import is_time_name
from kccadaml.values.categories import MISSING_MARKERS, class_key, level_numbers, read_categories
from kccadaml.values.dates import looks_like_dates, read_dates

MAX_SEGMENTS = 1000
EMPTY = "(empty)"
_COMPACT_DAY = r"^((19|20)\d\d(0[1-9]|1[012])(0[1-9]|[12]\d|3[01])(\.0)?)?$"
_PERIOD = re.compile(
    r"(?i)(19|20)\d\d([-/]?(0[1-9]|1[012])|[-_ ]?[qwm]\d\d?)?"
    r"|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?"
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def are_periods(header: str, names: Iterable[str]) -> bool:
    """Whether segments of these names follow each other in time."""
    dated = [bool(_PERIOD.fullmatch(name)) for name in names if name != EMPTY]
    return bool(header) and (is_time_name(header) or (any(dated) and all(dated)))


def is_by_period(schema: Schema, names: Iterable[str]) -> bool:
    """The same for a fit's segments."""
    return not schema.is_by_site and are_periods(schema.by or "", names)


@dataclass
class Segments:
    """They are numbered as they first appear, in any number of tables."""

    header: str
    day_first: bool | None = None  # for dates that do not show it
    has_dates: bool = False
    are_sites: bool = False  # whatever their names look like
    is_cased: bool = False
    levels: Sequence[str] = ()  # of the model's column, whose other spellings are no new segment
    names: list[str] = field(default_factory=list)
    _numbers: dict[str, int] = field(default_factory=dict)

    @classmethod
    def by(cls, header: str, columns: Sequence[Column]) -> Self:
        """A model's column of dates is read as its fit read it, even as a spreadsheet's numbers."""
        for column in (c for c in columns if normalise_text(c.name) == normalise_text(header)):
            if isinstance(column, DateColumn):
                return cls(header, column.day_first, has_dates=True)
            if isinstance(column, CategoryColumn):
                are_sites = isinstance(column, SiteColumn)
                return cls(header, None, False, are_sites, column.is_cased, column.levels)
        return cls(header)

    @property
    def are_periods(self) -> bool:
        return not self.are_sites and are_periods(self.header, self.names)

    @property
    def order(self) -> list[int]:
        """By number or by name. Periods such as July, which neither would order, as they came."""
        named = [number for number, name in enumerate(self.names) if name != EMPTY]
        if not self.header:  # files stay as they were given
            return named
        if all(_NUMBER.fullmatch(self.names[number]) for number in named):
            named.sort(key=lambda number: float(self.names[number]))
        elif not self.are_periods or all(self.names[number][:4].isdecimal() for number in named):
            named.sort(key=lambda number: normalise_text(self.names[number]))
        return [*named, *(number for number, name in enumerate(self.names) if name == EMPTY)]

    def places_in(self, names: Iterable[str]) -> Array:
        """Each segment's index among another table's names, however that spelt them, or -1."""
        keys = ([class_key(name, self.is_cased) for name in each] for each in (self.names, names))
        return level_numbers(*keys)

    def of_rows(self, table: Table) -> Array:
        table.column(self.header, f"Check {option('by')}.")
        if self.has_dates or (
            not self.are_sites
            and table.decide_for_file("months", self._has_dates, self._has_dates(table))
        ):
            self.has_dates = True
            months, codes = np.unique(self._months(table), return_inverse=True)
            keys = names = ["" if month == "NaT" else month for month in map(str, months)]
        else:
            found = read_categories(table, self.header, self.is_cased)
            places = zip(found.values, level_numbers(found.values, self.levels), strict=True)
            keys = [value if place < 0 else self.levels[place] for value, place in places]
            names, codes = found.spellings, found.codes
        pairs = (
            (EMPTY, EMPTY) if k in MISSING_MARKERS else (k, n)
            for k, n in zip(keys, names, strict=True)
        )
        return np.asarray(np.array([self.number(*pair, table) for pair in pairs])[codes])

    def number(self, key: str, name: str, table: Table) -> int:
        if key not in self._numbers:
            if len(self.names) - (EMPTY in self._numbers) == MAX_SEGMENTS and key != EMPTY:
                raise InputError(
                    f"{table.name} has over {MAX_SEGMENTS:,} values of {self.header!r}, the limit "
                    f"for {option('by')}. Name another column, or merge its values into bands."
                )
            self._numbers[key] = len(self.names)
            self.names.append(name)
        return self._numbers[key]

    def _has_dates(self, table: Table) -> bool | None:
        """None if the column is empty."""
        if self.header not in table or matches(cells := table.text(self.header), "^$").all():
            return None
        return looks_like_dates(table, self.header) or bool(matches(cells, _COMPACT_DAY).all())

    def _months(self, table: Table) -> Array:
        dates = read_dates(table, self.header, self.day_first)
        if dates.unreadable.any():
            row = int(dates.unreadable.argmax())
            cell = shorten(table.text(self.header)[row].as_py())
            raise InputError(
                f"{table.cell_location(row, self.header)}: {cell!r} is not a date, so it has no "
                "month. Write it as 2024-12-31, or empty it."
            )
        if dates.ambiguous:
            raise InputError(
                f"{table.name}, column {self.header!r} does not show whether the day or the month "
                "comes first, so its rows have no sure month. Write its dates as 2024-12-31."
            )
        self.day_first = self.day_first if dates.day_first is None else dates.day_first
        return np.floor(dates.seconds).astype("datetime64[s]").astype("datetime64[M]")
