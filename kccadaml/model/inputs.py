"""Turn what a model's methods are given into tables.

A service hands on what its client sent, and sends errors back. So a plain text must not make the
model show a file of the server's.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kccadaml.columns.schema import Schema
from kccadaml.core.errors import InputError
from kccadaml.io.frames import is_record, is_records
from kccadaml.io.reader import as_table, stream_table
from kccadaml.io.table import ReadOptions, Table, listed, loose_name, shorten


def as_tables(given: Any) -> list[Any]:
    """None, one table or a list of them, as a list."""
    if given is None:
        return []
    is_list = isinstance(given, list | tuple) and not (given and is_records(given))
    return list(given) if is_list else [given]


def as_paths_or_frames(given: Any) -> list[Any]:
    """The same where the caller is no service, so that a text is surely a path."""
    return [
        Path(each) if isinstance(each, str | os.PathLike) else each for each in as_tables(given)
    ]


def given_tables(
    data: Any,
    schema: Schema,
    read_options: ReadOptions,
    block_rows: int | None = None,
    more_columns: Sequence[str] = (),
) -> Iterator[Table]:
    """One table; or with `block_rows`, a file's blocks."""
    headers = [*schema.headers, *more_columns]
    if isinstance(data, Table):
        yield data
    elif isinstance(data, str):
        tables = given_tables(Path(data), schema, read_options, block_rows, more_columns)
        yield from _if_it_names_a_table(data, tables, schema)
    elif isinstance(data, os.PathLike) and block_rows:
        yield from stream_table(Path(data), headers, read_options, block_rows)
    else:
        _refuse_image_names(data, schema)
        yield as_table(data, headers, read_options)


def _if_it_names_a_table(text: str, tables: Iterator[Table], schema: Schema) -> Iterator[Table]:
    """Every other file, and none, gets the same message."""
    try:
        first = next(tables)
    except (ValueError, OSError):
        first = None
    if first is None or first.lacking(schema.names):
        raise InputError(
            f"A text alone is taken for a path, and {shorten(text)!r} names no readable table with "
            f"the columns {listed(schema.names, 8)}. To predict one record, pass a dict of those. "
            "To see what is wrong with a file, pass it as a pathlib.Path."
        )
    yield first
    yield from tables


def _refuse_image_names(data: Any, schema: Schema) -> None:
    images = {loose_name(column.name) for column in schema.columns if column.kind == "image"}
    records = [data] if is_record(data) else data if images and is_records(data) else []
    for record in records:
        for key, cell in record.items():
            if isinstance(cell, str | dict) and cell and loose_name(str(key)) in images:
                raise InputError(
                    f"A record's {key!r} is a text, which could name any file on this machine. "
                    "Give the image's bytes, or a pathlib.Path."
                )
