"""What is known of the rows beside their features: whose each one is, and when it was taken."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kccadaml.arrays import Array
from kccadaml.columns.category import CategoryColumn
from kccadaml.columns.column import CONSTANT, ID_LIKE, IGNORED
from kccadaml.columns.date import DateColumn
from kccadaml.columns.schema import Schema
from kccadaml.errors import InputError, option
from kccadaml.tables.categories import UNKNOWN, read_categories
from kccadaml.tables.dates import looks_like_dates, read_dates
from kccadaml.tables.numbers import read_numbers
from kccadaml.tables.table import Table, shorten

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RowContext:
    """Arrays have a value for every row of every domain."""

    groups: Array | None = None  # each row's entity, as a number
    times: Array | None = None  # NaN where unknown
    # For the sampling check, the columns that are not plain numbers, ids and ignored ones too.
    categories: dict[str, Array] = field(default_factory=dict)  # -1 where empty
    dates: dict[str, Array] = field(default_factory=dict)


def read_context(
    sources: Sequence[Table], targets: Sequence[Table], schema: Schema, labelled: Array
) -> RowContext:
    """`labelled` marks the labelled target rows among all."""
    tables, n_source = [*sources, *targets], sum(map(len, sources))
    context = RowContext(
        read_groups(tables, schema.group, labelled) if schema.group else None,
        read_times(tables, schema.time, labelled) if schema.time else None,
    )
    if not targets or schema.time:
        return context
    features = [c.name for c in schema.columns if isinstance(c, CategoryColumn | DateColumn)]
    unused = [name for name, why in schema.unused.items() if why in (ID_LIKE, IGNORED, CONSTANT)]
    for name in [*features, *filter(None, [schema.id]), *unused]:
        if name not in targets[0] or any(
            table.form(name) in ("list", "bytes", "other") for table in targets if name in table
        ):
            continue
        if _are_dates(targets, name):
            context.dates[name] = np.r_[np.full(n_source, np.nan), _times(targets, name)[0]]
        # An unused column of two values is likely a mark on the labelled rows, not a cause.
        elif (codes := read_codes(targets, name)).max() > 1 or name in features:
            context.categories[name] = np.r_[np.full(n_source, -1), codes].astype(np.int32)
    return context


def read_codes(tables: Sequence[Table], header: str) -> Array:
    """A number for each row's value, alike in all tables, and -1 where it has none."""
    each = [read_categories(table, header) if header in table else None for table in tables]
    values = sorted({value for found in each if found for value in found.values} - UNKNOWN)
    return np.concatenate(
        [
            found.positions(values) if found else np.full(len(table), -1)
            for table, found in zip(tables, each, strict=True)
        ]
    )


def read_groups(tables: Sequence[Table], header: str, labelled: Array) -> Array:
    """A row with no value is an entity of its own."""
    groups = read_codes(tables, header)
    if count := np.count_nonzero((groups < 0) & labelled):
        log.warning(
            "%d labelled target rows have no value in %r, so each counts as an entity of its own.",
            *(count, header),
        )
    return np.where(groups < 0, groups.max() + 1 + np.arange(len(groups)), groups)


def read_times(tables: Sequence[Table], header: str, labelled: Array) -> Array:
    """Dates as seconds, or numbers as they are, such as a year or a day's number."""
    times, unreadable = _times(tables, header)
    if unreadable.any():
        starts = np.cumsum([0, *map(len, tables)])
        number = int(np.searchsorted(starts, unreadable.argmax(), "right")) - 1
        table, row = tables[number], int(unreadable.argmax() - starts[number])
        raise InputError(
            f"{table.place(row, header)}: {shorten(table.text(header)[row].as_py())!r} cannot be "
            f"put in order. {option('time')} needs a column of dates, such as 2024-12-31, or one "
            "of numbers."
        )
    if count := np.count_nonzero(np.isnan(times) & labelled):
        log.warning(
            "%d labelled target rows have no value in %r, so only the final fit uses them.",
            *(count, header),
        )
    return times


def _are_dates(tables: Sequence[Table], header: str) -> bool:
    return any(looks_like_dates(table, header) for table in tables if header in table)


def _times(tables: Sequence[Table], header: str) -> tuple[Array, Array]:
    """Each row's time or NaN, and which cells are unreadable."""
    as_dates, day_first = _are_dates(tables, header), None
    if as_dates:
        proofs = (read_dates(table, header).day_first for table in tables if header in table)
        day_first = next((proof for proof in reversed(list(proofs)) if proof is not None), None)
    parts = []
    for table in tables:
        if header not in table:
            parts.append((np.full(len(table), np.nan), np.zeros(len(table), bool)))
        elif as_dates:
            dates = read_dates(table, header, day_first)
            parts.append((dates.seconds, dates.unreadable))
        else:
            numbers = read_numbers(table, header)
            parts.append((numbers.values, numbers.unreadable))
    times, unreadable = zip(*parts, strict=True)
    return np.concatenate(times), np.concatenate(unreadable)
