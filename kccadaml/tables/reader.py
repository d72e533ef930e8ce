"""Read a table of any supported kind, told apart by content and not by name."""

import io
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kccadaml.tables.delimited import read_delimited
from kccadaml.tables.table import (
    MOST_BYTES,
    MOST_CELL_CHARACTERS,
    Table,
    check_size,
    name_columns,
)
from kccadaml.tables.workbook import read_workbook
from kccadaml.errors import InputError


def read_table(
    path: Path, expected: Collection[str], encoding: str | None = None, decimal: str | None = None
) -> Table:
    """`expected` names columns that the header should hold, which helps to find it."""
    name = str(path)
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{name} is larger than the limit of 4 GB. Use a part of it.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    if data.startswith(b"PAR1"):
        table = _read_parquet(name, data)
    elif data.startswith(b"PK\x03\x04"):
        table = read_workbook(name, data, expected)
    elif data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or locked Excel file. Save it as plain .xlsx or CSV.")
    elif data.startswith(b"\x1f\x8b"):
        raise InputError(f"{name} is compressed. Unpack it first.")
    else:
        table = read_delimited(name, data, expected, encoding)
    return replace(table, decimal=decimal)


def from_frame(frame: Any, decimal: str | None) -> Table:
    """From a DataFrame, an Arrow table or a dict of columns."""
    try:
        if isinstance(frame, dict):
            frame = {name: pa.array(cells, from_pandas=True) for name, cells in frame.items()}
        arrow = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot take this {type(frame).__name__} as a table ({error}). Pass a path, a "
            "DataFrame or a dict of lists, with one type in each column."
        ) from None
    return replace(from_arrow("The table", arrow), decimal=decimal)


def from_arrow(name: str, arrow: pa.Table) -> Table:
    check_size(name, *arrow.shape)
    if not arrow.num_rows:
        raise InputError(f"{name} has no rows. Add rows of data.")
    headers = name_columns(name, arrow.column_names)
    columns = {key: _plain(column) for key, column in zip(headers, arrow.columns, strict=True)}
    for key, column in columns.items():
        is_text = pa.types.is_large_string(column.type)
        if is_text and (pc.max(pc.utf8_length(column)).as_py() or 0) > MOST_CELL_CHARACTERS:
            raise InputError(
                f"{name}, column {headers[key]!r} has a cell beyond the limit of "
                f"{MOST_CELL_CHARACTERS:,} characters. Shorten it."
            )
    return Table(name, headers, columns, np.arange(1, arrow.num_rows + 1))


def _read_parquet(name: str, data: bytes) -> Table:
    try:
        file = pq.ParquetFile(io.BytesIO(data))
        check_size(name, file.metadata.num_rows, file.metadata.num_columns)
        return from_arrow(name, file.read())
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Export it again.") from None


def _plain(column: pa.ChunkedArray) -> pa.Array:
    """Numbers stay typed and all else becomes text. Lists and the like count as empty."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.combine_chunks()
    if pa.types.is_decimal(column.type):
        return column.cast(pa.float64()).combine_chunks()
    try:
        return column.cast(pa.large_string()).combine_chunks()
    except pa.ArrowException:
        return pa.nulls(len(column), pa.large_string())
