"""Small Parquet tables, with JSON as their metadata."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kccadaml.runtime.atomic import atomic_write


def write_parquet(path: Path, columns: Mapping[str, Any], metadata: Any = None) -> None:
    with atomic_write(path) as temporary:
        pq.write_table(pa.table(dict(columns), metadata={"note": json.dumps(metadata)}), temporary)


def read_parquet(path: Path) -> tuple[dict[str, list[Any]], Any]:
    """Columns come as lists: converting to NumPy would import pandas, where it is installed."""
    with pq.ParquetFile(path) as file:
        table = file.read(use_threads=False)
    return table.to_pydict(), json.loads((table.schema.metadata or {}).get(b"note", "null"))
