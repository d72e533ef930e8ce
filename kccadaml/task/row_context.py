"""What is known of the rows beside their features: each one's entity, and its time."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from kccadaml.columns.category import CategoryColumn
from kccadaml.columns.column import CONSTANT, ID_LIKE, IGNORED, RARE
from kccadaml.columns.date import DateColumn, infer_day_first
from kccadaml.columns.schema import Schema
from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError, option
from kccadaml.io.cells import matches, to_numpy
from kccadaml.io.table import Table, shorten
from kccadaml.task.sampling import is_time_name
from kccadaml.values.categories import MISSING_MARKERS, read_alike
from kccadaml.values.date_spellings import DAY
from kccadaml.values.dates import looks_like_dates, read_dates
from kccadaml.values.numbers import read_numbers

YEAR = 365.2425 * DAY
SAMPLE_ROWS = 100
# As features these are numbers or categories. They are times too: 20240301, 2024-W09, Q1 2024.
_COMPACT_TIME = r"(?i)^((19|20)\d{6}(\.0)?|\d{4}[-_/ ]?[qwm] ?\d\d?|[qw] ?\d\d?[-_/ ]\d{4})?$"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RowContext:
    """Arrays have a value for every row of every domain."""

    groups: Array | None = None  # each row's entity, as a number
    times: Array | None = None  # NaN where unknown
    # For the sampling check: categories and the target's dates, including ids and ignored columns.
    categories: dict[str, Array] = field(default_factory=dict)  # -1 where empty
    dates: dict[str, Array] = field(default_factory=dict)
    serials: dict[str, Array] = field(default_factory=dict)  # the number in each target row's id
    found: dict[str, str] = field(default_factory=dict)  # any group or time that this check chose
    segments: Array | None = None  # by the schema's `by`; the source's rows have none
    segment_names: list[str] = field(default_factory=list)
    is_held_back: bool = False  # whether the target is only a part of the source's file


def read_context(
    sources: Sequence[Table], targets: Sequence[Table], schema: Schema, labelled: Array
) -> RowContext:
    """`labelled` marks the labelled target rows among all."""
    tables, n_source = [*sources, *targets], sum(map(len, sources))
    groups = read_groups(tables, schema.group, labelled) if schema.group else None
    if not targets:
        return RowContext(
            groups, read_times(sources, schema.time, labelled) if schema.time else None
        )
    times = None
    if schema.time:
        times = read_times(targets, schema.time, labelled[n_source:], sources)
        times = np.r_[np.full(n_source, np.nan), times]
    context = RowContext(groups, times)
    features = [c.name for c in schema.columns if isinstance(c, CategoryColumn | DateColumn)]
    unused = [
        name for name, why in schema.unused.items() if why in (ID_LIKE, IGNORED, CONSTANT, RARE)
    ]
    features += [
        c.name for c in schema.columns if c.kind == "number" and _are_compact_times(targets, c.name)
    ]
    for name in [*features, *filter(None, [schema.id]), *unused]:
        if (
            name not in targets[0]
            or name == schema.site
            or any(
                table.cell_type(name) in ("list", "bytes", "other")
                for table in tables
                if name in table
            )
        ):
            continue
        if _are_dates(targets, name):
            day_first = infer_day_first(tables, name)
            seconds = [_seconds(table, name, day_first) for table in targets]
            context.dates[name] = np.concatenate([np.full(n_source, np.nan), *seconds])
            continue
        if name not in features and is_time_name(name) and all(name in table for table in targets):
            counts = np.concatenate([read_numbers(table, name, ".").values for table in targets])
            if not np.isnan(counts).all():  # a count of days passes for an id
                context.dates[name] = np.r_[np.full(n_source, np.nan), counts]
                continue
        codes = _category_codes(targets, name)
        # An unused column of two values is likely a mark on the labelled rows, not a cause.
        if (codes.max() > 1 or name in features) and codes.max() + 1 < np.sum(codes >= 0):
            context.categories[name] = _category_codes(tables, name).astype(np.int32)
        elif name not in features and all(name in table for table in targets):
            serials = [_serial_numbers(table, name) for table in targets]
            context.serials[name] = np.concatenate([np.full(n_source, np.nan), *serials])
    return context


def _serial_numbers(table: Table, header: str) -> Array:
    """Each cell's digits as one number, so that INV-2024-0301 follows INV-2024-0299."""
    digits = pc.replace_substring_regex(table.text(header), r"\D+", "")
    return to_numpy(pc.if_else(matches(digits, r"^\d{1,30}$"), digits, None).cast("f8"))


