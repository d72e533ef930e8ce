"""JSON Lines, and JSON documents that hold a table.

`pyarrow.json` is faster, but cannot read a document, a key that changes its type, or a long id.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kccadaml.core.errors import InputError
from kccadaml.io.cells import column_from_values, format_value
from kccadaml.io.input_file import InputFile
from kccadaml.io.table import Table, check_bytes, new_table


def is_json(file: InputFile) -> bool:
    start = next(file.chunks(), "")[:1000]
    # The name counts too, so that a stray first line gives an error about JSON, not about CSV.
    named = file.path.suffix.lower() in (".json", ".jsonl", ".ndjson") and '{"' in start
    return named or bool(re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]])', start))


def read_json(file: InputFile) -> Iterator[Table]:
    # JSON Lines have a whole object on the first line, and more below it.
    first_line, below = re.split(r"[\r\n]|\Z", next(file.chunks()).strip(), maxsplit=1)
    has_more = below or re.search(r"(?i)\.(jsonl|ndjson)", file.name)
    if not (has_more and re.fullmatch(r"\{.*\}\s*", first_line)):
        file.check_decompressed_size()
        yield _from_document(file, _parse(file, "".join(file.chunks()), 1))
        return
    blocks = _json_lines(file)
    first = next(blocks)
    # A stream's first block must have the keys that only later lines have, but for the label.
    unseen = lacking = first.lacking(file.expected[1:]) if file.streamed else []
    ahead = _json_lines(file)
    while unseen and (block := next(ahead, None)) is not None:
        unseen = block.lacking(unseen)
    yield first.with_empty([name for name in lacking if name not in unseen])
    yield from blocks


def _json_lines(file: InputFile) -> Iterator[Table]:
    start = 1
    for text in file.chunks():
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        rows = {n: _parse(file, line, n) for n, line in enumerate(lines, start) if line.strip()}
        yield _from_objects(file, rows, "line")
        start += len(lines) - 1


def _parse(file: InputFile, text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{file.name}, line {line} is not valid JSON ({getattr(error, 'msg', error)}). "
            "Mend it, or export the file again."
        ) from None


def _from_objects(file: InputFile, rows: dict[int, Any], unit: str) -> Table:
    """`rows` are keyed by their number in the file."""
    keys: dict[Any, Any] = {}
    for number, row in rows.items():
        if not isinstance(row, dict):
            raise InputError(
                f"{file.name}, {unit} {number} is not a JSON object, or a list that matches the "
                'header. Write each row as {"column": value, …}.'
            )
        keys.update(row)
    check_bytes(file.name, 8 * len(rows) * len(keys), file.stored_bytes)  # a cell for every key
    columns = [column_from_values([row.get(key) for row in rows.values()]) for key in keys]
    table = new_table(file.name, list(map(format_value, keys)), columns, np.array(list(rows), int))
    return replace(table, unit=unit)


def _from_document(file: InputFile, document: Any) -> Table:
    """A list of objects, or any other layout that pandas writes."""
    match document:
        case [list(first_row), *_] if file.read_options.no_header:
            return _from_document(file, [list(range(1, len(first_row) + 1)), *document])
        case [list(header), *rows] | {"columns": list(header), "data": list(rows)}:
            names = list(map(format_value, header))
            for i, row in enumerate(rows):
                if isinstance(row, list) and len(row) == len(set(names)) == len(names):
                    rows[i] = dict(zip(names, row, strict=True))
        case _:
            rows = _records(document, file.expected) if isinstance(document, dict) else document
    return _from_objects(file, dict(enumerate(rows, 1)), "row")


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
    inner = dict.fromkeys(key for value in values for key in value)
    rows_are_numbered = all(map(str.isdecimal, document)) and not all(map(str.isdecimal, inner))
    if rows_are_numbered or len(inner.keys() & expected) > len(document.keys() & expected):
        return values  # {row: {column: value}}
    # {column: {row: value}}
    return [{name: v[row] for name, v in document.items() if row in v} for row in inner]
