"""The files that `suggest` writes, as they come back from the people who fill them in."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kccadaml import InputError, load_model
from kccadaml.cli.main import main
from kccadaml.columns.options import TableOptions
from kccadaml.task.reading import read_domains
from tests.helpers import ROOT, nonlinear, scored, write_task
from tests.pipeline.project import FITTING, run_stage, run_stages, set_params

TASK = nonlinear()
TRUTH = TASK.truth[TASK.domain < 0]
FIT = ["fit", "s.csv", "t.csv", "--label=y", "--model=again", "--json"]
MARKS = "kccadaml_suggested"


@pytest.fixture(scope="module")
def first_round(tmp_path_factory):
    folder = tmp_path_factory.mktemp("round")
    source, target = map(str, write_task(folder, TASK))
    main(["fit", source, target, "--label=y", f"--model={folder / 'm'}"])
    main(["suggest", str(folder / "m"), target, f"--output={folder / 'blank.csv'}"])
    return folder


@pytest.fixture(autouse=True)
def filled(first_round, tmp_path, monkeypatch, few_trees):
    """The first round's rows with their labels, which are also in next.csv."""
    monkeypatch.chdir(shutil.copytree(first_round, tmp_path / "work"))
    rows = pd.read_csv("blank.csv")
    rows["y"] = TRUTH[rows["row"] - 1]
    rows.to_csv("next.csv", index=False)
    return rows


def target_labels(*labels, **options):
    paths = [Path("s.csv"), Path("t.csv")]
    domains = read_domains(paths, list(map(Path, labels)), TableOptions(label="y", **options))
    return domains.y[domains.domain < 0], domains.marks[domains.domain < 0]


@pytest.mark.parametrize("flag", [["--labels"], []])
def test_suggested_rows_teach_and_judge_beside_random_ones(cli, flag):
    done = cli(*FIT, "--predictions", "p.csv", "--report=page", *flag, "next.csv")
    assert "300 target, 60 of those with a label. 20 came from `suggest`, and are" in done.err
    evidence = json.loads(done.out)
    assert (evidence["rows"], evidence["sampling"]["suggested"]) == (60, 20)
    assert len(pd.read_csv("p.csv")) == 300
    assert load_model("again").evidence["advice"] == evidence["advice"]
    assert "Label about 60 more rows" in Path("page").read_text()
    cli("suggest", "again", "t.csv", "--labels", "next.csv", "-n", 999, "--output", "rest.csv")
    assert len(pd.read_csv("rest.csv")) == 300 - 60


def test_the_last_releases_file_only_trains(cli, filled):
    filled.assign(**{MARKS: "yes"}).to_csv("next.csv", index=False)
    done = cli(*FIT, "--labels", "next.csv")
    assert "60 of those with a label" in done.err
    assert "used for training, not validation" in done.err
    assert json.loads(done.out)["rows"] == 40


def test_rows_that_lost_their_marks_teach_but_do_not_judge(cli, filled):
    filled.drop(columns=MARKS).to_csv("next.csv", index=False)
    done = cli(*FIT, "--labels=next.csv")
    assert "60 of those with a label" in done.err and "Restore that column" in done.err
    assert json.loads(done.out)["rows"] == 40


@pytest.mark.parametrize("kept", [[], ["shop"]])
def test_numbered_rows_are_found_again_after_a_sort(filled, kept):
    filled[["row", *kept, MARKS, "y"]].to_csv("next.csv", index=False)
    before, target = target_labels("next.csv")[0], pd.read_csv("t.csv", dtype=str)
    order = np.random.default_rng(0).permutation(len(target))
    target.iloc[order, ::-1].to_csv("t.csv", index=False)
    assert_allclose(target_labels("next.csv")[0], before[order])
    target.drop(index=filled["row"][0] - 1).to_csv("t.csv", index=False)
    with pytest.raises(InputError, match=r"t\.csv has changed since"):
        target_labels("next.csv")


