"""Cells that could pass for something else: fillers, two units, and quantities in whole numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kccadaml import AdaptiveClassifier, AdaptiveRegressor, InputError, adapt
from kccadaml.columns.options import TableOptions
from kccadaml.io.frames import from_frame
from kccadaml.task.reading import read_domains
from kccadaml.values.fillers import find_fillers

pytestmark = pytest.mark.usefixtures("few_trees")
RNG = np.random.default_rng(0)
A, B, NOISE = RNG.normal(size=(3, 600))
Y = (50 + 5 * A + NOISE).round(2)
DOMAIN, HIDDEN = np.repeat([0, -1], [400, 200]), np.arange(600) >= 440


def read(options=None, **columns):
    table = pd.DataFrame({"a": A, "b": B, "y": np.where(HIDDEN, np.nan, Y)} | columns)
    return read_domains([table[:400], table[400:]], [], TableOptions(label="y", **options or {}))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([*Y, -999], [-999]),
        ([*Y, -1, 9999, 999.9], [-1, 999.9, 9999]),
        ([1, 2, 3, 4, 5, 98, 99], [98, 99]),
        ([*range(40), -9], [-9]),
        ([*range(40), -1], []),
        ([*range(-12, 40), -1, -9], []),
        ([9, 19, 29, 49, 99], []),
        ([*range(0, 900, 7), 999], []),
        ([*Y, 5000], []),
        ([*(Y - 50), -1], []),
    ],
)
def test_a_filler_is_spelt_as_one_and_lies_apart(values, expected):
    assert find_fillers(np.array(values, float)) == expected


@pytest.mark.parametrize("filler", [-999, 9999, -1, -99.9])
def test_fillers_are_unlabelled_rows_in_every_way_in(filler):
    is_unknown = HIDDEN | (np.arange(600) % 9 == 0)
    table = pd.DataFrame({"a": A, "y": np.where(is_unknown, filler, Y)})
    clean = table.assign(y=np.where(is_unknown, np.nan, Y))
    found, expected = (adapt(rows[:400], rows[400:], label="y") for rows in (table, clean))
    assert_array_equal(found.predict(), expected.predict())
    assert found.evaluate({"a": [0.0, 1.0], "y": [filler, 55]})["rows"] == 1
    with pytest.warns(UserWarning, match="taken as unlabelled"):
        model = AdaptiveRegressor().fit(table[["a"]], table.y, DOMAIN)
    assert_allclose(model.predict(table[400:]), expected.predict(), atol=0.3)


def test_a_filler_in_a_column_is_a_missing_value():
    found, expected = (read(b=np.where(B > 1, blank, B)) for blank in (-999, np.nan))
    assert_array_equal(found.X, expected.X)


def test_a_label_that_only_the_target_is_full_of_is_ambiguous():
    with pytest.raises(InputError, match="has 0 on 160 of the target's 200 rows"):
        read(y=np.where(HIDDEN, 0, Y - 50))
    with pytest.raises(InputError, match="has 0 on 20 of the target's rows"):
        read(y=np.r_[Y[:420], np.zeros(20), np.full(160, np.nan)])
    words = np.where(HIDDEN, "open", np.where(A > 0, "won", "lost"))
    with pytest.raises(InputError, match="has 'open' on 160"):
        AdaptiveClassifier().fit(A[:, None], words, DOMAIN)
    with pytest.raises(InputError, match="has '-1' on 1"):
        read(y=np.where(HIDDEN | (A < 0), -1, 1))
    assert not np.isnan(read(y=np.where(A < 0.5, 0, Y)).y).any()


@pytest.mark.parametrize("name", ["b", "y"])
@pytest.mark.parametrize("is_other", [DOMAIN < 0, B > 0.5])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("{} °C", "{} °F"),
        ("${}", "€{}"),
        ("{} USD", "{} CAD"),
        ("£{}", "{} SEK"),
        ("{} mg/dL", "{} mmol/L"),
    ],
)
def test_two_units_are_refused(name, is_other, one, other):
    cells = [(other if differs else one).format(y) for y, differs in zip(Y, is_other, strict=True)]
    with pytest.raises(InputError, match=f"olumn '{name}'"):
        read(**{name: cells})


@pytest.mark.parametrize("is_other", [DOMAIN < 0, B > 0.5])
@pytest.mark.parametrize(
    ("one", "other", "factor"),
    [
        ("kg", "Lbs", 2.20462),
        ("cm", "inches", 1 / 2.54),
        ("km/h", "mph", 0.621371),
        ("years", "months", 12),
    ],
)
def test_common_units_are_converted(is_other, one, other, factor):
    cells = [
        f"{y * factor:.4f} {other}" if o else f"{y} {one}" for y, o in zip(Y, is_other, strict=True)
    ]
    found = read(b=cells, y=cells)
    assert_allclose([found.X[:, 1], found.y], [Y, Y], rtol=1e-4)
    with pytest.raises(InputError, match="numbers with none"):
        read(b=["70", *cells[1:]])


@pytest.mark.parametrize(
    ("pattern", "factor"), [("{}%", 1), ("{} lb", 2.2), ("${}", 0.01), ("{}", 1000)]
)
def test_bare_numbers_of_another_size_are_refused(pattern, factor):
    cells = np.where(DOMAIN < 0, Y, [pattern.format(round(y * factor, 3)) for y in Y])
    with pytest.raises(InputError, match=r"Column 'b'.* unit"):
        read(b=cells)


def test_a_few_cells_in_another_unit_are_unknown():
    is_stray = np.arange(600) % 50 == 3
    found = read(b=np.where(is_stray, "17 km/kg", [f"{y} kmpl" for y in Y]))
    assert_allclose(found.X, read(b=np.where(is_stray, np.nan, Y)).X)


def test_a_change_of_scale_can_be_stated_and_addresses_have_no_units():
    assert "b" in read({"number": "b"}, b=np.where(DOMAIN < 0, 1000 * Y, Y)).schema.names
    assert "b" in read(b=[f"{n} {('Main', 'Oak')[n % 2]} St" for n in range(600)]).schema.names


def test_words_mark_unlabelled_rows_of_a_number():
    y = np.where(HIDDEN, "TBD", Y)
    assert_array_equal(read(y=y).y, read().y)
    assert AdaptiveRegressor().fit(A[:, None], y, DOMAIN).evidence_["rows"] == 40


def test_spellings_of_one_currency_agree_and_codes_are_no_units():
    spelt = [("${}", "{} USD", "{}", "US${}")[n % 4].format(y) for n, y in enumerate(Y)]
    assert_allclose(read(b=spelt).X, read(b=Y).X)
    seats = [f"{n % 30 + 1}{'ABCD'[n % 4]}" for n in range(600)]
    assert read(b=seats).schema.columns[1].kind == "category"


def test_a_later_amount_in_another_currency_is_refused():
    schema = read(b=[f"${y}" for y in Y]).schema
    assert schema.encode(from_frame({"a": 0, "b": "50 USD"}))[0][0, 1] == 50
    with pytest.raises(InputError, match=r"'¥50' is not a number in \$"):
        schema.encode(from_frame({"a": 0, "b": "¥50"}))


@pytest.mark.parametrize(
    "y",
    [
        Y.round(),
        (20 + 4 * A + 4 * NOISE).round().clip(0),
        10 * (30 + 6 * A + NOISE).round(),
        RNG.poisson(np.exp(0.3 + 0.5 * A)),
        (5 + 1.5 * A).round().clip(0, 10),
        np.array([25, 40, 60, 75, 100, 150, 200])[(3 + 1.5 * A).round().clip(0, 6).astype(int)],
        (50 + 5 * NOISE).round(),  # no column tells
    ],
)
def test_whole_quantities_are_numbers(y):
    assert read(y=y).schema.classes is None


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "codes", [np.arange(8), np.arange(12), np.arange(1, 61), 100 + 7 * np.arange(30)]
)
def test_numbered_classes_stay_classes(codes, seed):
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(3, len(codes) + 3) ** (seed % 2)  # may be numbered by their frequency
    y = rng.choice(len(codes), 600, p=shares / shares.sum())
    a, b, c = 2 * rng.normal(size=(3, len(codes)))[:, y] + rng.normal(size=(3, 600))
    assert read(a=a, b=b, c=c, y=codes[y]).schema.classes


def test_ratings_stay_classes_and_whole_old_scores_are_a_number():
    assert read(y=(3 + A).round().clip(1, 5)).schema.classes == list("12345")
    table = pd.DataFrame(
        {"a": A, "old": (50 + 5 * A).round(), "y": np.where(HIDDEN, np.nan, Y.round())}
    )
    assert (
        read_domains([table], [], TableOptions(label="y", old_scores="old")).schema.classes is None
    )


def with_other_label(label, count):
    """The first `count` of the rows to predict get it."""
    y = np.where(HIDDEN, None, np.where(A > 0, "mild", "severe"))
    y[np.flatnonzero(HIDDEN)[:count]] = label
    return y


@pytest.mark.parametrize("label", ["None", "-1", "pending", "99"])
def test_a_label_that_may_be_a_new_class_or_none_is_refused(label):
    with pytest.raises(InputError, match=f"label '{label.lower()}' on 12 of the target's rows"):
        read(y=with_other_label(label, 12))
    if label != "None":  # in Python, that text is a class
        with pytest.raises(InputError, match="If it is a new class, rename it"):
            AdaptiveClassifier().fit(
                A[:, None], with_other_label(label, 12), -1 * (np.arange(600) > 399)
            )


@pytest.mark.parametrize(("label", "count"), [("None", 140), ("-1", 2), ("To do", 12), ("TBC", 12)])
def test_a_clear_placeholder_beside_empty_labels_is_one(label, count):
    assert_array_equal(np.isnan(read(y=with_other_label(label, count)).y), HIDDEN)


def test_zeros_for_unlabelled_rows_are_refused_though_some_are_true():
    counts = np.random.default_rng(0).poisson(2, 600) * 1.5
    with pytest.raises(InputError, match="has no empty label, and has 0 on"):
        read({"label_kind": "number"}, y=np.where(HIDDEN, 0, counts))
