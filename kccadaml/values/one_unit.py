"""Refuse a column whose amounts are in two units or currencies that cannot be converted."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kccadaml.core.errors import InputError
from kccadaml.io.cells import TEXT, matches
from kccadaml.io.table import Table, shorten
from kccadaml.values.currencies import agree, currencies_of
from kccadaml.values.numbers import UNDECORATED, read_numbers, unreadable_cells
from kccadaml.values.units import (
    DURATIONS,
    MULTIPLES,
    unit_factors,
)

MIN_ROWS_FOR_A_UNIT, MIN_UNIT_FACTOR = 10, 1.9


def require_one_unit(tables: Sequence[Table], header: str, unit: str) -> str:
    """`unit` is from `find_unit`. Returns it, or else the column's one currency, if any."""
    texts = [table for table in tables if table.column(header).type == TEXT]
    cells = pa.concat_arrays([pa.array([], TEXT), *(table.text(header) for table in texts)])
    cells = cells.filter(~matches(cells, UNDECORATED)).unique()
    example = dict(zip(currencies_of(cells), cells.to_pylist(), strict=True))
    if len(unit) == 3 and unit.isupper():  # a currency that is read as a unit, such as SEK
        example[unit] = unit
    currencies = sorted(example.keys() - {""}, key=lambda name: (-len(name), name))
    for other in currencies[1:]:
        if not agree(currencies[0], other):
            raise _two_units_error(header, example[currencies[0]], example[other])
    if has_ambiguous_bare_numbers(tables, header, unit):
        raise InputError(
            f"Column {header!r} has several units, and numbers with none. Give each its unit."
        )
    if unit not in (*DURATIONS, MULTIPLES) and (unit or currencies or matches(cells, "%$").any()):
        _check_bare_numbers(tables, header, unit)
    return unit or next(iter(currencies), "")


def has_ambiguous_bare_numbers(tables: Sequence[Table], header: str, unit: str) -> bool:
    """Whether some cells have no unit, and others two that would be converted to `unit`."""
    if not unit or (unit_factors(unreadable_cells(tables, header), unit) == 1).all():
        return False
    return any(read_numbers(table, header, ".").readable_count for table in tables)


def _check_bare_numbers(tables: Sequence[Table], header: str, unit: str) -> None:
    """They are taken to have the unit of the other cells, so they must be of a like size."""
    values = np.concatenate([read_numbers(table, header, ".", unit).values for table in tables])
    cells = pa.concat_arrays([table.text(header) for table in tables])
    is_bare = matches(cells, UNDECORATED)
    sides = [np.flatnonzero(side & (values > 0)) for side in (is_bare, ~is_bare)]
    if min(map(len, sides)) >= MIN_ROWS_FOR_A_UNIT:
        lower, upper = sorted(
            np.quantile(values[rows], [0.25, 0.5, 0.75]).tolist() for rows in sides
        )
        if lower[2] < upper[0] and upper[1] > MIN_UNIT_FACTOR * lower[1]:
            raise _two_units_error(header, *(cells[rows[0]].as_py() for rows in sides))


def _two_units_error(header: str, *cells: str) -> InputError:
    return InputError(
        f"Column {header!r} has amounts in two units, such as {shorten(cells[0])!r} and "
        f"{shorten(cells[1])!r}. Write all in one unit, in every file."
    )
