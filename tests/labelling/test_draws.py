"""Drawing with unequal chances, and the estimates that undo them."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kccadaml import AdaptiveClassifier, AdaptiveRegressor, InputError, KCCADAMLClassifier
from kccadaml.core.draws import Draws, inverse_chance_weights, residual_gains
from kccadaml.evidence.verdict import compile_evidence
from kccadaml.model import suggest
from kccadaml.model.suggest import DrawOptions, draw_rows
from kccadaml.outputs.decisions import DecisionRule
from kccadaml.task.build import build_task
from kccadaml.task.encoding import matrix_domains
from tests.helpers import blobs, nonlinear, visits


@dataclass
class FirstColumn:
    """Predicts it as the second class's probability."""

    def predict(self, X):
        return np.array([1 - X[:, 0], X[:, 0]])


def draw(X, n, seed, is_labelled=None, groups=None):
    schema = SimpleNamespace(
        roles=np.zeros(X.shape[1], int), classes=["no", "yes"], site_feature=None
    )
    rule = DecisionRule(np.ones(2), np.ones(2))
    model = SimpleNamespace(schema=schema, predictor=FirstColumn(), output_rule=rule)
    is_labelled = np.zeros(len(X), bool) if is_labelled is None else is_labelled
    return draw_rows(model, X, is_labelled, groups, DrawOptions(n=n, seed=seed))


@pytest.fixture
def unordered(monkeypatch):
    """For many draws, whose chances do not depend on the order."""
    monkeypatch.setattr(suggest, "_similar_rows_together", lambda X, *_: np.arange(len(X)))


def rare_doubt(size, seed=0):
    """Most rows are surely of the first class. The labels follow the probabilities."""
    rng = np.random.default_rng(seed)
    p = np.where(rng.random(size) < 0.2, 0.45, 0.01)
    return np.c_[p, rng.normal(size=size)], (rng.random(size) < p).astype(float)


@pytest.mark.parametrize(("n", "scored", "ordered"), [(8, 99, 99), (8, 30, 16), (30, 99, 99)])
def test_every_rows_stated_chance_is_its_real_one(unordered, monkeypatch, n, scored, ordered):
    """With a sample of the rows, with a shortlist, and with some chances of one."""
    monkeypatch.setattr(suggest, "MAX_SCORED_ROWS", scored)
    monkeypatch.setattr(suggest, "MAX_ORDERED_ROWS", ordered)
    X, totals = rare_doubt(40)[0], np.zeros(40)
    for seed in range(3000):
        drawn = draw(X, n, seed)
        assert len(set(drawn.rows)) == n
        totals[drawn.rows] += 1 / drawn.draws.chance
    assert_allclose(totals / 3000, 1, atol=0.2)
    assert totals.mean() / 3000 == pytest.approx(1, abs=0.01)


def test_the_evidence_is_unbiased_over_rounds_and_random_labels_and_is_not_without_weights(
    unordered,
):
    X, truth = rare_doubt(200)
    source = np.array([[0.0, 0], [1, 1]])
    blank = matrix_domains(
        np.vstack([source, X]),
        np.r_[0, 1, [np.nan] * 200],
        np.repeat([0, -1], [2, 200]),
        ["0", "1"],
    )
    rule, weighted, plain = DecisionRule(np.ones(2), np.ones(2)), [], []
    for seed in range(150):
        y, marks, rng = np.full(200, np.nan), np.full(200, "", object), np.random.default_rng(seed)
        at_random = rng.permutation(200)[:4]
        y[at_random] = truth[at_random]
        for n in (20, 30):
            drawn = draw(X, n, seed, ~np.isnan(y))
            kept = rng.random(n) < 0.8  # the others are left unlabelled
            y[drawn.rows[kept]], marks[drawn.rows[kept]] = (
                truth[drawn.rows[kept]],
                drawn.draws.marks()[kept],
            )
        built = build_task(replace(blank, y=np.r_[0, 1, y], marks=np.r_[["", ""], marks]))
        problem, (split,) = built.problem, built.splits
        held_out = {"adapted": FirstColumn().predict(problem.features_of(split.validation.labels))}
        for found, used in ((weighted, split), (plain, replace(split, raw_labels=split.labels))):
            evidence = compile_evidence(problem.layout.response, used, held_out, rule, "adapted")
            found.append(evidence.shipped.error)
    real = 100 * truth.mean()
    assert abs(np.mean(weighted) - real) < 3 * np.std(weighted) / np.sqrt(150) < 1
    assert np.mean(plain) > 1.5 * real


