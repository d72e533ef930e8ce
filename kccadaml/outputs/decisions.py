"""Turn predictions into outputs: a class under the user's costs, or a value and its interval.

An `OutputRule` does that. Its `outputs` are what a model computes for each row, and its other
methods read them.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.errors import InputError, option, option_with
from kccadaml.core.problem import Labels, Layout, Predictor
from kccadaml.core.settings import DecisionOptions
from kccadaml.io.table import listed
from kccadaml.outputs.intervals import PredictionInterval
from kccadaml.outputs.thresholds import RankedRows, Threshold, ThresholdTable
from kccadaml.values.categories import find_class

SOURCE_LABELS = 20  # the source's class shares count as this many target labels

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DecisionRule:
    """The class with the greatest probability times cost."""

    costs: Array  # of missing a row of each class
    class_weights: Array  # these move the probabilities too, as weighting the rows would

    def outputs(self, predictions: Array, X: Matrix) -> Array:
        return predictions

    def adjusted(self, predictions: Array) -> Array:
        weighted = predictions * self.class_weights[:, None]
        return np.asarray(weighted / weighted.sum(axis=0))

    def point_predictions(self, predictions: Array) -> Array:
        return np.asarray((predictions * (self.costs * self.class_weights)[:, None]).argmax(axis=0))

    def noise_variance(self, predictions: Array) -> Array:
        """Of each row's one-hot label, if the probabilities are right: the Gini impurity."""
        return np.asarray((predictions * (1 - predictions)).sum(axis=0))


OutputRule: TypeAlias = DecisionRule | PredictionInterval


def adjusted_predictions(predictor: Predictor, output_rule: OutputRule, X: Matrix) -> Array:
    """The probabilities or the values that the user gets, (outputs, rows)."""
    return output_rule.adjusted(predictor.predict(X))


@dataclass(frozen=True)
class Validation:
    """The probabilities that a classifier's decisions are chosen and judged on.

    The model keeps them, so that its rule can change with no refit.
    """

    held_out: dict[str, Array]  # each model's, (classes, rows)
    labels: Labels
    training_share: float
    shipped: str
    on_target: Array  # the shipped model's, on a sample of the target's rows
    rarer_class: int | None  # of two
    stated_positive: str | None

    def ranked(self, rule: DecisionRule, number: int) -> RankedRows:
        """For one class."""
        return RankedRows(
            rule.adjusted(self.held_out[self.shipped])[number],
            self.labels.y == number,
            self.labels.weights,
            rule.adjusted(self.on_target)[number],
        )


@dataclass(frozen=True)
class Decision:
    """A rule, and what the evidence says of it."""

    rule: DecisionRule
    positive: int | None  # the class that one-class figures are for
    threshold: Threshold | None = None
    thresholds: ThresholdTable | None = None

    def entries(self, classes: Sequence[str]) -> dict[str, Any]:
        positive = None if self.positive is None else classes[self.positive]
        return {"positive": positive, "threshold": self.threshold, "thresholds": self.thresholds}


def make_decision(
    classes: Sequence[str],
    options: DecisionOptions,
    class_weights: Array | None,
    validation: Validation | None,
) -> Decision:
    """The one that the options ask for. A very large or an early model has no `validation`."""
    check_decision(classes, options)
    costs = np.ones(len(classes))
    for name, cost in (options.cost or {}).items():
        costs[_class_index(name, classes)] = cost
    rule = DecisionRule(costs, np.ones(len(classes)) if class_weights is None else class_weights)
    positive = validation.rarer_class if validation else 1 if len(classes) == 2 else None
    if options.positive is not None:
        positive = _class_index(options.positive, classes)
    if positive is None or len(classes) > 2:
        return Decision(rule, positive)

    flagged, stated, table = positive, None, None
    if options.threshold and options.positive is None and positive == 0:
        flagged = 1
        log.warning(
            "%s applies to %r, which is the commoner class. To apply it to %r, add %s.",
            *(option("threshold"), classes[1], classes[0], option_with("positive", classes[0])),
        )
    ranked = validation.ranked(rule, flagged) if validation else None
    if threshold := options.threshold or _threshold_asked_for(options, ranked, classes[flagged]):
        rule = replace(rule, costs=np.where(np.arange(2) == flagged, 1 - threshold, threshold))
        asked = options.model_dump(include={"recall", "share"}, exclude_none=True)
        stated = Threshold(class_name=classes[flagged], value=threshold, **asked)
    if ranked:
        in_use = threshold or float(f"{costs[1 - flagged] / costs.sum():.6g}")
        table = ThresholdTable(class_name=classes[flagged], table=ranked.table(in_use))
    return Decision(rule, positive, stated, table)


def _threshold_asked_for(
    options: DecisionOptions, ranked: RankedRows | None, name: str
) -> float | None:
    if not (options.recall or options.share):
        return None
    if ranked is None:
        raise InputError(
            "This model is from an earlier release, and did not keep what a recall or a share is "
            f"found from. Fit it again, or give {option('threshold')}."
        )
    if options.share:
        return ranked.threshold_for_share(options.share)
    assert options.recall
    if not ranked.can_measure(options.recall):
        log.warning(
            "Only %d held-out rows are of class %r, too few to measure a recall of %g%%. The "
            "threshold trusts the model's own probabilities. Label more rows to check it.",
            *(np.count_nonzero(ranked.in_class), name, 100 * options.recall),
        )
    return ranked.threshold_for_recall(options.recall)


def check_decision(classes: Sequence[str], options: DecisionOptions) -> None:
    stated = options.stated_rules
    if len(classes) > 2 and stated and stated[0] != "cost":
        raise InputError(
            f"{option(stated[0])} is for two classes, and the label has {len(classes)}. To predict "
            f"a class more often, leave it out and fit with a higher {option('cost')} for it."
        )
    if len(stated) > 1:
        raise InputError(
            f"{option(stated[0])} and {option(stated[1])} each set the threshold. Give one of them."
        )
    for name in [*(options.cost or ()), options.positive]:
        if name is not None:
            _class_index(name, classes)


def _class_index(name: str, classes: Sequence[str]) -> int:
    if (index := find_class(name, classes)) is None:
        raise InputError(f"Unknown class {name!r}. Use one of: {listed(classes)}.")
    return index


def rarer_class(layout: Layout, labels: Labels) -> int | None:
    """Of two classes, in the target. One-class figures are for it, unless another is named."""
    if layout.response.n_outputs > 2:
        return None
    source = np.bincount(layout.source_y, layout.source_row_weights, 2)
    counts = np.bincount(labels.y, labels.weights, 2) + SOURCE_LABELS * source / source.sum()
    return int(counts[1] <= counts[0])
