"""A number's outliers, expected RMSE and prediction intervals."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from kccadaml import AdaptiveRegressor, InputError, adapt, load_model
from kccadaml.core.problem import Labels
from kccadaml.core.responses import Number
from kccadaml.evidence.estimates import estimate
from kccadaml.evidence.metrics import ScoredRows
from kccadaml.task.label_outliers import clip_labels
from tests.helpers import nonlinear, write_task

pytestmark = pytest.mark.usefixtures("few_trees")
VERSION_2 = Path(__file__).parent.parent / "model/version_2"
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(1200, 2)), columns=["a", "b"])
X["site"] = rng.choice(["noisy", "quiet"], 1200)
X["kind"] = np.where(np.arange(1200) % 70 == 45, "wholesale", "retail")
NOISE, NEW = rng.normal(size=1200), np.arange(1200) >= 600
PLAIN, WHOLESALE = (10 + X["a"] + 0.3 * NOISE).to_numpy(), (X["kind"] == "wholesale").to_numpy()


def fit(y, labelled=30, **settings):
    shown = np.where(np.arange(1200) < 600 + labelled, y, np.nan)
    return AdaptiveRegressor(**settings).fit(X, shown, sample_domain=-1 * NEW)


def rmse(model, y):
    return np.sqrt(np.mean((model.predict(X) - y)[900:] ** 2))


@pytest.mark.parametrize("labelled", [1, 2, 8])
@pytest.mark.parametrize("shift", [273, -273])
def test_a_target_on_another_level_is_a_shift(labelled, shift, caplog):
    model = fit(PLAIN + shift * NEW, labelled)
    assert rmse(model, PLAIN + shift) < 1.5
    assert "far outside" not in caplog.text
    assert labelled < 8 or 0.2 < model.evidence_["adapted"]["error"] < 0.8


@pytest.mark.parametrize(
    ("shift", "row", "typo"), [(0, 603, 5000), (273, 603, 28300), (273, 603, 28.3), (273, 3, 250)]
)
def test_a_lone_typo_wrecks_nothing_and_counts_only_at_worst(shift, row, typo, caplog):
    y = PLAIN + shift * NEW
    model = fit(np.where(np.arange(1200) == row, typo, y), labelled=12)
    assert rmse(model, y) < 0.8
    assert np.diff(model.predict_interval(X)).mean() < 4
    assert f"{typo:g} is far outside" in caplog.text
    assert model.evidence_["outliers"] == NEW[row]
    if NEW[row]:
        assert model.evidence_["adapted"]["error"] < 0.8
        assert model.evidence_["adapted"]["high"] == pytest.approx(
            abs(typo - y[row]) / 12**0.5, rel=0.01
        )


@pytest.mark.parametrize(
    ("y", "labelled"),
    [
        (PLAIN + 5000 * WHOLESALE, 0),
        (PLAIN - 5000 * WHOLESALE, 30),
        (PLAIN + 5000 * WHOLESALE * NEW, 250),
        (PLAIN + 5000 * (X["b"] > 2.3).to_numpy(), 30),
        (PLAIN + 1000 * (X["b"] > 1.5).to_numpy(), 5),
        (PLAIN + 5000 * WHOLESALE + 900 * (X["b"] > 2).to_numpy(), 30),
    ],
)
def test_rare_large_labels_that_a_column_explains_are_predicted(y, labelled, caplog, tmp_path):
    fit(y, labelled).save(tmp_path / "m")
    model, large = load_model(tmp_path / "m"), np.abs(y[900:]) > 100
    misses = np.abs(model.predict(X[900:]) - y[900:])
    assert np.median(misses[large]) < 20
    assert np.median(misses[~large]) < 0.4
    assert "far outside" not in caplog.text
    assert not model.evidence["outliers"]


def test_the_targets_labels_resize_a_segment_and_without_any_the_doubt_is_stated():
    y = PLAIN + np.where(NEW, 10_000, 5000) * WHOLESALE
    assert fit(y, 290).predict(X[WHOLESALE]).mean() > 9000
    unchecked = fit(y, labelled=5)
    assert not WHOLESALE[600:605].any()
    assert unchecked.evidence_["adapted"]["high"] > 0.9 * rmse(unchecked, y)


def test_a_typo_in_the_fit_hides_no_broken_model_from_evaluate():
    model = fit(np.where(np.arange(1200) == 603, 99999, PLAIN)).model_
    assert model.evaluate(X.assign(y=PLAIN))["verdict"] != "worse than expected"
    assert model.evaluate(X.assign(y=PLAIN + 20))["verdict"] == "worse than expected"


def test_outliers_at_random_are_seldom_taken_for_a_segment():
    rng, domain, found = np.random.default_rng(0), np.zeros(500, int), 0
    for count in [2, 3, 8] * 30:
        y = np.where(np.arange(500) < count, 9999, rng.normal(size=500))
        clipped, segments = clip_labels(rng.normal(size=(500, 10)), y, domain, "y")
        assert clipped.max() < 6
        found += len(segments)
    assert found <= 2


def rmse_estimates(draw, source):
    rng, found = np.random.default_rng(0), []
    labels = Labels(np.arange(30), np.zeros(30), np.ones(30))
    residuals = np.abs(draw(rng, 4000))
    for errors in draw(rng, (150, 30)):
        judged = {"": ScoredRows(errors[None], errors, labels.y)}
        result = estimate(
            Number(0, 1), judged, labels, 1, residuals / residuals.mean() if source else None
        )
        found.append(result[""].interval)
    return np.transpose(found) / np.sqrt(np.mean(draw(rng, 10**6) ** 2))


def test_the_sources_residuals_show_a_tail_that_few_labels_miss():
    def heavy(rng, size):
        return rng.normal(size=size) * np.where(rng.random(size) < 0.02, 15, 1)

    (value, low, high), alone = rmse_estimates(heavy, True), rmse_estimates(heavy, False)
    assert np.mean((low <= 1) & (high >= 1)) > 0.93
    assert np.mean(alone[2] >= 1) < 0.75
    assert np.median(value) > np.median(alone[0]) + 0.1


def test_a_light_tail_keeps_a_narrow_interval():
    value, low, high = rmse_estimates(lambda rng, size: rng.normal(size=size), True)
    assert 0.97 < value.mean() < 1.05
    assert np.mean((low <= 1) & (high >= 1)) > 0.93
    assert np.median(high) < 1.15 * np.sqrt(30 / stats.chi2.ppf(0.025, 30))  # the exact bound


@pytest.mark.parametrize(("where", "labelled"), [(True, 0), (True, 12), (NEW, 60)])
def test_a_noisy_site_gets_wider_intervals_whichever_domain_shows_it(where, labelled):
    noisy = (X["site"] == "noisy").to_numpy()
    model = fit(3 * X["a"] + NOISE * np.where(noisy & where, 4, 0.3), labelled)
    widths = np.diff(model.predict_interval(X))[:, 0]
    assert widths[noisy].mean() > 2 * widths[~noisy].mean()


def test_each_level_has_its_coverage_without_a_refit():
    model = fit(PLAIN, labelled=300, level=0.5)
    for level, expected in ((None, 0.5), (0.8, 0.8), (95, 0.95), (0.999, 0.999)):
        low, high = model.predict_interval(X[900:], level=level).T
        assert np.mean((low <= PLAIN[900:]) & (PLAIN[900:] <= high)) == pytest.approx(
            expected, abs=0.07
        )
    with pytest.raises(InputError, match="level= cannot be 1"):
        model.predict_interval(X, level=1)


def test_the_coverage_is_shown_beside_the_range_that_chance_allows(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).normal(size=(500, 2))
    rows = pd.DataFrame({"a": X[:, 0], "y": 3 * X[:, 0] + X[:, 1]})
    rows[300:].to_csv("later.csv", index=False)
    adapt(rows[:250], rows[250:300], label="y", model="m")
    low, high = stats.binomtest(45, 50).proportion_ci()
    assert f"against 90.0% ({low:.1%} to {high:.1%})" in cli("evaluate", "m", "later.csv").out


def test_the_level_is_stored_and_a_flag_overrides_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("fit", *write_task(tmp_path, nonlinear("number")), "--label=y", "--model=m", "--level=80%")
    for flags, level in (([], 0.8), (["--level", "0.5"], 0.5)):
        cli("predict", "m", "all.csv", "--output=p.csv", *flags)
        expected = load_model("m").predict_interval("all.csv", level=level)
        assert_allclose(pd.read_csv("p.csv")[["low", "high"]], expected)
        assert f"The {level:.0%} intervals" in cli("evaluate", "m", "all.csv", *flags).out
    rows = VERSION_2 / "rows.jsonl"
    assert "only 90% intervals" in cli("predict", VERSION_2 / "number.kcca", rows, "--level=.8").err
    assert "predicts classes" in cli("predict", VERSION_2 / "classes.kcca", rows, "--level=.8").err
