"""JSON Lines, and JSON documents that hold a table.

`pyarrow.json` reads JSON Lines several times faster than `json`, but it cannot read a document, a
key that changes its type, or an integer beyond 64 bits. The `json` module reads those.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from kccadaml.core.errors import InputError
from kccadaml.io.cells import TEXT, column_from_arrow, column_from_values, format_value
from kccadaml.io.input_file import InputFile
from kccadaml.io.table import Table, check_size, new_table

MAX_EXACT_INTEGER = 2**53  # in a float


def is_json(file: InputFile) -> bool:
    with file.open_text() as stream:
        start = stream.read(1000)
    # The name counts too, so that a stray first line gives an error about JSON, not about CSV.
    named = file.path.suffix.lower() in (".json", ".jsonl", ".ndjson") and '{"' in start
    return named or bool(re.match(r'\ufeff?\s*(\{\s*["}]|\[\s*[\[{\]])', start))


def read_json(file: InputFile) -> Iterator[Table]:
    blocks = _blocks(file)
    first = next(blocks)
    yield first.with_empty(_late_keys(file, first)) if file.streamed else first
    yield from blocks


def _late_keys(file: InputFile, first: Table) -> list[str]:
    """The expected keys that only later lines have. The label may be absent from any block."""
    unseen = lacking = first.lacking(file.expected[1:])
    if lacking:
        for block in _blocks(file):
            if not (unseen := block.lacking(unseen)):
                break
    return [name for name in lacking if name not in unseen]


def _blocks(file: InputFile) -> Iterator[Table]:
    with file.open_text(newline=None) as stream:
        text, line = file.read_chunk(stream).removeprefix("\ufeff"), 1
        if not _is_json_lines(file, text):
            file.check_decompressed_size()
            yield _from_document(file, _parse(file, text + stream.read(), 1))
            return
        date_keys: set[str] = set()  # must stay text, which Arrow would convert to timestamps
        while text:
            block = _read_with_arrow(file, text, line, date_keys)
            if block is None:
                lines = {n: row for n, row in enumerate(text.split("\n"), line) if row.strip()}
                rows = [_parse(file, row, number) for number, row in lines.items()]
                block = _from_objects(file, rows, list(lines), "line")
            yield block
            text, line = file.read_chunk(stream), line + text.count("\n")


def _is_json_lines(file: InputFile, text: str) -> bool:
    first, _, rest = text.strip().partition("\n")
    if not (first.startswith("{") and first.rstrip().endswith("}")):
        return False
    return bool(rest) or bool(re.search(r"(?i)\.(jsonl|ndjson)", file.name))


def _read_with_arrow(file: InputFile, text: str, line: int, date_keys: set[str]) -> Table | None:
    """None if Arrow cannot read these lines, or would change a value or lose a line number."""
    data = text.encode()
    line_count = text.removesuffix("\n").count("\n") + 1
    # Very many keys would exhaust Arrow's memory, and very deep lists its stack.
    keys = set(re.findall(rb'"([^"]*)"\s*:', data[:100_000]))
    if len(keys) * line_count > len(data) or b"[" * 50 in data:
        return None

    def read(text_keys: list[str]) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(pa.schema(dict.fromkeys(text_keys, TEXT))),
        )

    try:
        table = read(sorted(date_keys))
        if more := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
            date_keys.update(more)
            table = read(sorted(date_keys)).select(table.column_names)
    except (pa.ArrowException, UnicodeError):
        return None
    floats = (cells for cells in table.columns if pa.types.is_floating(cells.type))
    rounded = any((pc.max(pc.abs(cells)).as_py() or 0) >= MAX_EXACT_INTEGER for cells in floats)
    if rounded or len(table) != line_count:
        return None
    columns = [column_from_arrow(cells) for cells in table.columns]
    block = new_table(file.name, table.column_names, columns, line + np.arange(line_count))
    return replace(block, unit="line")


def _parse(file: InputFile, text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{file.name}, line {line} is not valid JSON ({getattr(error, 'msg', error)}). "
            "Mend it, or export the file again."
        ) from None


def _from_objects(file: InputFile, rows: list[Any], numbers: Sequence[int], unit: str) -> Table:
    keys: dict[str, Any] = {}
    for number, row in zip(numbers, rows, strict=True):
        if not isinstance(row, dict):
            raise InputError(
                f"{file.name}, {unit} {number} is not a JSON object. "
                'Write each row as {"column": value, …}.'
            )
        keys.update(row)
    check_size(file.name, 0 if file.streamed else len(rows), len(keys))
    file.check_expanded_size(8 * len(rows) * len(keys))  # every key gets a cell in every row
    columns = [column_from_values([row.get(key) for row in rows]) for key in keys]
    headers = list(map(format_value, keys))
    return replace(new_table(file.name, headers, columns, np.array(numbers, int)), unit=unit)


def _from_lists(file: InputFile, header: Sequence[Any], rows: list[Any]) -> Table:
    if all(isinstance(row, dict) for row in rows):
        return _from_document(file, rows)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(header):
            raise InputError(
                f"{file.name}, row {number} is not a list of {len(header)} cells, as the header "
                "is. Mend that row."
            )
    columns = [column_from_values(cells) for cells in zip(*rows, strict=True)]
    return new_table(file.name, list(map(format_value, header)), columns, np.arange(len(rows)) + 1)


def _from_document(file: InputFile, document: Any) -> Table:
    """A list of rows, each a list or an object; or any other layout that pandas writes."""
    match document:
        case [list(first_row), *_] if file.read_options.no_header:
            return _from_lists(file, range(1, len(first_row) + 1), document)
        case [list(header), *rows] | {"columns": list(header), "data": list(rows)}:
            return _from_lists(file, header, rows)
        case list():
            return _from_objects(file, document, range(1, len(document) + 1), "row")
        case dict():
            return _from_document(file, _records(document, file.expected))
    return _from_document(file, [document])


def _records(document: dict[str, Any], expected: Sequence[str]) -> list[Any]:
    """The rows of a document that is one JSON object, each as an object."""
    values = list(document.values())
    tables = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    equal_lists = all(isinstance(v, list) and len(v) == len(values[0]) for v in values)
    if equal_lists and (len(values) > 1 or not tables):  # {column: [value, …]}
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if len(tables) == 1:  # {"data": [row, …], "count": …}
        return tables[0]
    if not all(isinstance(value, dict) for value in values):  # a single row
        return [document]
    inner_keys = dict.fromkeys(key for value in values for key in value)
    rows_are_numbered = all(map(str.isdecimal, document)) and not all(
        map(str.isdecimal, inner_keys)
    )
    names_are_inner = len(set(expected) & set(inner_keys)) > len(set(expected) & set(document))
    if rows_are_numbered or names_are_inner:  # {row: {column: value}}
        return values
    # {column: {row: value}}
    return [{name: v[row] for name, v in document.items() if row in v} for row in inner_keys]
