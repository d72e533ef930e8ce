import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn import metrics

from kccadaml.numerics.base.layout import make_split
from kccadaml.numerics.selection.calibration import (
    calibration_error,
    class_probabilities,
    fit_sharpness,
    log_loss,
)
from kccadaml.numerics.selection.choice import Choice, choose
from kccadaml.numerics.selection.evidence import BASELINES, OURS, weigh_evidence


def split_of(count):
    return make_split(np.arange(count) % 2, np.arange(count), 5)


def evidence_for(mistakes, count=100):
    """Each method is wrong on its first so many rows."""
    split = split_of(count)
    y = split.validation.labels.y
    choices = [Choice(0, 1, None, None, y ^ (np.arange(count) < wrong)) for wrong in mistakes]
    return weigh_evidence(split, dict(zip((OURS, *BASELINES), choices, strict=True)))


def test_choosing_among_useless_settings_does_not_flatter_the_estimate():
    split, rng = split_of(40), np.random.default_rng(0)
    choices = [choose(rng.normal(size=(165, 1, 40)), split, 0) for _ in range(40)]
    honest = np.mean([choice.honest != split.validation.labels.y for choice in choices])
    assert 0.46 < honest < 0.54
    assert np.mean([choice.error[choice.index] for choice in choices]) < 42


def test_the_fallback_gives_way_only_to_a_clearly_better_setting():
    split = split_of(60)
    signs, noise = 2 * split.validation.labels.y - 1, np.random.default_rng(0).normal(size=60)
    assert choose(np.array([[signs + noise], [signs + noise]]), split, 1).index == 1
    assert choose(np.array([[4 * signs + noise], [0.2 * signs + noise]]), split, 1).index == 0


@pytest.mark.parametrize("lead", range(8))
def test_the_verdict_is_scipys_sign_test(lead):
    clear = lead > 0 and stats.binomtest(lead, lead, alternative="greater").pvalue <= 0.05
    unclear = "cannot be told"
    assert evidence_for([3, 50, 50, 3 + lead])["verdict"] == ("helped" if clear else unclear)
    assert evidence_for([3 + lead, 50, 50, 3])["verdict"] == ("hurt" if clear else unclear)


@pytest.mark.parametrize("wrong", [0, 1, 7, 50, 100])
def test_the_interval_holds_scipys_exact_one(wrong):
    estimate = evidence_for([wrong] * 4)[OURS]
    exact = stats.binomtest(wrong, 100).proportion_ci(method="exact")
    assert estimate["error"] == pytest.approx(wrong)
    assert estimate["high"] == pytest.approx(100 * exact.high, abs=1e-4)
    assert 75 * exact.low <= estimate["low"] <= 100 * exact.low


def test_sharpness_minimises_the_smoothed_log_loss():
    rng = np.random.default_rng(0)
    scores = 9 * rng.normal(size=2000)
    y = (rng.random(2000) < expit(scores / 4)).astype(int)
    wanted = (1 - 1 / 2002) * y + 0.5 / 2002
    best = minimize_scalar(lambda t: np.mean(np.logaddexp(0, t * scores) - wanted * t * scores)).x
    assert fit_sharpness(scores[None, None], y)[0] == pytest.approx(best, rel=1e-3)
    p = class_probabilities(best * scores[None])
    assert log_loss(p, y) == pytest.approx(metrics.log_loss(y, p.T))
    assert (
        calibration_error(p, y) < 3 < 10 < calibration_error(class_probabilities(scores[None]), y)
    )
