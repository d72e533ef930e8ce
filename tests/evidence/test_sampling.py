"""The check that the labelled target rows are a random sample."""

import numpy as np
import pandas as pd
import pytest

from kccadaml import AdaptiveRegressor, load_model
from kccadaml.columns.sampling import RowsToCheck, find_differences
from tests.helpers import drifting, visits, write_task

pytestmark = pytest.mark.usefixtures("few_trees")
ROWS = 600


def table(rng):
    patient = rng.permutation(ROWS) // 6
    numbers = {"weight": rng.normal(size=100)[patient], "dose": rng.normal(size=ROWS)}
    numbers["week"] = rng.integers(50, size=ROWS) * 1.0
    categories = {"patient": patient, "site": rng.integers(3, size=ROWS)}
    return numbers, {"seen": rng.random(ROWS)}, categories


def differences(labelled, numbers, dates, categories):
    X = np.column_stack([*numbers.values()])
    found = find_differences(RowsToCheck(labelled, X, numbers, dates, categories))
    return [(finding["kind"], finding["column"]) for finding in found]


def test_random_labels_pass():
    rng, sizes = np.random.default_rng(0), [6, 25, 100, 580] * 50
    assert sum(bool(differences(rng.permutation(ROWS) < n, *table(rng))) for n in sizes) <= 1


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("pick", "expected"),
    [
        (lambda t: t["patient"] < 4, ("entities", "patient")),
        (lambda t: (t["site"] == 0) & (np.arange(ROWS) < 90), ("entities", "site")),
        (lambda t: t["seen"] < 0.05, ("time", "seen")),
        (lambda t: (t["seen"] < 0.4) & (np.arange(ROWS) < 100), ("time", "seen")),
        (lambda t: t["week"] < 3, ("time", "week")),
        (lambda t: t["dose"] > 1.6, ("values", "dose")),
    ],
)
def test_the_cause_is_named(seed, pick, expected):
    numbers, dates, categories = table(np.random.default_rng(seed))
    labelled = pick(numbers | dates | categories)
    assert differences(labelled, numbers, dates, categories) == [expected]


def test_entities_that_no_column_names_are_found_by_their_neighbours():
    rng, entity = np.random.default_rng(0), np.arange(ROWS) // 3
    X = rng.normal(size=(200, 30))[entity] + 0.5 * rng.normal(size=(ROWS, 30))
    assert differences(entity < 12, {f"x{n}": x for n, x in enumerate(X.T)}, {}, {}) == [
        ("neighbours", None)
    ]


@pytest.mark.parametrize(
    ("task", "flags", "remedy"),
    [
        (visits(), [], "--group patient"),
        (visits(), ["--ignore=patient"], "--group patient"),
        (visits(), ["--id=patient"], "--group patient"),
        (drifting(), [], "--time day"),
        (drifting(), ["--ignore=day"], "--time day"),
    ],
)
def test_the_verdict_names_the_flag_and_says_no_yes(cli, tmp_path, task, flags, remedy):
    outputs = [f"--model={tmp_path / 'm'}", f"--report={tmp_path / 'page'}"]
    out = cli("fit", *write_task(tmp_path, task), "--label=y", *flags, *outputs).out
    old = load_model(tmp_path / "m").evidence["source_only"]
    assert old["gain"]["low"] > 0
    assert old["verdict"] == "cannot be told"
    assert "Yes" not in out
    assert remedy in out.split("Verdict:")[1]
    assert remedy in (tmp_path / "page").read_text().split("</header>")[0]


def test_python_gets_the_warning_and_stated_entities_are_checked_for_their_site(caplog):
    task = visits(200, 2, labelled=30)
    AdaptiveRegressor().fit(task.X, task.y, task.domain)
    assert "add groups='patient'" in caplog.text
    X = task.X.assign(site=pd.Series(np.arange(800) // 100 % 4).map("site {}".format))
    model = AdaptiveRegressor().fit(X, task.y, task.domain, groups="patient")
    assert model.evidence_["sampling"]["differences"] == [{"kind": "entities", "column": "site"}]


@pytest.mark.parametrize(
    ("stated", "shown", "expected"),
    [
        ({"groups": "patient"}, lambda row: row % 5 == 0, [{"kind": "time", "column": "week"}]),
        ({"groups": "patient"}, lambda row: row % 7 == 0, []),
        ({"times": "week"}, lambda row: row < 350, [{"kind": "entities", "column": "patient"}]),
        ({"times": "week"}, lambda row: (row % 7 < 2) & (row % 5 < 4), []),
    ],
)
def test_one_flag_does_not_hide_the_need_for_the_other(stated, shown, expected):
    task, row = visits(), np.arange(600)
    y = np.where((task.domain == 0) | shown(row), task.truth, np.nan)
    model = AdaptiveRegressor().fit(task.X.assign(week=row % 5), y, task.domain, **stated)
    assert model.evidence_["sampling"]["differences"] == expected
