"""Numbers: standardised and imputed, and a flag for a missing value."""

import logging
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow.compute as pc

from kccadaml.columns.column import CONSTANT, EMPTY, ID_LIKE, Column, Encoded, RawColumn
from kccadaml.columns.identifiers import is_code_name, is_surely_id
from kccadaml.columns.outliers import LARGEST, inlier_range
from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError, option
from kccadaml.core.problem import Role
from kccadaml.io.cells import MOSTLY
from kccadaml.io.table import Table, shorten
from kccadaml.values.categories import read_categories
from kccadaml.values.fillers import find_fillers, without
from kccadaml.values.numbers import (
    find_unit,
    first_cell,
    note_stray_text,
    read_numbers,
    require_numbers,
    unreadable_cells,
)
from kccadaml.values.one_unit import has_ambiguous_bare_numbers, require_one_unit
from kccadaml.values.units import all_have_units, have_few_units, have_measures, may_have_units
from kccadaml.values.vectors import are_picks

LEADING_ZERO = r"^0\d+$"
SAMPLE_ROWS = 1000
MIN_VALUES_FOR_A_SCALE = 20
MAX_STRAYS = 0.05  # of a file's cells
MAX_BANDS, ROWS_PER_BAND = 15, 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NumberColumn(Column):
    fill: float  # replaces a missing value
    centre: float
    deviation: float = 1.0
    flags_missing: bool = False
    low: float = -LARGEST  # outliers are clipped to these bounds
    high: float = LARGEST
    decimal_mark: str | None = None  # the decimal mark, for a later file that does not show one
    unit: str = ""  # that its cells are written with
    fillers: list[float] = field(default_factory=list)  # they stand for a missing value
    skips_other_units: bool = False  # if so, any cell that is not in its unit is missing

    kind = "number"
    continuous = True

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        if raw.has_cell_type("category") or _have_leading_zeros(raw):
            return False
        numbers, n_not_plain, unit = raw.plain_numbers, raw.n_not_plain, ""
        if any(part.decimal_mark == "," for part in numbers) and are_picks(raw.tables, raw.header):
            return False
        if n_not_plain:
            if _is_mostly_words(raw):
                return False
            unit = find_unit(raw.tables, raw.header)
            if has_ambiguous_bare_numbers(raw.tables, raw.header, unit) and _repeat(raw):
                return False
            numbers = [read_numbers(table, raw.header, ".", unit) for table in raw.tables]
        readable = sum(part.readable_count for part in numbers)
        filled = readable + sum(int(part.unreadable.sum()) for part in numbers)
        if readable <= MOSTLY * filled or (n_not_plain and _are_binned_values(raw)):
            return False
        if is_code_name(raw.header) and _are_codes([part.values for part in numbers]):
            return False
        if _lose_their_last_digits(raw, [part.values for part in numbers]):
            return False
        # Among plain numbers, a cell that is none is an error. Other columns can be categories.
        is_plain = n_not_plain < (1 - MOSTLY) * filled
        return is_plain or readable == filled or _has_few_strays(raw, unit)

    @classmethod
    def fit(cls, raw: RawColumn) -> Self | str:
        header, others = raw.header, ", ".join(map(option, ("id", "category", "ignore")))
        remedy = f"Correct or empty it, or give the column one of {others}."
        unit = find_unit(raw.tables, header) if raw.n_not_plain else ""
        unit = require_one_unit(raw.tables, header, unit)
        if skips_other_units := _has_few_strays(raw, unit):
            log.warning(
                "Column %r has a few cells that are not in %s: read as unknown.", header, unit
            )
            parts = [read_numbers(table, header, unit=unit).values for table in raw.tables]
        else:
            parts = [require_numbers(table, header, remedy, unit=unit) for table in raw.tables]
        if fillers := find_fillers(np.concatenate(parts)):
            log.warning("Column %r has %g, which is read as unknown.", header, fillers[0])
            parts = [without(part, fillers) for part in parts]
        present = [part[~np.isnan(part)] for part in parts]
        values = np.sort(np.concatenate(present))
        n_missing = sum(
            len(part) - len(known) for part, known in zip(parts, present, strict=True) if len(known)
        )
        if not len(values):
            return EMPTY
        if not raw.kind_is_stated and values[0] == values[-1] and not n_missing:
            return CONSTANT
        # An id is on nearly every row, unlike a rank that only the first few get.
        may_be_id = not raw.kind_is_stated and (
            len(values) > MOSTLY * (len(values) + n_missing) or raw.named_as_id
        )
        if may_be_id and all(_looks_like_row_ids(raw, part) for part in present if len(part)):
            return ID_LIKE
        if not raw.kind_is_stated:
            _check_same_scale(raw, present)
        if raw.n_not_plain:
            note_stray_text(raw.tables, header, unit)
        starts = np.cumsum([0, *map(len, parts)])

        def locate(cell: int) -> str:
            number = int(np.searchsorted(starts, cell, "right")) - 1
            return raw.tables[number].cell_location(cell - starts[number], header)

        low, high = inlier_range(parts, locate)
        values = np.clip(values, low, high)
        marks = (
            read_numbers(table, header, unit=unit).decimal_mark for table in reversed(raw.tables)
        )
        return cls(
            header,
            1.0,
            float(np.median(values)),
            float(values.mean()),
            float(values.std()) or 1.0,
            n_missing > 1,
            low,
            high,
            next(filter(None, marks), None),
            unit,
            fillers,
            skips_other_units,
        )

    def encode(self, table: Table) -> Encoded:
        if self.skips_other_units:
            values = read_numbers(table, self.name, self.decimal_mark, self.unit).values
        else:
            values = require_numbers(
                table, self.name, decimal_mark=self.decimal_mark, unit=self.unit
            )
        values = without(values, self.fillers)
        is_missing = np.isnan(values)
        filled = np.clip(np.where(is_missing, self.fill, values), self.low, self.high)
        features = [(filled - self.centre) * (self.weight / self.deviation)]
        if self.flags_missing:
            features.append(is_missing * self.weight)
        return Encoded(np.stack(features, axis=1), values)

    @property
    def features(self) -> list[tuple[str, Role]]:
        features = [(self.name, Role.NUMBER)]
        if self.flags_missing:
            features.append((f"{self.name}: (empty)", Role.FLAG))
        return features

    @property
    def units(self) -> Array:
        units = super().units
        units[:, 0] = self.deviation / self.weight, self.centre
        return units

    @property
    def description(self) -> str:
        return f"number, in {self.unit}" if self.unit else self.kind


