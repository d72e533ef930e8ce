"""Tasks in two parts. Constants may be chosen on TUNING; the docs report on HELD_OUT."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from benchmarks.common import data, shifts
from benchmarks.common.shifts import Pair, altered, biased, groups, sample
from benchmarks.common.steps import KernelSteps
from kccadaml import KCCADAMLClassifier
from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.problem import Predictor
from kccadaml.core.settings import KernelOptions, parse_options
from kccadaml.members.kcca_daml.geometry import build_geometry
from kccadaml.members.kcca_daml.step1_source import fit_source
from kccadaml.runtime.runner import serial
from kccadaml.task.build import build_task
from kccadaml.task.domains import Domains
from kccadaml.task.encoding import matrix_domains


@dataclass(frozen=True)
class Task:
    build: Callable[[], Pair]
    labels_a_class: int
    skewed: bool = False  # every other class keeps a quarter of its target rows
    raw_table: bool = False  # columns in their own units, which the peers get standardised


@dataclass(frozen=True)
class Draw:
    """`truth` is for scoring only."""

    X: Matrix
    y: Array
    domain: Array
    truth: Array

    @property
    def unlabelled(self) -> Array:
        return np.flatnonzero(self.y < 0)

    def error(self, predicted: Array) -> float:
        return 100 * float(np.mean(predicted != self.truth[self.unlabelled]))

    def fit(self, kind: Any = KCCADAMLClassifier, **settings: object) -> Any:
        return kind(**settings).fit(self.X, self.y, sample_domain=self.domain)

    def error_of(self, model: Any) -> float:
        return self.error(model.predict(self.X[self.unlabelled]))

    @property
    def domains(self) -> Domains:
        y, classes = np.where(self.y < 0, np.nan, self.y), [""] * (int(self.y.max()) + 1)
        return matrix_domains(self.X, y, np.maximum(self.domain, -1), classes)

    def steps(self, **settings: object) -> KernelSteps:
        task = build_task(self.domains)
        geometry = build_geometry(task.problem, parse_options(KernelOptions, settings), serial)
        return KernelSteps(geometry, fit_source(geometry), task.splits)

    def hidden_error(self, predictor: Predictor) -> float:
        return self.error(predictor.predict(self.X[self.unlabelled]).argmax(axis=0))


TUNING = {
    "news 2 a": Task(lambda: groups("sci.crypt>sci.med", "comp.graphics>comp.windows.x"), 10),
    "news 3 a": Task(
        lambda: groups(
            "rec.autos>rec.sport.hockey", "sci.space>sci.crypt", "talk.politics.guns>alt.atheism"
        ),
        5,
        skewed=True,
    ),
    "digits 4 v 9, bias": Task(lambda: biased(sample(data.digits(), 1000, [4, 9])), 15),
    "digits 3, bias": Task(lambda: biased(sample(data.digits(), 1500, [3, 5, 8])), 5, skewed=True),
    "digits 10, rotated": Task(lambda: altered(sample(data.digits(), 3000), shifts.rotate), 3),
    "fashion 10, bias": Task(lambda: biased(sample(data.fashion(), 3000)), 10),
    "satellite": Task(
        lambda: biased(sample(data.uci("satimage/sat.trn.txt"), 2400)), 5, raw_table=True
    ),
    "segments": Task(lambda: biased(data.uci("segment/segment.dat")), 3, raw_table=True),
}
HELD_OUT = {
    "news 2": Task(
        lambda: groups("sci.med>sci.electronics", "comp.graphics>comp.sys.mac.hardware"), 25
    ),
    "news 2, skewed": Task(
        lambda: groups(
            "talk.religion.misc>soc.religion.christian", "talk.politics.guns>talk.politics.misc"
        ),
        75,
        skewed=True,
    ),
    "news 4": Task(
        lambda: groups(
            "comp.sys.mac.hardware>comp.graphics",
            "rec.sport.hockey>rec.motorcycles",
            "sci.electronics>sci.space",
            "talk.politics.mideast>talk.politics.guns",
        ),
        3,
    ),
    "news 20, long to short": Task(shifts.posts_by_length, 5),
    "reuters 8, by date": Task(lambda: shifts.reuters("r8", 8), 3),
    "reuters 15, by date": Task(lambda: shifts.reuters("r52", 15), 5),
    "tweets 2, by date": Task(shifts.tweets, 20),
    "digits 2 v 3, bias": Task(lambda: biased(sample(data.digits(), 1000, [2, 3])), 3),
    "digits 4, bias": Task(lambda: biased(sample(data.digits(), 2000, [0, 5, 6, 8])), 25),
    "digits 10, thickened": Task(lambda: altered(sample(data.digits(), 3000), shifts.thicken), 3),
    "digits 10, moved, skewed": Task(
        lambda: altered(sample(data.digits(), 4000), shifts.move), 10, skewed=True
    ),
    "fashion 2, bias": Task(lambda: biased(sample(data.fashion(), 2000, [7, 9])), 50),
    "fashion 4, bias, skewed": Task(
        lambda: biased(sample(data.fashion(), 3000, [0, 2, 3, 4])), 15, skewed=True
    ),
    "fashion 10, blurred": Task(
        lambda: altered(sample(data.fashion(), 3000), shifts.blur_and_dim), 5
    ),
    "vehicles 4, bias": Task(
        lambda: biased(data.uci(*(f"vehicle/xa{part}.dat.txt" for part in "abcdefghi"))),
        10,
        raw_table=True,
    ),
    "vowels 11, speakers": Task(shifts.speakers, 3, raw_table=True),
    "splice 3, base content": Task(shifts.splice, 20),
}
TASKS = TUNING | HELD_OUT


def problem(name: str, seed: int, uniform: bool = False) -> Draw:
    """With `uniform`, as many labels are drawn without regard to class."""
    task = TASKS[name]
    return draw(_pair(name), task.labels_a_class, seed, task.skewed, uniform)


def draw(
    pair: Pair, labels_a_class: int, seed: int, skewed: bool = False, uniform: bool = False
) -> Draw:
    rng = np.random.default_rng(seed)
    classes, truth = np.unique(pair.y, return_inverse=True)
    thinned = skewed & (truth % 2 == 1) & (rng.random(len(truth)) > 0.25)
    rows = np.flatnonzero(pair.in_source | ~thinned)
    truth, in_source = truth[rows], pair.in_source[rows]
    target = rng.permutation(np.flatnonzero(~in_source))
    each = [target[truth[target] == number][:labels_a_class] for number in range(len(classes))]
    labelled = target[: labels_a_class * len(classes)] if uniform else np.concatenate(each)
    y = np.where(in_source, truth, -1)
    y[labelled] = truth[labelled]
    return Draw(pair.X[rows], y, np.where(in_source, 1, -1), truth)


@cache
def _pair(name: str) -> Pair:
    return TASKS[name].build()
