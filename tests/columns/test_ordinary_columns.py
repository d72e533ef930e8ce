"""Units, durations, codes, dates and headers, as users' files spell them."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kccadaml import AdaptiveRegressor, InputError, adapt, load_model
from kccadaml.cli.main import main
from kccadaml.columns.category import CategoryColumn
from kccadaml.io import input_file
from kccadaml.io.frames import from_frame
from kccadaml.task.row_context import read_times
from kccadaml.values.dates import read_dates
from kccadaml.values.numbers import require_numbers
from tests.columns.test_inference import BASE, ROWS, build

AMOUNTS = np.random.default_rng(0).permutation(np.arange(70, 7000, 37))[:60].tolist()


def kind(cells, name="c", **options):
    return dict(build({**BASE, name: cells}, **options).schema.describe())[name]


def values(cells, name="c"):
    schema = build({**BASE, name: cells}).schema
    column = next(column for column in schema.columns if column.name == name)
    assert column.kind == "number"
    return column.encode(from_frame({name: cells})).summary


@pytest.mark.parametrize(
    "spell",
    [
        "{}kg".format,
        "{:,.1f} kg".format,
        "{},0 m²".format,
        "{} km/h".format,
        "{}°C".format,
        "{} l/100km".format,
        '{}"'.format,
        "${}/month".format,
        "R$ {}".format,
        "Rs. {}".format,
        lambda n: f"{n} {['lb', 'lbs', 'Lbs.'][n % 3]}",
        lambda n: [f"~{n}", f"{n}*", f"<{n}", f"{n}+", f"{n}"][n % 5],
        lambda n: f"{n / 1000}k" if n > 1000 else str(n),
        lambda n: str(dt.timedelta(seconds=n)),
        lambda n: str(pd.Timedelta(seconds=n)),
        lambda n: pd.Timedelta(seconds=n).isoformat(),
        lambda n: f"{n // 60}:{n % 60:02}",
        lambda n: str(dt.timedelta(seconds=n)).removeprefix("0:"),
        lambda n: f"{n // 3600}h {n // 60 % 60}min {n % 60}s".removeprefix("0h "),
        lambda n: dt.time(n // 3600, n // 60 % 60, n % 60),
    ],
)
def test_a_number_with_a_unit_or_a_symbol_and_a_duration_keep_their_value(spell):
    assert_allclose(values([spell(n) for n in AMOUNTS]), AMOUNTS)


@pytest.mark.parametrize("seconds", [-3600, -90_000.5, 200_000])
def test_long_and_negative_durations(seconds):
    cells = [str(kind(seconds=seconds)) for kind in (dt.timedelta, pd.Timedelta)]
    found = require_numbers(from_frame({"c": [*cells, "-0:30:00", "1h30"]}), "c", unit="seconds")
    assert_allclose(found, [seconds, seconds, -1800, 5400])


def test_clock_cells_are_times_of_day_unless_the_header_says_otherwise():
    cells = [f"{8 + n % 12}:{n:02}:00" for n in ROWS]
    assert kind(cells) == "date"
    assert kind(cells, "shift_duration").startswith("number, in seconds")


def test_a_symbol_that_is_dropped_gets_a_note(caplog):
    assert values(["<5", *map(str, AMOUNTS[1:])])[0] == 5
    assert "old.csv, row 1, column 'c': '<5' is read as 5" in caplog.text


@pytest.mark.parametrize(("share", "units"), [(2, ("kg", "km")), (20, ("mW", "MW"))])
def test_mixed_units_are_not_read_as_one(share, units):
    cells = [f"{n} {units[row % share == 0]}" for row, n in enumerate(AMOUNTS)]
    with pytest.raises(InputError, match=r"column 'c'.*in one unit"):
        kind(cells)


def test_an_address_is_no_number(caplog):
    assert kind([f"{n} {chr(65 + n % 26)}ford Road" for n in AMOUNTS]).startswith("text")
    assert "unit" not in caplog.text


def test_units_survive_the_model_file_and_another_is_refused(tmp_path):
    rows = pd.DataFrame({"mass": [f"{n} kg" for n in AMOUNTS]})
    rows["time"] = [str(dt.timedelta(seconds=n + 7200)) for n in AMOUNTS]
    adapt(rows[:40], rows[40:], label="time", model=tmp_path / "m")
    model = load_model(tmp_path / "m")
    assert_allclose(model.predict({"mass": ["3000 kg", "3000"]}), 10_200, rtol=0.02)
    assert model.evaluate({"mass": ["3001 kg"], "time": ["2:50:01"]})["error"] < 200
    assert_allclose(model.predict({"mass": ["6614 lb"]}), 10_200, rtol=0.02)
    with pytest.raises(InputError, match="'3000 m' is not a number in kg"):
        model.predict({"mass": ["3000 m"]})


def test_an_estimator_takes_durations_as_its_label():
    X, domain = np.array(AMOUNTS, float)[:, None], np.repeat([0, -1], 30)
    expected = AdaptiveRegressor().fit(X, X[:, 0], domain).predict(X)
    durations = pd.Series(pd.to_timedelta(AMOUNTS, unit="s"))
    for y in (durations, durations.astype(str), [f"{n} kg" for n in AMOUNTS]):
        model = AdaptiveRegressor().fit(X, y, domain)
        assert_allclose(model.predict(X), expected)
        assert model.score(X, y) > 0.99


def test_labels_are_scored_in_the_unit_of_the_fit():
    X, grams = np.array(AMOUNTS, float)[:, None], [f"{n} g" for n in AMOUNTS]
    model = AdaptiveRegressor().fit(X, grams, np.repeat([0, -1], 30))
    # Without the model's unit, a lone "g" would be taken for a typo.
    assert model.score(X, [grams[0], *AMOUNTS[1:]]) == model.score(X, AMOUNTS)


def test_an_estimator_refuses_a_source_label_that_is_a_word_for_missing():
    X, y = np.array(AMOUNTS, float)[:, None], ["NA", *map(str, AMOUNTS[1:])]
    with pytest.raises(InputError, match="1 source rows have no label"):
        AdaptiveRegressor().fit(X, y, np.repeat([0, -1], 30))


def test_quarters_fall_between_plain_years():
    table = from_frame({"t": ["2023-Q4", "2024", "2024-Q2", "2025"]})
    assert_allclose(
        read_times([table], "t", np.ones(4, bool)), [2023.75, 2024, 2024.25, 2025], 0, 0.01
    )


@pytest.mark.parametrize("name", ["county_id", "countyID", "Zip Code", "id_store", "fips"])
def test_a_code_is_no_quantity(name):
    cells = [AMOUNTS[n % 9] for n in ROWS]
    assert kind(cells, name) == "category, 9 values"
    assert kind(cells, name, number=[name]) == "number"


@pytest.mark.parametrize(
    "name",
    [
        "num_views",
        "Number of visits",
        "lines_of_code",
        "AMOUNT_PAID",
        "price_index",
        "median_income_zip",
        "orders_per_sku",
        "id_age_days",
    ],
)
def test_an_amount_is_no_code_and_no_id(name):
    assert kind(AMOUNTS, name) == kind([AMOUNTS[n % 9] for n in ROWS], name) == "number"


def test_of_several_ids_the_plainest_names_the_rows():
    table = {**BASE, "BID": [n + 10_000 for n in AMOUNTS], "id": AMOUNTS}
    assert build(table).schema.id == "id"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"{5 + n % 8}{'DHS'[n % 3]}" for n in ROWS], "category"),
        ([f"{2008 + n % 5}-{9 + n % 5:02}" for n in ROWS], "category"),
        ([f"{6 + n % 18}:{n:02}" for n in ROWS[1:]] + ["24:00"], "date"),
        ([f"202401{1 + n % 28:02} 00:{n:02}" for n in ROWS], "date"),
        ([f"20240301-{n:04}" for n in ROWS], "id"),
        ([f"{n} K" for n in AMOUNTS], "number, in K"),
    ],
)
def test_what_only_looks_like_a_duration_a_month_or_a_thousand(cells, expected):
    assert kind(cells).startswith(expected)


def test_two_parts_are_hours_and_minutes_if_the_other_file_shows_it():
    old = {**BASE, "y": [str(dt.timedelta(minutes=n)) for n in AMOUNTS]}
    built = build(old, {**BASE, "y": [f"{n // 60}:{n % 60:02}" for n in AMOUNTS]})
    assert_array_equal(built.y, 60 * np.tile(AMOUNTS, 2))


def test_two_classes_that_look_like_amounts_stay_classes_beside_old_scores():
    rows = {"x": AMOUNTS, "old": np.divide(AMOUNTS, 70), "y": ["<=50K", ">50K"] * 30}
    with pytest.raises(InputError, match="name that class with positive="):
        adapt(rows, label="y", old_scores="old")


def test_labels_must_be_in_the_old_models_unit():
    X = pd.DataFrame({"x": AMOUNTS})
    kg, km = ([f"{n} {unit}" for n in AMOUNTS] for unit in ("kg", "km"))
    first = adapt(X.assign(y=kg, old=kg), label="y", old_scores="old").model
    assert_allclose(first.predict({"x": [3000], "old": ["3000 kg"]}), 3000, rtol=0.02)
    estimator = AdaptiveRegressor().fit(X, kg, np.repeat([0, -1], 30))
    for attempt in (
        lambda: adapt(first, X.assign(y=km, old=kg), label="y"),
        lambda: estimator.score(X, km),
        lambda: AdaptiveRegressor(old_model=estimator.model_).fit(X, km),
    ):
        with pytest.raises(InputError, match="is not a number in kg"):
            attempt()


@pytest.mark.parametrize("name", ["rownames", "row.names", "X", "...1", "level_0"])
def test_row_names_are_no_feature(name):
    assert build({name: AMOUNTS, "y": BASE["y"], "a": BASE["x"]}).schema.names == ["a"]


@pytest.mark.parametrize("spell", ["{}".format, "size {}".format, "{:03}-A/x".format])
def test_a_column_with_signal_is_not_dropped_as_an_id_in_silence(spell, caplog):
    ranks = np.random.default_rng(0).permutation(60) + 100
    table = {**BASE, "c": list(map(spell, ranks))}
    assert build(table).schema.id == "c"
    assert "goes with the label" not in caplog.text
    build({**table, "y": np.where(ranks > 125, "a", "b")})
    assert "Column 'c' looks like an id and is not used, but it goes with" in caplog.text


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%dT%H%M%SZ", "%Y%m%d_%H%M%S", "%Y-%m-%d_%H-%M-%S"),
        *("%Y-%m-%d-%H.%M.%S.%f", "%d-%b-%y %I.%M.%S.%f %p", "%d%b%Y:%H:%M:%S", "%d.%m.%Y %H.%M"),
        *("%b %d %Y %I:%M:%S:000%p", "%Y:%m:%d %H:%M:%S", "[%d/%b/%Y:%H:%M:%S +0000]"),
        *("%Y-%m-%d %H:%M:%S +0000 UTC", "%Y-%m-%d %H:%M:%S Europe/Paris", "%Y-%j %H:%M"),
        *("%G-W%V-%uT%H:%M", "%b %d, %Y @ %H:%M:%S.000", "%d%m%Y", "%Y%m%d.0", "%Y%m%d%H"),
        *(1, 10**3, 10**6, 10**9, "/Date({}000)/", "julian"),
    ],
)
def test_dates_as_databases_logs_and_programs_write_them(spelling):
    times = pd.date_range("2023-12-20 01:05", periods=40, freq="161h")
    if isinstance(spelling, str) and "%" in spelling and "%M" not in spelling:
        times = times.floor("h" if "%H" in spelling else "D")
    seconds = times.as_unit("s").astype("int64").to_numpy()
    if spelling == "julian":
        cells = times.to_julian_date()
    elif isinstance(spelling, int):
        cells = seconds * spelling
    else:
        cells = times.strftime(spelling) if "%" in spelling else map(spelling.format, seconds)
    assert_allclose(read_dates(from_frame({"d": list(cells)}), "d").seconds, seconds, 0, 1e-3)


def test_periods_and_a_databases_words_for_no_date():
    cells = [
        "2024Q2",
        "Q2 2024",
        "202404",
        "2024M04",
        "04/2024",
        "2024-W14",
        "Apr-24",
        "0000-00-00",
        "-infinity",
    ]
    dates = read_dates(from_frame({"d": cells}), "d")
    assert_array_equal(dates.seconds, [pd.Timestamp("2024-04-01").timestamp()] * 7 + [np.nan] * 2)
    assert not dates.unreadable.any()


def test_a_unix_time_that_looks_like_a_date_stays_a_unix_time():
    seconds = [2024030114, 2024039999]
    assert_array_equal(read_dates(from_frame({"d": seconds}), "d").seconds, seconds)


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#WERT!"])
def test_a_spreadsheets_error_value_is_a_gap_in_its_export_too(error):
    for cells in (list(map(str, AMOUNTS)), ["red", "blue"] * 30):
        exported, blank = (build({**BASE, "c": [gap, gap, *cells[2:]]}) for gap in (error, ""))
        assert_array_equal(exported.X, blank.X)


def test_an_earlier_models_level_for_an_error_value_keeps_its_flag():
    column = CategoryColumn("c", 1.0, ["", "#div/0!", "red"])
    flags = column.encode(from_frame({"c": ["NA", "#DIV/0!", "red"]})).features
    assert_array_equal(flags.toarray(), np.eye(3))


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    """A folder with a model of `is_late`, and its rows."""
    folder, rng = tmp_path_factory.mktemp("orders"), np.random.default_rng(0)
    rows = pd.DataFrame({"order_value": rng.normal(size=90), "x1_1": rng.normal(size=90)})
    rows["is_late"], rows["order_id"] = rows["order_value"] > 0, [f"o{n}" for n in range(90)]
    adapt(rows[:60], rows[60:], label="is_late", id="order_id", model=folder / "m")
    return folder, rows


@pytest.mark.parametrize("header", ["Order Value", "Order.Value", "orderValue", "order-value"])
def test_another_spelling_of_a_header_is_the_same_column(header, orders, tmp_path):
    folder, rows = orders
    model, respelt = load_model(folder / "m"), rows.rename(columns={"order_value": header})
    respelt.rename(columns={"is_late": "Is Late"})[60:].to_csv(tmp_path / "t.csv", index=False)
    adapt(rows[:60], tmp_path / "t.csv", label="is_late", id="Order ID", model=tmp_path / "m")
    for other in (model, load_model(tmp_path / "m")):
        assert_array_equal(other.predict_proba(respelt), model.predict_proba(rows))


@pytest.mark.parametrize("name", ["rows.parquet", "rows.jsonl"])
def test_a_label_that_is_respelt_or_comes_late_is_scored(name, orders, tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "CHUNK_CHARACTERS", 50)
    monkeypatch.setattr("kccadaml.model.model.Model.block_rows", 2)
    records = (
        orders[1].rename(columns={"is_late": "Is Late"})[:10].assign(x1_1=0).to_dict("records")
    )
    for record in records[:6]:
        del record["Is Late"]
    pd.DataFrame(records).to_parquet(tmp_path / "rows.parquet")
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert load_model(orders[0] / "m").evaluate(tmp_path / name)["rows"] == 4


def test_headers_that_differ_in_one_file_or_in_their_numbers_stay_apart(orders):
    assert build({**BASE, "a b": AMOUNTS, "a_b": AMOUNTS[::-1]}).schema.names == ["a b", "a_b", "x"]
    with pytest.raises(InputError, match="no column 'x1_1'"):
        load_model(orders[0] / "m").predict({"order_value": [1], "x11": [1]})


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("given", ["rows.jsonl", "parts"])
def test_a_column_may_first_appear_in_a_later_block(given, output, orders, tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "CHUNK_CHARACTERS", 50)
    monkeypatch.setattr("kccadaml.model.model.Model.block_rows", 2)
    early, late = [{"x1_1": 0.5}] * 3, [{"x1_1": 0.5, "Order Value": 2.0, "order_id": "z"}]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, early + late)))
    (tmp_path / "parts").mkdir()
    for number, records in enumerate([early, late]):
        pd.DataFrame(records).to_parquet(tmp_path / f"parts/{number}.parquet")
    model, output = orders[0] / "m", tmp_path / output
    main(["predict", str(model), str(tmp_path / given), "--output", str(output), "--jobs", "1"])
    found = pd.read_csv(output).fillna("") if output.suffix == ".csv" else pd.read_parquet(output)
    assert list(found["order_id"]) == [""] * 3 + ["z"]
    expected = load_model(model).predict_proba(early + late)
    assert_allclose(found.iloc[:, 2:], expected, atol=1e-6)


def test_one_label_is_fitted_at_a_time(orders, cli):
    done = cli("fit", "s", "t", "--model", "m", "--label", "y", "--label", "z")
    assert "as y and as z. One label is fitted at a time" in done.err
    for label in (["is_late", "x1_1"], "is_late,x1_1"):
        with pytest.raises(InputError, match="One label is fitted at a time"):
            adapt(orders[1], orders[1], label=label)
