"""Dates and times: the weekday, the month and the hour."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kccadaml.columns.column import CONSTANT, EMPTY, Column, Encoded, RawColumn
from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError, option
from kccadaml.core.problem import Role
from kccadaml.io.table import Table, shorten
from kccadaml.values.date_spellings import DAY
from kccadaml.values.dates import Dates, looks_like_dates, read_dates
from kccadaml.values.units import are_durations

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MEASURES = ("month", "hour", "time")
# Labels span the target if its earliest and its latest END_SHARE of rows each have so many.
END_SHARE, MIN_LABELS_AT_ENDS = 0.25, 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DateColumn(Column):
    parts: list[str]  # the weekdays, MEASURES and "(empty)" that are features
    centre: Array
    deviation: Array
    day_first: bool | None

    kind = "date"

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        # One file is enough: a spreadsheet may have turned the other's dates into day numbers.
        has_dates = any(looks_like_dates(table, raw.header) for table in raw.tables)
        return has_dates and not are_durations(raw.tables, raw.header)

    @classmethod
    def fit(cls, raw: RawColumn) -> Self | str:
        day_first = infer_day_first(raw.tables, raw.header)
        by_table = [_read(table, raw.header, day_first).seconds for table in raw.tables]
        seconds = np.sort(np.concatenate(by_table))
        if np.isnan(seconds).all():
            return EMPTY
        found = _calendar_parts(seconds)
        # The absolute time is useful for a date of birth. But if the target simply comes later, it
        # only tells the domains apart, unless the target's own labels can show a trend.
        old, new = (values[~np.isnan(values)] for values in (by_table[0], by_table[-1]))
        is_later = len(old) and len(new) and not old.min() <= np.quantile(new, 0.75) <= old.max()
        if is_later and not _labels_span_target(raw, by_table[-1]):
            del found["time"]
        varying = {
            name: values for name, values in found.items() if np.nanmax(values) > np.nanmin(values)
        }
        if not varying:
            return CONSTANT
        centre, deviation = np.array(
            [(np.nanmean(v), np.nanstd(v)) if n in MEASURES else (0, 1) for n, v in varying.items()]
        ).T
        return cls(raw.header, 1.0, list(varying), centre, deviation, day_first)

    def encode(self, table: Table) -> Encoded:
        dates = _read(table, self.name, self.day_first)
        _note_if_ambiguous(dates, table, self.name)
        found = _calendar_parts(dates.seconds)
        features = (
            np.stack([found[name] for name in self.parts], 1) - self.centre
        ) / self.deviation
        return Encoded(self.weight * np.nan_to_num(features), np.abs(dates.seconds))

    @property
    def features(self) -> list[tuple[str, Role]]:
        return [
            (f"{self.name}: {part}", Role.NUMBER if part in MEASURES else Role.FLAG)
            for part in self.parts
        ]

    @property
    def units(self) -> Array:
        return np.array([self.deviation / self.weight, self.centre])


def _labels_span_target(raw: RawColumn, seconds: Array) -> bool:
    """Whether labelled rows lie both early and late in the target, whose times are `seconds`."""
    if raw.options.labelled is not None:  # the pipeline draws them at random, later on
        return raw.options.labelled != 0
    if raw.is_labelled is None:
        return False
    labelled = seconds[raw.is_labelled & ~np.isnan(seconds)]
    early, late = np.nanquantile(seconds, [END_SHARE, 1 - END_SHARE])
    return bool(min(np.sum(labelled <= early), np.sum(labelled >= late)) >= MIN_LABELS_AT_ENDS)


def infer_day_first(tables: Sequence[Table], header: str) -> bool | None:
    """Whether the day comes before the month, from the last table that shows it."""
    orders = (read_dates(table, header).day_first for table in reversed(tables) if header in table)
    return next((order for order in orders if order is not None), None)


def _note_if_ambiguous(dates: Dates, table: Table, header: str) -> None:
    if dates.ambiguous:
        log.warning(
            "%s, column %r does not show whether the day or the month comes first. "
            "To be sure, write its dates as 2024-12-31.",
            *(table.name, header),
        )


def _read(table: Table, header: str, day_first: bool | None) -> Dates:
    dates = read_dates(table, header, day_first)
    if dates.unreadable.any():
        row = int(dates.unreadable.argmax())
        cell = shorten(table.text(header)[row].as_py())
        raise InputError(
            f"{table.cell_location(row, header)}: {cell!r} is not a date. "
            f"Write it as 2024-12-31 or empty it, or give the column to {option('category')} or "
            f"{option('ignore')}."
        )
    return dates


def _calendar_parts(seconds: Array) -> dict[str, Array]:
    is_missing, days = np.isnan(seconds), np.nan_to_num(seconds) // DAY
    months = days.astype(np.int64).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    measures = months % 12 + 1, seconds % DAY / 3600, seconds / DAY
    parts = {name: (days + 3) % 7 == number for number, name in enumerate(WEEKDAYS)}
    parts |= dict(zip(MEASURES, measures, strict=True))
    return {
        **{name: np.where(is_missing, np.nan, values) for name, values in parts.items()},
        "(empty)": is_missing.astype(float),
    }
