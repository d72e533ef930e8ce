"""Skewed columns, bounded labels, useless columns and trends; and the parts that handle them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from kccadaml import AdaptiveRegressor, load_model
from kccadaml.core.bounds import evident_bounds
from kccadaml.core.problem import Role
from kccadaml.core.responses import Classes, Number
from kccadaml.learners import linear, network, stacking
from kccadaml.learners.boosting import fit_boosting
from kccadaml.learners.features import Features, Preprocessor
from kccadaml.learners.links import LogitLink, LogLink, choose_link
from kccadaml.learners.screening import useful_columns
from kccadaml.learners.teacher_models import CLASS_SCHEDULE
from kccadaml.members.student_kernel import fit_table_kernel


def test_a_log_link_is_scikit_learns_poisson_regression():
    rng = np.random.default_rng(0)
    X = np.float32(rng.normal(size=(300, 3)))
    y = rng.poisson(np.exp(X[:, 0])) * 1.0
    link = LogLink(0.0, 1.0, np.inf)
    (model,) = linear.fit_linear([X], link, y, np.ones((1, 300)), C=0.5)
    whole = np.c_[X, np.full(300, linear.INTERCEPT_SCALING)]
    theirs = PoissonRegressor(alpha=1 / (0.5 * 300), fit_intercept=False).fit(whole, y)
    assert_allclose(link.predictions(model.scores([X]))[0], theirs.predict(whole), rtol=0.01)


def test_a_logit_link_is_logistic_regression_on_weighted_shares():
    rng = np.random.default_rng(0)
    X = np.float32(rng.normal(size=(200, 3)))
    shares = np.clip(0.6 + 0.3 * X[:, 0], 0, 1)
    link = LogitLink(0.0, 100.0)
    (model,) = linear.fit_linear([X], link, 100 * shares, np.ones((1, 200)), C=0.5)
    whole = np.c_[X, np.full(200, linear.INTERCEPT_SCALING)]
    theirs = LogisticRegression(C=0.5, fit_intercept=False)
    theirs.fit(np.r_[whole, whole], np.repeat([1, 0], 200), np.r_[shares, 1 - shares])
    expected = 100 * theirs.predict_proba(whole)[:, 1]
    assert_allclose(link.predictions(model.scores([X]))[0], expected, atol=0.5)


@pytest.mark.parametrize(
    ("y", "bounds", "link"),
    [
        (np.linspace(-3, 7, 500), (-np.inf, np.inf), type(None)),
        (np.linspace(2, 70, 500), (0, np.inf), LogLink),
        (np.linspace(2, 99.9, 1000), (0, 100), LogitLink),
        (np.minimum(np.linspace(2, 70, 500), 60), (0, 60), LogitLink),
        (np.arange(500) % 5 + 1.0, (1, 5), LogitLink),
    ],
)
def test_evident_bounds_choose_the_link(y, bounds, link):
    assert evident_bounds(y) == bounds
    assert type(choose_link(y)) is link


def test_the_networks_gradients_are_finite_differences():
    rng, response = np.random.default_rng(0), Number(0, 1)
    weights = [rng.normal(size=(1, *size)) for size in ((3, 4), (4, 4), (4, 1))]
    net = network.Network(np.zeros(3), weights, [w[:, :1] / 2 for w in weights])
    X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    gradients = net.gradients(X[None], y[None, :, None], response)
    for values, gradient in zip(net.weights + net.biases, gradients, strict=True):
        direction, losses = 1e-6 * rng.normal(size=values.shape), []
        for step in (1, -2):
            values += step * direction
            losses.append(response.training_losses(net.scores(X), y).mean())
        values += direction
        assert (losses[0] - losses[1]) / 2 == pytest.approx((gradient * direction).sum(), rel=1e-3)


def test_the_network_learns_an_interaction():
    X = np.float32(np.random.default_rng(0).normal(size=(1500, 3)))
    y = X[:, 0] * X[:, 1]
    net = network.fit_network(X[:1000], Number(0, 1), y[:1000], np.ones(1000))
    assert np.mean((net.scores(X[1000:])[0] - y[1000:]) ** 2) < 0.1 * y.var()


def test_stacking_weights_are_scipys():
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=400) + rng.normal(size=(3, 400)) * [[0.5], [0.7], [1]]
    residuals = np.r_[residuals, 3 * residuals[:1]]
    noise = (residuals**2).mean(axis=1).min()

    def objective(w):
        penalty = stacking.STACKING_PENALTY * ((w - 0.25) ** 2).sum()
        return (((w @ residuals) ** 2).sum() / noise + penalty) / 400

    sums_to_one = {"type": "eq", "fun": lambda w: w.sum() - 1}
    expected = minimize(objective, np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=sums_to_one).x
    assert_allclose(stacking.stacking_weights(residuals, np.ones(400)), expected, atol=0.01)


def test_boosting_finds_a_threshold_far_in_a_tail():
    X = np.float32(np.exp(4 + np.random.default_rng(0).normal(size=(6000, 2))))
    y, response = (X[:, 0] > 500) * 1, Classes(2)
    schedule = CLASS_SCHEDULE
    boosted = fit_boosting(X[:3000], response, y[:3000], np.ones(3000), np.zeros((1, 1)), schedule)
    mistakes = response.point_predictions(boosted.trees.predict(X[3000:])) != y[3000:]
    assert mistakes.sum() < y[3000:].sum() / 4


def test_screening_keeps_straight_and_u_shaped_effects_and_constant_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 400))
    X[:, 2] = 0
    kept = useful_columns(X, (X[:, 0] + X[:, 1] ** 2 + rng.normal(size=600))[None])
    assert kept[:3].all() and kept.sum() < 10
    assert useful_columns(X, np.zeros((1, 600))).all()


def test_one_label_from_a_heavy_tail_does_not_decide_between_two_models():
    errors = np.random.default_rng(0).normal(size=50) * [[1.0], [1.5]]
    errors[:, 0] = 60, 50
    better, worse = Number(0, 1).log_likelihoods(errors**2 / 2, errors[0], np.ones(50), 0)
    assert (errors[0] ** 2).sum() > (errors[1] ** 2).sum() and better > worse


def test_with_no_heavy_tail_a_numbers_likelihood_ratio_is_scipys():
    errors = np.random.default_rng(0).uniform(1, 1.5, (2, 50))
    expected = [norm.logpdf(row, scale=np.sqrt(np.mean(row**2))).sum() for row in errors]
    found = Number(0, 1).log_likelihoods(errors**2 / 2, errors[0], np.ones(50), 0)
    assert_allclose(np.diff(found), np.diff(expected))


def test_the_students_manhattan_kernel_is_scipys():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(40, 3)), rng.random((40, 4)) < 0.3]
    features = Features(Preprocessor.fit(X, np.repeat([Role.NUMBER, Role.FLAG], [3, 4])), X)
    kernel = fit_table_kernel(features, rng.random(7))
    rows = kernel.transform(features)
    distances = cdist(rows.dense, rows.dense, "cityblock", w=kernel.distance_weights)
    assert_allclose(kernel.matrices(rows, rows)[1], np.exp(-distances), rtol=1e-5)


def fit_number(X, y):
    """Half of the rows are the source, and 60 of the rest have a label."""
    domain = np.where(np.arange(len(y)) < len(y) // 2, 0, -1)
    shown = np.where(np.arange(len(y)) < len(y) // 2 + 60, y, np.nan)
    return AdaptiveRegressor().fit(X, shown, sample_domain=domain)


def test_far_values_of_a_skewed_column_still_count(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"amount": np.exp(4 + rng.normal(size=1200)), "b": rng.normal(size=1200)})
    fit_number(X, 2 * X.amount + 5 * rng.normal(size=1200)).save(tmp_path / "model")
    far = X.amount.max()
    predicted = load_model(tmp_path / "model").predict({"amount": [far], "b": [0.0]})
    assert predicted[0] == pytest.approx(2 * far, rel=0.15)


def test_counts_with_many_zeros_are_fitted_through_a_log_link(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 5))
    mean = np.exp(0.7 * X.sum(axis=1) - 1)
    y = rng.poisson(mean) * 1.0

    def error():
        return np.mean((fit_number(X, y).predict(X) - mean)[660:] ** 2)

    with_link = error()
    monkeypatch.setattr("kccadaml.learners.teachers.choose_link", lambda y: None)
    assert with_link < 0.8 * error()


def test_a_share_stays_within_its_bounds_through_the_model_file(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=400), "b": rng.normal(size=400)})
    fit_number(X, np.clip(85 + 30 * X.a + rng.normal(0, 5, 400), 0, 100)).save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert model.predict(X).max() <= model.predict_interval(X).max() == 100


@pytest.mark.parametrize("labels_span_the_target", [True, False])
def test_a_later_target_keeps_its_time_only_if_labels_span_it(labels_span_the_target):
    rng = np.random.default_rng(0)
    target_weeks = rng.permutation(200) if labels_span_the_target else np.arange(200)
    week = np.r_[np.arange(200), 200 + target_weeks]
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(7 * week, "D")
    X = pd.DataFrame({"date": dates, "b": rng.normal(size=400)})
    predicted = fit_number(X, week / 2 + X.b).predict(X[260:])
    assert (np.std(predicted - week[260:] / 2) < 7) == labels_span_the_target


@pytest.mark.parametrize("seed", range(3))
def test_the_quantile_transform_interpolates_as_numpy_does_with_ties_and_far_values(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.lognormal(size=300), rng.poisson(0.5, 300), rng.random(300) < 0.9, np.ones(300)]
    fitted = Preprocessor.fit(X, np.full(4, Role.NUMBER))
    rows = np.vstack([X, 5 * rng.normal(size=X.shape)])
    standardised = ((rows - fitted.mean) / fitted.deviation).T
    expected = list(map(np.interp, standardised, fitted.quantiles, fitted.normal_scores))
    assert_allclose(Features(fitted, rows).quantile_table.T, expected, atol=1e-6)
