"""Figures of later rows: exact with all labels, with intervals that hold with some."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix

from kccadaml import adapt
from kccadaml.core.reservoir import Reservoir
from kccadaml.evidence import offsets
from kccadaml.model import model as model_module
from kccadaml.model import scan
from tests.helpers import visits
from tests.monitoring.conftest import bookings, showing


def real_figures(model, rows):
    """The error, and the share of yes or the mean."""
    if model.classes:
        return 100 * np.mean(model.predict(rows) != rows.y), 100 * np.mean(rows.y == "yes")
    return np.sqrt(np.mean((model.predict(rows) - rows.y) ** 2)), rows.y.mean()


def level(found):
    return found["mean"] if "mean" in found else found["shares"]["yes"]


def holds(figure, value):
    return figure["low"] <= value <= figure["high"]


@pytest.mark.parametrize("order", [None, np.array([1, 0, 2])])
def test_the_grids_posterior_is_that_of_sampling_from_the_prior(order, monkeypatch):
    one_prior = offsets._prior(False)
    monkeypatch.setattr(offsets, "_prior", lambda _: one_prior)
    rng, seen, noise = np.random.default_rng(0), np.array([2.0, -0.5, 4.0]), np.array([1, 0.7, 1.5])
    spreads, steps = rng.choice(offsets.SPREADS, (2, 400_000, 1), p=offsets.SPREAD_CHANCES)
    prior = offsets.SHARED_SCALE * rng.standard_t(offsets.SHARED_TAILS, spreads.shape)
    prior = prior + spreads * rng.standard_t(offsets.SPREAD_TAILS, (len(spreads), 3))
    if order is not None:
        moves = offsets.STEP * steps * rng.standard_t(offsets.SPREAD_TAILS, (len(steps), 2))
        prior = np.r_[prior, np.cumsum(np.c_[prior[:, 0], moves], axis=1)[:, np.argsort(order)]]
    weights = stats.norm.pdf(seen, prior, noise).prod(axis=1)
    likelihoods = stats.norm.logpdf(seen[:, None], offsets.GRID, noise[:, None])
    found = offsets.posterior_offsets(likelihoods, rng, order)

    def quantiles(values):
        return np.quantile(values, [0.1, 0.5, 0.9], weights=weights, method="inverted_cdf")

    assert found.medians == pytest.approx([quantiles(each)[1] for each in prior.T], abs=0.05)
    together = np.quantile(found.draws.sum(axis=0), [0.1, 0.5, 0.9])
    assert together == pytest.approx(quantiles(prior.sum(axis=1)), abs=0.4)


@pytest.mark.parametrize("seed", range(4))
def test_a_reservoir_keeps_each_cells_lowest_keys_within_its_limit(seed):
    rng, kept = np.random.default_rng(seed), Reservoir(most=300)
    keys, cells = rng.random(5000), rng.geometric(0.5, 5000)
    for rows in np.array_split(np.arange(5000), 7):
        kept.add(keys[rows], cells[rows], rows[:, None])
    assert 250 < len(kept.keys) <= 300 and (keys[kept.values[:, 0]] == kept.keys).all()
    for chosen in ([1], [9], [1, 2, 9]):
        found = kept.keys[kept.uniform_rows(np.array(chosen))]
        assert len(found) and (found == np.sort(keys[np.isin(cells, chosen)])[: len(found)]).all()


@pytest.mark.parametrize("number", [False, True])
def test_with_all_labels_each_segments_figures_are_exact_even_in_a_long_file(
    models, number, monkeypatch, tmp_path
):
    model, rows = models[number], bookings(3000, 1, number=number)
    rows["shop"] = np.random.default_rng(0).choice(
        ["A", "b", "C", ""], 3000, p=[0.6, 0.3, 0.09, 0.01]
    )
    rows.to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr(model_module.Model, "block_rows", 700)
    monkeypatch.setattr(scan, "MAX_KEPT_CELLS", 0)
    found = model.evaluate(tmp_path / "rows.csv", by="SHOP")
    assert list(found["segments"]) == ["A", "b", "C", "(empty)"] and found["by"] == "shop"
    for name, part in [*rows.groupby("shop"), (None, rows)]:
        said = found if name is None else found["segments"][name or "(empty)"]
        assert (said["error"], level(said)["value"]) == pytest.approx(real_figures(model, part))
        assert level(said)["low"] == pytest.approx(level(said)["high"]) and said["rows"] == len(
            part
        )
        if number and name is not None:
            inside = part.y.between(*model.predict_interval(part).T)
            assert said["coverage"] == pytest.approx(100 * inside.mean())
        elif not number:
            table = confusion_matrix(part.y, model.predict(part), normalize="true")
            rates = said["false_positive_rate"]["value"], said["false_negative_rate"]["value"]
            assert rates == pytest.approx((100 * table[0, 1], 100 * table[1, 0]))
            assert said["flagged"] == pytest.approx(100 * np.mean(model.predict(part) == "yes"))


def test_with_no_label_it_is_the_models_own_guess_and_never_fine(models, cli, here):
    model, rows = models[False], bookings(500, 1).drop(columns="y")
    found, chances = model.evaluate(rows), model.predict_proba(rows)
    assert found["error"] == pytest.approx(100 * np.mean(1 - chances.max(axis=1)), rel=1e-3)
    assert level(found)["value"] == pytest.approx(100 * chances[:, 1].mean(), rel=1e-3)
    assert (found["is_guess"], found["verdict"]) == (True, "cannot be told")
    rows.to_csv("rows.csv", index=False)
    done = cli("evaluate", model.path, "rows.csv", "--fail-if-worse")
    assert done.code == 0 and "guess" in done.out and "Decision: Label" in done.out
    assert "as expected" not in done.out


@pytest.mark.parametrize("number", [False, True])
@pytest.mark.parametrize("way", ["random", "suggested"])
def test_intervals_hold_and_beat_the_labels_own_figure(models, number, way):
    model, held, misses = models[number], [], []
    for seed in range(1, 21):
        rows = bookings(400, seed, shift=seed % 4 / 2, number=number)
        if way == "random":
            found = model.evaluate(showing(rows, 30, seed))
        else:
            asked = model.suggest(rows.drop(columns="y"), 30).to_pandas().drop(columns="y")
            filled = asked.merge(rows[["booking", "y"]])[["booking", "kccadaml_suggested", "y"]]
            found = model.evaluate(rows.drop(columns="y"), labels=filled)
        error, real_level = real_figures(model, rows)
        assert (found["rows"], found["unlabelled"]) == (30, 370)
        held.append([holds(found, error), holds(level(found), real_level)])
        misses.append(np.abs([found["error"] - error, found["labelled_error"]["value"] - error]))
    assert np.mean(held, axis=0).min() >= 0.85
    assert np.divide(*np.mean(misses, axis=0)) < 1


def test_suggested_rows_alone_are_weighted_by_their_chances(models):
    model, rows = models[False], bookings(4000, 1)
    asked = model.suggest(rows.drop(columns="y"), 600).to_pandas().drop(columns="y")
    asked = asked.merge(rows[["booking", "y"]])
    error, of_drawn = real_figures(model, rows)[0], real_figures(model, asked)[0]
    assert abs(model.evaluate(asked)["error"] - error) < (of_drawn - error) / 2


def test_intervals_count_entities(few_trees):
    task = visits(n_patients=100)
    model = adapt(task.X.assign(y=task.truth), label="y", group="patient").model
    held = []
    for seed in range(1, 21):
        later = visits(n_patients=20, n_visits=15, seed=seed)
        rows = later.X.assign(y=later.truth)
        is_shown = rows.patient.isin(
            np.random.default_rng(seed).permutation(rows.patient.unique())[:8]
        )
        found = model.evaluate(rows.assign(y=rows.y.where(is_shown)))
        error, mean = real_figures(model, rows)
        held.append([holds(found, error), holds(found["mean"], mean), found["entities"] == 8])
    assert np.mean(held, axis=0).min() >= 0.85


def test_labels_of_the_first_months_do_not_vouch_for_the_last(models):
    model, late = models[False], bookings(1500, 2, shift=2)
    rows = pd.concat([bookings(3000, 1), late], ignore_index=True)
    shown = rows.assign(y=rows.y[:3000])
    found, share = model.evaluate(shown), real_figures(model, rows)[1]
    random = model.evaluate(showing(rows, 3000))
    assert found["high"] - found["low"] > 2 * (random["high"] - random["low"])
    assert (found["labels_drawn"], found["decision"]["action"]) == ("uneven", "label")
    assert random["labels_drawn"] is None and holds(level(random), share)
    asked = model.suggest(shown, 80).to_pandas().drop(columns="y").merge(rows[["booking", "y"]])
    assert holds(level(model.evaluate(shown, labels=asked)), share)


def test_labels_of_one_class_alone_do_not_condemn_the_model(models):
    rows = bookings(600, 1)
    found = models[False].evaluate(rows.assign(y=rows.y.where(rows.y == "yes")[:80]))
    assert (found["labels_drawn"], found["decision"]["action"]) == ("one class", "label")


def test_a_segment_with_few_labels_or_none_borrows_from_the_others(models):
    rows = bookings(2000, 1, shift=3, number=True).assign(shop=np.arange(2000) % 10)
    rows = showing(rows, 400).assign(y=lambda t: t.y.where(t.shop > 0))
    said, alone = (
        models[True].evaluate(part, by="shop")["segments"]["0"]
        for part in (rows, rows[rows.shop == 0])
    )
    assert said["mean"]["value"] - alone["mean"]["value"] == pytest.approx(3, abs=0.5)
    assert (said["is_guess"], said["verdict"], said["coverage"]) == (True, "cannot be told", None)


def test_a_period_with_no_label_follows_the_latest_that_has_some(models):
    parts = [bookings(300, n, shift=n / 2, number=True).assign(month=n) for n in range(1, 8)]
    rows = pd.concat([*parts[:-1], parts[-1].assign(y=None)])
    in_time, unordered = (
        models[True].evaluate(rows.assign(shop=rows.month), by=by)["segments"]["7"]["mean"]["value"]
        for by in ("month", "shop")
    )
    assert abs(in_time - parts[-1].y.mean()) < abs(unordered - parts[-1].y.mean()) / 2
