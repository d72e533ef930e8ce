"""Small seeded tasks, and KCCA-DAML's steps run on them one at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kccadaml.core.problem import Splits
from kccadaml.core.settings import KernelOptions, make_grid
from kccadaml.members.kcca_daml.baselines import fit_kernel_baselines
from kccadaml.members.kcca_daml.geometry import build_geometry
from kccadaml.members.kcca_daml.step1_source import fit_source
from kccadaml.members.kcca_daml.step3_kcca import fit_kcca
from kccadaml.members.kcca_daml.step5_adapt import search_grid
from kccadaml.runtime.runner import serial
from kccadaml.task.folds import make_split
from kccadaml.task.ordering import order_rows


@dataclass
class Task:
    X: np.ndarray
    y: np.ndarray  # NaN where hidden
    domain: np.ndarray
    truth: np.ndarray


def hide(X, truth, n_source, n_labels):
    rows = np.arange(len(truth))
    y = np.where(rows < n_source + n_labels, truth, np.nan)
    return Task(X, y, np.where(rows < n_source, 1, -1), truth)


def blobs(n_classes=2, n_source=90, n_target=120, labelled=4, shift=2.0, width=6, seed=0):
    """Gaussian classes whose centres move between the domains. `labelled` is for each class."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n_source + n_target) % n_classes
    centres, moves = 4.5 * np.eye(n_classes, width), rng.normal(size=(n_classes, width))
    moves *= shift / np.linalg.norm(moves, axis=1, keepdims=True)
    X = centres[truth] + rng.normal(size=(len(truth), width))
    X[n_source:] += moves[truth[n_source:]]
    return hide(X, truth, n_source, labelled * n_classes)


def curve(level=0.0, sign=1, n_labels=20, seed=0):
    """A smooth number, which is `level` higher in the target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 4))
    truth = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=400)
    truth[:250] *= sign
    truth[250:] += level
    return hide(X, truth, 250, n_labels)


class Steps:
    def __init__(self, task, weights=None, has_hidden_labels=False, a=None, lam=None, **settings):
        self.task, self.cells, self.settings = task, make_grid(a, lam), KernelOptions(**settings)
        weights = np.ones(len(task.y)) if weights is None else weights
        n_classes = None if task.truth.dtype.kind == "f" else int(task.truth.max()) + 1
        roles = np.zeros(task.X.shape[1], int)
        ordered = order_rows(task.X, roles, task.y, task.domain, weights, n_classes, 0)
        self.problem, self.layout = ordered.problem, ordered.problem.layout
        self.split = make_split(ordered, task.y, weights, np.zeros(len(weights), bool), 5)
        self.has_hidden_labels, self.truth = has_hidden_labels, task.truth[ordered.target_order]
        self.hidden = np.isnan(task.y[ordered.target_order])

    @property
    def splits(self):
        return Splits([self.split], self.has_hidden_labels)

    @cached_property
    def geometry(self):
        return build_geometry(self.problem, self.settings, serial)

    @property
    def gram(self):
        return self.geometry.gram

    @cached_property
    def source(self):
        return fit_source(self.geometry)

    @cached_property
    def kcca(self):
        return fit_kcca(self.geometry, self.source, self.splits, serial)[0]

    @cached_property
    def search(self):
        return search_grid(self.geometry, [self.kcca], self.splits, self.cells, serial)[0]

    @cached_property
    def baselines(self):
        return fit_kernel_baselines(self.geometry, self.source, self.splits, serial)[0]

    def predictions(self, candidate=None):
        """Of every target row, in the problem's order."""
        predictor = (candidate or self.search.candidate).predictor
        return predictor.predict(self.problem.X[self.layout.target])

    def error(self, candidate=None):
        """On the hidden rows: in percent, or the squared error over the variance."""
        found, truth = self.predictions(candidate)[:, self.hidden], self.truth[self.hidden]
        assert np.isfinite(found).all()
        if len(found) == 1:
            return np.mean((found[0] - truth) ** 2) / truth.var()
        return 100 * np.mean(found.argmax(axis=0) != truth)
