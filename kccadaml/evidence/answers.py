"""From predictions to answers: a class under the user's costs, or a value with its interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from kccadaml.arrays import Array
from kccadaml.errors import InputError, option
from kccadaml.evidence.metrics import metrics_of
from kccadaml.problem import Labels, Layout
from kccadaml.responses import Classes, Number, Response
from kccadaml.settings import Shipping, check_choice
from kccadaml.tables.table import fold

COVERAGE, NORMAL_WIDTH = 0.9, 1.645
POWERS, POWER_COST = (0.0, 0.5, 1.0), 2.0  # errors may grow with the value, on clear evidence


@dataclass(frozen=True)
class Decision:
    """The class with the greatest probability times cost."""

    costs: Array  # of missing a row of each class
    class_weights: Array  # these move the probabilities too, as weighting the rows would

    @classmethod
    def stated(cls, classes: Sequence[str], shipping: Shipping, weights: Array | None) -> Self:
        costs = np.ones(len(classes))
        if shipping.threshold is not None:
            if len(classes) > 2 or shipping.cost:
                raise InputError(
                    f"{option('threshold')} is for two classes, and without costs. "
                    f"Use {option('cost')} alone."
                )
            costs[:] = shipping.threshold, 1 - shipping.threshold
        for name, cost in (shipping.cost or {}).items():
            costs[_place(name, classes)] = cost
        return cls(costs, np.ones(len(classes)) if weights is None else weights)

    def adjusted(self, predictions: Array) -> Array:
        weighted = predictions * self.class_weights[:, None]
        return np.asarray(weighted / weighted.sum(axis=0))

    def answers(self, predictions: Array) -> Array:
        return np.asarray((predictions * (self.costs * self.class_weights)[:, None]).argmax(axis=0))

    def doubt(self, predictions: Array) -> Array:
        """One less the lead of each row's chosen class."""
        weighted = predictions * (self.costs * self.class_weights)[:, None]
        second, first = np.sort(weighted / weighted.sum(axis=0), axis=0)[-2:]
        return np.asarray(1 - (first - second))


def _place(name: str, classes: Sequence[str]) -> int:
    places: Mapping[str, int] = {fold(own): number for number, own in enumerate(classes)}
    if name not in classes and fold(name) not in places:
        check_choice("class", name, classes)
    return classes.index(name) if name in classes else places[fold(name)]


@dataclass(frozen=True)
class Interval:
    """A value ± width * max(value, floor) ** power, conformal on held-out target rows."""

    width: float
    power: float
    floor: float
    never_negative: bool

    @classmethod
    def fit(cls, layout: Layout, labels: Labels, held_out: Labels, predictions: Array) -> Self:
        """With too few held-out rows, the source labels' own spread has to serve."""
        positive = bool(min(layout.source_y.min(), labels.y.min(initial=0)) >= 0)
        values, count = predictions[0], len(held_out)
        misses = np.abs(values - held_out.y)
        if COVERAGE * (count + 1) > count:
            width = max(NORMAL_WIDTH * float(layout.source_y.std()), misses.max(initial=0))
            return cls(float(width), 0.0, 1.0, positive)
        floor = float(np.quantile(values, 0.1))
        powers = np.array(POWERS if positive and floor > 0 else POWERS[:1])
        sizes = np.maximum(values, floor) ** powers[:, None]
        # Laplace's likelihood of the misses, with their overall size profiled out.
        likelihood = -count * np.log((misses / sizes).mean(axis=1) + 1e-300) - np.log(sizes).sum(1)
        best = int(np.argmax(likelihood - POWER_COST * powers))
        width = np.quantile(misses / sizes[best], COVERAGE, method="weibull")
        return cls(float(width), float(powers[best]), floor, positive)

    def answers(self, predictions: Array) -> Array:
        return np.asarray(np.maximum(predictions[0], 0 if self.never_negative else -np.inf))

    def bounds(self, predictions: Array) -> Array:
        """(2, rows)."""
        values = self.answers(predictions)
        half = self.width * np.maximum(values, self.floor) ** self.power
        return np.stack([self.answers((values - half)[None]), values + half])

    def doubt(self, predictions: Array) -> Array:
        return np.asarray(np.diff(self.bounds(predictions), axis=0)[0])


Answering: TypeAlias = Decision | Interval


def check_shipping(shipping: Shipping, classes: Sequence[str] | None) -> None:
    """Before the fit, so that a slip costs no time."""
    response: Response = Classes(len(classes)) if classes else Number(0, 1)
    if shipping.metric is not None:
        check_choice("metric", shipping.metric, metrics_of(response))
    if classes:
        Decision.stated(classes, shipping, None)
    elif shipping.threshold is not None or shipping.cost:
        raise InputError(
            f"{option('threshold')} and {option('cost')} are for classes, and the label is a "
            f"number. Leave them out, or set {option('label_kind')}."
        )
