import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import scale

from kccadaml import InputError
from kccadaml.columns.drift import ColumnProfile
from kccadaml.columns.options import TableOptions
from kccadaml.columns.text import PAIR_WEIGHT, emoticons, fit_terms, tf_idf, tokens
from kccadaml.io.frames import from_arrow
from kccadaml.io.table import ReadOptions
from kccadaml.task.reading import domains_from_tables

ROWS = range(60)
BASE = {"y": ["a", "b"] * 30, "x": [str(n % 7) for n in ROWS]}


def build(source, target=None, **options):
    columns = {"old.csv": source, "new.csv": target or source}
    tables = [from_arrow(name, pa.table(cells)) for name, cells in columns.items()]
    return domains_from_tables(
        tables[:1], tables[1:], TableOptions(label="y", **options), ReadOptions()
    )


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"{n % 9}.5" if n % 5 else "" for n in ROWS], "number"),
        ([["red", "dark green", ""][n % 3] for n in ROWS], "category, 3 values"),
        ([f"order number {n} came late" for n in ROWS], "text"),
        ([f"第{n}个订单还没有送到" for n in ROWS], "text"),
        ([f"{['refund', 'late'][n % 2]} #{n}" for n in ROWS], "text"),
        ([f"order {n}" for n in ROWS], "id, not a feature"),
        ([str(500 + n) for n in ROWS], "id, not a feature"),
        ([f"AB-{n * 977}-x" for n in ROWS], "id, not a feature"),
        ([f"2025-03-{1 + n % 28:02}" for n in ROWS], "date"),
        ([str(4_000_000 + 7919 * n) for n in ROWS], "number"),
        ([f"{500 + 37 * (n % 6):05}" for n in ROWS], "category, 6 values"),
        ([[n, 1.0] for n in ROWS], "vectors of 2"),
        ([f"{n}.JPG" for n in ROWS], "not used: images?"),
        (["7"] * 60, "not used: constant"),
        ([""] * 60, "not used: empty"),
    ],
)
def test_a_columns_kind_is_inferred(cells, kind):
    assert dict(build({**BASE, "c": cells}).schema.describe())["c"].startswith(kind)


def test_dates_that_one_file_holds_as_day_numbers_are_still_dates():
    days = [1 + n % 28 for n in ROWS]
    old, new = [f"2025-03-{day:02}" for day in days], [str(45716 + day) for day in days]
    X = build({**BASE, "c": old}, {**BASE, "c": new}).X
    assert_allclose(X[:60], X[60:])


def test_dates_become_their_weekday_month_and_hour():
    moments = pd.date_range("2023-11-20 03:00", periods=60, freq="37h")
    built = build({**BASE, "c": moments.strftime("%d.%m.%Y %H:%M").tolist()})
    names = [name for name, _ in built.schema.columns[0].features]
    found = dict(zip(names, built.X[:60].T, strict=False))
    assert_allclose(found["c: Saturday"], moments.day_of_week == 5)
    for part in ("month", "hour"):
        assert_allclose(found[f"c: {part}"], scale(getattr(moments, part).to_numpy(float)))


def test_a_stated_kind_wins():
    columns = {**BASE, "n": [str(n) for n in ROWS], "z": BASE["x"]}
    kinds = dict(build(columns, number=["N"], category=["x"], ignore=["z"]).schema.describe())
    assert kinds == {
        "y": "label, 2 classes",
        "n": "number",
        "x": "category, 7 values",
        "z": "not used: ignored as asked",
    }


def test_true_and_false_are_one_and_zero():
    built = build(
        {"y": [True, False] * 30, "x": ["TRUE", "false"] * 30},
        {"y": [1, 0] * 30, "x": [1.0, 0.0] * 30},
    )
    assert list(built.y) == list(built.X[:, 0]) == [1, 0] * 60


