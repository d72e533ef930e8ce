"""Parquet files, and folders of their parts."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.errors import InputError
from kccadaml.tables.cells import (
    TEXT,
    Column,
    column_from_arrow,
    expanded_bytes,
    unsupported_column,
)
from kccadaml.tables.frames import with_index
from kccadaml.tables.input_file import InputFile
from kccadaml.tables.table import Table, check_bytes, check_size, fold, new_table

MAGIC = b"PAR1"
BATCH_ROWS, BATCH_BYTES = 65_536, 64_000_000
HARMLESS_GROWTH = 4
PREFIXED_ROWS = 256  # text stored by shared prefixes shows its size only once it is read


def visible_files(folder: Path) -> list[Path]:
    """In natural order, so that part-10 follows part-9."""

    def order(path: Path) -> list[Any]:
        return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"(\d+)", path.as_posix()))]

    files = (path for path in folder.rglob("*") if path.is_file())
    shown = (p for p in files if not any(n.startswith(".") for n in p.relative_to(folder).parts))
    return sorted(shown, key=order)


def parquet_parts(path: Path) -> list[Path]:
    """Empty unless `path` is a folder of Parquet parts."""

    def is_part(parquet: Path) -> bool:
        if any(n.startswith("_") and "=" not in n for n in parquet.relative_to(path).parts):
            return False  # Spark's and Dask's bookkeeping
        if parquet.suffix:
            return parquet.suffix.lower() in (".parquet", ".parq", ".pq")
        with parquet.open("rb") as opened:
            return opened.read(4) == MAGIC

    return [parquet for parquet in visible_files(path) if is_part(parquet)] if path.is_dir() else []


def read_parquet(file: InputFile, parts: list[InputFile]) -> Iterator[Table]:
    """`parts` is the file itself, or the files of its folder."""
    stored = sum(part.stored_bytes for part in parts)
    if not file.streamed:
        _check_stated_size(file, parts, stored)

    def measured() -> Iterator[tuple[InputFile, pa.RecordBatch, pa.Schema]]:
        size = 0
        for part in parts:
            for batch, schema in _batches(part):
                size = size * (not file.streamed) + sum(map(expanded_bytes, batch.columns))
                check_bytes(file.name, size, stored)
                yield part, batch, schema

    # A file that is read whole is measured whole, before any of it is expanded.
    batches = _drained(deque(measured())) if (not file.streamed) else measured()
    rows = 0
    for part, batch, schema in batches:
        yield _table(file, part, batch, schema, rows)
        rows += batch.num_rows


def _drained(queue: deque[Any]) -> Iterator[Any]:
    while queue:
        yield queue.popleft()


def _opened(parquet: Any, **options: Any) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(parquet, pre_buffer=False, buffer_size=1 << 20, **options)


def _damaged(part: InputFile, error: Exception) -> InputError:
    cause = " ".join(str(error).split())[:200]
    return InputError(f"{part.name} is a damaged Parquet file ({cause}). Export it again.")


def _stated_bytes(parquet: Any, group: Any, leaves: list[int]) -> int:
    return sum(
        max(
            group.column(i).total_uncompressed_size,
            group.column(i).num_values * max(4, parquet.schema.column(i).length),
        )
        for i in leaves
    )


def _check_stated_size(file: InputFile, parts: list[InputFile], stored: int) -> None:
    rows = size = 0
    for part in parts:
        with part.open() as opened:
            try:
                parquet = _opened(opened)
                groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
                leaves = list(range(parquet.metadata.num_columns))
                rows += parquet.metadata.num_rows
                check_size(file.name, rows, len(parquet.schema_arrow))
                size += sum(_stated_bytes(parquet, group, leaves) for group in groups)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                raise _damaged(part, error) from None
    check_bytes(file.name, size, stored)


def _batches(part: InputFile) -> Iterator[tuple[pa.RecordBatch, pa.Schema]]:
    """Repeated text stays in its dictionary, so that its size is known before it is taken."""
    with part.open() as opened:
        try:
            parquet = _opened(opened)
            schema = parquet.schema_arrow
            names = _wanted(part, schema)
            paths = [parquet.schema.column(i).path for i in range(parquet.metadata.num_columns)]
            leaves = [
                i
                for i, path in enumerate(paths)
                if names is None or any(f"{path}.".startswith(f"{name}.") for name in names)
            ]
            for number in range(parquet.num_row_groups):
                group = parquet.metadata.row_group(number)
                texts = [c for c in map(group.column, leaves) if c.physical_type == "BYTE_ARRAY"]
                plain = [c for c in texts if not any(e.startswith("DELTA") for e in c.encodings)]
                coded = _repetitive(opened, parquet, number, plain)
                row_bytes = _stated_bytes(parquet, group, leaves) / max(1, group.num_rows)
                part.check_expanded_size(row_bytes)
                most = BATCH_ROWS if len(plain) == len(texts) else PREFIXED_ROWS
                rows = int(np.clip(BATCH_BYTES / max(1, row_bytes), 1, most))
                reader = _opened(opened, metadata=parquet.metadata, read_dictionary=coded)
                for batch in reader.iter_batches(rows, [number], names, use_threads=False):
                    batch.validate(full=True)
                    yield batch, schema
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise _damaged(part, error) from None


def _repetitive(opened: Any, parquet: Any, group: int, chunks: list[Any]) -> list[str]:
    """The columns of text that could be many times their stated size."""
    coded = {chunk.path_in_schema: chunk for chunk in chunks if chunk.has_dictionary_page}
    flat = [path for path in coded if path in parquet.schema_arrow.names]
    if flat:  # a single row brings the whole dictionary
        reader = _opened(opened, metadata=parquet.metadata, read_dictionary=flat)
        for batch in islice(reader.iter_batches(1, [group], flat, use_threads=False), 1):
            for path, cells in zip(batch.schema.names, batch.columns, strict=True):
                if path in coded and pa.types.is_dictionary(cells.type):
                    longest = pc.max(pc.binary_length(cells.dictionary)).as_py() or np.inf
                    stated = coded[path].total_uncompressed_size
                    if longest * coded[path].num_values < HARMLESS_GROWTH * stated:
                        del coded[path]
    return list(coded)


def _wanted(part: InputFile, schema: pa.Schema) -> list[str] | None:
    """A streamed file gives only the expected columns, unless a message may need the others."""
    expected = {fold(name) for name in part.expected}
    names = [name for name in schema.names if fold(name) in expected]
    absent = {fold(name) for name in part.expected[1:]} - set(map(fold, names))
    return None if not part.streamed or absent or not names else names


def _table(
    file: InputFile, part: InputFile, batch: pa.RecordBatch, schema: pa.Schema, start: int
) -> Table:
    names, columns = list(batch.schema.names), []
    categories = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    for field, cells in zip(batch.schema, batch.columns, strict=True):
        is_period = (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period"
        column = (
            unsupported_column(len(cells), "pandas.period")
            if is_period
            else column_from_arrow(cells)
        )
        if column.form == "category" and field.name not in categories:
            column = replace(column, form="text")
        columns.append(column)
    # Hive keeps a column's value in a folder's name, such as year=2024.
    for folder in part.path.relative_to(file.path).parts[:-1]:
        key, is_partition, value = map(unquote, folder.partition("="))
        if is_partition and key not in names:
            cell = pa.scalar("" if value == "__HIVE_DEFAULT_PARTITION__" else value, TEXT)
            names.append(key)
            columns.append(Column(pa.repeat(cell, batch.num_rows)))
    row_numbers = start + np.arange(1, batch.num_rows + 1)
    return with_index(new_table(file.name, names, columns, row_numbers), schema)
