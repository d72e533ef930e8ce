"""Tables that are already in memory: pandas, polars, Arrow, dicts of columns, and records."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from kccadaml.core.errors import InputError
from kccadaml.io.cells import (
    TEXT,
    Column,
    column_from_arrow,
    column_from_values,
    unsupported_column,
)
from kccadaml.io.table import (
    ReadOptions,
    Table,
    check_size,
    clean_text,
    new_table,
    normalise_text,
)

NAME = "The table"


def from_frame(frame: Any, read_options: ReadOptions = ReadOptions()) -> Table:  # noqa: B008  # it is frozen
    """From a DataFrame, an Arrow table, a dict of columns, a record or a list of records."""
    try:
        table = _table(frame)
    except InputError:
        raise
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot take this {type(frame).__name__} as a table ({error}). Pass a path, a "
            "DataFrame, a dict of lists or a list of records."
        ) from None
    return replace(table, decimal=read_options.decimal)


def from_arrow(name: str, arrow: pa.Table) -> Table:
    check_size(name, *arrow.shape)
    columns = list(map(column_from_arrow, arrow.columns))
    return apply_pandas_index(_from_columns(name, arrow.column_names, columns), arrow.schema)


def apply_pandas_index(table: Table, schema: pa.Schema) -> Table:
    """Drop the index that pandas stored, unless it has a name."""
    unnamed = {key for key in table.headers if re.fullmatch(r"__index_level_\d+__", key)}
    headers = {key: header for key, header in table.headers.items() if key not in unnamed}
    columns = table.with_headers(headers).columns
    index = []
    try:
        for level in json.loads((schema.metadata or {})[b"pandas"])["index_columns"]:
            name = level if isinstance(level, str) else level["name"]
            key = normalise_text(str(name))
            if isinstance(level, dict) and name is not None and key not in headers:
                # A RangeIndex is stored as its start and step, not as a column.
                values = level["start"] + level["step"] * (table.row_numbers - 1)
                headers[key] = clean_text(str(name))
                columns[key] = column_from_arrow(pa.array(values))
            if name is not None and key in headers:
                index.append(headers[key])
    except (KeyError, TypeError, ValueError):
        pass  # the table has no pandas metadata
    return replace(table, headers=headers, columns=columns, index=tuple(index))


def is_records(data: Any) -> bool:
    return isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data)


def is_record(data: Any) -> bool:
    """Whether it is one row. A vector is a list too, so one value that is no list decides."""
    return isinstance(data, Mapping) and any(
        isinstance(value, str | bytes) or not isinstance(value, Iterable) for value in data.values()
    )


def _table(frame: Any) -> Table:
    index = {}
    frame = [frame] if is_record(frame) else frame
    if is_records(frame):
        # As in JSON Lines, a key that a record lacks is an empty cell.
        keys = dict.fromkeys(key for row in frame for key in row)
        named = [(key, [row.get(key) for row in frame]) for key in keys]
    elif isinstance(frame, Mapping):
        named = list(frame.items())
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):  # pandas
        check_size(NAME, *frame.shape)
        named = list(frame.items())
        taken = {normalise_text(_header(name)) for name, _ in named}
        for level, name in enumerate(frame.index.names):
            if name is not None and normalise_text(_header(name)) not in taken:
                index[name] = frame.index.get_level_values(level)
        named = [*index.items(), *named]
    elif hasattr(frame, "get_columns"):  # polars
        named = [(series.name, series) for series in frame.get_columns()]
    else:
        return from_arrow(NAME, pa.table(frame))
    headers = [_header(name) for name, _ in named]
    table = _from_columns(NAME, headers, [_column(cells) for _, cells in named])
    return replace(table, index=tuple(clean_text(_header(name)) for name in index))


def _header(name: object) -> str:
    return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _column(cells: Any) -> Column:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return column_from_arrow(cells)
    if isinstance(cells, str | bytes | Mapping):
        raise TypeError("each column must be a list of cells")
    dtype = str(getattr(cells, "dtype", "object")).lower()
    if dtype == "object" or dtype.startswith(("sparse", "int128", "uint128")) or np.ndim(cells) > 1:
        return column_from_values(list(cells))
    has_coarse_unit = re.match(r"(datetime|timedelta)64\[[mhw]\]|timedelta64\[d", dtype)
    if isinstance(cells, np.ndarray) and has_coarse_unit:
        return _column(cells.astype(f"{cells.dtype.kind}8[s]"))  # Arrow has no unit above a second
    if dtype.startswith("period"):
        return _column(cells.array.to_timestamp())
    if dtype == "category" and cells.dtype.categories.dtype.kind == "O":
        # Arrow cannot convert categories of mixed types, or the intervals of `pandas.cut`.
        coded = getattr(cells, "array", cells)
        values = _column(coded.categories)
        if values.cell_type == "other":
            values = Column(pa.array(list(map(str, coded.categories)), TEXT))
        return replace(
            values.take(pa.array(coded.codes, mask=coded.codes < 0)), cell_type="category"
        )
    try:
        arrow = (
            cells.to_arrow() if hasattr(cells, "to_arrow") else pa.array(cells, from_pandas=True)
        )
    except (pa.ArrowException, TypeError, ValueError):
        return unsupported_column(len(cells), dtype)
    return column_from_arrow(arrow)


def _from_columns(name: str, headers: list[str], columns: list[Column]) -> Table:
    lengths = [len(column.cells) for column in columns]
    for header, length in zip(headers, lengths, strict=True):
        if length != lengths[0]:
            raise InputError(
                f"{name} has {lengths[0]:,} cells in column {headers[0]!r}, but {length:,} in "
                f"{header!r}. Give every column a cell for each row."
            )
    if not any(lengths):
        raise InputError(f"{name} has no rows. Add rows of data.")
    check_size(name, lengths[0], len(columns))
    return new_table(name, headers, columns, np.arange(1, lengths[0] + 1))
