"""Files as people save them give the clean file's result, or a message that gives the cause."""

import gzip
import os
import threading

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kccadaml.core.errors import InputError
from kccadaml.io import input_file
from kccadaml.io import table as limits
from kccadaml.io.reader import read_table, stream_table
from kccadaml.io.table import ReadOptions
from kccadaml.values.categories import read_categories
from kccadaml.values.numbers import require_numbers
from tests.io.writers import FORMATS, as_csv, as_zip, cells, random_columns, reader, saved

HEADER = ["Size", "Région", "Label"]
ROWS = [[f"{n * 1.25:.2f}", ["Nord", "Île", "Süd"][n % 3], str(n % 2)] for n in range(1, 25)]
CLEAN = [HEADER, *ROWS]
FRAME = pd.DataFrame(ROWS, columns=HEADER).astype({"Size": float, "Label": float})


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


def changed(column, change):
    return [HEADER, *([change(c) if i == column else c for i, c in enumerate(r)] for r in ROWS)]


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [["Export"], [], HEADER, *FRAME.to_numpy().tolist()]:
        sheet.append(row)
    return saved(book.save)


def as_r(separator):
    rows = [[f'"{n}"', size, f'"{name}"', label] for n, (size, name, label) in enumerate(ROWS, 1)]
    return "\n".join(map(separator.join, [[f'"{name}"' for name in HEADER], *rows]))


COMMAS = changed(0, lambda cell: cell.replace(".", ","))
VARIANTS = {
    "tabs": as_csv(CLEAN, delimiter="\t"),
    "semicolons and decimal commas": as_csv(COMMAS, delimiter=";"),
    "quoted decimal commas": as_csv(COMMAS),
    "byte-order mark": as_csv(CLEAN, "utf-8-sig"),
    "utf-16": as_csv(CLEAN, "utf-16"),
    "windows": as_csv(CLEAN, "cp1252"),
    "bare returns": as_csv(CLEAN, lineterminator="\r"),
    "blank rows": as_csv([[], HEADER, *ROWS[:5], [""] * 3, [" "], *ROWS[5:], []]),
    "title": as_csv([["Export of Label", "", ""], [], *CLEAN]),
    "stated separator": b"sep=:\n" + as_csv(CLEAN, delimiter=":"),
    "header's case and spaces": as_csv([[f" {h.upper()} " for h in HEADER], *ROWS]),
    "values' case and spaces": as_csv(changed(1, lambda c: f" {c.upper()}\xa0")),
    "labels as 1.0": as_csv(changed(2, lambda cell: f"{cell}.0")),
    "other column order": as_csv([row[::-1] for row in CLEAN]),
    "trailing separators": as_csv([[*row, ""] for row in CLEAN]),
    "trailing separators below the header": as_csv([HEADER, *([*row, ""] for row in ROWS)]),
    "spaces before quotes": "\n".join(", ".join(f'"{c}"' for c in row) for row in CLEAN),
    "repeated header": as_csv([HEADER, *ROWS[:9], HEADER, *ROWS[9:]]),
    "totals": as_csv([*CLEAN, ["375", "Total", "12"]]),
    "subtotals": as_csv([r[1:] + r[:1] for r in [*CLEAN[:3], ["3.75", "Subtotal", ""], *ROWS[2:]]]),
    "aligned with spaces": "\n".join("".join(f"{c:>9}" for c in row) for row in CLEAN),
    "aligned to the left": "\n".join("".join(f"{c:<9}" for c in row) for row in CLEAN),
    "R's write.table": as_r(" "),
    "R's write.table with tabs": as_r("\t"),
    "R's write.table with commas": as_r(","),
    "R's write.csv": '"",' + as_r(","),
    "parquet": FRAME.to_parquet(),
    "excel": workbook(),
    "json lines with bare returns": FRAME.to_json(orient="records", lines=True).replace("\n", "\r"),
    **{
        f"json {orient}": FRAME.to_json(orient=orient)
        for orient in ("records", "columns", "index", "split", "table")
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_result(variant, read):
    table = read(VARIANTS[variant], ["label"])
    assert_array_equal(require_numbers(table, "size"), np.arange(1, 25) * 1.25)
    for position in (1, 2):
        found = read_categories(table, HEADER[position])
        assert [found.values[code] for code in found.codes] == [r[position].lower() for r in ROWS]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1252", ["café", "plain"]),
        ("cp1252", ["Größe 5 €", "señor", "naïve – “quoted”"]),
        ("gb18030", ["我的订单还没有送到", "请退还多收的费用", "应用程序无法登录"]),
        ("cp1251", ["Заказ ещё не доставлен", "Верните деньги за подписку"]),
        ("cp932", ["注文した商品がまだ届きません", "パスワードを忘れました①"]),
        ("cp874", ["ยังไม่ได้รับสินค้า"]),
    ],
)
def test_a_windows_encoding_is_guessed_and_named(encoding, texts, read, caplog):
    texts = ["plain"] * 9000 + texts * 5
    table = read(as_csv([["a", "n"], *([text, 1] for text in texts)], encoding))
    assert table.text("a").to_pylist() == texts
    assert f"read as {encoding}. If that is wrong, set encoding=" in caplog.text


