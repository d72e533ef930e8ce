"""Read a table of any supported kind, detected from its content and not from its name."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kccadaml.core.errors import InputError
from kccadaml.io.delimited import read_delimited
from kccadaml.io.frames import NAME, from_frame
from kccadaml.io.image_folders import read_image_folder
from kccadaml.io.input_file import SAMPLE_BYTES, ZIP_MAGIC, InputFile
from kccadaml.io.json_rows import is_json, read_json
from kccadaml.io.parquet import MAGIC, columns_in_any, parquet_parts, read_parquet
from kccadaml.io.table import ReadOptions, Stream, Table, check_size, concat_tables
from kccadaml.io.workbook import read_workbook

BLOCK_BYTES = 128_000_000
_DEFAULT_OPTIONS = ReadOptions()
# These can pass for text. Other formats fail to decode.
_OTHER_FORMATS = {
    "a PDF file": rb"%PDF",
    "XML or HTML": rb"<\?xml|<!doctype|<html",
    "a Git LFS pointer": rb"version https://git-lfs",
    "an ARFF file": rb"(%[^\n]*\n|\s)*@relation\s",
}


def read_table(
    path: Path, expected: Sequence[str], read_options: ReadOptions = _DEFAULT_OPTIONS
) -> Table:
    """`expected` names columns, the label first. They help to find the header and the sheet.

    A column that is another spelling of one of them gets that name.
    """
    return concat_tables([*_blocks(InputFile(Path(path), expected, read_options, streamed=False))])


def as_table(
    data: Any, expected: Sequence[str], read_options: ReadOptions, frame_name: str = NAME
) -> Table:
    """From a path, or from anything that `from_frame` takes."""
    if isinstance(data, str | os.PathLike):
        return read_table(Path(data), expected, read_options)
    return replace(from_frame(data, read_options).spelt_as(expected), name=frame_name)


def stream_table(
    path: Path,
    expected: Sequence[str],
    read_options: ReadOptions = _DEFAULT_OPTIONS,
    rows: int = 65_536,
    part: Path | None = None,
) -> Iterator[Table]:
    """The file in blocks of `rows` rows, or fewer where rows are large.

    `part` limits a folder to one of its Parquet parts, which may then have no rows.
    """
    file = InputFile(Path(path), expected, read_options, streamed=True)
    stream, start = Stream(lambda: _blocks(file), from_start=part is None), 0
    headers: dict[str, str] = {}
    for block in _rebatched(_blocks(file, part), rows):
        headers = headers | block.headers  # a block of JSON Lines may lack an earlier block's key
        yield replace(block.with_headers(headers), start=start, stream=stream)
        start += len(block)


def _rebatched(blocks: Iterator[Table], rows: int) -> Iterator[Table]:
    pending: list[Table] = []
    count = size = 0
    for block in blocks:
        while len(block):
            pending.append(block.take(slice(0, rows - count)))
            block = block.take(slice(len(pending[-1]), None))
            count += len(pending[-1])
            size += sum(column.cells.nbytes for column in pending[-1].columns.values())
            if count == rows or size > BLOCK_BYTES:
                yield concat_tables(pending)
                pending, count, size = [], 0, 0
    if pending:
        yield concat_tables(pending)


def _blocks(file: InputFile, part: Path | None = None) -> Iterator[Table]:
    """The blocks that have rows. It is an error if there are none, except in a single `part`."""
    folder = (file.path if file.path.is_dir() else file.path.parent).absolute()
    rows = 0
    for block in _read_folder(file, part) if file.path.is_dir() else _read_file(file):
        if len(block):
            rows += len(block)
            check_size(file.name, 0 if file.streamed else rows, len(block.headers))
            block = block.spelt_as(file.expected)
            yield replace(block, decimal=file.read_options.decimal, folder=folder)
    if not rows and part is None:
        raise InputError(f"{file.name} has a header but no rows. Add rows of data.")


def _read_file(file: InputFile) -> Iterator[Table]:
    with file.open() as stream:
        start = stream.read(SAMPLE_BYTES)
    if start.startswith(MAGIC) and (b"\0" in start[:300] or file.path.suffix == ".parquet"):
        return read_parquet(file, [file])
    if start.startswith((ZIP_MAGIC, b"\xd0\xcf\x11\xe0")):
        return read_workbook(file)
    for kind, pattern in _OTHER_FORMATS.items():
        if re.match(pattern, start.removeprefix(codecs.BOM_UTF8), re.IGNORECASE):
            raise InputError(f"{file.name} is {kind}, which is not read. Export a CSV file.")
    if not file.streamed:
        file.check_decompressed_size()
    return read_json(file) if is_json(file) else read_delimited(file)


def _read_folder(file: InputFile, only: Path | None) -> Iterator[Table]:
    if parts := [only] if only else parquet_parts(file.path):
        files = [InputFile(part, file.expected, file.read_options, file.streamed) for part in parts]
        known = columns_in_any(parts, file.expected[1:]) if file.streamed else []
        return (block.with_empty(known) for block in read_parquet(file, files))
    return iter([read_image_folder(file)])
