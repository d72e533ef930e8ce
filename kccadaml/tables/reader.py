"""Read a table of any supported kind, told apart by content and not by name."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from kccadaml.errors import InputError
from kccadaml.tables.cells import TEXT, Column, empty_column
from kccadaml.tables.delimited import read_delimited
from kccadaml.tables.frames import from_arrow, from_frame
from kccadaml.tables.input_file import USE_A_SUPPORTED_FORMAT, InputFile
from kccadaml.tables.json_rows import is_json, read_json
from kccadaml.tables.parquet import MAGIC, parquet_parts, read_parquet, visible_files
from kccadaml.tables.table import Reading, Stream, Table, check_size, concat_tables, fold, new_table
from kccadaml.tables.workbook import read_workbook

__all__ = ["from_arrow", "from_frame", "parquet_parts", "read_table", "stream_table"]

BLOCK_BYTES = 128_000_000
IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_UNSTATED = Reading()
_FOREIGN = {
    b"%PDF": "a PDF file",
    b"ARROW1": "an Arrow file",
    b"SQLite format": "an SQLite database",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x93NUMPY": "a NumPy array",
    b"\x89HDF": "an HDF5 file",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!": "a RAR archive",
    b"<?xml": "an XML file",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    b"version https://git-lfs": "a Git LFS pointer",
}


def read_table(path: Path, expected: Sequence[str], reading: Reading = _UNSTATED) -> Table:
    """`expected` names columns that the header should hold, with the label first."""
    file = InputFile(Path(path), expected, reading, streamed=False)
    blocks, rows = [], 0
    for block in _blocks(file):
        blocks.append(block)
        rows += len(block)
        check_size(file.name, rows, len(block.headers))
    return concat_tables(blocks)


def stream_table(
    path: Path,
    expected: Sequence[str],
    reading: Reading = _UNSTATED,
    rows: int = 65_536,
    part: Path | None = None,
) -> Iterator[Table]:
    """The file in blocks of `rows` rows, or fewer where rows are large.

    `part` limits a folder to one of its Parquet parts, which may then have no rows.
    """
    file = InputFile(Path(path), expected, reading, streamed=True)
    stream, start = Stream(lambda: _blocks(file), from_start=part is None), 0
    headers: dict[str, str] = {}
    for block in _resized(_blocks(file, part), rows):
        headers = headers | block.headers  # a key that JSON leaves out is an empty cell
        columns = {key: block.columns.get(key) or empty_column(len(block)) for key in headers}
        yield replace(block, headers=headers, columns=columns, start=start, stream=stream)
        start += len(block)


def _resized(blocks: Iterator[Table], rows: int) -> Iterator[Table]:
    held: list[Table] = []
    count = size = 0
    for block in blocks:
        while len(block):
            held.append(block.take(slice(0, rows - count)))
            block = block.take(slice(len(held[-1]), None))
            count += len(held[-1])
            size += sum(column.cells.nbytes for column in held[-1].columns.values())
            if count == rows or size > BLOCK_BYTES:
                yield concat_tables(held)
                held, count, size = [], 0, 0
    if held:
        yield concat_tables(held)


def _blocks(file: InputFile, part: Path | None = None) -> Iterator[Table]:
    """No block is empty, and a whole file has at least one."""
    folder = (file.path if file.path.is_dir() else file.path.parent).absolute()
    found = False
    for block in _folder(file, part) if file.path.is_dir() else _file(file):
        if len(block):
            found = True
            yield replace(block, decimal=file.reading.decimal, folder=folder)
    if not found and part is None:
        raise InputError(f"{file.name} has a header but no rows. Add rows of data.")


def _file(file: InputFile) -> Iterator[Table]:
    with file.open() as stream:
        start = stream.read(300)
    if start.startswith(MAGIC) and (b"\0" in start or file.path.suffix == ".parquet"):
        return read_parquet(file, [file])
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(file)
    if start[257:262] == b"ustar" and b"\0" in start:
        raise InputError(f"{file.name} is a tar archive. Unpack it first.")
    for mark, what in _FOREIGN.items():
        if start.startswith(mark):
            raise InputError(
                f"{file.name} is {what}, which cannot be read. {USE_A_SUPPORTED_FORMAT}"
            )
    if not file.streamed:
        file.check_decompressed_size()
    return read_json(file) if is_json(file) else read_delimited(file)


def _folder(file: InputFile, only: Path | None) -> Iterator[Table]:
    if parts := [only] if only else parquet_parts(file.path):
        files = [InputFile(part, file.expected, file.reading, file.streamed) for part in parts]
        return read_parquet(file, files)
    return iter([_images(file)])


def _images(file: InputFile) -> Table:
    """Each image is a row. The folder that it is in, if any, is its label."""
    files = [path.relative_to(file.path) for path in visible_files(file.path)]
    files = [path for path in files if "__MACOSX" not in path.parts]
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    if not images:
        raise InputError(
            f"{file.name} is a folder with no Parquet parts and no images. Name a file in it."
        )
    if others := sorted(set(files) - set(images)):
        file.note(
            f"Skipped {len(others):,} files of {file.name} that are not images, "
            f"such as {others[0]}."
        )
    label = next((name for name in file.expected[:1] if fold(name) != "image"), "label")
    labels = [path.parts[0] if len(path.parts) > 1 else "" for path in images]
    labels = ["" if fold(name) in ("unlabelled", "unlabeled") else name for name in labels]
    try:
        cells = [pa.array(names, TEXT) for names in ([p.as_posix() for p in images], labels)]
    except UnicodeError as error:
        raise InputError(
            f"{file.name} has a file whose name is not valid text ({error}). Rename it."
        ) from None
    row_numbers = np.arange(1, len(images) + 1)
    return new_table(file.name, ["image", label], list(map(Column, cells)), row_numbers)
