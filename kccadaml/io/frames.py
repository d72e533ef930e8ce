"""Tables that are already in memory: pandas, polars, Arrow, dicts of columns, and records."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from kccadaml.core.errors import InputError
from kccadaml.io.cells import Column, column_from_arrow, column_from_values, format_value
from kccadaml.io.table import ReadOptions, Table, check_size, new_table, normalise_text

NAME = "The table"


def from_frame(frame: Any, read_options: ReadOptions = ReadOptions()) -> Table:  # noqa: B008  # it is frozen
    """From a DataFrame, an Arrow table, a dict of columns, a record or a list of records."""
    try:
        return replace(_table(frame), decimal=read_options.decimal)
    except InputError:
        raise
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot take this {type(frame).__name__} as a table ({error}). Pass a path, a "
            "DataFrame, a dict of lists or a list of records."
        ) from None


def from_arrow(name: str, arrow: pa.Table) -> Table:
    table = _from_columns(name, list(zip(arrow.column_names, arrow.columns, strict=True)))
    return apply_pandas_index(table, arrow.schema, 0, len(table))


def apply_pandas_index(table: Table, schema: pa.Schema, start: int, n_rows: int) -> Table:
    """Drop the index that pandas stored, unless it has a name.

    The table has the rows from `start` on, of the `n_rows` that the schema came with.
    """
    headers = {k: h for k, h in table.headers.items() if not k.startswith("__index_level_")}
    table, index = table.with_headers(headers), []
    with suppress(KeyError, TypeError, ValueError):  # the table has no pandas metadata
        for level in schema.pandas_metadata["index_columns"]:
            name = level if isinstance(level, str) else level["name"]
            if isinstance(level, dict) and name is not None and str(name) not in table:
                # A RangeIndex is stored as a range, which a filter of the rows leaves as it was.
                values = range(level["start"], level["stop"], level["step"])
                if len(values) == n_rows:
                    table = table.beside(_table({name: np.array(values[start:][: len(table)])}))
            if name is not None and str(name) in table:
                index.append(table.headers[normalise_text(str(name))])
    return replace(table, index=tuple(index))


def is_records(data: Any) -> bool:
    return isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data)


def is_record(data: Any) -> bool:
    """Whether it is one row. A vector is a list too, so one value that is no list decides."""
    return isinstance(data, Mapping) and any(
        isinstance(value, str | bytes) or not isinstance(value, Iterable) for value in data.values()
    )


def records_as_columns(data: Any) -> Any:
    """Other data is returned as it is. As in JSON Lines, a missing key is an empty cell."""
    if not is_records(rows := [data] if is_record(data) else data):
        return data
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: [row.get(key) for row in rows] for key in keys}


def _table(frame: Any) -> Table:
    if isinstance(frame := records_as_columns(frame), Mapping):
        return _from_columns(NAME, list(frame.items()))
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):  # pandas
        taken = {normalise_text(_header(name)) for name in frame.columns}
        levels = [name for name in frame.index.names if name is not None]
        index = [name for name in levels if normalise_text(_header(name)) not in taken]
        named = [(name, frame.index.get_level_values(name)) for name in index]
        table = _from_columns(NAME, [*named, *frame.items()])
        return replace(table, index=tuple(table.headers.values())[: len(index)])
    if hasattr(frame, "get_columns"):  # polars
        return _from_columns(NAME, [(series.name, series) for series in frame.get_columns()])
    return from_arrow(NAME, pa.table(frame))


def _header(name: object) -> str:
    return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _column(cells: Any) -> Column:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return column_from_arrow(cells)
    if isinstance(cells, str | bytes | Mapping):
        raise TypeError("each column must be a list of cells")
    dtype = str(getattr(cells, "dtype", "object")).lower()
    if hasattr(cells, "to_arrow"):  # polars, whose types Arrow may lack
        with suppress(pa.ArrowException):
            if dtype != "object":
                return column_from_arrow(cells.to_arrow())
        return column_from_values(cells.to_list())
    if dtype == "object" or dtype.startswith("sparse") or np.ndim(cells) > 1:
        return column_from_values(list(cells))
    if dtype.startswith("period"):
        return _column(cells.array.to_timestamp())
    if dtype == "category" and cells.dtype.categories.dtype.kind == "O":
        # Arrow cannot convert categories of mixed types, or the intervals of `pandas.cut`.
        cells = getattr(cells, "array", cells)
        names = column_from_values(list(map(format_value, cells.categories))).cells
        return Column(names.take(pa.array(cells.codes, mask=cells.codes < 0)), "category")
    with suppress(pa.ArrowException, TypeError, ValueError):
        return column_from_arrow(pa.array(cells, from_pandas=True))
    return Column.unsupported(len(cells), dtype)


def _from_columns(name: str, named: list[tuple[Any, Any]]) -> Table:
    rows = len(named[0][1]) if named else 0
    check_size(name, rows, len(named))
    headers, columns = [_header(key) for key, _ in named], [_column(cells) for _, cells in named]
    for header, column in zip(headers, columns, strict=True):
        if len(column.cells) != rows:
            raise InputError(
                f"{name} has {rows:,} cells in column {headers[0]!r}, but {len(column.cells):,} in "
                f"{header!r}. Give every column a cell for each row."
            )
    if not rows:
        raise InputError(f"{name} has no rows. Add rows of data.")
    return new_table(name, headers, columns, np.arange(1, rows + 1))
