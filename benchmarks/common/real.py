"""Real tables with natural shifts, in two parts. Constants may be chosen on TUNING."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.common import data
from kccadaml.columns.options import TableOptions
from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.responses import Classes
from kccadaml.datasets.real_tables import REAL_TABLES, RealTable
from kccadaml.io.frames import from_arrow
from kccadaml.io.table import ReadOptions
from kccadaml.members.steps import FitOptions
from kccadaml.model.fit import Fitted, fit_model
from kccadaml.task.build import build_task
from kccadaml.task.domains import Domains
from kccadaml.task.reading import domains_from_tables

TUNING = (
    *("league", "stroke", "juice", "pension", "contraception", "hospital"),
    *("abalone", "airfoil", "insurance", "houses", "wages"),
)
HELD_OUT = tuple(name for name in REAL_TABLES if name not in TUNING)
LABELS = (25, 50, 100)  # in turn, split by split


@dataclass(frozen=True)
class RealDraw:
    """`truth` is for scoring only."""

    domains: Domains
    truth: Array

    @property
    def hidden(self) -> Array:
        return np.flatnonzero(np.isnan(self.domains.y) & ~np.isnan(self.truth))

    @property
    def X(self) -> Matrix:
        return self.domains.X[self.hidden]

    def fit(self) -> Fitted:
        return fit_model(build_task(self.domains), FitOptions())

    def loss(self, predictions: Array) -> float:
        """The Brier score on the hidden labels, or the squared error over their variance."""
        truth, classes = self.truth[self.hidden], self.domains.schema.classes
        if classes:
            return float(
                Classes(len(classes)).squared_losses(predictions, truth.astype(int)).mean()
            )
        return float(np.mean((predictions[0] - truth) ** 2) / truth.var())


def real_tables(name: str) -> tuple[Any, Any]:
    return REAL_TABLES[name].read(data.wheel(REAL_TABLES[name].dataset))


def all_labelled(real: RealTable, source: Any, target: Any, flags: dict[str, str]) -> Domains:
    return domains_of(source, target, label=real.label, label_kind=real.label_kind, **flags)


def domains_of(source: Any, target: Any, **flags: str) -> Domains:
    options = TableOptions.model_validate({"labelled": 0, **flags})
    sides = [from_arrow("source", source)], [from_arrow("target", target)]
    return domains_from_tables(*sides, options, ReadOptions())


def real_draw(name: str, seed: int, tables: tuple[Any, Any] | None = None) -> RealDraw:
    whole = all_labelled(REAL_TABLES[name], *(tables or real_tables(name)), {})
    return with_few_labels(whole, seed)


def with_few_labels(whole: Domains, seed: int) -> RealDraw:
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(whole.domain < 0))
    y = whole.y.copy()
    y[rows[LABELS[seed % len(LABELS)] :]] = np.nan
    return RealDraw(replace(whole, y=y), whole.y)
