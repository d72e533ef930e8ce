"""Several tags in a cell, such as wool|red: a flag for each tag that three rows have."""

import re
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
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
# As Python, JSON and SQL write lists, and as NumPy writes an array, with no comma.
_WRAPPING = re.compile(r"""^([\s\[{'"]|np\.str_\()+|(['"]\))?[\s\]}'"]*$""")
_BETWEEN_QUOTES = r"""['"]\s+['"]"""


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
        if raw.named_as_id or not (separators := _separators(samples := _samples(raw))):
            return False
        pairs, places = zip(samples, separators, strict=True), defaultdict(set)
        rows = [split_tags(cell, separator) for cells, separator in pairs for cell in cells]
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
        separators = _separators(_samples(raw)) or [LIST_SEPARATOR] * len(raw.tables)
        counts = Counter[str]()
        for table, separator in zip(raw.tables, separators, strict=True):
            for cell, count in Counter(_text(table, raw.header).to_pylist()).items():
                counts.update(dict.fromkeys(split_tags(cell, separator), count))
        commonest = sorted(counts, key=lambda tag: (-counts[tag], tag))[:MAX_LEVELS]
        tags = sorted(tag for tag in commonest if counts[tag] >= MIN_SHARED_ROWS)
        return cls(raw.header, 1.0, tags, separators[-1]) if tags else RARE

    def encode(self, table: Table) -> Encoded:
        """The summary counts a cell's tags. It is negative if none is known."""
        cells, numbers = (
            _text(table, self.name).dictionary_encode(),
            {t: n for n, t in enumerate(self.tags)},
        )
        given = [self._split(cell, numbers) for cell in cells.dictionary.to_pylist()]
        known = [sorted(numbers[tag] for tag in row if tag in numbers) for row in given]
        ends, rows = np.cumsum([0, *map(len, known)]), cells.indices.to_numpy()
        parts = np.full(ends[-1], self.weight), [n for row in known for n in row], ends
        flags = sparse.csr_matrix(parts, shape=(len(known), len(self.tags)))
        sizes = np.array([len(row) or np.nan for row in given])
        return Encoded(flags[rows], np.where(np.diff(ends), sizes, -sizes)[rows])

    def _split(self, cell: str, known: Container[str]) -> list[str]:
        """At the separator that finds most tags, since another file may have another."""
        others = (each for each in SEPARATORS if each in cell and each != self.separator)
        splits = (split_tags(cell, each) for each in (self.separator, *others))
        return max(splits, key=lambda tags: sum(tag in known for tag in tags))

    @property
    def features(self) -> list[tuple[str, Role]]:
        return [(f"{self.name}: {tag}", Role.FLAG) for tag in self.tags]

    @property
    def description(self) -> str:
        return f"tags, {len(self.tags):,} values"


def _text(table: Table, header: str) -> pa.Array:
    cells = table.column(header)
    if is_list(cells.type) and not is_list(cells.type.value_type):
        return join_lists(cells, cells.flatten())
    return pc.replace_substring_regex(table.text(header), _BETWEEN_QUOTES, LIST_SEPARATOR)


def _samples(raw: RawColumn) -> list[list[str]]:
    """Each table's filled cells, whatever the rows' order."""
    cells = (_text(table, raw.header).sort() for table in raw.tables)
    thinned = (each.to_pylist()[:: 1 + len(each) // SAMPLE_ROWS] for each in cells)
    return [list(filter(None, each)) for each in thinned]


def _separators(samples: list[list[str]]) -> list[str]:
    """For each table, the one that all tables' cells suggest, or its own if it lacks that.

    Empty if few cells have a separator.
    """
    if not (usual := _separator([cell for cells in samples for cell in cells])):
        return []
    return [usual if usual in "".join(cells) else _separator(cells) or usual for cells in samples]


def _separator(cells: list[str]) -> str | None:
    counts = ((each, sum(each in cell for cell in cells)) for each in SEPARATORS)
    return next((each for each, count in counts if count > SEVERAL_SHARE * len(cells)), None)