def _category_codes(tables: Sequence[Table], header: str) -> Array:
    """A number for each row's value, alike in all tables, and -1 where it has none."""
    present = iter(read_alike([table for table in tables if header in table], header))
    each = [next(present) if header in table else None for table in tables]
    values = sorted({value for found in each if found for value in found.values} - MISSING_MARKERS)
    return np.concatenate(
        [
            found.positions(values) if found else np.full(len(table), -1)
            for table, found in zip(tables, each, strict=True)
        ]
    )


def read_groups(tables: Sequence[Table], header: str, labelled: Array) -> Array:
    """A row with no value is an entity of its own."""
    groups = _category_codes(tables, header)
    if count := np.count_nonzero((groups < 0) & labelled):
        log.warning(
            "%d labelled target rows have no value in %r, so each counts as an entity of its own.",
            *(count, header),
        )
    return with_lone_entities(groups)


def with_lone_entities(codes: Array) -> Array:
    """Each row whose code is negative gets one of its own."""
    return np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)


def read_times(
    tables: Sequence[Table], header: str, labelled: Array, sources: Sequence[Table] = ()
) -> Array:
    """Dates as seconds, quarters and weeks as years, and numbers as they are.

    The `sources` only help to show whether the day comes before the month.
    """
    everywhere, parts = [*sources, *tables], []
    as_dates = _are_dates(everywhere, header)
    day_first = infer_day_first(everywhere, header) if as_dates else None
    for table in tables:
        if header not in table:
            parts.append(np.full(len(table), np.nan))
        elif as_dates:
            dates = read_dates(table, header, day_first)
            if dates.ambiguous:
                _require_one_order(table, header)
            parts.append(_readable(dates.seconds, dates.unreadable, table, header))
        else:
            numbers = read_numbers(table, header)
            values, left = numbers.values.copy(), np.flatnonzero(numbers.unreadable)
            if len(left):
                # As years, so that 2024-Q2 falls between the plain numbers 2024 and 2025.
                values[left] = 1970 + read_dates(table.take(left), header).seconds / YEAR
            parts.append(_readable(values, numbers.unreadable & np.isnan(values), table, header))
    times = np.concatenate(parts)
    if count := np.count_nonzero(np.isnan(times) & labelled):
        log.warning(
            "%d labelled target rows have no value in %r, so only the final fit uses them.",
            *(count, header),
        )
    return times


def _require_one_order(table: Table, header: str) -> None:
    one, other = (read_dates(table, header, first).seconds for first in (True, False))
    if (np.argsort(one, kind="stable") != np.argsort(other, kind="stable")).any():
        raise InputError(
            f"{table.name}, column {header!r} does not show whether the day or the month comes "
            "first, so its rows cannot be put in order. Write its dates as 2024-12-31."
        )


def _readable(times: Array, unreadable: Array, table: Table, header: str) -> Array:
    if unreadable.any():
        row = int(unreadable.argmax())
        cell = shorten(table.text(header)[row].as_py())
        raise InputError(
            f"{table.cell_location(row, header)}: {cell!r} cannot be put in order. "
            f"Correct or empty it: {option('time')} needs dates such as 2024-12-31, "
            "quarters or weeks such as 2024-Q4, or numbers."
        )
    return times


def _are_dates(tables: Sequence[Table], header: str) -> bool:
    has_dates = any(looks_like_dates(table, header) for table in tables if header in table)
    return has_dates or _are_compact_times(tables, header)


def _are_compact_times(tables: Sequence[Table], header: str) -> bool:
    return all(
        matches(sample.text(header), _COMPACT_TIME).all()
        and not read_dates(sample, header).unreadable.any()
        and np.isfinite(read_dates(sample, header).seconds).any()
        for sample in (table.sample_of(header, SAMPLE_ROWS) for table in tables if header in table)
    )


def _seconds(table: Table, header: str, day_first: bool | None) -> Array:
    if header not in table:
        return np.full(len(table), np.nan)
    return read_dates(table, header, day_first).seconds
