"""What cells mean: numbers, categories, dates and labels."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from kccadaml.core.errors import InputError
from kccadaml.io import input_file
from kccadaml.io.frames import from_arrow
from kccadaml.io.reader import stream_table
from kccadaml.io.table import ReadOptions
from kccadaml.values.categories import read_categories
from kccadaml.values.dates import looks_like_dates, read_dates
from kccadaml.values.label_column import read_known_labels, read_labels
from kccadaml.values.numbers import read_numbers, require_numbers
from tests.io.writers import as_csv, reader

NAN = np.nan


def column(cells, name="t", header="y"):
    return from_arrow(name, pa.table({header: cells}))


def csv_with(cells, **dialect):
    return as_csv([["a", "b"], *([cell, "x"] for cell in cells)], **dialect)


@pytest.mark.parametrize(
    ("cells", "values", "mark"),
    [
        (["1,234.5", "2,000", "1e3"], [1234.5, 2000, 1000], "."),
        (["1.234,5", "2.000", "-,5"], [1234.5, 2000, -0.5], ","),
        (["$5", "12%", "(3)", "−4", "1 000 000", "７"], [5, 0.12, -3, -4, 1e6, 7], None),
        (["NA", "?", "7", "<NA>", "+3"], [NAN, NAN, 7, NAN, 3], None),
        (["TRUE", "false", "EUR 2.5"], [1, 0, 2.5], "."),
        (["1.234", "5"], [1.234, 5], "."),
    ],
)
def test_numbers_as_people_write_them(cells, values, mark, tmp_path):
    numbers = read_numbers(reader(tmp_path)(csv_with(cells)), "a")
    assert_array_equal(numbers.values, values)
    assert (numbers.decimal_mark, numbers.unreadable.any()) == (mark, False)


@pytest.mark.parametrize("cell", ["oops", "inf", "1e999", "0x10", "1_0", "1.2.3"])
def test_a_cell_that_is_not_a_number_is_reported(cell):
    with pytest.raises(InputError, match=f"row 2, column 'y': '{cell}' is not a finite number"):
        require_numbers(column(["1.5", cell]), "y")


def test_the_decimal_mark_comes_from_the_cells_then_the_user_then_the_model(tmp_path):
    read, ambiguous = reader(tmp_path), csv_with(["5", "1,234"], delimiter=";")
    with pytest.raises(InputError, match=r"t.csv, line 3, column 'a': '1,234'.*decimal="):
        require_numbers(read(ambiguous), "a")
    assert list(require_numbers(read(ambiguous), "a", decimal_mark=".")) == [5, 1234]
    stated = ReadOptions(decimal=",")
    assert list(require_numbers(read(ambiguous, ["a"], stated), "a", decimal_mark=".")) == [
        5,
        1.234,
    ]
    assert list(require_numbers(read(csv_with(["0.5", "1.234"]), ["a"], stated), "a")) == [
        0.5,
        1.234,
    ]
    assert list(require_numbers(read("a;b\n1,234;0,5\n"), "a")) == [1.234]


@pytest.mark.parametrize("step", [1, -1], ids=["evidence last", "evidence first"])
def test_a_cells_meaning_does_not_depend_on_its_block(step, tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "CHUNK_CHARACTERS", 50)
    rows = ([["1.234", "01/02/1970"]] * 30 + [["0,5", "13/01/1970"]])[::step]
    (tmp_path / "t").write_bytes(as_csv([["a", "b"], *rows], delimiter="\t"))
    values, days = [], []
    for block in stream_table(tmp_path / "t", ["a"], rows=4):
        values.extend(require_numbers(block, "a", decimal_mark="."))
        days.extend(read_dates(block, "b", day_first=False).seconds / 86400)
    assert (values[::step], days[::step]) == ([1234] * 30 + [0.5], [31] * 30 + [12])


def test_categories_ignore_case_spaces_and_trailing_zeros():
    cells = ["Red", " RED", "Red", "007", "7", "7.0", "", None, "1,000", "1", "TRUE", "2,5"]
    found = read_categories(column(cells), "y")
    assert found.values == ["red", "007", "7", "", "1.000", "1", "2.5"]
    assert found.spellings[:5] == ["Red", "007", "7", "", "1,000"]
    assert list(found.counts) == [3, 1, 2, 2, 1, 2, 1]
    assert list(found.positions(["7", "red"])) == [1, 1, 1, 0, 0, 0] + [-1] * 6
    assert read_categories(column([1.0, None, 2.5]), "y").values == ["1", "", "2.5"]
    assert list(read_categories(column(["2.000"]), "y").positions(["2"])) == [0]


STYLES = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M:%S.%f+05:30",
    "%Y/%m/%d %H:%M",
    "%d/%m/%Y",
    "%m/%d/%y %I:%M %p",
    "%d.%m.%Y, %H:%M:%S",
    "%d %b %Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%b %d,%Y",
    "%Y年%m.%d",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%Y年%m月%d日",
    "%Y-%m",
    "%a %b %d %H:%M:%S +0000 %Y",
    "%d/%b/%Y:%H:%M:%S -0700",
]


@pytest.mark.parametrize("style", STYLES)
def test_dates_match_the_standard_library(style):
    epoch = dt.datetime(1970, 1, 1)
    moments = np.random.default_rng(0).integers(2 * 10**9, size=200).tolist()
    cells = [(epoch + dt.timedelta(seconds=moment)).strftime(style) for moment in moments]
    expected = [(dt.datetime.strptime(cell, style) - epoch).total_seconds() for cell in cells]
    table = column([*cells, "NA", "31/02/2024"])
    dates = read_dates(table, "y")
    assert_array_equal(dates.seconds, [*expected, NAN, NAN])
    assert list(np.flatnonzero(dates.unreadable)) == [201]
    assert looks_like_dates(table, "y") and not dates.ambiguous


def test_eight_digits_are_a_date_only_in_a_column_that_is_read_as_dates():
    table = column(["19700102", "19701301"])
    assert_array_equal(read_dates(table, "y").seconds, [86400, NAN])
    assert not looks_like_dates(column(["19700102"]), "y")


@pytest.mark.parametrize(
    "cell", ["1 de marzo de 1970", "1. März 70", "1 mars 1970", "1970년 3월 1일"]
)
def test_months_in_other_languages(cell):
    assert read_dates(column([cell]), "y").seconds[0] == 59 * 86400


def test_the_order_of_day_and_month():
    def day(cell, day_first=None):
        dates = read_dates(column([cell]), "y", day_first)
        return dates.seconds[0] / 86400, dates.day_first, dates.ambiguous

    assert day("01/02/1970") == (1, None, True)
    assert day("01.02.1970") == (31, None, True)
    assert day("01/02/1970", True) == (31, None, False)
    assert day("01/13/1970", True) == (12, False, False)
    assert day("02/02/1970") == (32, None, False)


def test_times_zones_and_day_numbers():
    zoned = pa.array([0], pa.timestamp("ns", "+02:00"))
    for cells, seconds in [
        (["12:30 AM", "1 pm", "23:59:30"], [1800, 46800, 86370]),
        ([dt.time(1, 0)], [3600]),
        (zoned, [7200]),
        (["25570.25", "1970-01-03"], [108000, 172800]),
        ([25570], [86400]),
    ]:
        assert list(read_dates(column(cells), "y").seconds) == seconds


@pytest.mark.parametrize(
    "cells",
    [["45000"], [45000], ["1.5", "2.5"], ["1.2.10"], ["3 apples 20"], ["12-15"], ["5 ft"], [""]],
)
def test_cells_that_only_resemble_dates(cells):
    assert not looks_like_dates(column(cells), "y")


def labels(old, new, **options):
    return read_labels([column(old, "old")], [column(new, "new")], "y", **options)


@pytest.mark.parametrize(
    ("old", "new", "classes", "expected"),
    [
        (["a", "b", "NA"], ["", "?", "-1", "None", " A ", "c"], "a b c", [NAN] * 4 + [0, 2]),
        (["None", "mild"], ["none", "null"], "mild None", [1, NAN]),
        (["-1", "1"], ["-1", "1.0"], "-1 1", [0, 1]),
        ([True, False], [1.0, 0.0], "false true", [1, 0]),
        (["1", "1,000"], ["1,000", "1"], "1 1,000", [1, 0]),
        (["1", "1,000"], ["1000", "1"], "1 1,000", [1, 0]),
        (["1", "2"], ["1,000", "2"], "1 1,000 2", [1, 2]),
        (["1", "2"], ["1.000", "2.000"], "1 2", [0, 1]),
        (["1.1", "1.10"], ["1.10", "1.1"], "1.1 1.10", [1, 0]),
        (["007", "010"], [7, 10], "007 010", [0, 1]),
        (["1.50", "10%"], [1.5, 0.1], "1.50 10%", [0, 1]),
        (["2024-03-01", "2024-04-01"], ["1-Apr-24"], "2024-03-01 2024-04-01", [1]),
        (["1-2", "3-4"], ["02-Jan", "4-Mar"], "1-2 3-4", [0, 1]),
    ],
)
def test_classes_neither_merge_nor_split(old, new, classes, expected):
    found = labels(old * 4, new)
    assert found.classes == classes.split()
    assert_array_equal(found.y[1], expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (["a", "a", "NA"], ["a"], "old has only the class 'a'"),
        (["a", "b"], ["0", "1"], "share no class"),
        (["07", "007"], ["7"], "new, row 1, column 'y': the label '7' could be the class '07' or"),
        ([f"w{n}" for n in range(60)], ["w1"], "holds no classes"),
        ([f"w{n}" for n in range(1001)] * 3, ["w1"], "beyond the limit of 1,000"),
        ([*map(str, np.arange(30) / 7), "oops"], ["1"], "row 31, column 'y': 'oops'"),
    ],
)
def test_unusable_labels_are_explained(old, new, message):
    with pytest.raises(InputError, match=message):
        labels(old, new)


def test_measurements_are_a_number_and_repeats_are_classes(caplog):
    rng = np.random.default_rng(0)
    for old in (rng.normal(10, 1, 2000).round(1), rng.integers(10**6, size=40), [0.1, 0.7, 2.3]):
        found = labels(old, ["-1", "NA", "2"])
        assert found.classes is None
        assert_array_equal(np.concatenate(found.y), [*old, -1, NAN, 2])
    assert labels([0, 1, 2] * 20, [-1]).classes == ["0", "1", "2"]
    assert "label_kind" not in caplog.text
    assert labels(rng.poisson(3, 500), [1]).classes[:2] == ["0", "1"]
    assert "set label_kind= to number" in caplog.text
    assert labels([0, 1] * 9, [1], kind="number").classes is None
    assert labels([0.1, 0.7, 2.3], [0.1], kind="classes").classes == ["0.1", "0.7", "2.3"]


def test_a_number_label_keeps_its_decimal_mark():
    found = labels(["0,5", "1,25", "7,75"], ["1,250"])
    assert (found.decimal_mark, list(found.y[1])) == (",", [1.25])


def test_rows_and_targets_without_labels(caplog):
    old = column(["a", "b", "NA", ""], "old", "label")
    found = read_labels([old, old], [column([1], "new", "x")], "label")
    assert_array_equal(np.concatenate(found.y), [0, 1, NAN, NAN] * 2 + [NAN])
    assert "Left out 2 rows of old" in caplog.text and "all its rows are unlabelled" in caplog.text
    with pytest.raises(InputError, match="the closest is 'Labels'"):
        read_labels([old], [column([1], "new", "Labels")], "label")


def test_labels_for_scoring_a_model():
    table = column(["B", "new", "NA", "-1", "7", "1"])
    assert_array_equal(read_known_labels(table, "y", ["007", "b", "True"]), [1, 3, NAN, NAN, 0, 2])
    assert np.isnan(read_known_labels(table, "absent", None)).all()


def test_a_class_with_a_stray_full_stop_is_refused():
    with pytest.raises(InputError, match=r"'mail' and 'mail\.'"):
        labels(["mail", "mail.", "chat"], ["chat"])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (["EU", "NA", "APAC"], ["NA", ""], ["APAC", "EU", "NA"]),
        (["EU", "NA", "APAC"], ["EU", ""], ["APAC", "EU", "NA"]),
        (["EU", "APAC"], ["NA", "EU", ""], ["APAC", "EU", "NA"]),
        (["EU", "NA", "APAC"], ["NA", "EU"], ["APAC", "EU"]),  # as R writes both files
        (["YES", "NO", "NA"], ["NO", ""], ["NO", "YES"]),
        (["yes", "no"], ["NA", "", "no", "TBD", "Unknown", "-999"], ["no", "yes"]),
    ],
)
def test_na_is_a_class_among_codes_where_empty_cells_mark_the_unlabelled(old, new, expected):
    assert labels(old * 5, new).classes == expected


def test_a_common_na_beside_empty_cells_and_words_is_ambiguous():
    with pytest.raises(InputError, match="both empty cells and the label 'Na'"):
        labels(["Cl", "Na", "Mg"] * 5, ["Na", ""])
