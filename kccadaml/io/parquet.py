"""Parquet files, and folders of their parts, read by `pyarrow.parquet`.

A small file can expand to any size, so sizes are checked in the metadata, and again before a
dictionary-encoded column is decoded.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.core.errors import InputError
from kccadaml.io.cells import (
    TEXT,
    Column,
    column_from_arrow,
    expanded_bytes,
    unsupported_column,
)
from kccadaml.io.folders import visible_files
from kccadaml.io.frames import apply_pandas_index
from kccadaml.io.input_file import InputFile
from kccadaml.io.table import (
    ReadOptions,
    Table,
    check_bytes,
    check_size,
    loose_name,
    new_table,
)

MAGIC = b"PAR1"
BATCH_ROWS, BATCH_BYTES = 65_536, 64_000_000
SAFE_EXPANSION = 4
DELTA_BATCH_ROWS = 256  # the size of delta-encoded text is unknown until it is decoded
_VERSIONED_TABLES = {
    "a Delta Lake": "_delta_log/*",
    "an Iceberg": "metadata/*.metadata.json*",
    "a Hudi": ".hoodie/hoodie.properties",
}


def parquet_parts(path: Path) -> list[Path]:
    """Empty unless `path` is a folder of Parquet parts."""

    def is_part(parquet: Path) -> bool:
        if any(n.startswith("_") and "=" not in n for n in parquet.relative_to(path).parts):
            return False  # Spark's and Dask's metadata
        if parquet.suffix:
            return parquet.suffix.lower() in (".parquet", ".parq", ".pq")
        with parquet.open("rb") as stream:
            return stream.read(4) == MAGIC

    parts = [file for file in visible_files(path) if is_part(file)] if path.is_dir() else []
    _refuse_versioned_table(path, parts)
    return parts


def _refuse_versioned_table(path: Path, parts: list[Path]) -> None:
    """Such a folder keeps the files of deleted and rewritten rows, and only its log tells them."""
    top = path.resolve()
    while ("=" in top.name or top.name == "data") and top != top.parent:  # one part of a table
        top = top.parent
    above = {parent for part in parts for parent in part.resolve().parents}
    for folder in sorted(folder for folder in above if folder.is_relative_to(top)):
        for name, log in _VERSIONED_TABLES.items():
            if any(folder.glob(log)):
                raise InputError(
                    f"{path} holds {name} table, whose files include deleted rows. Export its "
                    "current rows as plain Parquet, or pass them from Python as a frame."
                )


def columns_in_any(parts: Sequence[Path], names: Sequence[str]) -> list[str]:
    """Those of `names` that some part has. A column that was added later is not in every part."""
    found: set[str] = set()
    for part in parts:
        with _open(InputFile(part, names, ReadOptions(), streamed=True)) as open_parquet:
            found.update(map(loose_name, open_parquet().schema_arrow.names))
    return [name for name in names if loose_name(name) in found]


def read_parquet(file: InputFile, parts: list[InputFile]) -> Iterator[Table]:
    """`parts` is the file itself, or the files of its folder."""
    stored = sum(part.stored_bytes for part in parts)
    if not file.streamed:
        _check_size_in_metadata(file, parts, stored)
    # Unless the file is streamed, all batches wait here until their total size has been checked.
    waiting: deque[Callable[[], Table]] = deque()
    rows = size = 0
    for part in parts:
        for batch, schema in _batches(part):
            size += sum(map(expanded_bytes, batch.columns))
            check_bytes(file.name, size, stored)
            waiting.append(partial(_table, file, part, batch, schema, rows))
            rows += batch.num_rows
            if file.streamed:
                size = 0
                yield waiting.pop()()
    while waiting:
        yield waiting.popleft()()


@contextmanager
def _open(part: InputFile) -> Iterator[Callable[..., Any]]:
    """Gives `pyarrow.parquet.ParquetFile`, bound to the part's bytes."""
    import pyarrow.parquet as pq

    # In the default nanoseconds, an INT96 date after the year 2262 overflows.
    options = {"pre_buffer": False, "buffer_size": 1 << 20, "coerce_int96_timestamp_unit": "us"}
    with part.open() as stream:
        try:
            yield partial(pq.ParquetFile, stream, **options)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(
                f"{part.name} is a damaged Parquet file ({cause}). Export it again."
            ) from None


def _bytes_in_metadata(parquet: Any, group: int, leaves: Iterable[int]) -> int:
    """A lower bound on the size of these leaf columns of a row group, once they are read."""
    size = 0
    for leaf in leaves:
        chunk = parquet.metadata.row_group(group).column(leaf)
        value_bytes = max(4, parquet.schema.column(leaf).length)
        size += max(chunk.total_uncompressed_size, chunk.num_values * value_bytes)
    return size


