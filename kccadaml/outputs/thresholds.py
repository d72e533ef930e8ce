"""What each threshold on one class's probability does, and the one for a recall or a share."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from kccadaml.core.arrays import Array
from kccadaml.core.groups import effective_count
from kccadaml.core.records import Record

TABLE_THRESHOLDS = (0.95, 0.9, 0.8, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
# A line of the table flags this many times the rows of the line above, and at most this share.
MIN_STEP, MAX_FLAGGED = 1.02, 90.0
EDGE = 1e-12  # a threshold lies strictly between 0 and 1


class Threshold(Record):
    """The probability from which a class is predicted, and any recall or share that set it."""

    class_name: str = Field(validation_alias="class", serialization_alias="class")
    value: float
    recall: float | None = None
    share: float | None = None


class ThresholdLine(Record):
    """What one threshold does, in percent."""

    threshold: float
    precision: float | None
    recall: float | None
    flagged: float  # it needs no labels, so it is of the whole target
    in_use: bool
    rows: int | None = None  # the labelled ones that it flags, which the precision is of


class ThresholdTable(Record):
    class_name: str = Field(validation_alias="class", serialization_alias="class")
    table: list[ThresholdLine]


@dataclass(frozen=True)
class RankedRows:
    """One class's probabilities: on the held-out rows, and on a sample of all the target's."""

    held_out: Array
    in_class: Array
    weights: Array
    on_target: Array

    def at(self, threshold: float, in_use: bool = False) -> ThresholdLine:
        flagged = self.held_out > threshold
        found = 100 * float(self.weights @ (flagged & self.in_class))
        return ThresholdLine(
            threshold=threshold,
            precision=found / float(self.weights @ flagged) if flagged.any() else None,
            recall=found / float(self.weights @ self.in_class) if self.in_class.any() else None,
            flagged=100 * float(np.mean(self.on_target > threshold)),
            in_use=in_use,
            rows=int(flagged.sum()),
        )

    def table(self, in_use: float) -> list[ThresholdLine]:
        """From the highest threshold down, without those that change next to nothing."""
        lines: list[ThresholdLine] = []
        for threshold in sorted({in_use, *TABLE_THRESHOLDS}, reverse=True):
            line, above = self.at(threshold, threshold == in_use), lines[-1].flagged if lines else 0
            if line.in_use or MIN_STEP * above < line.flagged <= MAX_FLAGGED:
                lines.append(line)
        return lines

    def threshold_for_share(self, share: float) -> float:
        """It flags that share of the target, or as near to it as equal probabilities allow."""
        values, counts = np.unique(self.on_target, return_counts=True)
        at_or_above = np.cumsum(counts[::-1])[::-1] / counts.sum()
        return _just_below(values[np.abs(at_or_above - share).argmin()], values)

    def can_measure(self, recall: float) -> bool:
        """Of n rows, the lowest has a further one above it with a chance of n / (n + 1)."""
        count = effective_count(self.weights[self.in_class]) if self.in_class.any() else 0
        return count / (count + 1) >= recall - 1e-9

    def threshold_for_recall(self, recall: float) -> float:
        """The conformal quantile of the class's held-out rows: on average, it finds that share.

        With too few of them, it also finds that share of the rows that the model itself expects.
        """
        values, weights = self.held_out[self.in_class], self.weights[self.in_class]
        if self.can_measure(recall):
            needed = recall * (1 + 1 / effective_count(weights))
            lowest = _lowest_flagged(values, weights, needed)
        else:
            lowest = values.min(initial=_lowest_flagged(self.on_target, self.on_target, recall))
        return _just_below(lowest, np.r_[self.held_out, self.on_target])


def _lowest_flagged(values: Array, weights: Array, share: float) -> float:
    """The highest value that has this share of the weight at or above it."""
    order = np.argsort(-values)
    reached = np.cumsum(weights[order]) >= (share - 1e-9) * weights.sum()
    return float(values[order[reached.argmax() if reached.any() else -1]])


def _just_below(value: float, values: Array) -> float:
    """The shortest decimal below `value` and above all lower `values`, which is easy to retype."""
    lower = float(values[values < value].max(initial=0))
    middle = (lower + float(value)) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return float(np.clip(next((t for t in rounded if lower < t < value), middle), EDGE, 1 - EDGE))
