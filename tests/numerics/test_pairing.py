from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.common.steps import prepare
from benchmarks.common.tasks import Problem
from kccadaml.arrays import class_codes
from kccadaml.numerics.base.layout import Labels
from kccadaml.numerics.kcca import guide
from kccadaml.numerics.kcca.ridge import LABELLED_RIDGE, UNLABELLED_RIDGE, factorise
from kccadaml.numerics.kcca.smoother import make_smoother
from kccadaml.numerics.kcca.source_ridge import SOURCE_RIDGE, factorise_source
from kccadaml.numerics.positional import positional_weights
from tests.helpers import blobs, prepared


@pytest.mark.parametrize("n_landmarks", [None, 30])
@pytest.mark.parametrize("domains", [[slice(0, 90)], [slice(0, 20), slice(60, 90)], []])
def test_the_shared_ridge_equals_a_naive_solve(domains, n_landmarks):
    fit = prepared(n_landmarks, n_classes=3, n_target=40)
    gram, layout, labels = fit.gram, fit.layout, fit.split.labels
    source = factorise_source(gram, domains)
    ridge = factorise(gram, layout.target, source)
    smoother = make_smoother(gram, layout, ridge, fit.graph.copies, np.float32([0.7]), labels)
    codes = np.random.default_rng(0).normal(size=(3, 40)).astype(np.float32)
    kept = np.arange(90)[source.rows]
    rows = np.r_[kept, 90:130]
    noise = np.r_[np.full(len(kept), SOURCE_RIDGE), np.full(40, UNLABELLED_RIDGE)]
    noise[len(kept) + labels.rows] = LABELLED_RIDGE
    K = gram.between(rows, rows).astype(float)
    wanted = np.hstack([0.7 * class_codes(layout.source_y[kept], 3), codes])

    def predict(use):
        system = K[np.ix_(use, use)] + np.diag(noise[use] + gram.residual)
        return np.linalg.solve(system, wanted[:, use].T).T @ K[use, len(kept) :]

    everything = np.arange(len(rows))
    assert_allclose(
        gram.scores(smoother.weights(codes), layout.target), predict(everything), atol=2e-3
    )
    left_out = [predict(np.delete(everything, len(kept) + j))[:, j] for j in range(40)]
    assert_allclose(smoother.leave_one_out(codes).T, left_out, atol=2e-3)


@pytest.mark.parametrize("n_landmarks", ["auto", 30])
def test_copies_of_a_row_cannot_vouch_for_each_other(n_landmarks):
    task, rows = blobs(), np.r_[:210, 200, 200, 200]
    fit = prepare(
        Problem(task.X[rows], task.y[rows], task.domain[rows], task.truth[rows]), n_landmarks
    )
    gram, layout, copies = fit.gram, fit.layout, fit.graph.copies
    ridge = factorise(gram, layout.target, factorise_source(gram, layout.sources))
    smoother = make_smoother(gram, layout, ridge, copies, np.float32([1]), fit.split.labels)
    copied = np.repeat(copies == 4, copies)
    assert copied.sum() == 4
    codes = np.float32([np.tile(code * copied, (2, 1)) for code in (0, 1)])
    for scores in (smoother.leave_one_out(codes), fit.graph.near(codes)):
        assert_allclose(scores[0][:, copied], scores[1][:, copied], atol=1e-3)
        assert np.abs(scores[0] - scores[1]).max() > 0.02


def test_the_pairing_is_a_distribution_pinned_at_the_labels():
    fit = prepared(n_classes=3)
    pairing, labels = fit.anchors().pairing[-1].astype(float), fit.split.labels
    assert_allclose(pairing.sum(axis=0), 1, atol=5e-3)
    assert_allclose(pairing[labels.y, labels.rows], 1)
    assert np.mean(pairing.argmax(axis=0)[fit.unlabelled - 90] == fit.truth) > 0.95


@pytest.mark.parametrize("large_source", [5000, 30])
def test_a_fold_never_sees_the_labels_that_it_holds_out(large_source, monkeypatch):
    monkeypatch.setattr(guide, "LARGE_SOURCE", large_source)
    fit = prepared(n_classes=3, labelled=6)
    labels = fit.split.labels
    wrong = Labels(labels.rows, np.where(fit.split.fold == 0, (labels.y + 1) % 3, labels.y))
    honest, changed = fit.anchors(), replace(fit, split=replace(fit.split, labels=wrong)).anchors()
    assert_allclose(honest.kcca_weights[0], changed.kcca_weights[0], atol=1e-3)
    assert_allclose(honest.target_weights[0], changed.target_weights[0], atol=1e-3)
    assert np.abs(honest.kcca_weights[-1] - changed.kcca_weights[-1]).max() > 1


def test_the_guide_has_a_say_only_for_a_large_trusted_source():
    layout = prepared().layout
    shares = [
        guide.guide_share(replace(layout, source_sizes=sizes), np.array(trust))
        for sizes, trust in [((5000,), [1]), ((20_000,), [0.8]), ((20_000, 100), [0, 1])]
    ]
    assert_allclose(shares, [0, 0.6, 0])


def test_positional_pairing_works_only_on_rows_sorted_by_their_hidden_labels():
    fit = prepared(n_source=200, n_target=200, labelled=0)
    by_class = [np.argsort(y, kind="stable") for y in (fit.layout.source_y, fit.truth)]
    shared = fit.gram, fit.layout, fit.source_weights[0]
    assert fit.error(positional_weights(*shared, *by_class)) < 3
    assert fit.error(positional_weights(*shared, np.arange(200), np.arange(200))) > 20
    assert_array_equal(fit.unlabelled, np.arange(200, 400))
