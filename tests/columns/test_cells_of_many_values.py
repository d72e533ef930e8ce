"""Vectors and tags in one cell, codes, letter case, heights and the choice of the id."""

import json

import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose

from kccadaml import AdaptiveClassifier, InputError, adapt, load_model
from kccadaml.columns.inference import infer_columns
from kccadaml.columns.options import TableOptions
from kccadaml.core.arrays import as_dense
from kccadaml.io.frames import from_frame

pytestmark = pytest.mark.usefixtures("few_trees")
RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(60, 3)).round(3)
WORDS = ["wool", "red", "hand wash", "silk", "gift", "sale"]
TAGS = [RNG.choice(WORDS, RNG.integers(1, 4), replace=False).tolist() for _ in range(120)]


def infer(*tables):
    *sources, target = (from_frame(table) for table in tables)
    frame = {"y": ["a"] * len(target), "z": RNG.normal(size=len(target))}
    columns, id_header, _ = infer_columns(
        sources, target.beside(from_frame(frame)), TableOptions(label="y")
    )
    return {column.name: column for column in columns}, id_header


def encoded(cells):
    column = infer({"x": cells})[0]["x"]
    return column.kind, as_dense(column.encode(from_frame({"x": cells})).features)


@pytest.mark.parametrize(
    "write",
    [str, np.ndarray.tolist, repr, *(lambda v, s=s: s.join(map(str, v)) for s in (" ", ";", ", "))],
)
def test_several_numbers_are_a_vector(write):
    kind, features = encoded([str(write(vector)) for vector in VECTORS])
    assert kind == "vector"
    assert_allclose(features, encoded(list(VECTORS))[1], atol=1e-5)


def test_numpys_own_numbers_in_a_list_are_a_vector():
    assert_allclose(encoded([str(list(v)) for v in VECTORS])[1], encoded(list(VECTORS))[1])


@pytest.mark.parametrize("separator", [";", "; ", " ", "|"])
def test_a_vector_may_have_decimal_commas(separator):
    cells = [separator.join(map(str, vector)).replace(".", ",") for vector in VECTORS]
    assert_allclose(encoded(cells)[1], encoded(list(VECTORS))[1], atol=1e-5)


@pytest.mark.parametrize("separator", [" ", ",", ", ", ";"])
@pytest.mark.parametrize("width", [3, 4])
def test_a_few_whole_numbers_are_a_vector(separator, width):
    colours = np.random.default_rng(width).integers(0, 256, (300, width))
    kind, features = encoded([separator.join(map(str, colour)) for colour in colours])
    assert kind == "vector"
    assert_allclose(features, encoded(list(colours))[1], atol=1e-5)


@pytest.mark.parametrize("write", [list, str])
def test_fractions_in_lists_of_many_lengths_are_refused_in_either_form(write):
    with pytest.raises(InputError, match="Give every vector the same length, or"):
        encoded([write(v[: 1 + n % 3].round(1).tolist()) for n, v in enumerate(VECTORS)])


def test_a_polars_array_is_a_vector():
    assert infer(polars.DataFrame({"x": VECTORS}))[0]["x"].kind == "vector"


WRITERS = ["|".join, "; ".join, ",".join, str, json.dumps, list, set]
WRITERS += [lambda tags: str(np.array(tags)), lambda tags: str(list(np.array(tags)))]


@pytest.mark.parametrize("write", WRITERS)
def test_several_tags_are_flags_however_each_table_joins_them(write):
    expected = [[word in tags for word in sorted(WORDS)] for tags in TAGS]
    kind, features = encoded([write(tags) for tags in TAGS])
    assert kind == "tags" and features.tolist() == expected
    tables = [{"x": list(map(each, TAGS))} for each in WRITERS]
    for source in tables:
        column = infer(source, {"x": list(map(write, TAGS))})[0]["x"]
        for later in tables:
            assert column.encode(from_frame(later)).features.toarray().tolist() == expected