WORDS = ["plain", "Île", "我的订单还没有送到", "😀"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", WORDS)
def test_utf_16_with_a_byte_order_mark_needs_no_flag(word, encoding, read, caplog):
    for rows in (1, 9000):
        for text in ("a,b\n" + f"{word},1\n" * rows, f'{{"a": "{word}", "b": 1}}\n' * (rows + 1)):
            table = read(("\ufeff" + text).encode(encoding))
            assert cells(table.take(slice(0, 1))) == {"a": [word], "b": ["1"]}
    assert not caplog.text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("word", WORDS)
def test_utf_16_with_no_mark_and_utf_32_need_the_flag(word, encoding, read, caplog):
    data = f"a,b\n{word},1\n".encode(encoding)
    with pytest.raises(InputError, match=r"line 1 has a NUL.*set encoding="):
        read(data)
    assert cells(read(data, ["a"], ReadOptions(encoding))) == {"a": [word], "b": ["1"]}
    assert not caplog.text


def test_utf_8_is_recognised_if_the_sample_ends_inside_a_character(read, monkeypatch):
    monkeypatch.setattr(input_file, "SAMPLE_BYTES", 8)
    assert cells(read("a,b\ncafé,1\n"))["a"] == ["café"]


def test_the_limit_on_a_line_counts_all_of_the_line(read, monkeypatch):
    monkeypatch.setattr(input_file, "CHUNK_CHARACTERS", 50)
    monkeypatch.setattr(input_file, "MAX_LINE_CHARACTERS", 100)
    with pytest.raises(InputError, match="line beyond the limit of 100 characters"):
        read("a,b\n1," + "x" * 101 + "\n")


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_stray_quote_does_not_hide_a_cell_that_spans_chunks(separator, read, monkeypatch):
    text = 'a,b\n1,5" nail\n2,"x\n\ny"\n3, "z"\n'.replace(",", separator)
    for size in range(4, len(text)):
        monkeypatch.setattr(input_file, "CHUNK_CHARACTERS", size)
        assert cells(read(text))["b"] == ['5" nail', "x\n\ny", "z"]


def test_an_encoding_can_be_stated(read):
    data = "a,b\né,1\n".encode("utf-16-le")
    assert cells(read(data, ["a"], ReadOptions("utf-16-le"))) == {"a": ["é"], "b": ["1"]}
    with pytest.raises(InputError, match="Unknown encoding 'klingon'"):
        read(data, ["a"], ReadOptions("klingon"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a\tb\n"x\t1\ny\t2\nz"\t3\n', ['"x', "y", 'z"']),
        ('b\ta\n1\t"x\n2\ty"\n3\t5" nail\n', ['"x', 'y"', '5" nail']),
        ('a\tb\n"x\t1\t\n \nz"\t3\n', ['"x', 'z"']),
        ('a\tb\n"x\ny"\t1\n"say ""z"""\t3\n', ["x\ny", 'say "z"']),
        ('"a" "b"\n"1" "say \\"z\\" now" 2\n"2" "y" NA\n', ['say "z" now', "y"]),
        ("a,b\n'=1+1,1\n'@x,2\n'tis,3\n", ["=1+1", "@x", "'tis"]),
        ("a\nsome words here\nmore words\nx y z\n", ["some words here", "more words", "x y z"]),
        ("a,b\ntotal,1\npart,2\ntotal,3\n", ["total", "part", "total"]),
        ("a\n1,5\n2,5\n", ["1,5", "2,5"]),
        ('a\tb\n"x\ty"\t\nz\t2\n', ["x\ty", "z"]),
    ],
)
def test_awkward_cells_keep_their_rows(text, expected, read):
    assert cells(read(text))["a"] == expected


def test_an_empty_cell_between_spaces_needs_quotes(read):
    with pytest.raises(InputError, match="line 3 has 1 cells, but the header has 2"):
        read("a b\n1 2\n 4\n5 \n", ["a", "b"])
    assert cells(read('a b\n1 2\n"" 4\n'))["a"] == ["1", ""]


def test_a_totals_row_is_skipped_or_named(read, caplog):
    assert len(read("a,b,c\nx,1,p\ny,2,q\nTOTAL,99,\n")) == 2
    assert "t.csv, line 4, which is a totals row" in caplog.text
    assert len(read("a,b,c\nx,1,p\ny,2,q\nz,4,q\n,7,\n")) == 4
    assert "line 5 is read as data. If it is a totals row" in caplog.text


def test_a_total_beside_words_is_kept_and_named(read, caplog):
    assert len(read("a,b,c\nShell,1,Britain\nEni,2,Italy\nTotal,4,France\n")) == 3
    assert "line 4 is read as data. If it is a totals row" in caplog.text


def test_a_totals_row_is_skipped_wherever_a_chunk_ends(read, monkeypatch):
    text = "a,b\nx,1 kg\ny,2 kg\nTotal,3 kg\n"
    for size in range(4, len(text)):
        monkeypatch.setattr(input_file, "CHUNK_CHARACTERS", size)
        assert cells(read(text))["a"] == ["x", "y"]


def test_a_file_with_no_header(read):
    text = "5.1,3.5,0,0,setosa\n4.9,5,0,0,virginica\n"
    for label in ("5", "species"):
        with pytest.raises(InputError, match=r"line 1 looks like data.*no_header="):
            read(text, [label])
    table = read(text, ["5"], ReadOptions(no_header=True))
    assert list(table.headers) == list("12345")
    assert cells(table)["5"] == ["setosa", "virginica"]
    assert list(read("0,1,2\n5.1,3,2\n", ["2"]).headers) == list("012")


@pytest.mark.parametrize("chunk_size", [4_000_000, 5])
def test_row_numbers_count_the_lines_of_the_file(chunk_size, read, monkeypatch):
    monkeypatch.setattr(input_file, "CHUNK_CHARACTERS", chunk_size)
    assert list(read('\na,b\n"x\r\ny\nz",1\n\nq,2\n,\nr,3').row_numbers) == [3, 7, 9]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n", "has a header but no rows"),
        (b"a,b\n1,2\n1,2,3\n4,5\n", "line 3 has 3 cells, but the header has 2"),
        (b"a,b\n1,2,5\n2,3,5\n", "line 2 has 3 cells"),
        (b"a,b\n1,2\n,,3\n4,5\n", "line 3 has 3 cells"),
        (b'a,b\n1,2\n"open,3\n4,5\n', "line 3 has a quote"),
        (b'a,b\n1,2\n3,"open\n4,5\n', "line 3 has a quote"),
        (b"a,a\n1,2\n", "two columns named"),
        (b"a,b\n1," + b"x" * 1_000_001 + b"\n", "limit of 1,000,000 characters"),
        (b"a,b\n1,2\n3,4\0\n", "line 3 has a NUL"),
        (bytes(range(32)) * 9 + b"\0\xd8\xff", "line 1 has a NUL or is not valid"),
        (FRAME.to_parquet()[:200], "damaged Parquet"),
        (workbook()[:200], "damaged, cut short"),
        (gzip.compress(as_csv(CLEAN))[:-9], "cut short"),
        (as_zip({"a.csv": "a\n1", "b.csv": "a\n2"}), "holds 2 files"),
        (b'{"a": 1}\n{"a": 2}\n{"a": \n', "line 3 is not valid JSON"),
        (b'{"a": 1}\n[2]\n', "line 2 is not a JSON object"),
        (b"%PDF-1.7", "is a PDF file, which is not read"),
        (b"% " + b"about, it " * 99 + b"\n\n@RELATION iris\n@data\n1,2\n", "is an ARFF file"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_the_error_for_a_broken_file_gives_the_cause(data, message, read):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read(data)


@pytest.mark.parametrize(
    "kind", ["tabs", "gz", "json", "json lines", "parquet", "xlsx", "xls", "ods"]
)
@pytest.mark.parametrize("limit", ["ROWS", "COLUMNS", "CELLS"])
def test_limits_hold_for_every_format(limit, kind, read, monkeypatch):
    monkeypatch.setattr(limits, f"MAX_{limit}", 2)
    with pytest.raises(InputError, match=f"limit of 2 {limit.lower()}"):
        read(FORMATS[kind](random_columns(0)), ["label"])


@pytest.mark.parametrize("kind", ["csv", "gz", "json lines", "parquet"])
def test_a_stream_has_no_limit_on_rows(kind, tmp_path, monkeypatch):
    for limit in ("ROWS", "CELLS"):
        monkeypatch.setattr(limits, f"MAX_{limit}", 5)
    columns = random_columns(0)
    (tmp_path / "t").write_bytes(FORMATS[kind](columns))
    assert sum(map(len, stream_table(tmp_path / "t", ["label"]))) == len(columns["key"])


def test_a_compressed_file_is_refused_by_its_expanded_size(read, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED_BYTES", 100_000)
    with pytest.raises(InputError, match="expands past the limit"):
        read(gzip.compress(b"a,b\n" + b"1,2\n" * 100_000))


def test_json_keeps_ids_and_text_as_written(read):
    text = '{"a": 123456789012345678901, "b": "2024-01-02"}\n{"a": 2, "b": "2024-01-03"}\n'
    assert cells(read(text))["a"] == ["123456789012345678901", "2"]
    assert cells(read(text.replace("678901,", ",")))["b"] == ["2024-01-02", "2024-01-03"]
    mixed = read('{"a": 1.101, "o": {"x": 1}}\n\n{"a": "2,5"}\n')
    assert list(require_numbers(mixed, "a")) == [1.101, 2.5]
    assert (mixed.cell_type("o"), list(mixed.row_numbers)) == ("other", [1, 3])


def test_json_with_half_an_emoji_or_nan(read):
    text = '{"a": "cut \\ud83d", "b": NaN}\n{"a": "\\ud83d\\ude00 \\\\ud83d", "b": 1}\n'
    assert cells(read(text)) == {"a": ["cut ?", "😀 \\ud83d"], "b": ["", "1"]}


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=["a,b\n1,2\n"]).start()
    assert cells(read_table(tmp_path / "pipe", ["a"])) == {"a": ["1"], "b": ["2"]}
