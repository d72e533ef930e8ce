"""Where little has changed, adapting changes little: label shift, the spike, and heavy tails."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import beta

from kccadaml import AdaptiveClassifier, adapt, load_model
from kccadaml.core.problem import Candidate
from kccadaml.core.responses import Number
from kccadaml.learners.tails import Tail
from kccadaml.members import combining
from kccadaml.members.ensemble import contenders, members_and_prior
from kccadaml.members.steps import Fit, FitOptions
from kccadaml.task.build import build_task
from kccadaml.task.encoding import matrix_domains
from tests.helpers import nonlinear

pytestmark = pytest.mark.usefixtures("few_trees")


def rows_with(shares, seed, size=1000):
    """Each class is a unit Gaussian in four columns, around the same centre in every call."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), size, p=shares)
    X = rng.normal(size=(size, 4)) + 1.6 * np.eye(4)[y]
    return pd.DataFrame(X, columns=[*"abcd"]).assign(y=np.array([*"xyz"])[y])


@pytest.mark.parametrize("shares", [(0.93, 0.07), (0.1, 0.2, 0.7)])
def test_with_no_label_new_class_shares_are_found_and_survive_the_file(shares, tmp_path, cli):
    source, target = rows_with(np.full(len(shares), 1 / len(shares)), 0), rows_with(shares, 1)
    source.to_csv(tmp_path / "s.csv", index=False)
    target.assign(y=None).to_csv(tmp_path / "t.csv", index=False)
    done = cli("fit", tmp_path / "s.csv", tmp_path / "t.csv", "--label=y", f"--model={tmp_path}/m")
    assert "in other class shares" in " ".join(done.out.split())
    model = load_model(tmp_path / "m")
    assert_allclose(list(model.evidence["label_shift"].values()), np.multiply(shares, 100), atol=6)
    bayes = (1.6 * target.to_numpy()[:, : len(shares)].astype(float) + np.log(shares)).argmax(1)
    least = np.mean(np.array([*"xyz"])[bayes] != target["y"])
    assert np.mean(model.predict(target) != target["y"]) < least + 0.025


def test_the_estimators_correct_for_class_shares_too():
    rows = pd.concat([rows_with((0.5, 0.5), 0), rows_with((0.93, 0.07), 1)], ignore_index=True)
    domain = np.repeat([1, -1], 1000)
    y = np.where(domain > 0, rows["y"] == "y", -1)
    model = AdaptiveClassifier().fit(rows.drop(columns="y"), y, sample_domain=domain)
    assert model.predict_proba(rows.drop(columns="y")[1000:])[:, 1].mean() < 0.12


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "drift",
    [
        lambda rows: rows,
        lambda rows: rows.assign(a=rows["a"] + 0.7),
        lambda rows: rows.assign(a=rows["a"] + 0.7, c=rows["c"] + 1),
        lambda rows: rows.assign(b=1.5 * rows["b"]),
    ],
    ids=["none", "one offset", "two offsets", "a scale"],
)
def test_other_drift_is_not_taken_for_new_class_shares(drift, seed):
    target = drift(rows_with((0.5, 0.5), seed + 10)).assign(y=None)
    result = adapt(rows_with((0.5, 0.5), seed), target, label="y", jobs=1)
    assert "label_shift" not in result.model.evidence


def fit_of(task):
    X = task.X.drop(columns="shop").to_numpy()
    y = np.where(task.hidden, np.nan, task.truth == "yes")
    built = build_task(matrix_domains(X, y, task.domain, ["no", "yes"]))
    return Fit(built.problem, built.splits, FitOptions())


