"""Columns whose cells hold more than one value: vectors and images."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.io.cells import as_floats, is_list, to_numpy
from kccadaml.io.table import Table, check_bytes
from kccadaml.values.categories import MISSING_MARKERS


def read_vectors(table: Table, header: str) -> Array:
    """(rows, width) in float32, with NaN in a missing row. If all are missing, the width is 0."""
    cells = table.column(header)
    if not is_list(cells.type):
        if (filled := np.flatnonzero(to_numpy(pc.not_equal(table.text(header), "")))).size:
            raise InputError(
                f"{table.cell_location(filled[0], header)} is not a list of numbers. "
                "Store vectors as lists, in Parquet or JSON."
            )
        return np.empty((len(table), 0), np.float32)
    offsets = np.arange(len(cells) + 1)
    while is_list(cells.type):  # a matrix is read row by row
        lengths = to_numpy(pc.list_value_length(cells).fill_null(0))
        offsets, cells = np.concatenate([[0], np.cumsum(lengths)])[offsets], cells.flatten()
    lengths = np.diff(offsets)
    filled = np.flatnonzero(lengths)
    widths, counts = np.unique(lengths[filled], return_counts=True)
    width = int(widths[counts.argmax()]) if len(filled) else 0
    if (ragged := filled[lengths[filled] != width]).size:
        raise InputError(
            f"{table.cell_location(ragged[0], header)} has {lengths[ragged[0]]:,} numbers, "
            f"but other rows have {width:,}. Give every vector the same length."
        )
    check_bytes(table.name, 4 * width * (len(table) - len(filled)))
    vectors = np.full((len(table), width), np.nan, np.float32)
    with np.errstate(over="ignore"):
        values = to_numpy(cells if pa.types.is_floating(cells.type) else as_floats(cells))
        vectors[filled] = values.reshape(len(filled), width)
    if (overflowed := np.flatnonzero(np.isinf(vectors).any(axis=1))).size:
        raise InputError(
            f"{table.cell_location(overflowed[0], header)} has a number that is infinite or "
            "beyond 3e38. Correct it."
        )
    return vectors


def image_cells(table: Table, header: str) -> list[Path | bytes | None]:
    """Each row's image as a path or as the bytes of its file, or None."""

    def resolve(name: str | None) -> Path | None:
        if name is None or name.lower() in MISSING_MARKERS:
            return None
        path = table.folder / name
        if "\\" in name and not path.exists():  # the table was made on Windows
            return table.folder / name.replace("\\", "/")
        return path

    cells = table.column(header)
    if pa.types.is_struct(cells.type):
        return [cell and (cell["bytes"] or resolve(cell["path"])) for cell in cells.to_pylist()]
    if pa.types.is_large_binary(cells.type):
        return [cell or None for cell in cells.to_pylist()]
    return [resolve(name) for name in table.text(header).to_pylist()]
