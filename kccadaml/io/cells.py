"""Arrow arrays and Python values, converted to the few cell types that a column can have."""

import datetime as dt
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import PurePath
from typing import Any, Literal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from kccadaml.core.arrays import Array

CellType = Literal["text", "number", "date", "list", "bytes", "category", "other"]
TEXT = pa.large_string()
MOSTLY = 0.8  # the share of a column's cells that decides its kind
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SCALARS = (str, numbers.Number, np.bool_, dt.date, dt.time, dt.timedelta, PurePath, UUID)


@dataclass(frozen=True)
class Column:
    cells: pa.Array
    cell_type: CellType = "text"
    # If numbers and text were mixed, `cells` is text and this keeps the values of the numbers, so
    # that 1.101 is never taken to have a thousands mark.
    stored_numbers: pa.Array | None = None
    type_name: str = ""  # of a column that cannot be used

    def take(self, rows: Array | slice) -> "Column":
        def part(cells: pa.Array) -> pa.Array:
            return cells[rows] if isinstance(rows, slice) else cells.take(rows)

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
    tests = (types.is_list, types.is_large_list, types.is_fixed_size_list)
    return any(test(dtype) for test in (*tests, types.is_list_view, types.is_large_list_view))


def expanded_bytes(cells: pa.Array) -> int:
    """The size once dictionaries are decoded, computed without decoding them."""
    dtype = cells.type
    if isinstance(dtype, pa.BaseExtensionType):
        return expanded_bytes(cells.storage)
    if types.is_dictionary(dtype) and _is_string_or_binary(dtype.value_type):
        lengths = pc.binary_length(cells.dictionary.cast(pa.large_binary()))
        return int(pc.sum(lengths.take(cells.indices)).as_py() or 0) + 8 * len(cells)
    if types.is_struct(dtype):
        return sum(map(expanded_bytes, cells.flatten()))
    return expanded_bytes(cells.flatten()) if is_list(dtype) else int(cells.nbytes)


def empty_column(rows: int) -> Column:
    return Column(pa.nulls(rows, TEXT))


def unsupported_column(rows: int, type_name: object) -> Column:
    return Column(pa.nulls(rows), "other", type_name=str(type_name))


def column_from_arrow(cells: pa.Array | pa.ChunkedArray) -> Column:
    """An unsupported type becomes "other", which is an error only if the column is used."""
    if isinstance(cells, pa.ChunkedArray):
        return concat_columns([column_from_arrow(chunk) for chunk in cells.chunks or [pa.nulls(0)]])
    dtype = cells.type
    if types.is_dictionary(dtype):
        values = column_from_arrow(cells.dictionary).take(cells.indices)
        return (
            values
            if values.cell_type in ("other", "bytes")
            else replace(values, cell_type="category")
        )
    if types.is_run_end_encoded(dtype):
        return column_from_arrow(pc.run_end_decode(cells))
    if isinstance(dtype, pa.BaseExtensionType):
        return _column_from_extension(cells)
    if types.is_null(dtype):
        return empty_column(len(cells))
    if _is_string_or_binary(dtype):
        try:  # some writers store their text as bytes
            return Column(cells.cast(pa.large_binary()).cast(TEXT))
        except pa.ArrowInvalid:
            return Column(cells.cast(pa.large_binary()), "bytes")
    if types.is_duration(dtype):
        return Column(
            pc.divide(as_floats(cells.cast(pa.int64())), TICKS_PER_SECOND[dtype.unit]), "number"
        )
    if _is_number(dtype):
        return Column(cells.cast(pa.float32()) if types.is_float16(dtype) else cells, "number")
    if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_time(dtype):
        return Column(cells, "date")
    if types.is_struct(dtype) and {field.name for field in dtype} == {"bytes", "path"}:
        parts = dict(zip((field.name for field in dtype), cells.flatten(), strict=True))
        pair = [parts["bytes"].cast(pa.large_binary()), parts["path"].cast(TEXT)]
        return Column(pa.StructArray.from_arrays(pair, ["bytes", "path"]), "bytes")
    inner = dtype
    while is_list(inner):
        inner = inner.value_type
    if _is_number(inner) or types.is_null(inner):
        return Column(cells, "list")
    return unsupported_column(len(cells), dtype)