def test_later_rows_unlike_the_fitted_are_noted_and_ordinary_ones_are_not(caplog):
    rng = np.random.default_rng(0)

    def rows(count):
        return {
            "y": ["a", "b"] * (count // 2),
            "x": rng.lognormal(size=count),
            "z": rng.normal(50, 10, count),
            "c": rng.choice(["red", "blue"], count),
            "t": [f"note number {n}" for n in range(count)],
        }

    built = build(rows(200), rows(200))

    def notes(later):
        summaries = built.schema.encode(from_arrow("f", pa.table(later)))[1]
        drifts = zip(
            built.schema.names, map(ColumnProfile.drift, built.profiles, summaries), strict=True
        )
        return " ".join(f"{name!r} {drift}" for name, drift in drifts if drift)

    assert not any(notes(rows(count)) for count in (2, 6, 20, 60, 600) for _ in range(10))
    usual = rows(40)
    for change, note in [
        ({"z": 100 * usual["z"]}, "'z' has values far beyond"),
        ({"x": usual["x"] / 100}, "'x' is spread unlike"),
        ({"x": [""] * 40}, "'x' is empty far more often"),
        ({"c": ["pink"] * 40}, "'c' mostly has values"),
        ({"t": ["other"] * 40}, "'t' mostly has values or terms"),
    ]:
        assert note in notes(usual | change)


HALF_LABELLED = {**BASE, "y": BASE["y"][:30] + [""] * 30}


@pytest.mark.parametrize(
    ("old", "new", "note", "used"),
    [
        (["red", "blue", "red"] * 20, ["R", "B"] * 30, "has other values in each file", True),
        (["won", "lost"] * 30, ["won", "won", "lost"] * 20, "gives the source's label away", True),
        (BASE["x"], BASE["x"][:30] + [""] * 30, "known only once the label is", False),
        (BASE["x"], ["1", "2"] + [""] * 58, "known only once the label is", False),
        (BASE["x"], ["3"] * 60, "one value in the target", True),
        (BASE["x"], [""] * 60, "empty in the target", False),
        (BASE["x"], ["5000", *BASE["x"][1:]], "row 1, column 'c': 5000 is far outside", True),
        (BASE["x"], ["9999", *BASE["x"][1:]], "9999, which is read as unknown", True),
    ],
)
def test_a_misleading_column_is_named(old, new, note, used, caplog):
    built = build({**BASE, "c": old}, {**HALF_LABELLED, "c": new})
    assert note in caplog.text
    assert ("c" in built.schema.names) == used
    assert built.X.shape[1] == len(built.schema.roles)
    assert built.X.max() < 10


def test_a_few_numbers_and_an_open_band_are_a_category_and_a_lone_typo_is_named(caplog):
    bands = {**BASE, "c": (["0", "1", "2"] * 3 + ["3+"]) * 6}
    assert "c: category, 4 values" in build(bands, bands).schema.as_text()
    assert not caplog.text
    built = build({**BASE, "c": ["0", "1", "2"] * 20}, {**BASE, "c": ["0", "l", "2"] + ["1"] * 57})
    assert "c: category, 3 values" in built.schema.as_text()
    assert "new.csv, row 2, column 'c': 'l' is not a number" in caplog.text


def test_columns_of_one_domain_are_listed_and_a_misspelling_is_named(caplog):
    built = build({**BASE, "colour": BASE["x"]}, {**BASE, "color": BASE["x"]})
    assert built.schema.names == ["color", "x"]
    assert "Is 'color' the source's 'colour'" in caplog.text
    assert not built.X[:60, 0].any()


def test_a_gap_takes_the_median_and_a_flag():
    X = build({"y": ["a", "b"] * 2, "x": ["1", "", "2", "9"]}).X[:4]
    assert_allclose(X[:, 0], (np.array([1, 2, 2, 9]) - 4) / np.std([1, 2, 9]))
    assert list(X[:, 1]) == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (BASE, {"y": BASE["y"]}, "x: only in the source"),
        ({"Y2": BASE["y"], "x": BASE["x"]}, BASE, "old.csv has no column 'y'; the closest is 'Y2'"),
        ({**BASE, "y": ["a"] * 60}, BASE, "only the class 'a'"),
        (BASE, {**BASE, "y": ["0", "1"] * 30}, "share no class"),
        ({**BASE, "x": [1e300 * (n % 7) for n in ROWS]}, None, "beyond the limit of 1e"),
        ({"y": BASE["y"]}, None, "No column of new.csv can be a feature"),
        (BASE, {**BASE, "x": ["oops", *map(str, ROWS[1:])]}, "new.csv, row 1, column 'x': 'oops'"),
        (BASE, {**BASE, "x": ["inf", *map(str, ROWS[1:])]}, "'inf' is not a finite number"),
        (
            {"y": [f"c{n}" for n in range(1001)] * 3, "x": [0.5] * 3003},
            None,
            "beyond the limit of 1,000",
        ),
    ],
)
def test_unusable_tables_are_explained(source, target, message):
    with pytest.raises(InputError, match=message):
        build(source, target)


def test_tokens_in_several_scripts():
    assert tokens("Café, ДОМ! हिन्दी 订单慢x2") == [
        *["café", "дом", "हिन्दी"],
        *["订", "单", "慢", "订单", "单慢", "x2"],
    ]


def test_the_shortcut_for_ascii_text_keeps_the_rule():
    for codes in np.random.default_rng(0).integers(128, size=(200, 40)):
        text = "".join(map(chr, codes))
        assert [*tokens(text), "é"] == tokens(f"{text} é")


def test_emoticons_are_terms_and_leave_a_stored_models_features_alone():
    text = "Great :-) thanks:D <3 ^_^ only $5！ at 10:30, see:page http://a.b"
    assert emoticons(text) == [":-)", ":d", "<3", "^_^"]
    terms, idf = fit_terms(
        3 * ["good :) item", "good :( item"], 0, 100, pairs=True, with_emoticons=True
    )
    assert terms == [":(", ":)", "good", "good item", "item"]
    assert fit_terms(3 * ["good :) item"], 0, 100, True, with_emoticons=False)[0] == terms[2:]
    with_smiley, without = tf_idf(["good :) item", "good item"], terms[2:], idf[2:]).toarray()
    assert_allclose(with_smiley, without)
    assert tf_idf([":)"], terms[:3], idf[:3]).toarray().tolist() == [[0, 1, 0]]


def test_tf_idf_matches_scikit_learn():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.integers(30, size=rng.integers(12))) for _ in range(150)]
    expected = TfidfVectorizer(sublinear_tf=True, min_df=3)
    matrix = expected.fit_transform(texts)
    terms, idf = fit_terms(texts, 0, 1000, pairs=False)
    assert terms == list(expected.get_feature_names_out())
    assert_allclose(tf_idf(texts, terms, idf).toarray(), matrix.toarray())
    assert fit_terms(3 * ["a a a b", "b c a"], 3, 10, False)[0] == ["a", "b"]
    assert fit_terms(3 * ["a a a b", "b c a"], 0, 1, False)[0] == ["a"]
    expected = TfidfVectorizer(ngram_range=(1, 2), min_df=3).fit(texts)
    terms, idf = fit_terms(texts, 0, 10_000, pairs=True)
    assert terms == list(expected.get_feature_names_out())
    assert_allclose(idf / [PAIR_WEIGHT if " " in term else 1 for term in terms], expected.idf_)
