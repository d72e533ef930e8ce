"""The five steps together, on ordinary and awkward rows."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from kccadaml.core.settings import KERNELS
from kccadaml.kernels import limits
from tests.kernels.steps import Steps, blobs, curve

FORMS = pytest.mark.parametrize("n_landmarks", [None, 60])


@FORMS
@pytest.mark.parametrize("task", [blobs(3), curve(level=2)])
def test_hidden_labels_get_the_predictors_own_predictions(task, n_landmarks):
    fit = Steps(task, has_hidden_labels=True, n_landmarks=n_landmarks)
    for candidate in (fit.search.candidate, *fit.baselines.values()):
        assert_allclose(candidate.target, fit.predictions(candidate), atol=2e-3)
        assert candidate.predictor.basis is fit.geometry.reduced.basis
    found, chosen = fit.predictions(), fit.search.cell_predictions[fit.search.cell]
    assert_allclose(chosen, found[0] if len(found) == 1 else found.argmax(axis=0), atol=2e-3)


@FORMS
def test_a_wrong_source_is_left_out_of_eq_13_too(n_landmarks):
    task = blobs(labelled=8)
    task.y[:90] = 1 - task.y[:90]
    fit = Steps(task, lam=0.0625, n_landmarks=n_landmarks)
    assert fit.search.trust == [0]
    assert fit.error() < 3


@FORMS
@pytest.mark.parametrize("level", [0, 20])
def test_a_number_follows_the_source_at_the_targets_level(level, n_landmarks):
    fit = Steps(curve(level), n_landmarks=n_landmarks and 150)
    assert fit.kcca.intercept_shift[-1] * fit.layout.response.scale == pytest.approx(level, abs=0.6)
    assert fit.error() < 0.5 * min(1, fit.error(fit.baselines["target_only"]))


def test_a_negated_number_is_not_trusted():
    fit = Steps(curve(sign=-1, n_labels=60))
    assert fit.search.trust == [0]
    assert fit.error() < 1.1 * fit.error(fit.baselines["target_only"])


def test_a_heavy_label_outweighs_a_light_one():
    task = blobs(labelled=6)
    task.X[103], task.y[102:104] = task.X[102] + 1e-3, [0, 1]
    for heavy in (0, 1):
        weights = np.ones(210)
        weights[102 + heavy], weights[103 - heavy] = 5, 0.01
        fit = Steps(task, weights)
        for candidate in (fit.search.candidate, fit.baselines["pooled"]):
            assert candidate.predictor.predict(task.X[[102]]).argmax() == heavy


@pytest.mark.parametrize("n_landmarks", [None, 60])
@pytest.mark.parametrize("scale", ["auto", "none"])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("outlier", ["timestamps", "rare timestamps", "source cell", "target cell"])
def test_outliers_break_nothing_and_sparse_matches_dense(outlier, kernel, scale, n_landmarks):
    task, rng = blobs(), np.random.default_rng(0)
    if outlier.endswith("timestamps"):
        task.X[:, 5] = (1.7e9 + rng.integers(1e6, size=210)) * (
            outlier == "timestamps" or rng.random(210) < 0.03
        )
    else:
        task.X[3 if outlier == "source cell" else 150, 5] = 1e12
    settings = {"kernel": kernel, "scale": scale, "n_landmarks": n_landmarks, "a": 1, "lam": 64}
    fit, other = (
        Steps(replace(task, X=X), **settings) for X in (task.X, sparse.csr_matrix(task.X))
    )
    assert np.abs(fit.predictions() - other.predictions()).mean() < 0.01
    # Unscaled or uncentred, as the cosine's columns are, the times rightly rule the kernel.
    if outlier != "timestamps" or (scale == "auto" and kernel != "cosine"):
        assert fit.error() < 10


@FORMS
@pytest.mark.parametrize("task", [blobs(), blobs(3), curve()])
def test_every_allowed_cell_gives_finite_predictions(task, n_landmarks):
    for a, lam in [(0, 1e-12), (1e6, 1e-12), (1e6, 1e15), (1, 1e15)]:
        fit = Steps(task, a=a, lam=lam, n_landmarks=n_landmarks)
        assert np.isfinite(fit.search.candidate.held_out).all()
        assert np.isfinite(fit.predictions()).all()
    assert fit.error() < (5 if task.truth.dtype.kind == "i" else 0.7)


@FORMS
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_source_with_no_columns_of_its_own_does_no_harm(form, n_landmarks):
    task = blobs(3)
    task.X[:90] = 0
    fit = Steps(replace(task, X=form(task.X)), n_landmarks=n_landmarks)
    assert fit.layout.n_source == 3
    assert fit.error() < 5
    assert fit.error(fit.baselines["pooled"]) < 10


@FORMS
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("n_target", [0, 1, 2])
def test_with_next_to_no_target_the_source_is_learned(n_target, form, n_landmarks):
    task = blobs(3, n_target=n_target, labelled=0)
    fit = Steps(replace(task, X=form(task.X)), has_hidden_labels=True, n_landmarks=n_landmarks)
    assert np.isnan(fit.search.loss).all()
    for candidate in (fit.search.candidate, fit.baselines["pooled"]):
        assert np.mean(candidate.predictor.predict(task.X).argmax(axis=0) == task.truth) > 0.95


@pytest.mark.parametrize("n_landmarks", ["auto", 40])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_large_problem_keeps_its_labels_and_rare_classes(form, n_landmarks, monkeypatch):
    sizes = {
        "SOURCE_ROWS": 100,
        "TARGET_ROWS": 150,
        "ROWS_PER_CLASS": 10,
        "NARROW_LANDMARKS": (40, 40),
    }
    for name, value in sizes.items():
        monkeypatch.setattr(limits, name, value)
    task = blobs(3, n_source=900, n_target=900)
    task.y[12:900][task.y[12:900] == 2] = np.nan
    kept = ~np.isnan(task.y) | (task.domain < 0)
    task = replace(task, **{name: array[kept] for name, array in vars(task).items()})
    fit = Steps(replace(task, X=form(task.X)), has_hidden_labels=True, n_landmarks=n_landmarks)
    sample = fit.geometry.training_sample([fit.split])
    assert 150 < sample.layout.n_target <= 162
    assert (sample.target_rows[sample.splits[0].labels.rows] == fit.split.labels.rows).all()
    assert np.bincount(sample.layout.source_y).tolist() == [50, 50, 4]
    totals = np.bincount(sample.layout.source_y, sample.layout.source_row_weights)
    assert_allclose(totals / totals.sum(), np.array([300, 300, 4]) / 604)
    assert_allclose(fit.search.candidate.target, fit.predictions(), atol=1e-3)
    assert fit.search.cell_predictions.shape == (165, 900)
    assert max(fit.error(), fit.search.error[fit.search.cell]) < 10