def _column_from_extension(cells: pa.ExtensionArray) -> Column:
    name = cells.type.extension_name
    if name == "arrow.uuid":
        ids = [cell and str(UUID(bytes=cell)) for cell in cells.storage.to_pylist()]
        return Column(pa.array(ids, TEXT))
    # A period is stored as an ordinal, which would be misread as a number.
    return (
        unsupported_column(len(cells), name)
        if name == "pandas.period"
        else column_from_arrow(cells.storage)
    )


def _is_string_or_binary(dtype: pa.DataType) -> bool:
    strings = (pa.string(), TEXT, pa.string_view())
    binaries = (pa.binary(), pa.large_binary(), pa.binary_view())
    return dtype in strings or dtype in binaries or types.is_fixed_size_binary(dtype)


def _is_number(dtype: pa.DataType) -> bool:
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    return any(test(dtype) for test in tests)


def column_from_values(values: Sequence[Any]) -> Column:
    """From Python objects, with None or NaN where missing. Mixed scalars become text."""
    classes = set(map(type, values)) - {type(None)}
    if len(classes) > 1:
        values = [None if _is_missing(value) else value for value in values]
        classes = set(map(type, values)) - {type(None)}
    if classes == {dt.date, dt.datetime}:
        values = [dt.datetime.combine(v, dt.time()) if type(v) is dt.date else v for v in values]
        classes = {dt.datetime}
    scalars = all(issubclass(cls, _SCALARS) for cls in classes)
    numeric = classes <= {int, float, np.int64, np.float64}
    # Left to itself, Arrow would read a number among dates as a date.
    if len(classes) <= 1 or numeric or not scalars:
        try:
            return column_from_arrow(pa.array(values, from_pandas=True))
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            if classes <= {list, tuple, np.ndarray}:
                return _column_from_sequences(values)
    if not scalars:
        return unsupported_column(
            len(values), " and ".join(sorted(cls.__name__ for cls in classes))
        )
    stored_numbers = pa.array([_stored_number(value) for value in values], pa.float64())
    return Column(
        pa.array([format_value(value) for value in values], TEXT), stored_numbers=stored_numbers
    )


def _column_from_sequences(values: Sequence[Any]) -> Column:
    """Vectors from arrays that differ in type or have several dimensions."""
    try:
        rows = [None if row is None else np.asarray(row, np.float64).ravel() for row in values]
    except (TypeError, ValueError, OverflowError):
        return unsupported_column(len(values), "list of mixed values")
    return Column(pa.array(rows, pa.large_list(pa.float64())), "list")


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return type(value).__name__ in ("NAType", "NaTType")  # pandas' missing values


def _stored_number(value: Any) -> float | None:
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    return float(value) if isinstance(value, float | np.floating | Decimal) else None


def format_value(value: Any) -> str:
    """One value as a text file would hold it."""
    if isinstance(value, dt.timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        value = int(value)
    return "" if value is None else str(value).encode(errors="replace").decode()


def concat_columns(parts: Sequence[Column]) -> Column:
    """One column from its parts, whose types may differ, as those of JSON and Parquet parts do."""
    if len(parts) == 1:
        return parts[0]
    rows = sum(len(part.cells) for part in parts)
    if other := next((part for part in parts if part.cell_type == "other"), None):
        return unsupported_column(rows, other.type_name)
    filled = [part for part in parts if part.cells.null_count < len(part.cells)] or parts[:1]
    if all(part.stored_numbers is None for part in filled):
        try:
            schemas = [pa.schema([("cells", part.cells.type)]) for part in filled]
            dtype = pa.unify_schemas(schemas, promote_options="permissive").types[0]
            cells = pa.concat_arrays([_cast(part.cells, dtype) for part in parts])
            return Column(cells, filled[0].cell_type)
        except pa.ArrowException:
            pass  # they have no common type, so they become text
    if any(part.cell_type in ("list", "bytes") for part in filled):
        return unsupported_column(
            rows, " and ".join(sorted({str(part.cells.type) for part in filled}))
        )
    text = [
        as_text(_cast(part.cells, part.cells.type if part.cell_type != "list" else TEXT))
        for part in parts
    ]
    stored_numbers = [
        as_floats(part.cells)
        if part.cell_type == "number"
        else part.stored_numbers or pa.nulls(len(part.cells))
        for part in parts
    ]
    return Column(
        pa.concat_arrays(text),
        stored_numbers=pa.concat_arrays([as_floats(t) for t in stored_numbers]),
    )


def _cast(cells: pa.Array, dtype: pa.DataType) -> pa.Array:
    return pa.nulls(len(cells), dtype) if cells.null_count == len(cells) else cells.cast(dtype)
