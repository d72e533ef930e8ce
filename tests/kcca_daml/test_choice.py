import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import expit

from kccadaml.core.problem import Labels, Split
from kccadaml.core.responses import Classes, Number
from kccadaml.members.kcca_daml.choice import choose_setting


def split_of(y):
    rows = np.arange(len(y))
    return Split.plain(Labels(rows, y, np.ones(len(y))), rows * 5 // len(y))


def test_choosing_among_useless_settings_does_not_flatter_the_estimate():
    y, rng = np.arange(40) % 2, np.random.default_rng(0)
    choices = [
        choose_setting(rng.normal(size=(80, 1, 40)), split_of(y), Classes(2), 0) for _ in range(20)
    ]
    assert 0.45 < np.mean([choice.held_out.argmax(axis=0) != y for choice in choices]) < 0.55
    assert np.mean([choice.error[choice.index] for choice in choices]) < 42


def test_a_held_out_prediction_owes_nothing_to_its_folds_labels():
    y, rng = np.arange(40) % 2, np.random.default_rng(0)
    scores, flipped = 2 * y - 1 + rng.normal(size=(20, 1, 40)), y ^ (np.arange(40) < 8)
    one, other = (
        choose_setting(scores, split_of(labels), Classes(2), 0).held_out for labels in (y, flipped)
    )
    assert_allclose(one[:, :8], other[:, :8], atol=1e-4)
    assert np.abs(one - other).max() > 0.1


def test_the_fallback_gives_way_only_to_a_clearly_better_setting():
    split, noise = split_of(np.arange(60) % 2), np.random.default_rng(0).normal(size=60)
    signs = 2 * split.labels.y - 1
    for first, expected in ((0.2, 1), (4, 0)):
        scores = np.array([[first * signs + noise], [0.2 * signs + noise]])
        assert choose_setting(scores, split, Classes(2), 1).index == expected


def test_a_numbers_error_is_in_the_labels_units():
    y, response = np.arange(20.0), Number(10, 4)
    choice = choose_setting(
        np.array([response.label_codes(y + 8), response.label_codes(y - 2)]),
        split_of(y),
        response,
        0,
    )
    assert_allclose([choice.error, choice.loss], [[8, 2], [4, 0.25]])
    assert_allclose(choice.held_out, [y - 2])


def test_the_temperature_minimises_the_smoothed_log_loss():
    rng = np.random.default_rng(0)
    scores, weights = 9 * rng.normal(size=2000), rng.exponential(size=2000)
    y = (rng.random(2000) < expit(scores / 4)).astype(int)
    wanted = (1 - 1 / 2002) * y + 0.5 / 2002
    best = minimize_scalar(lambda t: weights @ (np.logaddexp(0, t * scores) - wanted * t * scores))
    found = Classes(2).fit_inverse_temperature(scores[None, None], y, weights / weights.sum(), 2000)
    assert found[0] == pytest.approx(best.x, rel=1e-3)
