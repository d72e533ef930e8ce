"""Typed cells keep their value: in Parquet, in frames and in workbooks."""

import datetime as dt
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
import xlwt
from numpy.testing import assert_array_equal

from kccadaml.core.errors import InputError
from kccadaml.io.frames import from_arrow, from_frame
from kccadaml.io.parquet import parquet_parts
from kccadaml.io.reader import read_table, stream_table
from kccadaml.io.table import ReadOptions
from kccadaml.values.dates import read_dates
from kccadaml.values.numbers import read_numbers, require_numbers
from kccadaml.values.vectors import image_cells, read_vectors
from tests.io.writers import as_ods, as_parquet, as_xls, as_xlsx, cells, reader, saved

LONG = 123456789012345678
TYPES = [
    (pa.array([Decimal(LONG), None], pa.decimal128(38, 0)), "number", str(LONG)),
    (pa.array([Decimal("1.101"), None]), "number", "1.101"),
    (pa.array([2**64 - 1, None], pa.uint64()), "number", str(2**64 - 1)),
    (pa.array([123456789012345.0, np.nan]), "number", "123456789012345"),
    (pa.array([0.1, None], pa.float32()), "number", "0.1"),
    (pa.array(np.array([1.5, np.nan], np.float16)), "number", "1.5"),
    (pa.array([True, None]), "number", "true"),
    (pa.array([90_000, None], pa.duration("ms")), "number", "90"),
    (pa.array([90, None], pa.duration("s")), "number", "90"),
    (pa.array(["x", None]).dictionary_encode(), "category", "x"),
    (pa.array(["x", None], pa.string_view()), "text", "x"),
    (pa.array([b"x", None]), "text", "x"),
    (pa.array([b"\xff\x01", None], pa.binary(2)), "bytes", "ff01"),
    (pa.array([UUID(int=5).bytes, None], pa.uuid()), "text", str(UUID(int=5))),
    (pa.array([dt.date(2024, 3, 1), None]), "date", "2024-03-01"),
    (pa.nulls(2), "text", ""),
]


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


@pytest.mark.parametrize(
    ("column", "cell_type", "text"), TYPES, ids=[str(t[0].type) for t in TYPES]
)
def test_an_arrow_type_keeps_its_value(column, cell_type, text, read):
    for table in (from_frame({"a": column}), read(as_parquet({"a": column}))):
        assert (table.cell_type("a"), cells(table)["a"]) == (cell_type, [text, ""])
        if cell_type == "number" and text != "true":
            assert require_numbers(table, "a") == pytest.approx([float(text), np.nan], nan_ok=True)


def test_a_type_that_cannot_be_used_is_refused_only_when_used(read):
    table = read(as_parquet({"a": [1], "s": [{"x": "y"}], "tags": [[b"\xff"]]}))
    assert list(require_numbers(table, "a")) == [1]
    for header, kind in (("s", "struct"), ("tags", "list")):
        assert table.cell_type(header) == "other"
        with pytest.raises(InputError, match=f"column '{header}' has the type {kind}"):
            read_numbers(table, header)


def test_a_pandas_frame_of_awkward_columns():
    frame = pd.DataFrame(
        {
            0: pd.array([LONG + 1, None], "Int64"),
            "mixed": [1.101, "2,5"],
            "objects": [{"a": 1}, 3],
            "huge": [10**30, 1],
            "dated": [dt.datetime(2024, 1, 1), 5],
            "bins": pd.cut([1, 9], [0, 5, 10]),
            "grade": pd.Categorical([3, None]),
            "shop": pd.Categorical(["x", None]),
            "month": pd.period_range("1970-02", periods=2, freq="M"),
            "wait": pd.to_timedelta([1, 2], "min"),
            "sparse": pd.arrays.SparseArray([0.0, 2.5]),
            "complex": [1j, 2j],
        }
    )
    table = from_frame(frame, ReadOptions(decimal=","))
    assert [table.cell_type(h) for h in ("objects", "complex", "grade")] == ["other"] * 2 + [
        "category"
    ]
    texts = {
        "0": [str(LONG + 1), ""],
        "huge": [str(10**30), "1"],
        "dated": ["2024-01-01 00:00:00", "5"],
        "bins": ["(0, 5]", "(5, 10]"],
        "grade": ["3", ""],
        "shop": ["x", ""],
    }
    assert {header: table.text(header).to_pylist() for header in texts} == texts
    for header, values in {"mixed": [1.101, 2.5], "wait": [60, 120], "sparse": [0, 2.5]}.items():
        assert list(require_numbers(table, header)) == values
    assert read_dates(table, "month").seconds[0] == 31 * 86400


