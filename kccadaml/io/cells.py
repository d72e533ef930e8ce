"""Arrow arrays and Python values, converted to the few cell types that a column can have."""

import datetime as dt
import numbers
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from operator import itemgetter, methodcaller
from pathlib import PurePath
from typing import Any, Literal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from kccadaml.core.arrays import Array

CellType = Literal["text", "number", "date", "list", "tags", "bytes", "category", "other"]
TEXT = pa.large_string()
LIST_SEPARATOR = "|"  # joins a list of texts, whose type is "tags"
MOSTLY = 0.8  # the share of a column's cells that decides its kind
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_STRING_OR_BINARY = re.compile(r"(large_|fixed_size_)?(string|binary)")  # the names of their types
_SCALARS = (str, numbers.Number, np.bool_, dt.date, dt.time, dt.timedelta, PurePath, UUID)


@dataclass(frozen=True)
class Column:
    cells: pa.Array
    cell_type: CellType = "text"
    # If numbers and text were mixed, `cells` is text and this keeps the values of the numbers, so
    # that 1.101 is never taken to have a thousands mark.
    stored_numbers: pa.Array | None = None
    type_name: str = ""  # of a column that cannot be used

    @classmethod
    def unsupported(cls, rows: int, type_name: object) -> "Column":
        return cls(pa.nulls(rows), "other", type_name=str(type_name))

    def take(self, rows: Array | slice) -> "Column":
        part = itemgetter(rows) if isinstance(rows, slice) else methodcaller("take", rows)
        stored_numbers = None if self.stored_numbers is None else part(self.stored_numbers)
        return replace(self, cells=part(self.cells), stored_numbers=stored_numbers)


def to_numpy(cells: pa.Array) -> Array:
    return np.asarray(cells.to_numpy(zero_copy_only=False))


def matches(cells: pa.Array, pattern: str) -> Array:
    return to_numpy(pc.match_substring_regex(cells, pattern))


def as_floats(cells: pa.Array) -> pa.Array:
    if types.is_decimal(cells.type):  # the direct cast can miss the nearest float
        cells = cells.cast(pa.string())
    return cells.cast(pa.float64(), safe=False)


def as_text(cells: pa.Array) -> pa.Array:
    """With "" for a missing value, and whole numbers in full, with no exponent."""
    if types.is_floating(cells.type):
        values = to_numpy(cells)
        whole = (np.abs(values) < 2.0**63) & (values == np.trunc(values))
        digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(TEXT)
        cells = pc.if_else(whole, digits, pa.array(values, from_pandas=True).cast(TEXT))
    elif types.is_large_binary(cells.type):
        cells = pa.array([cell and cell.hex() for cell in cells.to_pylist()], TEXT)
    return cells.cast(TEXT).fill_null("")


def is_list(dtype: pa.DataType) -> bool:
    return isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def join_lists(cells: pa.Array, items: pa.Array) -> pa.Array:
    """Each list as one text. `items` are those of all the lists."""
    ends = np.r_[0, np.cumsum(to_numpy(pc.list_value_length(cells).fill_null(0)))]
    lists = pa.LargeListArray.from_arrays(ends, as_text(items))
    return pc.binary_join(lists, pa.scalar(LIST_SEPARATOR, TEXT))


def expanded_bytes(cells: pa.Array) -> int:
    """The size once dictionaries are decoded, computed without decoding them."""
    if types.is_dictionary(cells.type) and _STRING_OR_BINARY.match(str(cells.type.value_type)):
        lengths = pc.binary_length(cells.dictionary).take(cells.indices)
        return int(pc.sum(lengths).as_py() or 0) + 8 * len(cells)
    if types.is_struct(cells.type):
        return sum(map(expanded_bytes, cells.flatten()))
    return expanded_bytes(cells.flatten()) if is_list(cells.type) else int(cells.nbytes)


