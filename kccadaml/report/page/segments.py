"""Segments on a page: periods along a line, and others side by side, worst first."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from kccadaml.columns.schema import Schema
from kccadaml.evidence.checks import error_figure
from kccadaml.evidence.evidence import Evidence, Figure, Segment
from kccadaml.io.table import shorten
from kccadaml.report.later import (
    SegmentTable,
    error_unit,
    range_text,
    segment_table,
    shown_class,
    shown_order,
)
from kccadaml.report.page.charts import Axis, Chart, Series
from kccadaml.report.wording import capitalised
from kccadaml.task.segmenting import EMPTY

MAX_BANDS, MAX_TICK_GAPS = 25, 3


@dataclass(frozen=True)
class SegmentBand:
    name: str
    text: str
    is_guess: bool
    positions: list[float]  # the value and its interval's ends


@dataclass(frozen=True)
class BandChart:
    title: str
    note: str
    axis: Axis
    bands: list[SegmentBand]
    reference: float | None  # the position of the fit's figure


@dataclass(frozen=True)
class SegmentsView:
    over_time: list[Chart]
    side_by_side: list[BandChart]
    table: SegmentTable


def view_of_segments(
    segments: Mapping[str, Segment], by: str, in_time: bool, schema: Schema, evidence: Evidence
) -> SegmentsView:
    names, (title, unit) = shown_order(segments, in_time), error_unit(schema)
    of_class = shown_class(segments, evidence)

    def level(rows: Segment | Evidence) -> Figure | None:
        return rows.mean if of_class is None else rows.shares.get(of_class)

    level_title = f"Mean {schema.label}" if of_class is None else f"Share of {of_class}"
    panels: list[tuple[str, Callable[[Segment], Figure | None], Figure | None]] = [
        (capitalised(title), error_figure, error_figure(evidence.shipped)),
        (level_title, level, level(evidence)),
    ]
    view = SegmentsView([], [], segment_table(segments, names, by, schema, evidence))
    shown = [name for name in names if name != EMPTY] if in_time else names[:MAX_BANDS]
    for text, figure_of, by_fit in panels:
        pairs = ((name, figure_of(segments[name])) for name in shown)
        figures = {name: each for name, each in pairs if each and each.value is not None}
        guesses = [name for name in figures if segments[name].is_guess]
        reference = by_fit.value if by_fit else None
        note = "With 95% intervals." + " The dashes are the fit's figure." * (reference is not None)
        if figures and in_time:
            view.over_time.append(_over_time(text, note, by, unit, figures, guesses, reference))
        elif figures:
            note += f" These are the {len(shown)} that err most." * (len(shown) < len(names))
            axis = _value_axis(text, unit, figures, reference)
            bands = [
                SegmentBand(
                    name,
                    range_text(each, unit),
                    name in guesses,
                    list(map(axis.position, _ends(each))),
                )
                for name, each in figures.items()
            ]
            place = None if reference is None else axis.position(reference)
            view.side_by_side.append(BandChart(text, note, axis, bands, place))
    return view


def _ends(found: Figure) -> list[float]:
    return [found.value or 0, found.low or 0, found.high or 0]


def _value_axis(
    title: str, unit: str, figures: Mapping[str, Figure], reference: float | None
) -> Axis:
    values = [end for each in figures.values() for end in _ends(each)]
    values += [] if reference is None else [reference]
    return Axis.covering(shorten(title, 30) + (f" in {unit}" if unit else ""), values)


def _over_time(
    title: str,
    note: str,
    by: str,
    unit: str,
    figures: Mapping[str, Figure],
    guesses: Sequence[str],
    reference: float | None,
) -> Chart:
    names, y = list(figures), _value_axis(title, unit, figures, reference)
    step = max(1, math.ceil((len(names) - 1) / MAX_TICK_GAPS))
    last = step * max(1, math.ceil((len(names) - 1) / step))
    ticks = [shorten(names[n], 10) if n < len(names) else "" for n in range(0, last + 1, step)]
    x, series = Axis(shorten(by), 0, last, ticks), []
    if reference is not None:
        series.append(Series("", "guide", [(end, y.position(reference)) for end in (0, 1)]))
    legends = {"ours": "with labels", "other": "a guess"}
    for is_guess, run in groupby(enumerate(names), lambda pair: pair[1] in guesses):
        style, points = "other" if is_guess else "ours", []
        for number, name in run:
            value, *ends = ((x.position(number), y.position(end)) for end in _ends(figures[name]))
            points.append(value)
            series.append(Series("", f"{style} line whisker", ends))
        series.append(Series(legends.pop(style, ""), style, points))
    return Chart(title, note, x, y, series)