def test_a_polars_frame():
    pl = pytest.importorskip("polars")
    odd = pl.Series([object(), 1], dtype=pl.Object)
    kind = pl.Series(["x", None], dtype=pl.Categorical)
    table = from_frame(pl.DataFrame({"a": ["p", None], "kind": kind, "v": [[1], [2]], "odd": odd}))
    assert [table.cell_type(h) for h in table.headers] == ["text", "category", "list", "other"]
    assert table.text("kind").to_pylist() == ["x", ""]


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(InputError, match="2 cells in column 'a', but 1 in 'b'"):
        from_frame({"a": [1, 2], "b": [1]})


@pytest.mark.parametrize("index", [[7, 3, 9], range(5, 11, 2)], ids=["stored", "a range"])
def test_a_pandas_index_counts_only_if_it_is_named(index, read):
    frame = pd.DataFrame({"a": [1, 2, 3]}, index=index)
    for take in (from_frame, lambda each: read(each.to_parquet())):
        assert list(take(frame).headers) == ["a"]
        named = take(frame.rename_axis("Key"))
        assert (named.index, cells(named)["Key"]) == (("Key",), list(map(str, index)))


def test_a_folder_of_parts_with_partitions(tmp_path):
    parts = {
        "city=New%20York/part-10": [3.5],
        "city=New%20York/part-9": [1, 2],
        "city=Rome/p": [None],
    }
    for name, values in parts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"a": values}), tmp_path / f"{name}.parquet")
    (tmp_path / "_metadata").write_bytes(b"PAR1")
    assert [path.stem for path in parquet_parts(tmp_path)] == ["part-9", "part-10", "p"]
    assert parquet_parts(tmp_path / "_metadata") == []
    expected = {"a": ["1", "2", "3.5", ""], "city": ["New York"] * 3 + ["Rome"]}
    assert cells(read_table(tmp_path, ["a"])) == expected
    assert cells(next(stream_table(tmp_path, ["y", "a", "city"]))) == expected
    [last] = stream_table(tmp_path, ["y", "a"], part=parquet_parts(tmp_path)[-1])
    assert cells(last) == {"a": [""], "city": ["Rome"]}


def test_partition_values_stay_text_and_may_be_missing(tmp_path):
    for folder in ("zip=007", "zip=__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "p.parquet").write_bytes(as_parquet({"a": [1]}))
    assert cells(read_table(tmp_path, ["a"]))["zip"] == ["007", ""]


def test_an_int96_date_far_in_the_future(read):
    last = dt.datetime(9999, 12, 31)
    table = read(as_parquet({"a": [last]}, use_deprecated_int96_timestamps=True))
    assert read_dates(table, "a").seconds[0] == (last - dt.datetime(1970, 1, 1)).total_seconds()


def test_a_stream_reads_only_the_expected_columns(tmp_path):
    (tmp_path / "t").write_bytes(as_parquet({"A": [1], "b": [2], "c": [3]}))
    assert list(next(stream_table(tmp_path / "t", ["y", "a", "c"])).headers) == ["a", "c"]


@pytest.mark.parametrize("nested", [False, True])
def test_parquet_that_expands_is_refused_before_it_is_expanded(nested, tmp_path):
    column = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["x " * 250_000])
    if nested:
        column = pa.ListArray.from_arrays(np.arange(20_001), column)
    (tmp_path / "t").write_bytes(as_parquet({"a": column}, store_schema=False))
    for take in (read_table, stream_table):
        with pytest.raises(InputError, match="expands past the limit of 1 GB"):
            list(take(tmp_path / "t", ["a"]))