def column_from_arrow(cells: pa.Array | pa.ChunkedArray) -> Column:
    """An unsupported type becomes "other", which is an error only if the column is used."""
    if isinstance(cells, pa.ChunkedArray):
        return concat_columns([column_from_arrow(chunk) for chunk in cells.chunks or [pa.nulls(0)]])
    dtype = cells.type
    if types.is_dictionary(dtype):
        values = column_from_arrow(cells.dictionary).take(cells.indices)
        is_category = values.cell_type not in ("other", "bytes")
        return replace(values, cell_type="category") if is_category else values
    if isinstance(dtype, pa.UuidType):
        return column_from_values([cell and str(cell) for cell in cells.to_pylist()])
    # A period is stored as an ordinal, which would be misread as a number.
    if isinstance(dtype, pa.BaseExtensionType) and dtype.extension_name != "pandas.period":
        return column_from_arrow(cells.storage)
    if types.is_null(dtype):
        return Column(cells.cast(TEXT))
    if _STRING_OR_BINARY.match(str(dtype)):
        with suppress(pa.ArrowInvalid):  # some writers store their text as bytes
            return Column(cells.cast(pa.large_binary()).cast(TEXT))
        return Column(cells.cast(pa.large_binary()), "bytes")
    if types.is_duration(dtype):
        ticks = as_floats(cells.cast(pa.int64()))
        return Column(pc.divide(ticks, TICKS_PER_SECOND[dtype.unit]), "number")
    if _is_number(dtype):
        return Column(cells.cast(pa.float32()) if types.is_float16(dtype) else cells, "number")
    if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_time(dtype):
        return Column(cells, "date")
    if types.is_struct(dtype) and {field.name for field in dtype} == {"bytes", "path"}:
        return Column(cells.cast(pa.struct({"bytes": pa.large_binary(), "path": TEXT})), "bytes")
    inner = dtype
    while is_list(inner):
        inner = inner.value_type
    if _is_number(inner) or types.is_null(inner):
        return Column(cells, "list")
    if is_list(dtype) and (items := column_from_arrow(cells.flatten())).cells.type == TEXT:
        return Column(join_lists(cells, items.cells), "tags")
    return Column.unsupported(len(cells), dtype)


def _is_number(dtype: pa.DataType) -> bool:
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    return any(test(dtype) for test in tests)


def column_from_values(values: Sequence[Any]) -> Column:
    """From Python objects, with None or NaN where missing. Mixed scalars become text."""
    classes = set(map(type, values)) - {type(None)}
    if len(classes) > 1:
        values = [None if _is_missing(value) else value for value in values]
        classes = set(map(type, values)) - {type(None)}
    if classes & {set, frozenset}:
        return column_from_values(
            [sorted(v, key=str) if isinstance(v, set | frozenset) else v for v in values]
        )
    if classes == {dt.date, dt.datetime}:
        values = [dt.datetime.combine(v, dt.time()) if type(v) is dt.date else v for v in values]
        classes = {dt.datetime}
    scalars = all(issubclass(cls, _SCALARS) for cls in classes)
    # Left to itself, Arrow would read a number among dates as a date.
    if len(classes) <= 1 or classes <= {int, float, np.int64, np.float64} or not scalars:
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            return column_from_arrow(pa.array(values, from_pandas=True))
    if classes <= {list, tuple, np.ndarray}:  # arrays that differ in type, or have several axes
        with suppress(OverflowError, TypeError, ValueError):
            rows = [None if row is None else np.asarray(row, np.float64).ravel() for row in values]
            return Column(pa.array(rows, pa.large_list(pa.float64())), "list")
    if not scalars:
        return Column.unsupported(len(values), " and ".join(sorted(c.__name__ for c in classes)))
    values = [v.total_seconds() if isinstance(v, dt.timedelta) else v for v in values]
    stored = [float(v) if isinstance(v, float | np.floating | Decimal) else None for v in values]
    return Column(pa.array(map(format_value, values), TEXT), "text", pa.array(stored, pa.float64()))


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float | np.floating) and bool(value != value)
    return is_nan or type(value).__name__ in ("NAType", "NaTType")  # pandas' missing values


def format_value(value: Any) -> str:
    """One value as a text file would hold it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        value = int(value)
    return "" if value is None else str(value).encode(errors="replace").decode()


def concat_columns(parts: Sequence[Column]) -> Column:
    """One column from its parts, whose types may differ, as those of JSON and Parquet parts do."""
    if len(parts) == 1:
        return parts[0]
    if other := next((part for part in parts if part.cell_type == "other"), None):
        return Column.unsupported(sum(len(part.cells) for part in parts), other.type_name)
    filled = [part for part in parts if part.cells.null_count < len(part.cells)] or parts[:1]
    if all(part.stored_numbers is None for part in filled):
        with suppress(pa.ArrowException):
            schemas = [pa.schema([("cells", part.cells.type)]) for part in filled]
            dtype = pa.unify_schemas(schemas, promote_options="permissive").types[0]
            cells = pa.concat_arrays([_cast(part.cells, dtype) for part in parts])
            return Column(cells, filled[0].cell_type)
    values = []  # they have no common type, so they are mixed like any Python values
    for part in parts:
        stored = (part.stored_numbers or pa.nulls(len(part.cells))).to_pylist()
        pairs = zip(part.cells.to_pylist(), stored, strict=True)
        values += [cell if number is None else number for cell, number in pairs]
    return column_from_values(values)


def _cast(cells: pa.Array, dtype: pa.DataType) -> pa.Array:
    return pa.nulls(len(cells), dtype) if cells.null_count == len(cells) else cells.cast(dtype)