def _check_size_in_metadata(file: InputFile, parts: list[InputFile], stored: int) -> None:
    rows = size = 0
    for part in parts:
        with _open(part) as open_parquet:
            parquet = open_parquet()
            rows += parquet.metadata.num_rows
            check_size(file.name, rows, len(parquet.schema_arrow))
            for group in range(parquet.num_row_groups):
                size += _bytes_in_metadata(parquet, group, range(len(parquet.schema)))
    check_bytes(file.name, size, stored)


def _batches(part: InputFile) -> Iterator[tuple[pa.RecordBatch, pa.Schema]]:
    """Batches of bounded size, in which text that could expand a lot stays dictionary-encoded."""
    with _open(part) as open_parquet:
        parquet = open_parquet()
        reopen, schema = partial(open_parquet, metadata=parquet.metadata), parquet.schema_arrow
        names = _columns_to_read(part, schema)
        prefixes = ("",) if names is None else tuple(f"{name}." for name in names)
        leaves = [
            i for i, leaf in enumerate(parquet.schema) if f"{leaf.path}.".startswith(prefixes)
        ]
        for group in range(parquet.num_row_groups):
            metadata = parquet.metadata.row_group(group)
            texts = [c for c in map(metadata.column, leaves) if c.physical_type == "BYTE_ARRAY"]
            plain = [c for c in texts if not any(e.startswith("DELTA") for e in c.encodings)]
            row_bytes = _bytes_in_metadata(parquet, group, leaves) / max(1, metadata.num_rows)
            part.check_expanded_size(row_bytes)
            max_rows = BATCH_ROWS if len(plain) == len(texts) else DELTA_BATCH_ROWS
            rows = int(np.clip(BATCH_BYTES / max(1, row_bytes), 1, max_rows))
            reader = reopen(read_dictionary=_columns_to_keep_encoded(reopen, schema, group, plain))
            for batch in reader.iter_batches(rows, [group], names, use_threads=False):
                batch.validate(full=True)
                yield batch, schema


def _columns_to_keep_encoded(
    reopen: Callable[..., Any], schema: pa.Schema, group: int, chunks: list[Any]
) -> list[str]:
    """The text columns that could expand a lot. Keeping all of them encoded would be slow."""
    encoded = {chunk.path_in_schema: chunk for chunk in chunks if chunk.has_dictionary_page}
    if flat := [path for path in encoded if path in schema.names]:
        # Reading one row loads the whole dictionary.
        batches = reopen(read_dictionary=flat).iter_batches(1, [group], flat, use_threads=False)
        for batch in islice(batches, 1):
            for path, cells in zip(batch.schema.names, batch.columns, strict=True):
                if path in encoded and pa.types.is_dictionary(cells.type):
                    longest = pc.max(pc.binary_length(cells.dictionary)).as_py() or np.inf
                    stated = encoded[path].total_uncompressed_size
                    if longest * encoded[path].num_values < SAFE_EXPANSION * stated:
                        del encoded[path]
    return list(encoded)


def _columns_to_read(part: InputFile, schema: pa.Schema) -> list[str] | None:
    """None means all. A stream reads only the expected ones, unless an error must list the rest."""
    expected = set(map(loose_name, part.expected))
    names = [name for name in schema.names if loose_name(name) in expected]
    absent = set(map(loose_name, part.expected[1:])) - set(map(loose_name, names))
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
        if column.cell_type == "category" and field.name not in categories:
            column = replace(column, cell_type="text")
        columns.append(column)
    for name, value in _partition_values(part.path.relative_to(file.path)).items():
        if name not in names:
            names.append(name)
            columns.append(Column(pa.repeat(pa.scalar(value or "", TEXT), batch.num_rows)))
    row_numbers = start + np.arange(1, batch.num_rows + 1)
    return apply_pandas_index(new_table(file.name, names, columns, row_numbers), schema)


def _partition_values(path: Path) -> dict[str, str | None]:
    """The columns that Hive partitioning stores in folder names, such as year=2024."""
    names = [unquote(folder.partition("=")[0]) for folder in path.parts[:-1] if "=" in folder]
    if not names:
        return {}
    import pyarrow.dataset as ds  # slow to import

    # As text, since inferring the types would turn 007 into 7.
    partitioning = ds.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    values = ds.get_partition_keys(partitioning.parse(path.as_posix()))
    return {name: values[name] for name in names}