def test_bare_row_numbers_count_only_while_their_labels_go_with_the_rows():
    rows = np.arange(100, 200)
    pd.DataFrame({"row": rows + 1, "y": TRUTH[rows]}).to_csv("next.csv", index=False)
    assert_allclose(target_labels("next.csv")[0][rows], TRUTH[rows] == "yes")
    pd.read_csv("t.csv").sort_values("noise").to_csv("t.csv", index=False)
    with pytest.raises(InputError, match=r"next\.csv names its rows by number alone"):
        target_labels("next.csv")


SAVED = {
    "sorted": lambda rows: rows.sort_values("b").to_csv("saved", index=False),
    "rounded": lambda rows: rows.round(1).to_csv("saved", index=False),
    "whole numbers": lambda rows: rows.round(0).to_csv("saved", index=False),
    "two digits": lambda rows: rows.to_csv("saved", index=False, float_format="%.1E"),
    "European": lambda rows: rows.round(2).to_csv("saved", index=False, sep=";", decimal=","),
    "capitals": lambda rows: (
        rows.rename(columns=str.upper)
        .map(lambda cell: cell.upper() if isinstance(cell, str) else cell)
        .to_csv("saved", index=False)
    ),
    "columns moved": lambda rows: rows.iloc[:, ::-1].to_csv("saved", index=False),
    "no features": lambda rows: rows[["row", MARKS, "y"]].to_csv("saved", index=False),
    "no row numbers": lambda rows: rows.drop(columns="row").to_csv("saved", index=False),
    "other row numbers": lambda rows: rows.eval("row = 301 - row").to_csv("saved", index=False),
    "twice": lambda rows: pd.concat([rows, rows]).to_csv("saved", index=False),
    "workbook": lambda rows: rows.round(3).to_excel("saved", index=False, engine="openpyxl"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_saved_file_labels_the_same_target_rows(filled, how):
    SAVED[how](filled)
    y, marks = target_labels("saved")
    assert len(y) == 300
    assert np.flatnonzero(~np.isnan(y))[40:].tolist() == sorted(filled["row"] - 1)
    assert (y[filled["row"] - 1] == (filled["y"] == "yes")).all()
    assert (marks[filled["row"] - 1] == filled[MARKS]).all()


def test_rows_left_blank_stay_on_offer_and_a_blank_file_gets_a_note(cli, filled, caplog):
    filled.assign(y=filled["y"][:12]).to_csv("part.csv", index=False)
    y, _ = target_labels("part.csv", "blank.csv")
    assert (len(y), np.sum(~np.isnan(y))) == (300, 52)
    assert "part.csv has no label in column 'y' on 8 of its 20 rows" in caplog.text
    offered = load_model("m").suggest("t.csv", 999, labels="part.csv")
    assert len(offered) == 300 - 52


def test_a_corrected_label_wins_with_a_note(filled, caplog):
    filled[:1].assign(y="no" if filled["y"][0] == "yes" else "yes").to_csv("fix.csv", index=False)
    y, _ = target_labels("next.csv", "fix.csv")
    assert y[filled["row"][0] - 1] == (filled["y"][0] == "no")
    assert "already had another label" in caplog.text


def test_rows_of_another_file_are_added_and_counted_apart(cli):
    other = nonlinear(seed=1)
    other.X.assign(y=other.truth)[-30:].assign(row=range(101, 131)).to_csv("other.csv", index=False)
    assert (
        "40 of those with a label. 30 further labelled rows" in cli(*FIT, "--labels=other.csv").err
    )


@pytest.mark.parametrize("ids", [None, "{:05}", "-k{}"])
def test_equal_rows_are_told_apart_by_their_id_or_row(cli, ids):
    rows = pd.DataFrame({"a": TASK.X["a"] > 0, "shop": TASK.X["shop"], "y": TASK.y})
    if ids:
        rows["key"] = list(map(ids.format, rows.index))
    rows[:400].to_csv("s.csv", index=False)
    rows[400:].to_csv("t.csv", index=False)
    flags, labels, seen = ["--id=key"] if ids else [], [], set()
    cli(*FIT, *flags)
    for number in range(3):
        cli("suggest", "again", "t.csv", *labels, f"--output={number}.csv")
        drawn = pd.read_csv(f"{number}.csv")  # which drops leading zeros, as a spreadsheet does
        drawn.assign(y="yes").to_csv(f"{number}.csv", index=False)
        seen |= set(drawn.iloc[:, 0])
        labels.append(f"--labels={number}.csv")
    assert len(seen) == 60
    done = cli(*FIT, *flags, *labels)
    assert "300 target, 100 of those with a label. 60 came" in done.err
    assert json.loads(done.out)["sampling"]["suggested"] == 60


def test_labels_follow_their_rows_when_the_target_is_sorted(filled):
    """Even when they are rounded, given twice, and pasted into the target as well."""
    target = pd.read_csv("t.csv")
    target.loc[filled["row"][:5] - 1, "y"] = filled["y"][:5].to_numpy()
    target = target.sort_values("a")
    target.to_csv("t.csv", index=False)
    filled.round(2).to_csv("next.csv", index=False)
    y, _ = target_labels("next.csv", "next.csv")
    assert sorted(target.index[~np.isnan(y)])[40:] == sorted(filled["row"] - 1)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y"])
@pytest.mark.parametrize("step", [1, -1])
def test_rows_that_differ_only_in_their_date(spelling, step):
    rows = pd.DataFrame({"shop": "north", "day": pd.date_range("2024", periods=700), "y": TASK.y})
    rows[:400].to_csv("s.csv", index=False)
    rows[400:][::step].to_csv("t.csv", index=False)
    saved = rows[450:470].assign(row=range(51, 71), y="yes", **{MARKS: "yes"})
    saved.to_csv("saved", index=False, date_format=spelling)
    y, _ = target_labels("saved")
    assert np.flatnonzero(~np.isnan(y[::step]))[40:].tolist() == list(range(50, 70))


def test_no_label_is_lost_when_a_target_of_few_distinct_rows_is_shuffled():
    rows = pd.DataFrame({"shop": TASK.X["shop"], "y": TASK.y})
    rows[:400].to_csv("s.csv", index=False)
    rows[400:].sample(frac=1, random_state=0).to_csv("t.csv", index=False)
    numbered = rows[400:].assign(row=range(1, 301), y="yes")
    numbered[40:140].to_csv("1.csv", index=False)
    numbered[140:240].to_csv("2.csv", index=False)
    assert np.sum(~np.isnan(target_labels("1.csv", "2.csv")[0])) == 240


def test_in_one_file_of_both_domains_only_the_targets_rows_are_drawn(cli):
    rows = TASK.X.assign(site=np.where(TASK.domain < 0, "new", "old"), y=TASK.y)
    rows.loc[:99, "y"] = None
    rows.to_csv("both.csv", index=False)
    fit = ["fit", "both.csv", "--domain=site", "--target-domain=new", *FIT[3:]]
    cli(*fit)
    cli("suggest", "again", "both.csv", "--output=1.csv")
    drawn = pd.read_csv("1.csv")
    assert set(drawn["site"]) == {"new"}
    drawn[["row", MARKS]].assign(y="yes").to_csv("1.csv", index=False)
    assert "300 target, 60 of those with a label" in cli(*fit, "--labels=1.csv").err


def test_a_round_from_before_the_target_grew_judges_only_if_the_new_rows_are_alike(cli):
    target = pd.read_csv("t.csv").assign(y=None)
    target.to_csv("t.csv", index=False)
    drawn = load_model("m").suggest("t.csv", 60).to_pandas()
    drawn.assign(y=TRUTH[drawn["row"].astype(int) - 1]).to_csv("1.csv", index=False)
    added = nonlinear(seed=1).X[400:]
    for shift in (0, 5):
        pd.concat([target, added.assign(c=added["c"] + shift)]).to_csv("t.csv", index=False)
        sampling = json.loads(cli(*FIT, "--labels=1.csv").out)["sampling"]
        assert bool(sampling["differences"]) == bool(shift)
    drawn = load_model("again").suggest("t.csv", 25, labels="1.csv").to_pandas()
    drawn.assign(y="yes").to_csv("2.csv", index=False)
    assert json.loads(cli(*FIT, "--labels=1.csv", "--labels=2.csv").out)["rows"] == 25


def test_answers_in_an_added_column_are_not_overwritten(cli):
    pd.read_csv("blank.csv").assign(answer="yes").to_csv("blank.csv", index=False)
    assert "may hold labels" in cli("suggest", "m", "t.csv", "--output=blank.csv").err


def test_an_id_and_a_label_are_enough_with_an_old_models_scores(cli):
    task = scored(labelled=0)
    rows = task.X.assign(key=[f"k{n}" for n in range(300)])
    rows.assign(y=None).to_csv("t.csv", index=False)
    rows.assign(y=task.truth)[["key", "y"]][:50].to_csv("few.csv", index=False)
    done = cli("fit", *FIT[2:], "--old-scores=old", "--labels=few.csv")
    assert json.loads(done.out)["rows"] == 50


@pytest.mark.parametrize("damage", [b"", b'\n"\0\xff'])
def test_no_command_overwrites_typed_labels(cli, damage):
    typed = Path("next.csv").read_bytes() + damage
    Path("next.csv").write_bytes(typed)
    commands = [["suggest", "m", "t.csv", "--output"]]
    if not damage:
        commands += [["predict", "m", "t.csv", "--output"], [*FIT, "--predictions"]]
    for command in commands:
        done = cli(*command, "next.csv")
        assert done.code == 1
        assert "may hold labels" in done.err
        assert Path("next.csv").read_bytes() == typed


def test_a_round_repeats_unless_the_seed_changes_and_python_draws_the_same(cli):
    before = Path("blank.csv").read_bytes()
    assert cli("suggest", "m", "t.csv", "--output=blank.csv").code == 0
    assert Path("blank.csv").read_bytes() == before
    in_python = load_model("m").suggest(pd.read_csv("t.csv"))
    assert in_python[MARKS].to_pylist() == pd.read_csv("blank.csv")[MARKS].tolist()
    cli("suggest", "m", "t.csv", "--output=blank.csv", "--seed=1")
    assert Path("blank.csv").read_bytes() != before


def test_the_pipeline_sees_a_new_round_and_judges_as_the_command_does(cli, monkeypatch):
    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS", raising=False)
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(ROOT / name, name)
    files = {"source": "s.csv", "target": "t.csv", "labels": "labels"}
    set_params(Path(), tasks={"own": files | {"domains": {"label": "y"}, "model": {}}})
    Path("labels").mkdir()
    run_stage("code")
    before = Path("data/code/inputs/own.json").read_text()
    shutil.copy("next.csv", "labels")
    run_stage("code")
    assert Path("data/code/inputs/own.json").read_text() != before
    run_stages("own", "domains", *FITTING, "score")
    run_stage("report")
    expected, found = (
        json.loads(cli(*FIT, "--labels=labels").out),
        load_model("results/own/model.kcca").evidence,
    )
    assert found["sampling"]["suggested"] == 20
    assert_allclose(*(list(e["source_only"]["gain"].values()) for e in (found, expected)), atol=0.1)
    summary = json.loads(Path("metrics/summary.json").read_text())["own"]
    assert summary["advice"] == pytest.approx(expected["advice"], abs=0.1)


def test_init_copies_the_labels_in(cli):
    cli("init", "project", "--source=s.csv", "--target=t.csv", "--label=y", "--labels=next.csv")
    assert Path("project/data/labels/1-next.csv").read_bytes() == Path("next.csv").read_bytes()
    assert "labels: data/labels" in Path("project/params.yaml").read_text()
