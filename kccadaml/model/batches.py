"""Watch the rows that a model is given: note drift, and refuse a batch that a column has broken."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kccadaml.columns.drift import FEW, MIN_BATCH_ROWS
from kccadaml.core.arrays import Array, Matrix, stack_rows
from kccadaml.core.errors import InputError, option
from kccadaml.io.table import listed
from kccadaml.model.harm import WatchedModel, matters
from kccadaml.task.sampling import is_time_name

SUMMARY_ROWS, FEATURE_ROWS = 1000, 48
MANY_COLUMNS = 3  # that have moved, for the rows to be of another population
# Columns that have one value throughout a short batch. An hour does only if all of these do.
_CALENDAR = re.compile(
    r"(?i)(year|quarter|season|month|week|weekend|day|date|period|\byr|\bmnth)(?![a-z])"
)
_HOUR = re.compile(r"(?i)(hour|\bhr)(?![a-z])")

log = logging.getLogger(__name__)


@dataclass
class BatchSample:
    """A uniform sample of a batch that comes block by block: the rows with the lowest keys."""

    keys: Array = field(default_factory=lambda: np.zeros(0))  # random, and ascending
    summaries: Array | None = None  # (watched columns, rows)
    X: Matrix = None  # of the first few of those rows, `with_earlier_features`

    def add(
        self, n_rows: int, features: Callable[[Array], Matrix], summaries: list[Array], start: int
    ) -> None:
        """`features` gives those of some of a block's rows. `start` counts the rows before it."""
        keys = np.random.default_rng(start).random(n_rows)
        rows = np.argsort(keys)[:SUMMARY_ROWS]
        sampled = np.array([summary[rows] for summary in summaries]).reshape(-1, len(rows))
        self.merge(BatchSample(keys[rows], sampled, features(rows[:FEATURE_ROWS])))

    def thinned(self, share: float) -> "BatchSample":
        """No more than a batch needs of one part, which has this share of its rows."""
        assert self.summaries is not None
        count = max(FEATURE_ROWS, round(2 * SUMMARY_ROWS * share))
        return BatchSample(self.keys[:count], self.summaries[:, :count], self.X)

    def merge(self, other: "BatchSample") -> None:
        if self.summaries is None or other.summaries is None:
            vars(self).update(vars(other if self.summaries is None else self))
            return
        firsts = np.argsort(np.r_[self.keys[:FEATURE_ROWS], other.keys[:FEATURE_ROWS]])
        self.X = stack_rows([self.X, other.X])[firsts[:FEATURE_ROWS]]
        rows = np.argsort(keys := np.r_[self.keys, other.keys])[:SUMMARY_ROWS]
        self.keys, self.summaries = (
            keys[rows],
            np.hstack([self.summaries, other.summaries])[:, rows],
        )


@dataclass(frozen=True)
class Fault:
    """What is wrong with a column, whether or not the model relies on it."""

    number: int  # among the watched columns
    text: str
    rows: Array  # a mask of the faulty ones, among those of the sample's X
    value: float | None = None  # that it is stuck at, or NaN if it is empty
    is_natural: bool = False  # as one month is in a month's batch

    @property
    def is_stuck(self) -> bool:
        return self.value is not None and not np.isnan(self.value)


def usual_at_these_sites(model: WatchedModel, sample: BatchSample) -> set[str]:
    """The columns that were always odd at some sites, of which this batch has more than usual."""
    schema, found = model.schema, set[str]()
    if not schema.site or sample.summaries is None:
        return found
    number = schema.names.index(schema.site)
    sites, shares = sample.summaries[number], model.profiles[number].level_shares
    for name, profile in zip(schema.names, model.profiles, strict=False):
        if (odd := profile.odd_sites) is not None and shares is not None and name != schema.site:
            found |= {name} if np.isin(sites, odd).mean() > shares[odd + 1].sum() + FEW else set()
    return found


