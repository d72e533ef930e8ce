import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

from kccadaml import InputError
from kccadaml.data.domains.build import build_domains
from kccadaml.data.features.apply import featurise
from kccadaml.data.features.text import fit_terms, tf_idf, tokens
from kccadaml.data.options import TableOptions
from kccadaml.tables.reader import from_arrow

ROWS = range(60)
BASE = {"y": ["a", "b"] * 30, "x": [str(n % 7) for n in ROWS]}


def build(source, target=None, **options):
    columns = {"old.csv": source, "new.csv": target or source}
    tables = [from_arrow(name, pa.table(own)) for name, own in columns.items()]
    return build_domains(*tables, TableOptions("y", **options))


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
        ([f"2025-03-{1 + n % 28:02}" for n in ROWS], "not used: dates"),
        (["7"] * 60, "not used: constant"),
        ([""] * 60, "not used: empty"),
    ],
)
def test_a_columns_kind_is_inferred(cells, kind):
    assert dict(build({**BASE, "c": cells}).schema.describe())["c"].startswith(kind)


def test_dates_that_one_file_holds_as_day_numbers_are_still_dates():
    days = [1 + n % 28 for n in ROWS]
    old, new = [f"2025-03-{day:02}" for day in days], [str(45716 + day) for day in days]
    assert build({**BASE, "c": old}, {**BASE, "c": new}).schema.unused == {"c": "dates"}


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


def test_columns_that_the_model_cannot_use_are_noted(caplog):
    old = {**BASE, "c": ["red", "blue"] * 30, "t": [f"note number {n}" for n in ROWS]}
    columns = build(old, {**old, "c": ["R", "B"] * 30}).schema.columns
    assert "'c' has other values in each file" in caplog.text
    featurise(from_arrow("f", pa.table({"x": [""], "c": ["pink"], "t": ["other"]})), columns)
    for note in ("'x' is empty", "'c' mostly has values", "'t' has no term"):
        assert note in caplog.text


def test_missing_numbers_take_the_median():
    assert list(build({"y": ["a", "b"] * 2, "x": ["1", "", "2", "9"]}).X[:4, 0]) == [1, 2, 2, 9]


def test_marks_mean_unlabelled_unless_the_source_uses_them():
    target = {**BASE, "y": ["", "NA", "?", "-1", " A ", "c"] * 10}
    assert list(build(BASE, target).y[60:66]) == [-1, -1, -1, -1, 0, 2]
    assert build({**BASE, "y": ["-1", "1"] * 30}, target).y[63] == 0


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (BASE, {"y": BASE["y"]}, "new.csv has no column 'x'"),
        ({"Y2": BASE["y"], "x": BASE["x"]}, BASE, "old.csv has no column 'y'; the closest is 'Y2'"),
        ({**BASE, "y": ["a"] * 60}, BASE, "only the class 'a'"),
        (BASE, {**BASE, "y": ["0", "1"] * 30}, "share no class"),
        ({**BASE, "y": [n / 7 for n in ROWS]}, None, "holds no classes"),
        ({"y": BASE["y"]}, None, "No column of old.csv can be a feature"),
        (BASE, {**BASE, "x": ["oops", *BASE["x"][1:]]}, "new.csv, row 1, column 'x': 'oops'"),
        (BASE, {**BASE, "x": ["inf", *BASE["x"][1:]]}, "'inf' is not a finite number"),
        ({"y": range(1001), "x": [0.5] * 1001}, None, "beyond the limit of 1,000"),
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


def test_tf_idf_matches_scikit_learn():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.integers(30, size=rng.integers(12))) for _ in range(50)]
    expected = TfidfVectorizer(sublinear_tf=True)
    matrix = expected.fit_transform(texts)
    terms, idf = fit_terms(texts, 0, 1000)
    assert terms == list(expected.get_feature_names_out())
    assert_allclose(tf_idf(texts, terms, idf).toarray(), matrix.toarray())
    assert fit_terms(["a a a b", "b c a"], 1, 10)[0] == ["a", "b"]
    assert fit_terms(["a a a b", "b c a"], 0, 1)[0] == ["a"]
