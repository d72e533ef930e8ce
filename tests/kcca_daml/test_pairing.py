from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kccadaml.core.arrays import centred_one_hot
from kccadaml.kernels.constants import LABELLED_RIDGE, SOURCE_RIDGE, UNLABELLED_RIDGE
from kccadaml.kernels.ridge import factorise_joint, factorise_source
from kccadaml.members.kcca_daml import constants
from kccadaml.members.kcca_daml.pairing import fit_pooled_logistic, learn_pairing
from kccadaml.members.kcca_daml.regression import make_regression
from kccadaml.members.kcca_daml.trust import Trust
from tests.kernels.steps import Steps, Task, blobs, curve


def regression_of(fit, domains, trust=1.0):
    gram, layout = fit.gram, fit.layout
    ridge = factorise_joint(
        gram, layout.target, factorise_source(gram, domains, layout.source_row_weights)
    )
    copies = fit.geometry.graph.copies
    return make_regression(
        gram, layout, ridge, copies, fit.split.labels, Trust(np.float32([trust]))
    )


@pytest.mark.parametrize("n_landmarks", [None, 30])
@pytest.mark.parametrize("domains", [[slice(0, 90)], [slice(0, 20), slice(60, 90)], []])
def test_the_shared_ridge_equals_a_naive_solve(domains, n_landmarks):
    fit = Steps(blobs(3, n_target=40), 1.0 + np.arange(130) % 4, n_landmarks=n_landmarks)
    gram, layout, labels = fit.gram, fit.layout, fit.split.labels
    regression = regression_of(fit, domains, 0.7)
    codes = np.random.default_rng(0).normal(size=(3, 40)).astype(np.float32)
    kept = np.arange(90)[regression.factorisation.source.rows]
    rows, everything = np.r_[kept, 90:130], np.arange(len(kept) + 40)
    noise = (SOURCE_RIDGE + gram.residual) / layout.source_row_weights[kept]
    noise = np.r_[noise, np.full(40, UNLABELLED_RIDGE + gram.residual)]
    noise[len(kept) + labels.rows] = LABELLED_RIDGE / labels.weights + gram.residual
    K = gram.kernel_block(rows, rows).astype(float)
    wanted = np.hstack([0.7 * centred_one_hot(layout.source_y[kept], 3), codes])

    def predict(use):
        system = K[np.ix_(use, use)] + np.diag(noise[use])
        return np.linalg.solve(system, wanted[:, use].T).T @ K[use, len(kept) :]

    found = gram.scores(regression.weights(codes), layout.target)
    assert_allclose(found, predict(everything), atol=2e-3)
    left_out = [predict(np.delete(everything, len(kept) + j))[:, j] for j in range(40)]
    assert_allclose(regression.leave_one_out(codes).T, left_out, atol=2e-3)


@pytest.mark.parametrize("n_landmarks", ["auto", 30])
def test_copies_of_a_row_do_not_predict_each_other(n_landmarks):
    rows = np.r_[:210, 200, 200, 200]
    fit = Steps(Task(*(array[rows] for array in vars(blobs()).values())), n_landmarks=n_landmarks)
    regression, graph = regression_of(fit, fit.layout.sources), fit.geometry.graph
    copied = np.repeat(graph.copies == 4, graph.copies)
    assert copied.sum() == 4
    codes = np.float32([np.tile(code * copied, (2, 1)) for code in (0, 1)])
    for scores in (regression.leave_one_out(codes), graph.neighbour_mean(codes)):
        assert_allclose(scores[0][:, copied], scores[1][:, copied], atol=1e-3)
        assert np.abs(scores[0] - scores[1]).max() > 0.02


def test_the_pairing_is_a_distribution_pinned_at_the_labels():
    fit = Steps(blobs(3))
    regression, labels = regression_of(fit, fit.layout.sources), fit.split.labels
    pairing = learn_pairing(fit.layout, regression, fit.geometry.graph, None) + 1 / 3
    assert_allclose(pairing.sum(axis=0), 1, atol=1e-5)
    assert_allclose(pairing[labels.y, labels.rows], 1, atol=1e-5)
    assert np.mean(pairing.argmax(axis=0) == fit.truth) > 0.95


@pytest.mark.parametrize(
    ("task", "large_source"), [(blobs(3, labelled=6), 5000), (blobs(3), 30), (curve(), 30)]
)
def test_a_fold_never_sees_the_labels_that_it_holds_out(task, large_source, monkeypatch):
    monkeypatch.setattr(constants, "LARGE_SOURCE", large_source)
    fit, changed = Steps(task), Steps(task)
    labels, held = fit.split.labels, fit.split.fold == 0
    wrong = replace(labels, y=np.where(held, (labels.y + 1) % 3, labels.y))
    changed.split = replace(fit.split, labels=wrong)
    for name in ("kcca_weights", "target_weights"):
        before, after = getattr(fit.kcca, name), getattr(changed.kcca, name)
        assert_allclose(before[0], after[0], atol=1e-3)
        assert np.abs(before[-1] - after[-1]).max() > 0.5


def test_a_pooled_fit_counts_only_for_a_large_trusted_source(monkeypatch):
    monkeypatch.setattr(constants, "LARGE_SOURCE", 20)
    fit = Steps(blobs())
    trust = np.array([[0.8, 0], [0, 1], [0, 0]] * 2)
    found = fit_pooled_logistic(
        fit.gram, replace(fit.layout, source_sizes=(80, 10)), fit.split, trust
    )
    assert_allclose([guide.share for guide in found[:3]], [0.6, 0, 0])