def find_faults(model: WatchedModel, sample: BatchSample) -> dict[str, Fault]:
    assert sample.summaries is not None
    if len(sample.keys) < MIN_BATCH_ROWS:
        return {}
    # A model file of an earlier release has profiles of the first columns only.
    schema, faults, everywhere = model.schema, {}, np.ones(sample.X.shape[0], bool)
    columns = list(zip(schema.watched, model.profiles, sample.summaries, strict=False))
    relations = schema.group, schema.time, schema.site, *model.fit_evidence.sampling.found.values()
    many_moved = sum(profile.has_moved(cells) for _, profile, cells in columns) >= MANY_COLUMNS
    calendar = {name: cells for (name, _), _, cells in columns if _CALENDAR.search(name)}
    is_one_day = all(len(np.unique(cells)) == 1 for cells in calendar.values())
    for number, ((name, features), profile, summary) in enumerate(columns):
        column = schema.columns[number] if number < len(schema.columns) else None
        expects_new_values = name in relations or is_time_name(name)
        if text := profile.fault(summary, expects_new_values, many_moved):
            faults[name] = Fault(number, text, everywhere)
        elif text := profile.emptiness(summary):
            faults[name] = Fault(number, text, np.isnan(summary[: len(everywhere)]), np.nan)
        elif (value := profile.stuck_value(summary)) is not None:
            shown = f"{value:.6g}" if profile.is_continuous else "one value"
            if (levels := getattr(column, "levels", None)) and value >= 0:
                shown = repr(levels[int(value)])
            is_natural = name in (*relations, *calendar) or bool(_HOUR.search(name) and is_one_day)
            text = f"is {shown} on every row" if is_natural else f"is stuck at {shown}"
            # A text's summary is only its length.
            own = sample.X[summary[: len(everywhere)] == value][:, features]
            if getattr(column, "kind", "") != "date" and not abs(own[1:] - own[:-1]).sum():
                faults[name] = Fault(number, text, everywhere, value, is_natural)
    return {
        name: faults[name] for name in faults if name not in usual_at_these_sites(model, sample)
    }


def check_batch(model: WatchedModel, sample: BatchSample, name: str, may_refuse: bool) -> None:
    """Only predictions are refused: a broken batch can still be scored and labelled.

    A stuck column is only noted, since a batch may well be of one shop.
    """
    assert sample.summaries is not None
    found = find_faults(model, sample)
    faults = {column: fault for column, fault in found.items() if not fault.is_stuck}
    cells = {column: fault.rows for column, fault in faults.items()}
    if may_refuse and faults and matters(model, sample.X, cells):
        texts = [f"column {column!r} {fault.text}" for column, fault in faults.items()]
        raise InputError(
            f"{name}: {listed(texts, 3, '; ')}. The model "
            "relies on that, so its predictions would not hold. Correct the data. If the change "
            "is real, label some of these rows and fit with them as the target"
            + (
                f"; or fit without the column, by {option('ignore')}."
                if model.schema.columns
                else "."
            )
        )
    columns = zip(model.schema.watched, model.profiles, sample.summaries, strict=False)
    for (column, _), profile, summary in columns:
        fault = found.get(column)
        is_stuck = fault and fault.is_stuck and not fault.is_natural
        if fault and is_stuck and matters(model, sample.X, {column: fault.rows}):
            log.warning(
                "%s, column %r %s, and the model relies on it. Unless these rows truly all have "
                "that value, the predictions do not hold: mend its feed.",
                *(name, column, fault.text),
            )
        elif column == model.schema.site and (count := np.count_nonzero(summary < 0)):
            log.warning(
                "%s, column %r names sites that the model has not seen, on %.0f%% of the rows. "
                "Expect a new site's error there.",
                *(name, column, np.ceil(100 * count / len(summary))),
            )
        elif (drift := profile.drift(summary)) and column not in usual_at_these_sites(
            model, sample
        ):
            log.warning("%s, column %r %s.", name, column, drift)
