"""How a table's columns become features. A model file stores this as JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any

NUMBER, CATEGORY, TEXT = "number", "category", "text"
ROW_NUMBER = "row"  # the id of a table that has none
NAMES_A_LINE = 20


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    weight: float = 1.0  # multiplies the column's features
    fill: float = 0.0  # a number's stand-in when missing
    centre: float = 0.0
    levels: list[str] = field(default_factory=list)  # a category's values, or a text's terms
    idf: list[float] = field(default_factory=list)

    @property
    def width(self) -> int:
        return 1 if self.kind == NUMBER else len(self.levels)

    @property
    def feature_names(self) -> list[str]:
        if self.kind == NUMBER:
            return [self.name]
        return [f"{self.name}: {level or '(empty)'}" for level in self.levels]


@dataclass(frozen=True)
class Schema:
    label: str
    classes: list[str]
    id: str | None
    columns: list[Column]
    unused: dict[str, str]  # column to reason

    @property
    def id_name(self) -> str:
        return self.id or ROW_NUMBER

    @property
    def headers(self) -> list[str]:
        return [self.label, *filter(None, [self.id]), *(column.name for column in self.columns)]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Schema":
        return cls(**{**data, "columns": [Column(**column) for column in data["columns"]]})

    def describe(self) -> list[tuple[str, str]]:
        """What was inferred for each column."""
        sizes = {NUMBER: "", CATEGORY: ", {:,} values", TEXT: ", {:,} terms"}
        return [
            (self.label, f"label, {len(self.classes)} classes"),
            *([(self.id, "id, not a feature")] if self.id else []),
            *((c.name, c.kind + sizes[c.kind].format(c.width)) for c in self.columns),
            *((name, f"not used: {reason}") for name, reason in self.unused.items()),
        ]

    def as_text(self) -> str:
        """`describe`, with columns that are alike on one line."""
        names: dict[str, list[str]] = {}
        for name, kind in self.describe():
            names.setdefault(kind, []).append(name)
        lines = ["Columns:"]
        for kind, alike in names.items():
            more = f" and {len(alike) - NAMES_A_LINE:,} more" * (len(alike) > NAMES_A_LINE)
            lines.append(f"  {', '.join(alike[:NAMES_A_LINE])}{more}: {kind}")
        return "\n".join(lines)
