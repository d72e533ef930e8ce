"""One decision, whose command works; broken feeds; segments as users' files have them; the page."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kccadaml
from kccadaml import InputError, adapt
from tests.helpers import visits
from tests.monitoring.conftest import bookings, showing

LATER = bookings(400, 1)
BLIND = LATER.drop(columns="y")


def months(*parts):
    days = [
        pd.Timestamp(2025, n, 1) + pd.to_timedelta(part.index % 28, "D")
        for n, part in enumerate(parts, 1)
    ]
    return pd.concat([part.assign(booked=day) for part, day in zip(parts, days, strict=True)])


@pytest.mark.parametrize("number", [False, True])
@pytest.mark.parametrize(
    ("column", "cells", "words"),
    [
        ("deposit", "none", "stuck at 'none'"),
        ("lead_time", 97.5, "stuck at 97.5"),
        ("lead_time", 0, "zero"),
        ("lead_time", LATER.lead_time * 24, "the fit had"),
        ("lead_time", LATER.lead_time / 7, "another unit"),
        ("lead_time", -LATER.lead_time, "another unit"),
        ("deposit", None, "empty"),
    ],
)
def test_a_broken_feed_is_named_with_no_label(models, number, column, cells, words):
    found = models[number].evaluate(BLIND.assign(**{column: cells}))
    assert (found["verdict"], found["decision"]["action"]) == ("worse than expected", "mend")
    assert found["decision"]["columns"] == [column] and words in found["columns"][0]["change"]


def test_predict_notes_a_stuck_column_and_an_update_finds_it_too(models, caplog, few_trees):
    updated = adapt(models[False], showing(bookings(300, 2), 20), label="y").model
    for model in (models[False], updated):
        caplog.clear()
        assert len(model.predict(BLIND)) == 400 and not caplog.text
        assert len(model.predict(BLIND.assign(deposit="none"))) == 400
        assert "'deposit' is stuck at 'none'" in caplog.text
        assert model.evaluate(BLIND.assign(deposit="none"))["decision"]["action"] == "mend"


def test_drift_is_ranked_by_its_effect_and_raises_no_alarm(models):
    moved = BLIND.assign(colour="red", price=BLIND.price - 20, lead_time=BLIND.lead_time + 20)
    found = models[True].evaluate(moved)
    assert [change["column"] for change in found["columns"]] == ["lead_time", "price", "colour"]
    effects = [change["effect"] for change in found["columns"]]
    assert effects == pytest.approx([2, -2 / 3, 0], abs=0.4)
    assert found["decision"]["action"] == "label"


def test_labels_tell_rows_that_truly_have_one_value_from_a_stuck_feed(models):
    rows = bookings(1500, 3)
    true, stuck = rows[rows.deposit == "paid"], rows[:450].assign(deposit="paid")
    actions = [models[False].evaluate(showing(t, 60))["decision"]["action"] for t in (true, stuck)]
    assert actions[0] != "mend" and actions[1] == "mend"


def test_a_kind_of_rows_may_have_one_value_but_one_shops_feed_may_not(models):
    rows = bookings(1500, 3).drop(columns="y")
    by_kind = models[False].evaluate(rows.assign(kind=rows.deposit), by="kind")
    assert by_kind["decision"]["action"] == "label"
    rows = rows.assign(shop=rows.index % 3, deposit=rows.deposit.where(rows.index % 3 > 0, "paid"))
    decision = models[False].evaluate(rows, by="shop")["decision"]
    assert (decision["action"], decision["segment"]) == ("mend", "0")


@pytest.mark.parametrize(
    ("parts", "action", "segment"),
    [
        ("fine fine", "keep", "2025-02"),
        ("worse worse fine", "keep", "2025-03"),
        ("zeroed fine", "keep", "2025-02"),
        ("fine fine blind", "label", "2025-03"),
        ("fine fine fine fine fine fine worse blind", "refit", "2025-07"),
        ("fine stuck", "mend", "2025-02"),
        ("stuck fine fine", "keep", "2025-03"),
    ],
)
def test_the_latest_period_decides(models, parts, action, segment):
    def part(seed, kind):
        rows = bookings(300, seed, shift=3 * (kind == "worse"))
        rows = rows.assign(deposit="none") if kind == "stuck" else rows
        rows = rows.assign(lead_time=0) if kind == "zeroed" else rows
        return rows if kind in ("fine", "worse") else rows.assign(y=None)

    rows = months(*(part(*pair) for pair in enumerate(parts.split(), 1)))
    decision = models[False].evaluate(rows, by="booked")["decision"]
    assert (decision["action"], decision.get("segment")) == (action, segment)


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M", "%Y%m%d", "%d %b %Y"]
)
def test_dates_go_by_month_however_they_are_written(models, here, spelling):
    rows = months(LATER, showing(bookings(200, 2), 20))
    rows.assign(booked=rows.booked.dt.strftime(spelling)).to_csv("rows.csv", index=False, sep=";")
    found = models[False].evaluate("rows.csv", by="booked")["segments"]
    assert found == models[False].evaluate(rows, by="booked")["segments"]
    assert list(found) == ["2025-01", "2025-02"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (np.arange(1200), "over 1,000 values of 'part'"),
        (["01/02/2025", "03/04/2025"] * 600, "whether the day or the month"),
        (["2025-01-02"] * 1199 + ["soon"], "'soon' is not a date"),
    ],
)
def test_a_column_that_gives_no_segments_is_refused_by_its_cause(models, cells, message):
    with pytest.raises(InputError, match=message):
        models[False].evaluate(bookings(1200, 1).assign(part=cells), by="part")
    with pytest.raises(InputError, match=r"no column 'shop'.*by="):
        models[False].evaluate(LATER, by="shop")


def test_the_decisions_commands_lead_from_no_label_to_a_model_that_holds(
    models, cli, here, few_trees
):
    rows, file = bookings(600, 1, shift=3), Path("-it's march.csv")
    rows.drop(columns="y").to_csv(file, index=False)

    def follow(*flags):
        done = cli(
            "evaluate", models[False].path, file.resolve(), *flags, "--json", "--fail-if-worse"
        )
        decision = json.loads(done.out)["decision"]
        assert cli(*shlex.split(decision["command"])[1:]).code == 0
        return done.code, decision["action"], shlex.split(decision["command"])[-1]

    assert follow() == (0, "label", "labels.csv")
    asked = pd.read_csv("labels.csv").drop(columns="y").merge(rows[["booking", "y"]])
    asked.to_csv("labels.csv", index=False)
    code, action, updated = follow("--labels", "labels.csv")
    assert (code, action) == (3, "refit") and follow("labels.csv")[:2] == (3, "refit")
    later = bookings(600, 2, shift=3)
    assert kccadaml.evaluate(updated, later)["error"] < 0.7 * models[False].evaluate(later)["error"]


def test_several_files_are_segments_and_labels_find_their_rows_in_any(models, cli, here):
    april = bookings(300, 2)
    BLIND.to_csv("march.csv", index=False), april.drop(columns="y").to_parquet("april.parquet")
    outcomes = pd.concat([april[:40], LATER, bookings(7, 3)])[["booking", "y"]]
    outcomes.to_csv("outcomes.csv", index=False)
    done = cli(
        "evaluate",
        models[False].path,
        "march.csv",
        "--labels=outcomes.csv",
        "april.parquet",
        "--json",
    )
    segments = json.loads(done.out)["segments"]
    assert {name: each["rows"] for name, each in segments.items()} == {
        "march.csv": 400,
        "april.parquet": 40,
    }
    assert segments["march.csv"]["error"] == pytest.approx(models[False].evaluate(LATER)["error"])
    assert "7 labels of outcomes.csv match no row" in done.err
    assert "given twice" in cli("evaluate", models[False].path, "march.csv", "march.csv").err


def test_segments_come_as_a_frame_and_the_page_shows_them_as_text(models, here):
    name = '<script>alert("x")</script>'
    rows = showing(LATER, 200).assign(shop=np.where(LATER.index % 2, name, "plain"))
    found = kccadaml.evaluate(models[False], rows, by="shop", report="page.html")
    frame = found.segments.set_index("segment")
    assert frame.share_yes_high.to_dict() == {
        k: v["shares"]["yes"]["high"] for k, v in found["segments"].items()
    }
    page = Path("page.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert f"<h1>{found['decision']['headline']}</h1>" in page
    assert f"{frame.false_negative_rate['plain']:.1f}%" in re.sub("<[^>]*>", "", page)
    kccadaml.evaluate(
        models[True], months(bookings(50, 1, number=True), BLIND), by="booked", report="page.html"
    )
    assert Path("page.html").read_text().count('<svg class="chart"') == 2
    Path("notes.html").write_text("mine")
    with pytest.raises(InputError, match="not overwritten"):
        kccadaml.evaluate(models[False], rows, report="notes.html")


def test_a_models_own_dates_go_by_month_as_a_spreadsheets_numbers_too(few_trees):
    model, rows = adapt(months(LATER, bookings(400, 2)), label="y").model, months(BLIND, BLIND)
    days = (rows.booked - pd.Timestamp("1899-12-30")).dt.days
    found = model.evaluate(rows.assign(booked=days), by="booked")["segments"]
    assert {name: each["unlabelled"] for name, each in found.items()} == {
        "2025-01": 400,
        "2025-02": 400,
    }


def test_a_file_with_no_label_is_never_vouched_for_by_another(models):
    for files, segment in (
        ([LATER, bookings(300, 2).assign(y=None)], "table 2"),
        ([BLIND, bookings(300, 2)], "table 1"),
    ):
        decision = models[False].evaluate(files)["decision"]
        assert (decision["action"], decision["segment"]) == ("label", segment)


def test_a_review_queue_of_flagged_rows_does_not_condemn_the_model(models):
    rows = bookings(1500, 1)
    found = models[False].evaluate(
        rows.assign(y=rows.y.where(models[False].predict(rows) == "yes"))
    )
    assert found["decision"]["action"] == "label"


def test_a_far_higher_error_is_not_kept_for_being_uncertain(few_trees):
    task, later = visits(), visits(n_patients=2, seed=1)
    model = adapt(task.X.assign(y=task.truth), label="y", group="patient").model
    found = model.evaluate(later.X.assign(y=later.truth + 25 * (later.X.index < 5)))
    assert found["low"] < found["expected"]["high"] < found["error"]
    assert found["decision"]["action"] == "label"


def test_labels_that_cannot_be_the_models_are_named(models, caplog):
    coded = LATER.assign(y=1 * (LATER.y == "yes"))
    for data, labels in ((coded, ()), (BLIND, coded[["booking", "y"]])):
        with pytest.raises(
            InputError, match=r"are [01], [01], and the model's classes are no, yes"
        ):
            models[False].evaluate(data, labels=labels)
    assert models[False].evaluate(BLIND, labels=bookings(50, 2))["is_guess"]
    assert "50 labels of The table match no row" in caplog.text
