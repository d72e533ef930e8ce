"""Parquet files, and folders of their parts, read by `pyarrow.parquet`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from kccadaml.core.draws import SUGGESTED
from kccadaml.core.errors import InputError
from kccadaml.io.cells import TEXT, Column, column_from_arrow, column_from_values, expanded_bytes
from kccadaml.io.folders import visible_files
from kccadaml.io.frames import apply_pandas_index
from kccadaml.io.input_file import InputFile
from kccadaml.io.table import ReadOptions, Table, check_bytes, check_size, loose_name, new_table

MAGIC = b"PAR1"
_UNREAD_TYPES = b"ARROW:unread"
BATCH_ROWS, BATCH_BYTES = 65_536, 64_000_000
# Delta Lake, Iceberg and Hudi keep old files, and only their log tells which are current.
_TABLE_LOGS = ("_delta_log/*", "metadata/*.metadata.json*", ".hoodie/hoodie.properties")


def parquet_parts(path: Path) -> list[Path]:
    """Empty unless `path` is a folder of Parquet parts."""

    def is_part(parquet: Path) -> bool:
        if any(n.startswith("_") and "=" not in n for n in parquet.relative_to(path).parts):
            return False  # Spark's and Dask's metadata
        if parquet.suffix:
            return parquet.suffix.lower() in (".parquet", ".parq", ".pq")
        with parquet.open("rb") as stream:
            return stream.read(4) == MAGIC

    parts = list(filter(is_part, visible_files(path))) if path.is_dir() else []
    for folder in {parent for part in parts for parent in part.resolve().parents}:
        if any(any(folder.glob(log)) for log in _TABLE_LOGS):
            raise InputError(
                f"{folder} is a Delta Lake, Iceberg or Hudi table, whose files include deleted "
                "rows. Export its current rows as plain Parquet, or pass them as a frame."
            )
    return parts


def count_rows(part: Path) -> int:
    with _open(InputFile(part, (), ReadOptions(), streamed=True)) as parquet:
        return int(parquet.metadata.num_rows)


def columns_in_any(parts: Sequence[Path], names: Sequence[str]) -> list[str]:
    """Those of `names` that some part has. A column that was added later is not in every part."""
    found: set[str] = set()
    for part in parts:
        with _open(InputFile(part, names, ReadOptions(), streamed=True)) as parquet:
            found.update(map(loose_name, parquet.schema_arrow.names))
    return [name for name in names if loose_name(name) in found]


def read_parquet(file: InputFile, parts: list[InputFile]) -> Iterator[Table]:
    """`parts` is the file itself, or the files of its folder."""
    stored, rows, size = sum(part.stored_bytes for part in parts), 0, 0
    for part in parts:
        with _open(part) as parquet:
            schema = parquet.schema_arrow
            if not file.streamed:
                check_size(file.name, rows + parquet.metadata.num_rows, len(schema))
            first = rows
            for batch in _batches(part, parquet):
                size = sum(map(expanded_bytes, batch.columns)) + (0 if file.streamed else size)
                check_bytes(file.name, size, stored)
                table = _table(file, part.path, batch, schema, rows)
                yield apply_pandas_index(table, schema, rows - first, parquet.metadata.num_rows)
                rows += batch.num_rows


@contextmanager
def _open(part: InputFile, **options: Any) -> Iterator[Any]:
    import pyarrow.parquet as pq

    # In the default nanoseconds, an INT96 date after the year 2262 overflows.
    options |= {"pre_buffer": False, "buffer_size": 1 << 20, "coerce_int96_timestamp_unit": "us"}
    with part.open() as stream:
        try:
            try:
                parquet = pq.ParquetFile(stream, **options)
            except pa.ArrowNotImplementedError:  # such as polars' Int128
                metadata = pq.read_metadata(_footer_without_arrow_types(stream))
                parquet = pq.ParquetFile(stream, metadata=metadata, **options)
            yield parquet
        except (pa.ArrowException, OSError, UnicodeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(
                f"{part.name} is a damaged Parquet file ({cause}). Export it again."
            ) from None


def _footer_without_arrow_types(stream: IO[bytes]) -> pa.BufferReader:
    """Parquet's own types then apply. The key is renamed, since no option makes Arrow skip it."""
    stream.seek(-8, os.SEEK_END)
    stream.seek(-8 - int.from_bytes(stream.read(4), "little"), os.SEEK_END)
    return pa.BufferReader(MAGIC + stream.read().replace(b"ARROW:schema", _UNREAD_TYPES))


def _batches(part: InputFile, parquet: Any) -> Iterator[pa.RecordBatch]:
    """Batches of bounded size. Text that repeats stays encoded, until its size has been checked."""
    # A stream reads only the expected columns, unless an error must list the rest.
    expected = list(map(loose_name, part.expected))
    names = [name for name in parquet.schema_arrow.names if loose_name(name) in expected]
    suffice = part.streamed and names and set(expected[1:]) <= set(map(loose_name, names))
    names += {SUGGESTED}.intersection(parquet.schema_arrow.names).difference(names)
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        chunks = list(map(group.column, range(group.num_columns)))
        size = sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks)
        row_bytes = max(1, size / max(1, group.num_rows))
        check_bytes(part.name, row_bytes if part.streamed else size, part.stored_bytes)
        rows = int(np.clip(BATCH_BYTES / row_bytes, 1, BATCH_ROWS))
        encoded = [chunk.path_in_schema for chunk in chunks if _is_dictionary_text(chunk)]
        with _open(part, metadata=parquet.metadata, read_dictionary=encoded) as reader:
            for batch in reader.iter_batches(rows, [number], names if suffice else None, False):
                batch.validate(full=True)
                yield batch


def _is_dictionary_text(chunk: Any) -> bool:
    """Whether its pages hold only indices. A writer stores plain text once a dictionary is full."""
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return False
    pages = chunk.total_compressed_size - (chunk.data_page_offset - chunk.dictionary_page_offset)
    return bool(pages < 2 * chunk.num_values)


def _table(file: InputFile, path: Path, batch: Any, schema: pa.Schema, start: int) -> Table:
    names, columns = list(batch.schema.names), list(map(column_from_arrow, batch.columns))
    fields = {field.name: field for field in schema}
    for i, name in enumerate(names):
        if (fields[name].metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
            columns[i] = Column.unsupported(batch.num_rows, "pandas.period")
        elif fields[name].type == pa.binary(16) and _UNREAD_TYPES in (schema.metadata or {}):
            cells = batch.column(i).to_pylist()
            columns[i] = column_from_values(
                [c and int.from_bytes(c, "little", signed=True) for c in cells]
            )
        elif columns[i].cell_type == "category" and not pa.types.is_dictionary(fields[name].type):
            columns[i] = replace(columns[i], cell_type="text")
    for folder in path.relative_to(file.path).parent.parts:  # Hive's partitions, such as year=2024
        name, equals, value = map(unquote, folder.partition("="))
        if equals and name not in names:
            cell = pa.scalar(value.replace("__HIVE_DEFAULT_PARTITION__", ""), TEXT)
            names.append(name)
            columns.append(Column(pa.repeat(cell, batch.num_rows)))
    row_numbers = start + np.arange(1, batch.num_rows + 1)
    return new_table(file.name, names, columns, row_numbers)