@pytest.mark.parametrize(
    "column",
    [
        [[1, 2], None, [3, 4.5]],
        [np.array([1, 2], np.float32), np.nan, np.array([3, 4.5])],
        [np.array([[1], [2]]), None, np.array([[3], [4.5]])],
        pa.array([[0, 0], [1, 2], None, [3, 4.5]], pa.list_(pa.float32(), 2))[1:],
    ],
)
def test_vectors(column):
    table = from_frame({"v": column})
    assert table.cell_type("v") == "list"
    assert_array_equal(read_vectors(table, "v"), [[1, 2], [np.nan] * 2, [3, 4.5]])
    assert_array_equal(read_vectors(table.take(np.array([2])), "v"), [[3, 4.5]])


def test_a_vector_of_another_length_is_reported():
    with pytest.raises(InputError, match="row 2, column 'v' has 1 numbers, but other rows have 2"):
        read_vectors(from_frame({"v": [[1, 2], [3], [4, 5]]}), "v")


def test_images_as_bytes_or_paths(read, tmp_path):
    pairs = [{"bytes": b"\x89PNG", "path": "x"}, {"bytes": None, "path": "a.png"}, None]
    table = read(as_parquet({"a": pairs, "b": [b"\x89PNG", None, b""]}))
    assert image_cells(table, "a") == [b"\x89PNG", tmp_path / "a.png", None]
    assert image_cells(table, "b") == [b"\x89PNG", None, None]


def test_run_end_encoding_is_refused_by_name():
    column = pa.RunEndEncodedArray.from_arrays([2, 3], [1.5, 2])
    with pytest.raises(InputError, match="has the type run_end_encoded"):
        require_numbers(from_arrow("t", pa.table({"a": column})), "a")


@pytest.mark.parametrize("save", [as_xlsx, as_xls, as_ods])
def test_a_number_cell_is_not_affected_by_the_decimal_option(save, read):
    table = read(save([["a", "b"], [1.101, 1.101], [2.5, "3,5"]]), ["a"], ReadOptions(decimal=","))
    assert cells(table) == {"a": ["1.101", "2.5"], "b": ["1.101", "3,5"]}
    assert list(require_numbers(table, "b")) == [1.101, 3.5]


def test_formats_merges_errors_and_formulas_in_xlsx(read, caplog):
    def change(sheet):
        sheet["B2"].number_format, sheet["C2"].number_format = "00000", "0%"
        sheet.merge_cells("A2:A3")
        sheet.row_dimensions[3].hidden = True
        sheet["XFD3"].number_format = "0"  # an empty cell, far away

    rows = [
        ["a", "zip", "share", "note", "day", "key"],
        ["north", 501, 0.12, "x_x000D_y", dt.date(1970, 1, 2), LONG],
        [None, "=1+1", "#DIV/0!", "z", dt.datetime(1970, 1, 1, 6), 1],
    ]
    table = read(as_xlsx(rows, change))
    found = cells(table)
    assert [found[name] for name in rows[0][:4]] == [
        ["north", "north"],
        ["501", ""],
        ["0.12", ""],
        ["x\ry", "z"],
    ]
    assert list(read_dates(table, "day").seconds) == [86400, 21600]
    for note in ("shown as 007 is read as 7", "merged cells", "15 digits"):
        assert note in caplog.text


def test_formats_errors_and_formulas_in_xls(read):
    def change(sheet):
        sheet.write(1, 0, 7, xlwt.easyxf(num_format_str="000"))
        sheet.write(1, 1, dt.date(1970, 1, 2), xlwt.easyxf(num_format_str="D-MMM-YY"))
        sheet.row(2).set_cell_error(0, "#DIV/0!")
        sheet.write(2, 2, xlwt.Formula("1+1"))

    table = read(as_xls([["a", "day", "n"], [None, None, 1], [None, None, None, "x"]], change))
    assert (cells(table)["a"], cells(table)["day"]) == (["7", ""], ["1970-01-02", ""])


def as_xlsxwriter(write):
    def save(data):
        with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([["a", "b", "c"], [1, 2, 0], [0, 4, 0]]):
                sheet.write_row(number, 0, row)
            write(sheet)

    return saved(save)