def test_the_weights_under_a_spike_are_those_of_numerical_integration():
    fit = fit_of(nonlinear(labelled=30))
    split, rng = fit.splits[0], np.random.default_rng(0)
    signs = 2.0 * split.validation.labels.y - 1
    logits = {name: signs + rng.normal(0, 1.5, 30) for name in "ab"}
    logits["c"] = 0.9 * (logits["a"] + logits["b"]) / 2
    members = {name: Candidate(None, expit([-s, s])) for name, s in logits.items()}

    def likelihood(scores):
        return expit(signs * scores).prod()

    def slab(w):
        return 0.6 * beta.pdf(w, 2, 2) * likelihood(w * logits["a"] + (1 - w) * logits["b"])

    masses = [quad(lambda w, f=f: f(w) * slab(w), 0, 1)[0] for f in (lambda w: w, lambda w: 1 - w)]
    masses.append(0.4 * likelihood(logits["c"]))
    expected = np.array(masses) / sum(masses)
    expected[expected < combining.MIN_WEIGHT] = 0
    prior = combining.Prior({"a": 1, "b": 1}, 4, spike=({"c": 1}, 0.4))
    _, found = combining.stack(fit.problem.layout.response, split, members, prior, smoothing=0)
    assert 0.05 < expected[2] < 0.95
    assert_allclose(list(found.values()), expected, atol=0.03)


def test_one_student_predicts_what_the_student_and_the_teachers_mean_would():
    task = nonlinear(labelled=12)
    fit = fit_of(task)
    found, response = contenders(fit, 0, "auto"), fit.problem.layout.response
    apart, weights = combining.combine(response, fit.splits[0], *members_and_prior(fit, 0))
    assert weights["student"] and weights["unchanged"]
    merged = found.candidates["adapted"].predictor
    assert len(merged.members) == len(apart.predictor.members) - 1
    assert_allclose(
        merged.predict(fit.problem.X), apart.predictor.predict(fit.problem.X), atol=0.01
    )


def test_few_labels_hardly_spoil_an_old_model_that_is_right_and_mend_one_that_is_not():
    added = np.zeros((2, 4))
    for offset, seed in np.ndindex(added.shape):
        rng = np.random.default_rng(seed + 100)
        rows = pd.DataFrame(rng.normal(size=(300, 3)), columns=[*"abc"])
        mean = np.sin(2 * rows["a"]) + rows["b"] * rows["c"]
        y = (mean + rng.normal(size=300)).where(rows.index < 30)
        result = adapt(rows.assign(old=mean + 2 * offset, y=y), label="y", old_scores="old", jobs=1)
        added[offset, seed] = ((result.predict() - mean) ** 2).mean()
    assert (added.mean(axis=1) < [0.05, 0.3]).all()


def tail_of(y):
    return Tail((y - y.mean()) / y.std(), y.std())


def test_a_sample_that_misses_a_heavy_tail_does_not_shrink_the_scale():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(1.5 * rng.normal(size=20_000) - 2)).astype(float)
    tail, samples = tail_of(counts), rng.choice(counts, (100, 25))
    assert np.median(samples.std(axis=1)) < 0.6 * counts.std()
    assert np.mean([tail.plausible_scale(y) == tail.scale for y in samples]) > 0.9
    assert tail.unseen_variance(counts[:25]) > 0.3 * counts.var()
    assert tail.unseen_variance(counts) < 0.05 * counts.var()


def test_an_unseen_tail_weakens_the_evidence_only_where_the_models_explain_little():
    y, errors = np.random.default_rng(0).normal(size=(2, 50))

    def log_odds(share_left, unseen):
        losses = np.outer([1, 2], share_left * errors**2 / 2)
        return -np.diff(Number(0, 1).log_likelihoods(losses, y, np.ones(50), unseen))[0]

    assert log_odds(1, 0.5) < 0.8 * log_odds(1, 0)
    assert log_odds(1e-4, 0.5) > 0.6 * log_odds(1e-4, 0)


def test_normal_labels_have_no_unseen_tail_and_a_smaller_unit_shows():
    y = np.random.default_rng(0).normal(size=20_000)
    assert tail_of(y).unseen_variance(y[:25]) < 0.02
    assert 0.1 < tail_of(y).plausible_scale(y[:25] / 10) < 0.25
