"""Drivers, changes and shifts, on tables whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from kccadaml import adapt
from kccadaml.explain import drivers

pytestmark = pytest.mark.usefixtures("few_trees")


def sales(is_new, size=500, promotion=None, seed=0):
    """In the new domain a promotion's effect is reversed, and prices are a tenth higher."""
    rng = np.random.default_rng(seed + is_new)
    rows = pd.DataFrame(rng.normal(size=(size, 3)), columns=["staff", "promotion", "noise"])
    rows["price"] = rng.normal(110 if is_new else 100, 20, size)
    rows["shop"] = rng.choice(["north", "south"], size)
    rows["sku"] = [f"s{n}" for n in rng.integers(0, 20, size) + 15 * is_new]
    promotion = promotion or (-1.5 if is_new else 1.5)
    rows["y"] = 3 * rows["staff"] - 0.1 * rows["price"] + promotion * rows["promotion"] + 50
    rows["y"] += 3 * (rows["shop"] == "south") + 0.3 * rng.normal(size=size)
    return rows


def findings(old, new, labelled=150, **options):
    shown = new.assign(y=new["y"].where(new.index < labelled))
    return json.loads(
        json.dumps(adapt(old, shown, label="y", **options).to_dict(), allow_nan=False)
    )


def by_column(entries):
    return {entry["column"]: entry for entry in entries}


def test_drivers_have_their_sizes_and_directions_and_the_reversed_column_is_the_change():
    found = findings(sales(False), sales(True))
    columns = by_column(found["drivers"])
    assert found["drivers"][0]["column"] == "staff"
    assert columns["staff"]["effect"] == pytest.approx(3 * np.sqrt(2 / np.pi), rel=0.2)
    assert [columns[name]["direction"] for name in ("staff", "price", "promotion")] == [
        "up",
        "down",
        "down",
    ]
    effects = {value["value"]: value["effect"] for value in columns["shop"]["values"]}
    assert effects == pytest.approx({"south": 1.5, "north": -1.5}, abs=0.5)
    assert columns["noise"]["share"] < 3
    assert [(c["column"], c["kind"]) for c in found["changes"]["columns"]] == [
        ("promotion", "reversed")
    ]


def test_when_memory_is_short_the_largest_drivers_are_kept(monkeypatch):
    monkeypatch.setattr(drivers, "MAX_EFFECTS", 2 * 2 * drivers.EXPLAINED_ROWS)
    found = findings(sales(False), sales(True))
    assert [driver["column"] for driver in found["drivers"]] == ["staff", "price"]


def test_a_mere_change_of_level_changes_no_column():
    old, new = sales(False), sales(True, promotion=1.5)
    changes = findings(old, new.assign(y=new["y"] + 7))["changes"]
    assert changes["columns"] == []
    assert changes["new_mean"] - changes["old_mean"] == pytest.approx(7, abs=0.5)


def test_for_classes_directions_name_the_positive_class():
    old, new = (
        rows.assign(y=np.where(rows["y"] > 42, "high", "low")) for rows in map(sales, (False, True))
    )
    for positive, direction in (("high", "up"), ("low", "down")):
        staff = findings(old, new, positive=positive)["drivers"][0]
        assert (staff["column"], staff["class"], staff["direction"]) == (
            "staff",
            positive,
            direction,
        )


def test_changes_are_found_from_an_old_models_scores_alone():
    new = sales(True)
    new["old"] = 3 * new["staff"] - 0.1 * new["price"] + 1.5 * new["promotion"] + 50
    found = findings(None, new, old_scores="old", ignore=["sku", "shop"])
    first = found["changes"]["columns"][0]
    assert (found["changes"]["against"], first["column"]) == ("old_model", "promotion")
    assert first["kind"] == "reversed"
    assert found["shifts"] is None


def test_the_old_data_model_has_changed_nothing():
    assert findings(sales(False), sales(True), method="source_only")["changes"] is None


def test_each_column_and_the_label_has_one_line_of_shift():
    old, new = sales(False), sales(True)
    old = pd.concat([old, old[:1].loc[[0] * 100]], ignore_index=True)  # these copies get merged
    for rows, start, gaps in ((old, "2020", 0), (new, "2021", 200)):
        rows["day"] = pd.date_range(start, periods=len(rows)).to_series().sample(frac=1).to_numpy()
        rows["age"] = np.where(rows.index < gaps + 2, np.nan, 60 if gaps else 30) + rows["noise"]
    new["extra"] = new["noise"] ** 2
    shifts = findings(old, new)["shifts"]
    assert shifts[0]["column"] == "y"
    assert sorted(shift["column"] for shift in shifts) == sorted(new.columns)
    shifts = by_column(shifts)
    for name, labelled in (("price", 500), ("age", 500), ("y", 150)):
        means = [old[name].mean(), new[name][:labelled].mean()]
        assert [shifts[name]["source"], shifts[name]["target"]] == pytest.approx(means)
    assert shifts["price"]["gap"] == pytest.approx(100 * ks_2samp(old["price"], new["price"])[0])
    assert shifts["sku"]["gap"] == pytest.approx(77, abs=8)  # a quarter of its values are shared
    assert shifts["extra"]["statistic"] == "absent"
    assert shifts["day"]["statistic"] == "mean date"


def test_a_category_of_many_values_that_did_not_shift_has_no_gap():
    old, new = sales(False), sales(True)
    for seed, rows in enumerate((old, new)):
        rows["sku"] = [f"s{n}" for n in np.random.default_rng(seed).integers(0, 150, len(rows))]
    assert by_column(findings(old, new)["shifts"])["sku"]["gap"] < 12  # in sample, it is 30