def test_the_zero_that_xlsxwriter_stores_for_a_formula_is_named(read, caplog):
    def write(sheet):
        for row, stored in ((1, 2), (2, 0)):
            sheet.write_formula(row, 1, f"=A{row + 1}+1")
            sheet.write_formula(row, 2, f"=A{row + 1}*2", None, stored)

    assert cells(read(as_xlsxwriter(write))) == {"a": ["1", "0"], "b": ["0", "0"], "c": ["2", "0"]}
    assert "column 'b' is all empty or 0. If it holds formulas" in caplog.text
    assert "column 'c'" not in caplog.text


def test_a_column_of_formulas_with_no_stored_value_is_named(read, caplog):
    assert cells(read(as_xlsx([["a", "b"], [1, "=A2"], [2, "=A3"]])))["b"] == ["", ""]
    assert "column 'b' is all empty or 0. If it holds formulas" in caplog.text


def test_a_sheet_with_no_header_need_not_start_in_the_first_cell(read):
    table = read(as_xlsx([[], [None, 5, "x"], [None, 3, "y"]]), ["2"], ReadOptions(no_header=True))
    assert (cells(table), list(table.row_numbers)) == ({"1": ["5", "3"], "2": ["x", "y"]}, [2, 3])


@pytest.mark.parametrize(
    ("code", "value", "expected"),
    [
        ("[h]:mm", 1.5, "129600"),
        ("[h]:mm:ss", 0.25, "21600"),
        ("[mm]:ss", 0.125, "10800"),
        ("yyyy-mm-dd", 20240301, "20240301"),
        ("yyyy-mm-dd", 45352, "2024-03-01"),
    ],
)
def test_durations_and_numbers_with_a_dates_format(code, value, expected, read):
    def in_xls(sheet):
        sheet.write(1, 0, value, xlwt.easyxf(num_format_str=code))

    def in_xlsx(sheet):
        sheet["A2"].number_format = code

    for data in (as_xls([["a"]], in_xls), as_xlsx([["a"], [value]], in_xlsx)):
        assert cells(read(data))["a"] == [expected]


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_format_that_keeps_deleted_rows_is_refused_by_name(log, name, tmp_path):
    for file, content in {log: b"{}", "data/year=2024/0.parquet": as_parquet({"a": [1]})}.items():
        (tmp_path / "table" / file).parent.mkdir(parents=True)
        (tmp_path / "table" / file).write_bytes(content)
    for folder in ("", "table", "table/data/year=2024"):
        with pytest.raises(InputError, match=name):
            read_table(tmp_path / folder, ["a"])


def test_merges_errors_and_formulas_in_ods(read, caplog):
    more = (
        '<table:table-row table:visibility="collapse"><table:table-cell office:value="3" '
        'office:value-type="float" table:number-rows-spanned="2"/>'
        '<table:table-cell table:formula="of:=1"/></table:table-row>'
        '<table:table-row><table:covered-table-cell/><table:table-cell office:value-type="string" '
        'calcext:value-type="error"><text:p>#DIV/0!</text:p></table:table-cell></table:table-row>'
    )
    table = read(as_ods([["a", "b"], [1, 2]], more))
    assert cells(table) == {"a": ["1", "3"], "b": ["2", ""]}
    assert "a merged cell fills only its first row" in caplog.text


def test_workbooks_that_expand_are_refused(read):
    far = as_xlsx([["a"], [1]], lambda sheet: sheet.cell(1_000_000, 16_000, 1))
    row = (
        '<table:table-row table:number-rows-repeated="900000"><table:table-cell '
        f'office:value-type="string"><text:p>{"x" * 9000}</text:p>'
        "</table:table-cell></table:table-row>"
    )
    for data in (far, as_ods([["a"]], row)):
        with pytest.raises(InputError, match=r"the limit of|Cell limit exceeded"):
            read(data)


def test_numpy_durations_are_seconds_unless_their_unit_is_longer():
    table = from_frame({unit: np.array([2], f"m8[{unit}]") for unit in ("D", "s", "ms")})
    assert [require_numbers(table, unit)[0] for unit in ("s", "ms")] == [2, 0.002]
    with pytest.raises(InputError, match=r"has the type timedelta64.*Convert it"):
        require_numbers(table, "D")
