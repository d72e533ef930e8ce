"""Several tags in a cell, such as wool|red: a flag for each tag that three rows have."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from kccadaml.columns.category import MAX_LEVELS
from kccadaml.columns.column import RARE, Column, Encoded, RawColumn
from kccadaml.core.centroids import MIN_SHARED_ROWS
from kccadaml.core.problem import Role
from kccadaml.io.cells import LIST_SEPARATOR, is_list, join_lists
from kccadaml.io.table import Table
from kccadaml.values.categories import MISSING_MARKERS, class_key

SEPARATORS = LIST_SEPARATOR + ";,"
SAMPLE_ROWS, MAX_WORDS = 2000, 5
SEVERAL_SHARE = 0.1  # of the filled cells, that have several tags
MOVING_SHARE = 0.3  # of the tags in the cells, that also stand at another place in some cell
_WRAPPING = re.compile(r"""^[\s\[{'"]+|[\s\]}'"]+$""")  # as Python, JSON and SQL write lists


def split_tags(cell: str, separator: str) -> list[str]:
    """In their order. Lists from a frame are joined by LIST_SEPARATOR, whatever the fit's was."""
    parts = cell.replace(LIST_SEPARATOR, separator).split(separator)
    tags = (class_key(_WRAPPING.sub("", part)) for part in parts)
    return [tag for tag in dict.fromkeys(tags) if tag not in MISSING_MARKERS]


@dataclass(frozen=True)
class TagsColumn(Column):
    tags: list[str]
    separator: str

    kind = "tags"

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        """Short parts that recur, at any place. A surname and a first name keep their places."""
        if raw.named_as_id or not (separator := _separator(cells := _sample(raw))):
            return False
        rows, places = [split_tags(cell, separator) for cell in cells], defaultdict(set)
        counts = Counter(tag for row in rows for tag in row)
        for row in rows:
            for place, tag in enumerate(row):
                places[tag].add(place)
        short = {
            t: n for t, n in counts.items() if n >= MIN_SHARED_ROWS and t.count(" ") < MAX_WORDS
        }
        n_moving = sum(count for tag, count in short.items() if len(places[tag]) > 1)
        is_set = (
            n_moving > MOVING_SHARE * counts.total() and 2 * sum(short.values()) > counts.total()
        )
        return is_set or (bool(short) and raw.has_cell_type("tags"))

    @classmethod
    def fit(cls, raw: RawColumn) -> Self | str:
        separator = _separator(_sample(raw)) or LIST_SEPARATOR
        cells = Counter(
            cell for table in raw.tables for cell in _text(table, raw.header).to_pylist()
        )
        counts = Counter[str]()
        for cell, count in cells.items():
            counts.update(dict.fromkeys(split_tags(cell, separator), count))
        commonest = sorted(counts, key=lambda tag: (-counts[tag], tag))[:MAX_LEVELS]
        tags = sorted(tag for tag in commonest if counts[tag] >= MIN_SHARED_ROWS)
        return cls(raw.header, 1.0, tags, separator) if tags else RARE

    def encode(self, table: Table) -> Encoded:
        """The summary counts a cell's tags. It is negative if none is known."""
        cells, numbers = (
            _text(table, self.name).dictionary_encode(),
            {t: n for n, t in enumerate(self.tags)},
        )
        given = [split_tags(cell, self.separator) for cell in cells.dictionary.to_pylist()]
        known = [sorted(numbers[tag] for tag in row if tag in numbers) for row in given]
        ends, rows = np.cumsum([0, *map(len, known)]), cells.indices.to_numpy()
        parts = np.full(ends[-1], self.weight), [n for row in known for n in row], ends
        flags = sparse.csr_matrix(parts, shape=(len(known), len(self.tags)))
        sizes = np.array([len(row) or np.nan for row in given])
        return Encoded(flags[rows], np.where(np.diff(ends), sizes, -sizes)[rows])

    @property
    def features(self) -> list[tuple[str, Role]]:
        return [(f"{self.name}: {tag}", Role.FLAG) for tag in self.tags]

    @property
    def description(self) -> str:
        return f"tags, {len(self.tags):,} values"


def _text(table: Table, header: str) -> pa.Array:
    cells = table.column(header)
    is_flat_list = is_list(cells.type) and not is_list(cells.type.value_type)
    return join_lists(cells, cells.flatten()) if is_flat_list else table.text(header)


def _sample(raw: RawColumn) -> list[str]:
    """Filled cells, whatever the rows' order."""
    cells = (_text(table, raw.header).sort() for table in raw.tables)
    thinned = (each.to_pylist()[:: 1 + len(each) // SAMPLE_ROWS] for each in cells)
    return [cell for each in thinned for cell in each if cell]


def _separator(cells: list[str]) -> str | None:
    counts = ((each, sum(each in cell for cell in cells)) for each in SEPARATORS)
    return next((each for each, count in counts if count > SEVERAL_SHARE * len(cells)), None)