def check_if_nearly_numbers(raw: RawColumn) -> None:
    """For a column that is not read as numbers: name a cell that keeps it from being so.

    Measurements would be lost as words, so they are refused. Bands, codes and untidy entries
    that repeat serve as categories.
    """
    if raw.has_cell_type("category") or not raw.n_not_plain or _is_mostly_words(raw):
        return
    cells = unreadable_cells(raw.tables, raw.header)
    if are_bands := _are_binned_values(raw):
        unit, is_near = "", raw.n_not_plain == 1  # a lone cell may be a typo
    else:
        unit, is_near = find_unit(raw.tables, raw.header), have_few_units(cells)
    masks = [
        read_numbers(table, raw.header, ".", unit).unreadable for table in raw.tables if is_near
    ]
    if any(mask.any() for mask in masks):
        table, row = first_cell(raw.tables, masks)
        cell, wanted = shorten(table.text(raw.header)[row].as_py()), f" in {unit}" if unit else ""
        cause = f"{table.cell_location(row, raw.header)}: {cell!r} is not a number{wanted}"
        is_untidy = not all_have_units(cells) and _repeat(raw)
        if not (are_bands or is_untidy) and have_measures(cells):
            raise InputError(
                f"{cause}, as other cells are. Write them all in one unit, or give the column to "
                f"{option('category')}, {option('text')} or {option('ignore')}."
            )
        log.warning("%s, so the column is not read as numbers.", cause)


def _has_few_strays(raw: RawColumn, unit: str) -> bool:
    """Whether it is written with a unit, but for a few cells in each file, which have another."""
    if not unit or raw.n_not_plain < sum(part.readable_count for part in raw.plain_numbers):
        return False
    parts = [read_numbers(table, raw.header, ".", unit) for table in raw.tables]
    shares = [part.unreadable.sum() / max(1, part.readable_count) for part in parts]
    return bool(0 < max(shares) < MAX_STRAYS)


