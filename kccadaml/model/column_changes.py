"""Which columns of later rows are broken or have drifted, ranked by what that does."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kccadaml.columns.drift import MIN_SHAPE_ROWS
from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.records import Record
from kccadaml.model.batches import BatchSample, Fault, find_faults
from kccadaml.model.harm import WatchedModel, log_odds_of_cells, matters, mended, predictions_with

MIN_DISTANCE = 0.1  # beyond chance, for a column to have drifted
MAX_DRIFTED = 10  # columns, whose effects are measured
CLEAR_LOG_ODDS = np.log(10)


class ColumnChange(Record):
    column: str
    change: str  # in words
    is_broken: bool  # and the model relies on it
    distance: float  # from the fit's target rows, in percent of the rows
    # On the mean prediction: in the label's unit, or in points of one class's share.
    effect: float
    effect_on: str | None = None  # that class


@dataclass(frozen=True)
class WatchedRows:
    sample: BatchSample
    labelled_X: Matrix
    y: Array
    n_entities: int  # in the sample
    # Of a segment that is one kind of rows: the sample of all rows, and its share of them.
    within: tuple[BatchSample, float] | None = None


def column_changes(model: WatchedModel, rows: WatchedRows, is_harmless: bool) -> list[ColumnChange]:
    """Broken ones come first. None is broken if the labels show that the error `is_harmless`."""
    sample, columns = rows.sample, model.schema.columns
    assert sample.summaries is not None
    faults, drifted = find_faults(model, sample), {}
    watched = zip(model.schema.watched, model.profiles, sample.summaries, strict=False)
    for number, ((name, _), profile, summary) in enumerate(watched):
        distance, chance = profile.distance_from_target(summary)
        if name == model.schema.site and not (name in faults and np.isnan(summary).any()):
            continue  # which sites a batch has is no drift
        if name in faults:
            drifted[name] = distance, faults[name].text
        elif distance > MIN_DISTANCE + chance:
            levels = getattr(columns[number], "levels", ()) if number < len(columns) else ()
            drifted[name] = distance, profile.movement(summary, levels)
    names = sorted(drifted, key=lambda name: (name not in faults, -drifted[name][0]))
    if not (names := names[: len(faults) + MAX_DRIFTED]):
        return []
    everywhere = np.ones(sample.X.shape[0], bool)
    versions = [mended(model, sample.X, {name: everywhere}) for name in names]
    means = predictions_with(model, [mended(model, sample.X, {}), *versions]).mean(axis=2)
    broken, changes = [] if is_harmless else _broken(model, rows, faults), []
    for name, effects in zip(names, means[0] - means[1:], strict=True):
        distance, text = drifted[name]
        found: dict[str, Any] = {"effect": float(effects[0])}
        if classes := model.schema.classes:
            flagged = model.fit_evidence.flagged_class
            number = classes.index(flagged) if flagged and len(classes) == 2 else effects.argmax()
            found = {"effect": 100 * float(effects[number]), "effect_on": classes[number]}
        changes.append(
            ColumnChange(
                column=name, change=text, is_broken=name in broken, distance=100 * distance, **found
            )
        )
    return sorted(changes, key=lambda change: (not change.is_broken, -abs(change.effect)))


def _broken(model: WatchedModel, rows: WatchedRows, faults: dict[str, Fault]) -> list[str]:
    """The faulty columns that do harm: each alone, or else all together."""
    cells, X = {}, rows.sample.X
    for name, fault in faults.items():
        is_natural = fault.is_natural or (fault.is_stuck and rows.n_entities < MIN_SHAPE_ROWS)
        if is_natural or (rows.within and _is_usual_for_some_rows(model, fault, *rows.within)):
            continue
        everywhere = {name: np.ones(len(rows.y), bool)}
        can_be_cleared = len(rows.y) and fault.rows.all()
        if (
            not can_be_cleared
            or log_odds_of_cells(model, rows.labelled_X, rows.y, everywhere) < CLEAR_LOG_ODDS
        ):
            cells[name] = fault.rows
    alone = [name for name in cells if matters(model, X, {name: cells[name]})]
    return alone or (list(cells) if len(cells) > 1 and matters(model, X, cells) else [])


def _is_usual_for_some_rows(
    model: WatchedModel, fault: Fault, whole: BatchSample, share: float
) -> bool:
    """One kind of rows may always have one value, or none. A fault would make that commoner."""
    if fault.value is None:
        return False
    assert whole.summaries is not None
    summary, profile = whole.summaries[fault.number], model.profiles[fault.number]
    found, fitted = profile.share_like(fault.value, summary), profile.share_like(fault.value)
    return bool(found - fitted < max(share * (1 - fitted) / 2, MIN_DISTANCE))
