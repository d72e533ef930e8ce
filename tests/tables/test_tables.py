"""Files as people save them give the clean file's result, or a message that names the place."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kccadaml import InputError
from kccadaml.data.domains.build import read_domains
from kccadaml.data.options import TableOptions
from kccadaml.tables import table as limits
from kccadaml.tables.numbers import require_numbers
from kccadaml.tables.reader import read_table
from tests.helpers import write_csv

HEADER = ["Size", "Région", "Label"]
ROWS = [[f"{n * 1.25:.2f}", ["Nord", "Île", "Süd"][n % 3], str(n % 2)] for n in range(1, 25)]


def changed(column, change):
    return [HEADER, *([change(c) if i == column else c for i, c in enumerate(r)] for r in ROWS)]


def frame():
    return pd.DataFrame(ROWS, columns=HEADER).astype({"Size": float, "Label": float})


def workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [["Export"], [], HEADER, *frame().to_numpy().tolist()]:
        sheet.append(row)
    book.save(path)


CLEAN = [HEADER, *ROWS]
VARIANTS = {
    "tabs": lambda path: write_csv(path, CLEAN, delimiter="\t"),
    "semicolons and decimal commas": lambda path: write_csv(
        path, changed(0, lambda cell: cell.replace(".", ",")), delimiter=";"
    ),
    "quoted decimal commas": lambda path: write_csv(
        path, changed(0, lambda c: c.replace(".", ","))
    ),
    "byte-order mark": lambda path: write_csv(path, CLEAN, "utf-8-sig"),
    "utf-16": lambda path: write_csv(path, CLEAN, "utf-16"),
    "utf-16 with no mark": lambda path: write_csv(path, CLEAN, "utf-16-le"),
    "windows": lambda path: write_csv(path, CLEAN, "cp1252"),
    "bare returns": lambda path: write_csv(path, CLEAN, lineterminator="\r"),
    "blank rows": lambda path: write_csv(path, [[], HEADER, *ROWS[:5], [""] * 3, *ROWS[5:], []]),
    "title": lambda path: write_csv(path, [["Export of Label", "", ""], [], *CLEAN]),
    "header's case and spaces": lambda path: write_csv(
        path, [[f" {h.upper()} " for h in HEADER], *ROWS]
    ),
    "values' case and spaces": lambda path: write_csv(
        path, changed(1, lambda c: f" {c.upper()}\xa0")
    ),
    "labels as 1.0": lambda path: write_csv(path, changed(2, lambda cell: f"{cell}.0")),
    "other column order": lambda path: write_csv(path, [row[::-1] for row in CLEAN]),
    "trailing separators": lambda path: write_csv(path, [[*row, ""] for row in CLEAN]),
    "parquet": lambda path: frame().to_parquet(path),
    "excel": workbook,
}


@pytest.mark.parametrize("role", [0, 1], ids=["source", "target"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_result(variant, role, tmp_path):
    paths = [write_csv(tmp_path / "clean.csv", CLEAN)] * 2
    expected = read_domains(*paths, TableOptions("label"))
    paths[role] = tmp_path / "variant"
    VARIANTS[variant](paths[role])
    found = read_domains(*paths, TableOptions("label"))
    assert_array_equal(found.X, expected.X)
    assert_array_equal(found.y, expected.y)
    assert found.schema.classes == ["0", "1"]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1252", ["café", "plain"]),
        ("cp1252", ["Größe 5 €", "señor", "naïve – “quoted”"]),
        ("gb18030", ["我的订单还没有送到", "请退还多收的费用", "应用程序无法登录"]),
        ("cp1251", ["Заказ ещё не доставлен", "Верните деньги за подписку"]),
        ("cp932", ["注文した商品がまだ届きません", "パスワードを忘れました"]),
    ],
)
def test_windows_encodings_are_recognised(encoding, texts, tmp_path):
    path = write_csv(tmp_path / "t.csv", [["text", "n"], *([t, 1] for t in texts * 5)], encoding)
    assert read_table(path, ["text"]).text("text").to_pylist() == texts * 5


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2,000", "1e3"], [1234.5, 2000, 1000]),
        (["1.234,5", "2.000", "-,5"], [1234.5, 2000, -0.5]),
        (["$5", "12%", "(3)", "−4", "1 000 000"], [5, 0.12, -3, -4, 1e6]),
        (["NA", "?", "7"], [np.nan, np.nan, 7]),
    ],
)
def test_numbers_as_people_write_them(cells, values, tmp_path):
    path = write_csv(tmp_path / "t.csv", [["x", "y"], *([cell, "a"] for cell in cells)])
    assert_array_equal(require_numbers(read_table(path, ["x"]), "x"), values)


def test_an_ambiguous_mark_is_asked_about(tmp_path):
    path = write_csv(tmp_path / "t.csv", [["x", "y"], ["5", "a"], ["1,234", "b"]], delimiter=";")
    with pytest.raises(InputError, match=r"t.csv, line 3, column 'x': '1,234'.*--decimal"):
        require_numbers(read_table(path, ["x"]), "x")
    assert list(require_numbers(read_table(path, ["x"], decimal=","), "x")) == [5, 1.234]


def test_a_stated_mark_does_not_override_a_proven_one(tmp_path):
    path = write_csv(tmp_path / "t.csv", [["x", "y"], ["0.5", "a"], ["1.234", "b"]])
    assert list(require_numbers(read_table(path, ["x"], decimal=","), "x")) == [0.5, 1.234]


def truncated(write):
    data = io.BytesIO()
    write(data)
    return data.getvalue()[:200]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n", "has a header but no rows"),
        (b"a,b\n1,2\n1,2,3\n4,5\n", "line 3 has 3 cells, but the header has 2"),
        (b"a,b,c\n1,2,3\n1,2\n4,5,6\n", "line 3 has 2 cells"),
        (b'a,b\n1,2\n"open,3\n4,5\n', "line 3 has a quote"),
        (b"a,A\n1,2\n", "two columns named"),
        (b"a,b\n1," + b"x" * 1_000_001 + b"\n", "limit of 1,000,000 characters"),
        ("a,b\né,é\né,".encode() + b"\xff\n", "line 3 is not valid UTF-8"),
        (truncated(frame().to_parquet), "damaged Parquet"),
        (truncated(workbook), "not a readable Excel"),
    ],
    ids=range(10),
)
def test_a_broken_file_is_named_with_its_cause(data, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read_table(tmp_path / "t.csv", ["a"])


@pytest.mark.parametrize("variant", ["tabs", "parquet", "excel"])
@pytest.mark.parametrize("limit", ["ROWS", "COLUMNS", "CELLS"])
def test_limits_hold_for_every_format(limit, variant, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, f"MOST_{limit}", 2)
    VARIANTS[variant](tmp_path / "t")
    with pytest.raises(InputError, match=f"limit of 2 {limit.lower()}"):
        read_table(tmp_path / "t", ["label"])