def _check_same_scale(raw: RawColumn, parts: list[Array]) -> None:
    """Refuse a file whose quartiles are all the target's times 100, or a higher power of ten."""
    sizes = [np.log10(np.abs(part[part != 0])) for part in parts]
    for table, own in zip(raw.tables[:-1], sizes, strict=False):
        if (
            min(len(np.unique(each[:SAMPLE_ROWS])) for each in (own, sizes[-1]))
            < MIN_VALUES_FOR_A_SCALE
        ):
            continue
        shifts = np.subtract(*(np.quantile(each, [0.25, 0.5, 0.75]) for each in (sizes[-1], own)))
        if abs(power := round(shifts[1])) >= 2 and (np.abs(shifts - power) < np.log10(1.5)).all():
            raise InputError(
                f"Column {raw.header!r} is {10.0**power:g} times as large in {raw.tables[-1].name} "
                f"as in {table.name}, as if in another unit. Convert it; or if the change is real, "
                f"give it to {option('number')}."
            )


def _is_mostly_words(raw: RawColumn) -> bool:
    """A quick test on a sample, which spares such a column the slow readings."""
    if sum(part.readable_count for part in raw.plain_numbers) > raw.n_not_plain:
        return False
    samples = [table.sample_of(raw.header, SAMPLE_ROWS) for table in raw.tables]
    cells = unreadable_cells(samples, raw.header)
    return bool(may_have_units(cells).sum() < len(cells) / 2)


def _are_binned_values(raw: RawColumn) -> bool:
    """A few values that repeat, such as 0, 1, 2 and 3+."""
    return _repeat(raw, MAX_BANDS)


def _repeat(raw: RawColumn, most_values: float = np.inf) -> bool:
    values = {v for table in raw.tables for v in read_categories(table, raw.header).values}
    return len(values) <= min(most_values, sum(map(len, raw.tables)) / ROWS_PER_BAND)


def _are_codes(parts: list[Array]) -> bool:
    """Whole numbers of more than two values. Two are a flag, which needs no category."""
    values = np.unique(np.concatenate([part[~np.isnan(part)] for part in parts]))
    return len(values) > 2 and bool((values == np.round(values)).all())


def _lose_their_last_digits(raw: RawColumn, parts: list[Array]) -> bool:
    """Whether cells that differ are one float, as long ids are."""
    return any(
        len(np.unique(part[is_long])) < len(table.text(raw.header).filter(is_long).unique())
        for table, part in zip(raw.tables, parts, strict=True)
        if 2 * (is_long := np.abs(part) > 2**53).sum() > len(part)
    )


def _have_leading_zeros(raw: RawColumn) -> bool:
    """As postcodes and other codes do."""
    for table in raw.tables:
        if table.cell_type(raw.header) == "text":
            text = table.text(raw.header)
            padded = pc.sum(pc.match_substring_regex(text, LEADING_ZERO)).as_py() or 0
            if padded > 1 and not pc.any(pc.match_substring_regex(text, r"\d[.,]\d")).as_py():
                return True
    return False


def _looks_like_row_ids(raw: RawColumn, values: Array) -> bool:
    """Whole numbers that do not repeat, and are named like an id, or are nearly consecutive."""
    if (values != np.round(values)).any() or len(np.unique(values)) < 0.95 * len(values):
        return False
    consecutive = len(values) >= 10 and np.median(np.diff(np.sort(values))) <= 2
    # Measurements this dense would sometimes repeat.
    never_repeat = len(np.unique(values)) > 0.99 * len(values)
    # A name such as price_index or total_number may be an amount's. Those vary in length.
    n_digits = np.ceil(np.log10(np.abs(values) + 1))
    is_regular = np.ptp(n_digits) == 0 or (np.diff(values) > 0).all()
    is_named = is_surely_id(raw.tables[0], raw.header) or (raw.named_as_id and is_regular)
    return bool(is_named or (consecutive and never_repeat))
