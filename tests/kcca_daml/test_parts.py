"""Tasks harder than blobs, on which switching off a part of the method costs error."""

from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from sklearn.datasets import load_digits

from kccadaml.core.problem import Split
from kccadaml.kernels import constants as kernel_constants
from kccadaml.members.kcca_daml import constants
from kccadaml.members.kcca_daml.pairing import _pseudo_labels
from tests.kernels.steps import Steps, blobs, hide


def one_label_a_class(X, y, n_source):
    task = hide(X, y, n_source, 0)
    firsts = n_source + np.unique(y[n_source:], return_index=True)[1]
    task.y[firsts] = y[firsts]
    return task


digits = cache(load_digits)


def smeared_digits(seed, blank_columns=0, noise=0.05):
    (X, y), rng = digits(return_X_y=True), np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(y < 6))[:600]
    X = X[rows].reshape(-1, 8, 8) / 16
    X[200:] = (X[200:] + np.roll(X[200:], 1, axis=2)) / 2
    X = np.hstack([X.reshape(-1, 64), np.zeros((600, blank_columns))])
    return one_label_a_class(X + noise * rng.normal(size=X.shape), y[rows], 200)


def noisy_digits(seed):
    return smeared_digits(seed, blank_columns=200, noise=0.25)


def turned_spirals(seed):
    rng, rows = np.random.default_rng(seed), np.arange(500)
    radius = np.sqrt(rng.uniform(0.1, 1, 500))
    angle = 6 * radius + np.pi * (rows % 2) + 0.8 * (rows >= 100)
    X = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)] + 0.02 * rng.normal(size=(500, 2))
    return one_label_a_class(X, rows % 2, 100)


def wrong_source(seed):
    task = blobs(3, shift=0, seed=seed)
    task.y[:90] = (task.y[:90] + 1) % 3
    return task


def unlabelled_class(seed):
    task = blobs(labelled=20, width=60, seed=seed)
    task.X += 1.5 * np.random.default_rng(9).normal(size=task.X.shape)
    task.y[90:][task.y[90:] == 1] = np.nan
    return task


def error(make_task, changes):
    """The mean over three draws, at the default cell."""
    errors, module = [], kernel_constants if "COMPONENTS" in changes else constants
    for fit in (Steps(make_task(seed)) for seed in range(3)):
        fit.split = Split.plain(fit.split.labels, np.full(len(fit.split.labels), -1))
        with patch.dict(vars(module), changes):
            errors.append(fit.error())
    return np.mean(errors)


@pytest.mark.parametrize(
    ("make_task", "switched_off"),
    [
        (smeared_digits, {"ROUNDS": 0}),
        (smeared_digits, {"MIN_TRUST": 2}),  # no source
        (noisy_digits, {"COMPONENTS": 0}),  # no view
        (turned_spirals, {"GRAPH_SHARE": 0, "START_GRAPH_SHARE": 0}),
        (wrong_source, {"TRUST_LEVELS": np.ones(1)}),
        (unlabelled_class, {"PRESENCE_Z": np.inf}),  # no stand-in rows
    ],
)
def test_each_part_lowers_the_error(make_task, switched_off):
    assert error(make_task, {}) < 0.85 * error(make_task, switched_off)


def test_a_large_source_draws_the_pairing_to_the_pooled_fit(monkeypatch):
    X = np.random.default_rng(0).normal(size=(800, 10))
    task, gaps = hide(X, (X[:, 0] > 0.5 * (np.arange(800) >= 500)).astype(int), 500, 60), []
    for rows in (np.inf, 30):
        monkeypatch.setattr(constants, "LARGE_SOURCE", rows)
        fit = Steps(task, a=1, lam=64, n_landmarks=100)
        ours, pooled = (
            fit.predictions(baseline)[1] for baseline in (None, fit.baselines["pooled"])
        )
        gaps.append(1 - np.corrcoef(ours, pooled)[0, 1])
    assert gaps[1] < 0.9 * gaps[0]


def test_the_class_balance_tilts_the_odds_towards_the_expected_shares():
    scores, expected = np.random.default_rng(0).normal(size=(2, 500)), np.array([0.9, 0.1])
    held, free = (_pseudo_labels(scores, shares) for shares in (expected, np.array([0.5, 0.5])))
    assert np.log(held[0] / held[1] * free[1] / free[0]) == pytest.approx(np.log(9) / 3, rel=0.1)
