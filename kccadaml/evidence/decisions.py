"""Turn predictions into outputs: a class under the user's costs, or a value and its interval.

An `OutputRule` does that. Its `outputs` are what a model computes for each row, and its other
methods read them.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from kccadaml.arrays import Array, Matrix
from kccadaml.columns.domains import DataDescription
from kccadaml.errors import InputError, check_choice, option, option_with
from kccadaml.evidence.intervals import PredictionInterval
from kccadaml.evidence.metrics import metric_names
from kccadaml.problem import Labels, Layout
from kccadaml.settings import OutputOptions
from kccadaml.tables.categories import find_class

SOURCE_LABELS = 20  # the source's class shares count as this many target labels

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DecisionRule:
    """The class with the greatest probability times cost."""

    costs: Array  # of missing a row of each class
    class_weights: Array  # these move the probabilities too, as weighting the rows would

    @classmethod
    def from_options(
        cls, classes: Sequence[str], output_options: OutputOptions, weights: Array | None
    ) -> Self:
        costs = np.ones(len(classes))
        if output_options.threshold is not None:
            if len(classes) > 2 or output_options.cost:
                raise InputError(
                    f"{option('threshold')} is for two classes, and without costs. To predict a "
                    f"class more often, leave it out and raise that class's {option('cost')}."
                )
            costs[:] = output_options.threshold
            costs[threshold_class(classes, output_options)] = 1 - output_options.threshold
        for name, cost in (output_options.cost or {}).items():
            costs[_class_index(name, classes)] = cost
        return cls(costs, np.ones(len(classes)) if weights is None else weights)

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


def threshold_class(classes: Sequence[str], output_options: OutputOptions) -> int:
    return 1 if output_options.positive is None else _class_index(output_options.positive, classes)


def _class_index(name: str, classes: Sequence[str]) -> int:
    if (index := find_class(name, classes)) is None:
        raise InputError(f"Unknown class {name!r}. Use one of: {', '.join(classes)}.")
    return index


def positive_class(
    classes: Sequence[str], output_options: OutputOptions, layout: Layout, labels: Labels
) -> int | None:
    """The class that one-class figures are for: the stated one, or else the rarer of two."""
    if output_options.positive is not None:
        return _class_index(output_options.positive, classes)
    if len(classes) > 2:
        return None
    source = np.bincount(layout.source_y, layout.source_row_weights, 2)
    counts = np.bincount(labels.y, labels.weights, 2) + SOURCE_LABELS * source / source.sum()
    rarer = int(counts[1] <= counts[0])
    if output_options.threshold is not None and rarer == 0:
        log.warning(
            "%s applies to %r, which is the commoner class. To apply it to %r, add %s.",
            *(option("threshold"), classes[1], classes[0], option_with("positive", classes[0])),
        )
    return rarer


OutputRule: TypeAlias = DecisionRule | PredictionInterval


def check_output_options(output_options: OutputOptions, data: DataDescription) -> None:
    """Check the options against the data. This is quick, so it can run before the fit."""
    classes = data.schema.classes
    if output_options.method in ("source_only", "pooled") and not data.source_names:
        raise InputError(
            f"{option('method')} {output_options.method} needs source rows. Give some, or leave "
            "it out."
        )
    if output_options.metric is not None:
        check_choice("metric", output_options.metric, metric_names(for_classes=bool(classes)))
    if classes:
        DecisionRule.from_options(classes, output_options, None)
        threshold_class(classes, output_options)  # raises if the positive class is unknown
    for name in ("level",) if classes else ("threshold", "cost", "positive"):
        if getattr(output_options, name) not in (None, {}):
            wanted, found = ("a number", "classes") if classes else ("classes", "a number")
            raise InputError(
                f"{option(name)} is for {wanted}, and the label is read as {found}. "
                f"Leave it out, or set {option('label_kind')}."
            )
