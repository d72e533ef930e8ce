"""Rows that are not data, short rows, stray bytes and headers that differ only in case."""

import numpy as np
import pandas as pd
import polars
import pyarrow.parquet as pq
import pytest

from kccadaml import InputError, adapt
from kccadaml.io.reader import read_table, stream_table
from kccadaml.io.table import ReadOptions, concat_tables
from tests.helpers import nonlinear
from tests.io.writers import cells

ROWS = [f"R{n:03},{n * 1.5},{'ab'[n % 2]},{'yes' if n < 9 else ''}" for n in range(40)]
HEADER = "id,mass,kind,y"


def read(tmp_path, lines, **options):
    (path := tmp_path / "t.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return cells(read_table(path, ["y"], ReadOptions(**options)))


@pytest.mark.parametrize(
    "top",
    [
        [",kg,,"],
        [",%,,"],
        ["-,1/s,-,-"],
        [",-,,"],
        [",0-60,,"],
        ["string,continuous,discrete,discrete", ",,,class"],
        ["string,continuous,discrete,discrete", "meta,,ignore,class"],
        ["Respondent,1. How heavy is it?,Which kind?,Did it work?", "{id},{QID1},{QID2},{QID3}"],
    ],
)
@pytest.mark.parametrize(
    "bottom",
    [
        [],
        ["", "Source: our spring survey"],
        ["Notes: weighed twice, by hand, at dawn, in May, indoors", "* An estimate,,,"],
        ["(40 rows)"],
        ["Source: a survey, 2024"],
        ["Notes:", "Prices exclude tax."],
        ["```"],
        ["END"],
        ["Exported on,2024-03-01"],
        ["Average,29.25,,"],
    ],
)
def test_units_and_footnotes_give_the_clean_table(top, bottom, tmp_path, caplog):
    clean = read(tmp_path, [HEADER, *ROWS])
    assert read(tmp_path, [HEADER, *top, *ROWS, *bottom]) == clean
    assert "line 2, which looks like units" in caplog.text
    assert cells(concat_tables([*stream_table(tmp_path / "t.csv", ["y"], rows=7)])) == clean


@pytest.mark.parametrize("row", ["R999,n/a,c,", "R999,,,", ",heavy,a,", "x,2.5,c,maybe", "R999"])
def test_an_odd_row_of_data_stays_at_either_end(row, tmp_path):
    assert len(read(tmp_path, [HEADER, row, *ROWS, row])["id"]) == len(ROWS) + 2


@pytest.mark.parametrize(
    ("top", "bottom"),
    [
        ([",kg,,", "xk29f,,new,"], []),
        ([",kg,,", "xkf,,my parcel,"], []),
        ([",kg,,", "Alice,,new,"], []),
        ([], ["xk29f,,new,", "Source: our survey"]),
        ([], ["xkf,,new,", "Source: our survey"]),
    ],
)
def test_a_sparse_row_of_data_stays_beside_a_stray_row(top, bottom, tmp_path):
    rows = [
        row.replace(",a,", f",text {n} a,").replace(",b,", f",text {n} b,")
        for n, row in enumerate(ROWS)
    ]
    assert len(read(tmp_path, [HEADER, *top, *rows, *bottom])["id"]) == len(ROWS) + 1


def test_unlabelled_texts_are_no_footnotes(tmp_path):
    texts = [f"text number {n} is {'long ' * (n % 5)}," + "yes" * (n < 5) for n in range(30)]
    assert len(read(tmp_path, ["text,y", *texts, "", "Source: a text like the rest"])["y"]) == 31


@pytest.mark.parametrize("separator", ",;\t|")
def test_rows_may_lack_their_empty_last_cells(separator, tmp_path):
    lines = [line.replace(",", separator) for line in (HEADER, *ROWS)]
    short = [line.rstrip(separator) for line in lines]
    assert read(tmp_path, short) == read(tmp_path, lines)
    assert read(tmp_path, short[1:], no_header=True) == read(tmp_path, lines[1:], no_header=True)


def test_a_stray_byte_near_the_start_leaves_a_file_utf8(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(b"a,b\nBe\x92rn,1\n" + ("Köln,2\n" * 9).encode())
    assert cells(read_table(path, ["a"]))["a"][:2] == ["Be\ufffdrn", "Köln"]


def test_a_stray_byte_is_refused_only_in_a_stated_encoding(tmp_path, caplog):
    (path := tmp_path / "t.csv").write_bytes(("a,b\n" + "é,é\n" * 20_000).encode() + b"x\xff,1\n")
    assert cells(read_table(path, ["a"]))["a"][-2:] == ["é", "x\ufffd"]
    assert "has bytes that are not utf-8" in caplog.text
    with pytest.raises(InputError, match=r"line 20002 .* not valid utf-8"):
        read_table(path, ["a"], ReadOptions("utf-8"))


@pytest.mark.parametrize("label", ["Y", "y"])
def test_headers_that_differ_in_case_are_other_columns(label):
    task = nonlinear("number", n_source=100, n_target=80)
    rows = task.X.assign(**{label: task.y}).rename(
        columns={"a": label.swapcase(), "b": "T", "c": "t"}
    )
    plain = task.X.assign(y=task.y)
    fits = [
        adapt(each[task.domain == 0], each[task.domain < 0], label=name)
        for each, name in ((rows, label), (plain, "y"))
    ]
    later = rows.drop(columns=label).iloc[:, ::-1]
    assert np.corrcoef(fits[0].predict(later), fits[1].predict(task.X))[0, 1] > 0.98


def test_a_range_index_holds_for_its_own_file_and_length(tmp_path):
    frame = pd.DataFrame({"a": np.arange(9)}, pd.RangeIndex(100, 118, 2, name="customer"))
    (tmp_path / "parts").mkdir()
    frame[:4].to_parquet(tmp_path / "parts/0.parquet")
    frame[4:].to_parquet(tmp_path / "parts/1.parquet", row_group_size=2)
    assert cells(read_table(tmp_path / "parts", ["a"]))["customer"] == list(map(str, frame.index))
    pq.write_table(pq.read_table(tmp_path / "parts/1.parquet")[1:], tmp_path / "filtered.parquet")
    assert "customer" not in read_table(tmp_path / "filtered.parquet", ["a"])


def test_polars_integers_of_128_bits(tmp_path):
    values = [1, -2, None, 2**70]
    frame = polars.DataFrame({"a": polars.Series(values, dtype=polars.Int128), "b": list("wxyz")})
    frame.write_parquet(tmp_path / "t.parquet")
    expected = {"a": ["1", "-2", "", str(2**70)], "b": list("wxyz")}
    assert cells(read_table(tmp_path / "t.parquet", ["a"])) == expected
