"""JSON Lines, and JSON documents that hold a table."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from kccadaml.arrays import Array
from kccadaml.errors import InputError
from kccadaml.tables.cells import (
    MAX_EXACT_INTEGER,
    TEXT,
    column_from_arrow,
    column_from_values,
    format_value,
)
from kccadaml.tables.input_file import InputFile
from kccadaml.tables.table import Table, check_size, new_table


def is_json(file: InputFile) -> bool:
    with file.open_text() as stream:
        start = stream.read(1000)
    # By its name too, so that a stray first line is not blamed on CSV's rules.
    named = file.path.suffix.lower() in (".json", ".jsonl", ".ndjson") and '{"' in start
    return named or bool(re.match(r'\ufeff?\s*(\{\s*["}]|\[\s*[\[{\]])', start))


def read_json(file: InputFile) -> Iterator[Table]:
    with file.open_text(newline=None) as stream:
        text, line = file.read_chunk(stream).removeprefix("\ufeff"), 1
        if not _is_lines(file, text):
            file.check_decompressed_size()
            yield _document(file, _parsed(file, text + stream.read(), 1))
            return
        dated: set[str] = set()  # keys that Arrow would rewrite as timestamps
        while text:
            block = _by_arrow(file, text, line, dated) or _by_line(file, text, line)
            yield replace(block, unit="line")
            text, line = file.read_chunk(stream), line + text.count("\n")


def _is_lines(file: InputFile, text: str) -> bool:
    first, _, rest = text.strip().partition("\n")
    if not (first.startswith("{") and first.rstrip().endswith("}")):
        return False
    return bool(rest) or bool(re.search(r"(?i)\.(jsonl|ndjson)", file.name))


def _parsed(file: InputFile, text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{file.name}, line {line} is not valid JSON ({getattr(error, 'msg', error)}). "
            "Mend it, or export the file again."
        ) from None


def _by_arrow(file: InputFile, text: str, line: int, dated: set[str]) -> Table | None:
    """The fast way, for lines whose keys each keep one type."""
    data = text.encode()
    # Arrow makes a whole column for every key, and recurses into every bracket.
    keys = set(re.findall(rb'"([^"]*)"\s*:', data[:100_000]))
    lines = text.count("\n") + (not text.endswith("\n"))
    if len(keys) * lines > len(data) or b"[" * 50 in data:
        return None

    def read() -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(pa.schema([(name, TEXT) for name in sorted(dated)])),
        )

    try:
        arrow = read()
        if more := [field.name for field in arrow.schema if pa.types.is_timestamp(field.type)]:
            dated.update(more)
            arrow = read().select(arrow.column_names)
    except (pa.ArrowException, UnicodeError):
        return None
    floats = (cells for cells in arrow.columns if pa.types.is_floating(cells.type))
    rounded = any((pc.max(pc.abs(cells)).as_py() or 0) >= MAX_EXACT_INTEGER for cells in floats)
    if rounded or arrow.num_rows != lines:
        return None
    columns = [column_from_arrow(cells) for cells in arrow.columns]
    return new_table(file.name, arrow.column_names, columns, line + np.arange(lines))


def _by_line(file: InputFile, text: str, line: int) -> Table:
    lines = {number: row for number, row in enumerate(text.split("\n"), line) if row.strip()}
    rows = [_parsed(file, row, number) for number, row in lines.items()]
    return _of_objects(file, rows, np.array(list(lines), np.int64), "line")


def _of_objects(file: InputFile, rows: Sequence[Any], row_numbers: Array, unit: str) -> Table:
    for place, row in zip(row_numbers, rows, strict=True):
        if not isinstance(row, dict):
            raise InputError(
                f"{file.name}, {unit} {place} is not a JSON object. "
                'Write each row as {"column": value, …}.'
            )
    keys = list({key: None for row in rows for key in row})
    check_size(file.name, len(rows), len(keys))
    columns = [column_from_values([row.get(key) for row in rows]) for key in keys]
    return new_table(file.name, list(map(format_value, keys)), columns, row_numbers)


def _document(file: InputFile, found: Any) -> Table:
    """A list of objects or of rows, perhaps under a key; or columns, as pandas writes them."""
    header = None
    if isinstance(found, dict):
        values = list(found.values())
        tables = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
        if isinstance(found.get("columns"), list) and isinstance(found.get("data"), list):
            header, found = found["columns"], found["data"]
        elif all(isinstance(v, list) and len(v) == len(values[0]) for v in values) and (
            len(values) > 1 or not tables
        ):
            header, found = list(found), [list(row) for row in zip(*values, strict=True)]
        elif len(tables) == 1:
            found = tables[0]
        elif all(isinstance(value, dict) for value in values):
            found = _of_nested(found, file.expected)
        else:
            found = [found]
    elif not isinstance(found, list):
        found = [found]
    elif found and isinstance(found[0], list):
        numbered = range(1, len(found[0]) + 1)
        header, found = (numbered, found) if file.reading.no_header else (found[0], found[1:])
    row_numbers = np.arange(1, len(found) + 1)
    if header is None or all(isinstance(row, dict) for row in found):
        return _of_objects(file, found, row_numbers, "row")
    for place, row in zip(row_numbers, found, strict=True):
        if not isinstance(row, list) or len(row) != len(header):
            raise InputError(
                f"{file.name}, row {place} is not a list of {len(header)} cells, as the header "
                "is. Mend that row."
            )
    columns = [column_from_values(cells) for cells in zip(*found, strict=True)]
    return new_table(file.name, list(map(format_value, header)), columns, row_numbers)


def _of_nested(found: dict[str, Any], expected: Sequence[str]) -> list[Any]:
    """Rows from {column: {row: value}} or {row: {column: value}}."""
    inner = list({key: None for cells in found.values() for key in cells})
    if all(map(str.isdecimal, found)) > all(map(str.isdecimal, inner)) or (
        len(set(expected) & set(inner)) > len(set(expected) & set(found))
    ):
        return list(found.values())
    return [{name: cells[row] for name, cells in found.items() if row in cells} for row in inner]
