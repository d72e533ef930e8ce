"""What a fit gives to watch a model by: segments, old rows alone, and monthly updates."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kccadaml import InputError, adapt, load_model
from tests.helpers import drifting, visits
from tests.monitoring.conftest import bookings, showing

pytestmark = pytest.mark.usefixtures("few_trees", "here")


def test_a_fit_gives_its_targets_shares_though_the_source_had_others():
    target = bookings(3000, 1, shift=1.5)
    share = adapt(bookings(600, 0), showing(target, 150), label="y").evidence["shares"]["yes"]
    assert share["low"] < 100 * np.mean(target.y == "yes") < share["high"] < share["low"] + 15


def test_segments_change_no_prediction_and_set_what_is_expected_of_each():
    def rows(count, seed):
        table = bookings(count, seed, number=True)
        table["shop"] = np.where(table.index % 2, "calm", "wild")
        noise = np.random.default_rng(seed + 9).normal(0, 6, count)
        return table.assign(y=table.y + noise * (table.shop == "wild"))

    target = showing(rows(800, 1), 300)
    target.loc[0, "shop"] = "one customer's name"
    plain = adapt(rows(400, 0), target, label="y", ignore="shop")
    result = adapt(
        rows(400, 0), target, label="y", ignore="shop", by="shop", model="m", report="r.html"
    )
    assert (result.predict() == plain.predict()).all()
    frame, later = result.segments.set_index("segment"), rows(3000, 2)
    found = load_model("m").evaluate(later)
    assert list(frame.index) == ["calm", "wild"] == list(found["segments"])
    for name, said in found["segments"].items():
        assert frame.error[name] == pytest.approx(said["error"], rel=0.25)
        assert (said["expected"]["error"], said["verdict"]) == (frame.error[name], "as expected")
    assert "By <bdi>shop" in Path("r.html").read_text()


def test_another_threshold_withdraws_the_segments_errors():
    result = adapt(bookings(300, 0), showing(bookings(300, 1), 100), label="y", by="colour")
    before, after = (
        each.evidence["segments"]["red"] for each in (result, result.with_threshold(0.1))
    )
    assert after["error"] is None and after["shares"] == before["shares"] and before["error"]


@pytest.mark.parametrize("number", [False, True])
def test_old_rows_alone_give_an_expected_error_that_holds(models, number):
    found = models[number].evaluate(bookings(8000, 1, number=number))
    assert found["expected"]["low"] < found["error"] < found["expected"]["high"]
    assert models[number].evidence["verdict"] == "cannot be told"


def test_old_rows_alone_claim_no_gain_and_do_not_depend_on_their_order(cli):
    rows = bookings(300, 0)
    rows.assign(y=rows.y.where(rows.index > 4)).to_csv("old.csv", index=False)
    done = cli("fit", "old.csv", "--label=y", "--model=m", "--predictions=p.csv", "--report=r.html")
    assert done.code == 0 and "only the old rows to go by" in done.out
    assert "old-data model" not in (done.out + Path("r.html").read_text()).lower()
    assert pd.read_csv("p.csv").booking.tolist() == rows.booking.tolist()
    shuffled = adapt(rows[5:].sample(frac=1, random_state=0), label="y")
    assert shuffled.predict_proba(rows) == pytest.approx(load_model("m").predict_proba(rows))


def test_a_backtest_and_whole_entities_do_not_flatter():
    rng, task = np.random.default_rng(0), visits(n_patients=60)
    days = drifting(300).X.assign(y=lambda t: t.a + np.repeat(rng.normal(0, 3, 30), 20))
    patients = task.X.assign(y=task.truth)
    for rows, flag in ((days, {"time": "day"}), (patients, {"group": "patient"})):
        ignored = {"ignore": "patient"} if "group" in flag else {}
        plain, stated = (
            adapt(rows, label="y", **each).evidence["adapted"] for each in (ignored, flag)
        )
        assert stated["error"] > 1.2 * plain["error"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "year"}, "under three distinct times"),
        ({"labels": bookings(5, 1)}, "need both"),
        ({"by": "y"}, "names the label"),
    ],
)
def test_what_old_rows_alone_cannot_give_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        adapt(bookings(100, 0).assign(year=np.arange(100) % 2), label="y", **options)


def test_an_update_takes_a_months_files_as_they_are(models, cli):
    labelled, blind = bookings(80, 1, shift=2), bookings(300, 2).drop(columns="y")
    labelled.to_csv("labelled.csv", index=False), blind.to_csv("blind.csv", index=False)
    blind[:100].to_csv("a.csv", index=False), blind[100:].assign(y="").to_csv("b.csv", index=False)
    stacked = adapt(models[False], pd.concat([blind, labelled]), label="y")
    for files in ("labelled.csv blind.csv", "blind.csv labelled.csv", "a.csv labelled.csv b.csv"):
        flags = "--label=y", "--old-model", models[False].path, "--model=m", "--json"
        assert json.loads(cli("fit", *files.split(), *flags).out)["rows"] == 80
        assert load_model("m").predict_proba(blind) == pytest.approx(stacked.predict_proba(blind))
    # The rows that it has learned from are still a source.
    assert (
        adapt([bookings(2000, 0), blind], old_model=models[False], label="y").evidence["rows"] == 0
    )


@pytest.mark.parametrize("number", [False, True])
def test_updates_do_not_depend_on_the_order_of_rows_or_their_split_into_files(models, number):
    one, other = models[number], models[number]
    for month in (1, 2):
        # An odd count: a matrix product rounds differently in its last, incomplete block of rows.
        rows = showing(bookings(383, month, shift=2, number=number), 81)
        one = adapt(one, rows, label="y").model
        blind, labelled = rows[rows.y.isna()][::-1], rows[rows.y.notna()][::-1]
        other = adapt([labelled, blind], old_model=other, label="y").model
        assert (one.outputs(rows) == other.outputs(rows)).all()


def test_a_large_target_of_few_distinct_rows_is_sampled_fairly():
    old, new = (bookings(count, count)[["deposit", "colour", "y"]] for count in (500, 9000))
    found = adapt(old, showing(new, 1000), label="y").evidence["shares"]["yes"]["value"]
    assert found == pytest.approx(100 * np.mean(new.y == "yes"), abs=4)


def test_old_rows_of_a_few_kinds_are_all_learned_and_all_judged():
    old, later = (bookings(2000, seed)[["deposit", "colour", "y"]] for seed in (0, 1))
    result = adapt(old, label="y")
    shares = later.assign(yes=later.y == "yes").groupby("deposit").yes.transform("mean")
    assert result.predict_proba(later)[:, 1] == pytest.approx(shares, abs=0.06)
    assert result.evidence["rows"] > 400 and result.evaluate(later)["verdict"] == "as expected"


def test_an_update_keeps_the_column_of_its_segments():
    first = adapt(bookings(300, 0), label="y", by="colour")
    assert list(adapt(first, bookings(100, 1), label="y").evidence["segments"]) == ["blue", "red"]
