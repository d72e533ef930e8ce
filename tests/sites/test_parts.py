"""The mixed model and the sites' weights, against independent answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from kccadaml.core.problem import Labels, Split
from kccadaml.core.responses import Classes, Number
from kccadaml.learners import mixed_effects
from kccadaml.learners.mixed_effects import MixedRows, Term, fit_mixed_effects
from kccadaml.outputs.site_widths import SiteErrors, site_widths
from kccadaml.task.site_splits import holding_out_sites, matched_by_site, weighted_by_site


def intercepts(response, y, sites, variance):
    ones, zeros = np.ones((len(y), 1)), np.zeros(len(y), int)
    terms = [Term(ones, variance, is_by_site=True)]
    rows = MixedRows(response, y, ones[:, 0], np.zeros((1, len(y))), sites, zeros, terms)
    return fit_mixed_effects(rows, sites.max() + 1, np.ones(2))[0][0, :, 0]


@pytest.mark.parametrize("spread", [0.0, 0.5, 3.0])
def test_a_site_departs_as_the_best_linear_unbiased_predictor_does(spread):
    rng, sizes = np.random.default_rng(0), np.tile([5, 10, 20], 10)
    sites = np.repeat(np.arange(len(sizes)), sizes)
    y = rng.normal(0, spread, len(sizes))[sites] + rng.normal(size=len(sites))
    with_true_variances = np.bincount(sites, y) * spread**2 / (sizes * spread**2 + 1)
    assert_allclose(intercepts(Number(0, 1), y, sites, 0.1), with_true_variances, atol=0.25)


def test_at_fixed_variances_classes_get_the_posterior_mode(monkeypatch):
    monkeypatch.setattr(mixed_effects, "STEPS", 0)
    rng, sites = np.random.default_rng(0), np.repeat(np.arange(6), 9)
    y = (rng.random(len(sites)) < sites / 5).astype(int)

    def loss(b):
        return np.sum(np.logaddexp(0, b[sites]) - y * b[sites]) + b @ b / (2 * 0.7)

    assert_allclose(intercepts(Classes(2), y, sites, 0.7), minimize(loss, np.zeros(6)).x, atol=0.03)


def split_of(rows):
    labels = Labels(rows, np.zeros(len(rows)), np.ones(len(rows)))
    return Split.plain(labels, np.arange(len(rows)) % 5)


def test_unevenly_labelled_sites_count_by_their_rows():
    sites = np.repeat(np.arange(8), 500)
    rows = np.concatenate(
        [500 * site + np.arange(n) for site, n in enumerate([10, 100, 40, 0] * 2)]
    )
    split = weighted_by_site(split_of(rows), sites)
    totals = np.bincount(sites[rows], split.raw_labels.weights)
    assert totals[0] == pytest.approx(totals[1], rel=0.1)
    assert split.sampling.unlabelled_sites == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("seed", range(10))
def test_random_labels_keep_equal_weights_however_small_the_sites(seed):
    rng = np.random.default_rng(seed)
    sites = rng.zipf(1.5, 3000) % 300
    split = split_of(np.sort(rng.permutation(3000)[:150]))
    assert weighted_by_site(split, sites) is split


@pytest.mark.parametrize("seed", range(5))
def test_a_fold_trains_on_no_row_of_its_sites_and_matching_evens_them(seed):
    rng = np.random.default_rng(seed)
    sites = rng.integers(9, size=2000)
    is_labelled = rng.random(2000) < sites / 80
    split = holding_out_sites(split_of(np.flatnonzero(is_labelled)), sites, 5)
    assert (split.fold >= 0).all()
    for train, test in zip(split.training, split.held_out, strict=False):
        assert len(train) and not set(sites[train.rows]) & set(sites[test.rows])
    sides = matched_by_site(np.flatnonzero(is_labelled), np.flatnonzero(~is_labelled), sites)
    assert_allclose(*(np.bincount(sites[s], minlength=9) / len(s) for s in sides), atol=0.01)


def test_widths_follow_a_sites_errors_and_its_lack_of_labels():
    rng, sites = np.random.default_rng(0), np.repeat(np.arange(1, 21), 200)
    own = rng.exponential(np.where(sites > 10, 3, 1))
    n_labels, is_known = np.r_[0, np.full(20, 200), 0], np.arange(22) > 0
    factors, _ = site_widths(SiteErrors(own, 2 * own, 4 * own), sites, n_labels, 0.8, is_known)
    assert factors[11:21].mean() / factors[1:11].mean() == pytest.approx(3, rel=0.1)
    assert 2 < factors[21] / factors[1:21].mean() < 2.6
    assert factors[0] == pytest.approx(2 * factors[21])