def test_the_weighted_total_is_unbiased_when_rounds_use_up_most_rows(unordered):
    X, totals = rare_doubt(40)[0], []
    for seed in range(1500):
        marks = np.full(40, "", object)
        for _ in range(3):
            drawn = draw(X, 10, seed, marks != "")
            marks[drawn.rows] = drawn.draws.marks()
        weights = inverse_chance_weights(Draws.from_marks(marks[marks != ""]), 40)
        totals.append(weights @ X[marks != "", 0] / 30)
    assert np.mean(totals) == pytest.approx(X[:, 0].mean(), rel=0.01)


def test_the_foreseen_gain_lowers_the_variance_and_adds_no_bias(unordered):
    rng = np.random.default_rng(0)
    X, foreseen = rare_doubt(300)[0], rng.exponential(size=300)
    gains, plain, controlled = foreseen + 0.3 * rng.normal(size=300), [], []
    for seed in range(400):
        order = rng.permutation(300)
        drawn = draw(X[order], 40, seed)
        rows, weights = order[drawn.rows], drawn.draws.relative_weights
        draws = replace(drawn.draws, foreseen=foreseen[rows] - foreseen.mean())
        plain.append(np.average(gains[rows], weights=weights))
        controlled.append(np.average(residual_gains(gains[rows], weights, draws), weights=weights))
    assert np.mean(controlled) == pytest.approx(gains.mean(), abs=0.01)
    assert np.std(controlled) < 0.5 * np.std(plain)


def test_a_round_takes_its_share_of_each_cluster():
    rng, cluster = np.random.default_rng(0), np.arange(400) % 5
    X = np.c_[
        np.full(400, 0.5), 10 * rng.normal(size=(5, 20))[cluster] + rng.normal(size=(400, 20))
    ]
    for seed in range(20):
        drawn = draw(X, 40, seed)
        assert_allclose(np.bincount(cluster[drawn.rows]), 8, atol=1)


def test_a_rare_class_is_found_sooner_even_where_the_model_is_sure_of_it(unordered):
    X = np.c_[np.where(np.arange(1000) % 100, 0.001, 0.999), np.zeros(1000)]
    found = [np.sum(X[draw(X, 20, seed).rows, 0] > 0.5) for seed in range(50)]
    assert np.mean(found) > 4 * 20 * 0.01


def test_marks_keep_their_figures_and_other_text_is_no_draw():
    draws = draw(rare_doubt(50)[0], 5, seed=0).draws
    draws = replace(draws, chance=draws.chance / 1e6, foreseen=np.linspace(-1e-7, 5e3, 5))
    read = Draws.from_marks(draws.marks())
    assert_allclose(list(vars(read).values()), list(vars(draws).values()), rtol=5e-3)
    others = ["", "yes", "0.3", "draw 1 of 5 from 50 chance 0 foreseen 0", "draw 1 of 5 from 50"]
    assert not Draws.from_marks(np.array(others, object)).is_drawn.any()


