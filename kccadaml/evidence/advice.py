"""Whether to label more rows, how many, and what that would buy.

The loss falls as a power of the number of labels. The power is higher where the labels so far have
moved the predictions far from the old model's, since more of the shift is then still to be learned.
"""

import math
from collections.abc import Mapping

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.problem import CONSTANT, Layout, Split
from kccadaml.core.responses import Response
from kccadaml.evidence.allowances import looks_far_ahead
from kccadaml.evidence.evidence import Advice, Evidence
from kccadaml.evidence.verdict import baselines_in, rivals_of
from kccadaml.task.folds import MAX_HELD_OUT

STOP, LABEL = "stop", "label"
# Twice the labels lower the log of the loss by BASE_RATE + slope * `_moved_share`.
BASE_RATE, CLASS_SLOPE, NUMBER_SLOPE = 0.01, 0.3, 0.12
MIN_GAIN = 2.0  # percent of the loss, for twice the labels to be worth their cost
MIN_ROUND = 20  # labels; fewer held-out ones give no forecast
MIN_ROWS_TO_STOP, MAX_PERIOD_LABELS = 40, 100
MAX_FACTOR_FOR_VERDICT = 2  # times the labels so far, that a verdict alone is worth


def advise(
    layout: Layout, split: Split, held_out: Mapping[str, Array], evidence: Evidence, is_update: bool
) -> Advice:
    """`held_out` has each model's predictions."""
    response, shipped = layout.response, evidence.method
    n_labels, n_held_out = len(split.labels), len(split.validation.labels)
    # With no unlabelled row in the file, the user may still have more elsewhere.
    n_left = layout.n_target - n_labels or math.inf
    no_forecast = Advice(action=LABEL, labels=0, gain=None, margin=None, forecast_margin=None)
    if n_held_out and looks_far_ahead(split.sampling):
        return no_forecast.replace(labels=MIN_ROUND, of_new_rows=True)
    if n_held_out < MIN_ROUND:
        return no_forecast.replace(labels=int(min(MIN_ROUND, n_left)))
    slope = CLASS_SLOPE if response.is_classification else NUMBER_SLOPE
    old = held_out[baselines_in(held_out)[0]]
    rate = BASE_RATE + slope * _moved_share(response, split, held_out[shipped], old)

    def gain_from(more: int) -> float:
        return 100 * (1 - math.exp(-rate * math.log2(1 + more / n_labels)))

    action, more = LABEL, max(MIN_ROUND, int(float(f"{n_labels:.1g}")))
    if gain_from(n_labels) < MIN_GAIN and n_held_out >= MIN_ROWS_TO_STOP:
        labels_to_tell = evidence.models[rivals_of(shipped, held_out)[0]].more_labels
        if labels_to_tell and labels_to_tell <= MAX_FACTOR_FOR_VERDICT * n_labels:
            more = max(MIN_ROUND, labels_to_tell)
        else:
            action = STOP
    if n_held_out >= MIN_ROWS_TO_STOP and _is_nearly_perfect(evidence):
        action = STOP
    if action == STOP and (is_update or split.sampling.extrapolation is not None):
        # More labels of these rows would gain little, but the next rows may have drifted.
        return no_forecast.replace(labels=min(more, MAX_PERIOD_LABELS), of_new_rows=True)
    more, margin = int(min(more, n_left)), evidence.shipped.margin
    n_judging = min(n_held_out + more, max(n_held_out, MAX_HELD_OUT))
    forecast = margin * math.sqrt(n_held_out / n_judging)
    return Advice(
        action=action, labels=more, gain=gain_from(more), margin=margin, forecast_margin=forecast
    )


def _is_nearly_perfect(evidence: Evidence) -> bool:
    """A gain in percent of next to no mistakes is worth nothing."""
    found, guessing = evidence.shipped, evidence.models[CONSTANT].error or 0
    error, _, high = found.interval
    return bool(found.classes) and error <= guessing / 50 and high <= guessing / 5


def _moved_share(response: Response, split: Split, ours: Array, old: Array) -> float:
    """The share of the old model's loss that adapting has removed, if our predictions are right."""
    labels = split.validation.raw_labels
    moved = np.average(response.squared_distances(ours, old), weights=labels.weights)
    loss = np.average(response.squared_losses(ours, labels.y), weights=labels.weights)
    return float(moved / (moved + loss + 1e-300))
