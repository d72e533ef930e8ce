"""From the graph's inputs to features, as the columns' `encode` methods go."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from kccadaml.columns.category import CategoryColumn
from kccadaml.columns.column import Column
from kccadaml.columns.date import WEEKDAYS, DateColumn
from kccadaml.columns.matrix import MatrixColumns
from kccadaml.columns.number import NumberColumn
from kccadaml.columns.score_columns import ScoreColumns
from kccadaml.columns.site import SiteColumn
from kccadaml.columns.tags import TagsColumn
from kccadaml.columns.vectors import SHORTEST_EMBEDDING, VectorColumn
from kccadaml.core.arrays import Array
from kccadaml.core.sites import CODE_UNIT
from kccadaml.export.graph import DOUBLE, STRING, Graph, Tensor, side_by_side
from kccadaml.io.frames import from_arrow
from kccadaml.values.categories import BOOLEAN_DIGITS, MISSING_MARKERS
from kccadaml.values.date_spellings import DAY

MATRIX_INPUT = "X"
MAX_PADDED = 13  # digits, of a code with leading zeros


def column_features(graph: Graph, column: Column) -> Tensor:
    if isinstance(column, NumberColumn):
        features = _number(numbers(graph, column.name), column)
    elif isinstance(column, DateColumn):
        features = _date(numbers(graph, column.name), column)
    elif isinstance(column, VectorColumn):
        features = _vector(graph.input(column.name, DOUBLE, len(column.embedding.centre)), column)
    elif isinstance(column, TagsColumn):
        features = _tags(graph.input(column.name, STRING), column)
    else:
        assert isinstance(column, CategoryColumn)
        cells = spellings([*column.levels, *column.spellings, *MISSING_MARKERS])
        levels = column.levels_of(from_arrow("", pa.table({column.name: cells})))[0]
        known = [cells[row] for row in np.flatnonzero(levels >= 0)]
        found = _look_up(
            graph.input(column.name, STRING), known, levels[levels >= 0], column.is_cased
        )
        is_site = isinstance(column, SiteColumn)
        features = (
            (found.cast() + 1) * CODE_UNIT if is_site else _one_hot(found, len(column.levels))
        )
    return features.apply("Mul", column.weight)


def numbers(graph: Graph, name: str) -> Tensor:
    return graph.input(name, DOUBLE).unsqueeze(1)


def matrix_features(X: Tensor, matrix: MatrixColumns) -> Tensor:
    is_missing = X.apply("IsNaN")
    filled = is_missing.where(matrix.fill, X.clip(matrix.bounds.low, matrix.bounds.high))
    return side_by_side([filled, is_missing.cast().columns(matrix.flagged)])


def _without(values: Tensor, fillers: Sequence[float]) -> Tensor:
    return values.apply("Equal", fillers).any().where(np.nan, values) if fillers else values


def _number(values: Tensor, column: NumberColumn) -> Tensor:
    values = _without(values, column.fillers)
    filled = values.filled(column.fill).clip(column.low, column.high)
    flags = [values.apply("IsNaN").cast()] if column.flags_missing else []
    return side_by_side([(filled - column.centre) * (1 / column.deviation), *flags])


def _date(seconds: Tensor, column: DateColumn) -> Tensor:
    def quotient(values: Tensor, divisor: int) -> Tensor:
        return values.apply("Div", divisor).apply("Floor")

    def remainder(values: Tensor, divisor: int) -> Tensor:
        return values.apply("Sub", divisor * quotient(values, divisor))

    is_missing, known = seconds.apply("IsNaN"), seconds.filled(0)
    days = quotient(known, DAY)
    # Years begin in March here, so that a leap day comes last. 400 of them have 146,097 days.
    of_century = quotient(remainder(4 * (days + 719_468) + 3, 146_097), 4)
    of_year = quotient(remainder(4 * of_century + 3, 1461), 4)
    parts = {
        **{day: remainder(days + 3, 7).apply("Equal", n).cast() for n, day in enumerate(WEEKDAYS)},
        "month": remainder(quotient(5 * of_year + 2, 153) + 2, 12) + 1,
        "hour": remainder(known, DAY) / 3600,
        "time": known / DAY,
        "(empty)": is_missing.cast(),
    }
    features = (side_by_side([parts[p] for p in column.parts]) - column.centre) / column.deviation
    return is_missing.where([float(part == "(empty)") for part in column.parts], features)


def _vector(vectors: Tensor, column: VectorColumn) -> Tensor:
    centre, length = column.embedding.centre, column.embedding.length
    centred = (vectors - centre).filled(0)
    if len(centre) >= SHORTEST_EMBEDDING:
        centred = (vectors.filled(0).apply("Abs") > 0).any().where(centred, 0)
    lengths = length or (centred * centred).sum().apply("Sqrt") + 1e-30
    return centred.apply("Div", lengths)  # type: ignore[no-any-return]


def _tags(cells: Tensor, column: TagsColumn) -> Tensor:
    pairs = [(cell, n) for n, tag in enumerate(column.tags) for cell in spellings([tag])]
    # The split is as wide as the longest cell, and an empty one has no part at all.
    ended = cells.apply("StringConcat", np.array([column.separator], object))
    parts = ended.apply("StringSplit", delimiter=column.separator, n_outputs=2)
    known, numbers = zip(*pairs, strict=True)
    found = _look_up(parts.apply("Reshape", np.array([-1])), known, np.array(numbers))
    flags = _one_hot(found.apply("Reshape", parts.apply("Shape")).unsqueeze(2), len(column.tags))
    return flags.sum(axis=1, keepdims=False).apply("Min", 1)


def old_scores(graph: Graph, old: ScoreColumns) -> Tensor:
    """(rows, scores), with NaN where there are none."""
    if old.form == "classes":
        assert old.classes
        cells = spellings(old.classes)
        rows, classes = np.nonzero(old.scores(from_arrow("", pa.table({old.names[0]: cells}))) == 1)
        known = [cells[row] for row in rows]
        flags = _one_hot(
            _look_up(graph.input(old.names[0], STRING), known, classes), len(old.classes)
        )
        return flags.any().where(flags, np.nan)
    values = side_by_side([numbers(graph, name) for name in old.names])
    if old.form == "number":
        return _without(values, old.fillers)
    is_empty = values.apply("IsNaN")
    given, n_empty = values.filled(0).apply("Max", 0), is_empty.cast().sum()
    given = given / 100 if old.in_percent else given
    values = is_empty.where((1 - given.sum()).apply("Max", 0) / n_empty.apply("Max", 1), given)
    divisors = values.sum() if old.sums_to_one else values.sum().apply("Max", 1)
    return (n_empty <= len(old.names) - 1).where(values / divisors, np.nan)  # type: ignore[no-any-return]


def spellings(values: Iterable[str]) -> list[str]:
    """The ways to write these that the graph cannot bring to one form itself."""
    found = set()
    for value in values:
        found |= {value, value.upper(), value.title(), value.capitalize()}
        found |= {word for word, digit in BOOLEAN_DIGITS.items() if digit == value}
        found |= {BOOLEAN_DIGITS.get(value.lower(), value)}
        if value.isdecimal():
            found |= {(value.lstrip("0") or "0").zfill(width) for width in range(MAX_PADDED)}
        if value.lstrip("+-").replace(".", "", 1).isdigit():
            found |= {value.replace(".", ",")} if "." in value else {value + ".0", value + ",0"}
    return sorted(found)


def _one_hot(numbers: Tensor, count: int) -> Tensor:
    return numbers.apply("Equal", np.arange(count)).cast()


def _look_up(cells: Tensor, known: Sequence[str], numbers: Array, is_cased: bool = False) -> Tensor:
    """(rows, 1): a `known` cell's number, however it is spaced, in any ASCII case; or else -1."""
    words = [(cell.encode() if is_cased else cell.encode().lower()).split() for cell in known]
    width = 1 + max(map(len, words), default=0)
    keys = {
        b" ".join(each + [b""] * (width - len(each))): n
        for each, n in zip(words, numbers.tolist(), strict=True)
    }
    # The split is as wide as the longest cell, so a first cell of `width` words is added.
    padded = cells.graph.node("Concat", np.array(["x " * width], object), cells, axis=0)
    split = padded.apply("StringSplit", n_outputs=2)
    joined, space = split.columns(0), np.array([" "], object)
    for number in range(1, width):
        joined = joined.apply("StringConcat", space).apply("StringConcat", split.columns(number))
    # Any other locale may not be installed.
    lowered = joined.apply(
        "StringNormalizer",
        case_change_action="NONE" if is_cased else "LOWER",
        is_case_sensitive=1,
        locale="C",
    )
    found = lowered.apply(
        "LabelEncoder", keys_strings=list(keys), values_int64s=list(keys.values())
    )
    found = found.apply("Slice", np.array([1]), np.array([np.iinfo(np.int64).max]))
    return found.unsqueeze(1)