@pytest.mark.parametrize("kind", [AdaptiveClassifier, KCCADAMLClassifier])
def test_an_estimator_goes_from_no_label_to_a_verdict(kind, few_trees):
    task = blobs(n_target=300, labelled=0, shift=5)
    y, marks = task.y.copy(), np.full(len(task.y), None)
    model = kind().fit(task.X, y, task.domain)
    assert model.evidence_["advice"]["labels"] == 20
    for _ in range(2):
        rows, new_marks = model.suggest(task.X, y, n=20)
        assert (y[rows] == -1).all()
        y[rows], marks[rows] = task.truth[rows], new_marks
        model.fit(task.X, y, task.domain, suggested=marks)
    assert model.evidence_["rows"] == model.evidence_["sampling"]["suggested"] == 40
    assert model.evidence_["sampling"]["differences"] == []
    assert model.evidence_["source_only"]["gain"]
    with pytest.raises(InputError, match="Every row has a label"):
        model.suggest(task.X, task.truth)
    with pytest.raises(InputError, match="n cannot be 0"):
        model.suggest(task.X, y, n=0)


def test_rows_go_where_the_new_model_left_the_old_one(few_trees):
    task = nonlinear("number", n_target=1000, labelled=100)
    is_changed = (task.domain < 0) & (task.X["shop"] == "east")
    truth = task.truth - 2 * (task.domain < 0) + 8 * is_changed
    y = np.where(task.hidden, np.nan, truth)
    rows, _ = AdaptiveRegressor().fit(task.X, y, task.domain).suggest(task.X, y, n=100)
    assert is_changed[rows].mean() > 1.5 * is_changed[task.hidden].mean()


def test_rows_are_spread_over_entities_which_are_then_held_out_whole(few_trees):
    task = visits(labelled=0)
    model = AdaptiveRegressor().fit(task.X, task.y, task.domain, groups="patient")
    y, marks = task.y.copy(), np.full(len(task.y), None)
    rows, marks[rows] = model.suggest(task.X, y, n=30)
    y[rows], n_entities = task.truth[rows], task.X["patient"][rows].nunique()
    assert n_entities >= 29
    evidence = model.fit(task.X, y, task.domain, groups="patient", suggested=marks).evidence_
    assert evidence["sampling"]["entities"] == n_entities


def test_suggested_rows_judge_alone_if_the_other_labels_were_picked(few_trees, caplog):
    task = nonlinear("number")
    picked = (task.domain >= 0) | (task.X["c"] > 1.2)
    y, marks = np.where(picked, task.truth, np.nan), np.full(len(picked), None)
    model = AdaptiveRegressor().fit(task.X, y, task.domain)
    assert model.evidence_["sampling"]["differences"]
    assert model.evidence_["advice"]["gain"] is None
    rows, marks[rows] = model.suggest(task.X, y, n=25)
    y[rows] = task.truth[rows]
    evidence = model.fit(task.X, y, task.domain, suggested=marks).evidence_
    assert (evidence["rows"], evidence["source_only"]["verdict"]) == (25, "helped")
    assert "used for training, not validation" in caplog.text


def test_the_advice_is_to_stop_only_where_more_labels_buy_little(few_trees):
    rng = np.random.default_rng(0)
    X, domain, noise = rng.normal(size=(2000, 3)), np.repeat([0, -1], 1000), rng.normal(size=2000)

    def fit(truth, labels):
        y = np.where(np.arange(2000) < 1000 + labels, truth, np.nan)
        model = AdaptiveRegressor().fit(X, y, domain)
        return model.evidence_["advice"], np.mean((model.predict(X) - truth)[1500:] ** 2)

    unshifted, shifted = X[:, 0] + noise, X[:, 0] + noise + 3 * (domain < 0) * np.sin(2 * X[:, 1])
    for truth, action in ((unshifted, "stop"), (shifted, "label")):
        advice, loss = fit(truth, 100)
        later, later_loss = fit(truth, 100 + advice["labels"])
        assert advice["action"] == action
        assert (later_loss < 0.97 * loss) == (action == "label")
        assert later["margin"] == pytest.approx(advice["forecast_margin"], rel=0.4)