@pytest.mark.parametrize("counts", [[1, 2], [2], [3], [1, 1, 1, 2, 2, 2, 2, 3], [1, 2, 3, 4]])
@pytest.mark.parametrize("separator", [",", ", ", ";"])
def test_a_surveys_numbered_picks_are_flags(counts, separator):
    rng = np.random.default_rng(0)
    picks = [sorted(1 + rng.permutation(8)[: rng.choice(counts)]) for _ in range(200)]
    kind, features = encoded([separator.join(map(str, row)) for row in picks])
    assert kind == "tags" and features.tolist() == [[n in p for n in range(1, 9)] for p in picks]


@pytest.mark.parametrize(
    "cells", ["1 1,5 2 2,5 3 3,5 4 4,5 5", "1 1,3 1,7 2 2,3 2,7 3", "1,2 1,4 1,6 1,8 2 2,3 3 3,5 4"]
)
def test_decimals_that_happen_to_rise_are_numbers(cells):
    assert encoded(cells.split() * 20)[0] == "number"


def test_a_tag_may_hold_another_separator():
    cells = [";".join(tags).replace("hand wash", "wash, then dry") for tags in TAGS]
    column = infer({"x": cells})[0]["x"]
    found = column.encode(from_frame({"x": ["wash, then dry", "wash, then dry|red"]})).features
    assert [[column.tags[n] for n in row.indices] for row in found] == [
        ["wash, then dry"],
        ["red", "wash, then dry"],
    ]


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ("{0},{1}00.5", "number"),
        ("{0},{1}", "number"),
        ("(555) {0} 123{1}", "category"),
        ("0{0}1 23{1} 45", "category"),
        ("+4{0} 23{1} 45", "category"),
        ("({0}, 1{0}]", "category"),
        ("[{0}.5, 1{0}.5)", "category"),
        ("Town{0}, State{1}", "category"),
        ("{0}'{1}\"", "number"),
    ],
)
def test_other_cells_with_separators_are_neither(form, kind):
    assert encoded([form.format(*RNG.integers(1, 5, 2)) for _ in range(200)])[0] == kind


def test_lists_of_codes_are_tags_even_in_a_batch_of_one_length():
    codes = [[WORDS.index(tag) for tag in tags] for tags in TAGS]
    kind, features = encoded(codes)
    assert kind == "tags"
    assert features.tolist() == [[word in tags for word in WORDS] for tags in TAGS]
    later = infer({"x": codes})[0]["x"].encode(from_frame({"x": [[5, 0], None, [1, 9]]}))
    assert list(zip(*later.features.nonzero(), strict=True)) == [(0, 0), (0, 5), (2, 1)]


def test_lists_of_codes_are_tags_if_most_hold_one():
    assert encoded([[n % 4] for n in range(57)] + [[0, 2]] * 3)[0] == "tags"


