"""Random tables come back from every format, and damaged ones give one clear message."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kccadaml.core.errors import InputError
from kccadaml.io import input_file
from kccadaml.io.reader import read_table, stream_table
from kccadaml.io.table import concat_tables
from kccadaml.values.numbers import require_numbers
from tests.io.writers import FORMATS, random_columns

CHECKSUMMED = ("gz", "bz2", "xz", "zip", "zipped parquet")


def check(table, columns):
    assert sorted(table.headers) == sorted(columns)
    assert_array_equal(require_numbers(table, "size"), np.array(columns["size"], float))
    for name in ("key", "words", "label"):
        assert table.text(name).to_pylist() == [str(cell or "") for cell in columns[name]]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_table_comes_back_whole_and_in_blocks(kind, tmp_path, monkeypatch):
    path = tmp_path / "t"
    for seed in range(8):
        # Small chunks end inside rows and quoted cells.
        monkeypatch.setattr(input_file, "CHUNK_CHARACTERS", [4_000_000, 200][seed % 2])
        columns = random_columns(seed)
        path.write_bytes(FORMATS[kind](columns))
        whole = read_table(path, ["label"])
        check(whole, columns)
        blocks = list(stream_table(path, ["label", "key", "size", "words"], rows=10))
        assert [block.start for block in blocks] == list(range(0, len(whole), 10))
        check(concat_tables(blocks), columns)
        assert_array_equal(concat_tables(blocks).row_numbers, whole.row_numbers)


def damaged(data, rng):
    at, kind = int(rng.integers(len(data))), rng.integers(4)
    if kind == 0:
        return data[:at]
    if kind == 1:
        return data[:at] + data[at + int(rng.integers(1, 30)) :]
    return data[:at] + rng.bytes(int(rng.integers(1, 4))) + data[at + (kind - 2) :]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_damaged_file_is_read_or_gives_one_clear_error(kind, tmp_path):
    """A changed digit cannot be told from data, except where the format has a checksum."""
    rng, path, columns = np.random.default_rng(0), tmp_path / "t.dat", random_columns(1)
    data, refused = FORMATS[kind](columns), 0
    for _ in range(40):
        path.write_bytes(damaged(data, rng))
        try:
            table = read_table(path, ["label"])
        except InputError as error:
            assert "t.dat" in str(error) and "\n" not in str(error)
            refused += 1
            continue
        if kind in CHECKSUMMED and "label" in table:
            check(table, columns)
        for header in table.headers:
            with contextlib.suppress(InputError):
                assert len(table.text(header)) == len(table)
    assert refused
