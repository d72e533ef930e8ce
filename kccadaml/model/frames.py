"""Results for Python: a table as the kind of frame that the user gave, and segments as a table."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa


def frame_like(data: Any, table: pa.Table) -> Any:
    """A pandas or a polars frame if `data` is one, and else the Arrow table."""
    if hasattr(data, "iloc"):
        return table.to_pandas()
    return type(data)(table) if hasattr(data, "get_columns") else table


def segments_table(segments: Mapping[str, Mapping[str, Any]]) -> pa.Table:
    """From their JSON. A figure with an interval gets the columns NAME, NAME_low and NAME_high."""
    lines = []
    for name, found in segments.items():
        shares = {f"share_{key}": share for key, share in found.get("shares", {}).items()}
        line = {"segment": name}
        for key, value in {**found, **shares}.items():
            if key == "columns":
                line["broken"] = ", ".join(each["column"] for each in value if each["is_broken"])
            elif key != "shares" and isinstance(value, Mapping):
                line[key] = value.get("value", value.get("error"))
                line |= {f"{key}_{end}": value[end] for end in ("low", "high")}
            elif key != "shares":
                line[key] = value
        lines.append(line)
    return pa.Table.from_pylist(lines)


class Evaluated(dict[str, Any]):
    """What `kccadaml evaluate --json` prints. `segments` gives those as a frame."""

    def __init__(self, values: Mapping[str, Any], data: Any = None) -> None:
        super().__init__(values)
        self.segments = frame_like(data, segments_table(self.get("segments", {})))