@pytest.mark.parametrize("first", [2**62, 2**90])
def test_an_id_may_have_more_digits_than_a_float(first):
    assert infer({"order": [first + 3 * n for n in range(90)]})[1] == "order"
    assert encoded([first + 10**17 * int(n) ** 2 // 50 for n in RNG.permutation(40)])[0] == "number"


def test_heights_are_inches():
    cells = ["5'8\"", "6' 0\"", "5 ft 11 in", "5′2″", "6'", "70 in", "5'10"]
    column = infer({"x": cells})[0]["x"]
    inches = column.encode(from_frame({"x": cells})).summary[:7]
    assert_allclose(inches, [68, 72, 71, 62, 72, 70, 70])


@pytest.mark.parametrize("loses", [0, 1, 2])
def test_codes_that_lost_their_zeros_in_one_table_are_the_same(loses):
    codes = ["00501", "02134", "10001"] * 5
    tables = [{"zip": [int(c) if n == loses else c for c in codes]} for n in range(3)]
    column = infer(*tables[:2])[0]["zip"]
    assert column.levels == codes[:3]
    assert list(column.encode(from_frame(tables[2])).summary) == [0, 1, 2] * 5


@pytest.mark.parametrize(
    ("values", "count"),
    [
        (["AA", "Aa", "aa"], 3),
        (["AaBb", "AAbb", "aaBB", "aabb"], 4),
        (list("CcDdEe"), 6),
        (["yes", "Yes", "YES", "no", "No", "NO"], 2),
        (list("MmFf"), 2),
        (list("ABCDE" * 4 + "abcde"), 5),
        (["yes", "Yes", "", ""], 2),
        (["New York"] * 9 + ["new York"] + ["Boston"] * 30, 2),
    ],
)
def test_case_tells_values_apart_only_where_typing_cannot_explain_it(values, count):
    assert len(infer({"x": values * 6})[0]["x"].levels) == count


def test_tables_that_each_keep_to_one_case_have_the_same_values():
    assert infer({"x": list("ABCDE" * 6)}, {"x": list("abcde" * 6)})[0]["x"].levels == [*"abcde"]


def test_the_id_tells_the_rows_apart_and_a_sparse_rank_is_a_feature():
    rows = np.arange(100)
    table = {
        "customer_id": [f"C{n * 7 % 60}" for n in rows],
        "refund_id": [f"R{n}" if n < 9 else "" for n in rows],
        "rank": np.where(rows < 25, rows + 1, np.nan),
    }
    columns, id_header = infer(table)
    assert id_header is None and columns["rank"].kind == "number"
    assert infer(table | {"order": [f"O{n}" for n in rows]})[1] == "order"
    assert infer({name: [f"O{n}" for n in rows] for name in ("customer_id", "id")})[1] == "id"


def test_such_columns_and_classes_survive_the_file_and_the_graph(tmp_path):
    rows = pd.DataFrame({"tags": list(map(", ".join, TAGS)), "gene": ["AA", "Aa", "aa"] * 40})
    rows["zip"], rows["x"] = RNG.choice(["00501", "10001", "02134"], 120), RNG.normal(size=120)
    rows["y"] = np.where(
        rows.tags.str.contains("wool"), "bb", np.where(rows.gene == "Aa", "Bb", "BB")
    )
    adapt(rows, label="y", model=tmp_path / "m.kcca")
    model, later = load_model(tmp_path / "m.kcca"), rows.assign(zip=rows.zip.str.lstrip("0"))
    assert np.mean(model.predict(later.assign(tags=TAGS)) == rows.y) > 0.95
    assert model.evaluate(later.assign(x=-rows.x))["error"] < 5
    pytest.importorskip("onnx")
    from tests.model.test_export import assert_agrees

    assert_agrees(model, later.assign(tags=later.tags.mask(later.x > 1.6)), tmp_path)


@pytest.mark.parametrize("blank", ["nan", "NA", " ", "null", "?", "None", "-", "."])
def test_python_reads_labels_as_files_are_read(blank, caplog):
    X = pd.DataFrame({"x": np.tile([0.0, 5], 40) + RNG.normal(size=80), "extra": [{"a": 1}] * 80})
    y = np.array(["no", "yes"] * 25 + ["No ", "YES"] * 5 + [blank] * 20)
    model = AdaptiveClassifier().fit(X, y, sample_domain=np.repeat([0, -1], 40))
    assert list(model.classes_) == ["no", "yes"] and model.score(X[50:], y[50:]) > 0.8
    assert "'extra' is not used: of a type that cannot be read" in caplog.text


@pytest.mark.parametrize("name", ["p.json", "p.JSONL", "p.tsv", "p.html"])
def test_an_outputs_name_must_not_promise_another_format(name, tmp_path):
    with pytest.raises(InputError, match=r"Name it \.csv or \.parquet"):
        adapt({"x": [1], "y": [1]}, label="y", predictions=tmp_path / name)
