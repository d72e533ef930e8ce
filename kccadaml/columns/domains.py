"""Several tables as one labelled matrix: each source's rows, then the target's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from kccadaml.arrays import Array, Matrix
from kccadaml.columns.checks import ColumnProfile, fault_in_target, note_faults
from kccadaml.columns.inference import SUGGESTED, infer_columns, require_features
from kccadaml.columns.label_outliers import clip_labels
from kccadaml.columns.matrix import MatrixColumns
from kccadaml.columns.number import NumberColumn
from kccadaml.columns.options import TableOptions
from kccadaml.columns.row_context import RowContext, read_context
from kccadaml.columns.schema import Schema
from kccadaml.errors import InputError, option
from kccadaml.kernels.kernel import best_scale, column_deviations
from kccadaml.ordering import OrderedRows, order_rows
from kccadaml.problem import Segment
from kccadaml.tables.categories import UNKNOWN, read_categories
from kccadaml.tables.labels import read_labels
from kccadaml.tables.reader import read_table
from kccadaml.tables.table import Reading, Table, fold

# Beside text or vectors, the other columns together get one of these weights in the kernel:
# the first, unless the source's labels clearly prefer another.
SHARES_BESIDE_TEXT = (0.5, 0.05, 0.2, 1.0, 3.0)
MAX_SOURCES = 100


@dataclass(frozen=True)
class DataDescription:
    """What a model needs to know of its rows, beside their features."""

    schema: Schema
    profiles: list[ColumnProfile]
    source_names: list[str]


@dataclass(frozen=True)
class Domains:
    X: Matrix
    y: Array  # class numbers or values, and NaN where unlabelled
    domain: Array  # each source's number from 0, and -1 for the target
    weights: Array
    suggested: Array
    schema: Schema
    source_names: list[str]
    ids: list[str]  # of the target file's rows, which come first among the target's
    profiles: list[ColumnProfile]
    context: RowContext = field(default_factory=RowContext)
    segments: list[Segment] = field(default_factory=list)

    @property
    def description(self) -> DataDescription:
        return DataDescription(self.schema, self.profiles, self.source_names)

    def ordered(self, seed: int) -> OrderedRows:
        n_classes = len(self.schema.classes) if self.schema.classes else None
        rows = self.X, self.schema.roles, self.y, self.domain, self.weights
        ordered = order_rows(*rows, n_classes, seed, self.context.groups, self.context.times)
        return replace(ordered, problem=replace(ordered.problem, segments=self.segments))

    def for_training(self) -> "Domains":
        """With a number's outliers clipped."""
        if self.schema.classes:
            return self
        y, segments = clip_labels(self.X, self.y, self.domain, self.schema.label)
        return replace(self, y=y, segments=segments)


def read_domains(paths: Sequence[Path], labels: Sequence[Path], options: TableOptions) -> Domains:
    """`paths` are the sources and then the target; `labels` hold further labelled target rows."""
    reading = Reading(options.encoding, options.decimal, options.no_header)
    first = read_table(paths[0], [options.label], reading)
    expected = [options.label, *first.headers.values()]
    tables = [first, *(read_table(path, expected, reading) for path in paths[1:])]
    more = [read_table(path, expected, replace(reading, no_header=False)) for path in labels]
    # A file from `kccadaml suggest` is known by its mark, wherever it was named.
    while len(tables) > 2 and (marked := [own for own in tables if SUGGESTED in own]):
        more.append(marked[-1])
        tables = [own for own in tables if own is not marked[-1]]
    sources, target = _by_domain(tables, options)
    return label_domains(sources, [target, *more], options, reading)


def label_domains(
    sources: Sequence[Table], targets: Sequence[Table], options: TableOptions, reading: Reading
) -> Domains:
    found = read_labels(sources, targets, options.label, options.label_kind)
    ys = list(found.y)
    kept = [np.flatnonzero(~np.isnan(y)) for y in ys[: len(sources)]]
    ys[: len(sources)] = [y[rows] for y, rows in zip(ys, kept, strict=False) if len(rows)]
    sources = [own.take(rows) for own, rows in zip(sources, kept, strict=True) if len(rows)]
    domains = build_domains(sources, targets, ys, found.classes, options)
    label = sources[0].headers[fold(options.label)]
    schema = replace(domains.schema, label=label, reading=reading, label_mark=found.mark)
    return replace(domains, schema=schema)


def build_domains(
    sources: Sequence[Table],
    targets: Sequence[Table],
    ys: Sequence[Array],
    classes: list[str] | None,
    options: TableOptions,
) -> Domains:
    """With no target at all, the last source stands in for its columns."""
    tables, target = [*sources, *targets], targets[0] if targets else sources[-1]
    columns, id_header, unused = infer_columns(
        sources if targets else sources[:-1], target, options
    )
    shared = all(own.name in table for own in columns for table in sources)
    if shared and all(isinstance(own, NumberColumn) and not own.gaps for own in columns):
        # The kernel decides whether to scale, as it does for an array.
        columns = [replace(own, centre=0.0, deviation=1.0) for own in columns]  # type: ignore[call-arg]
    schema = Schema(options.label, classes, id_header, columns, unused)
    parts, signals = zip(
        *(schema.encode(own, absent=n < len(sources)) for n, own in enumerate(tables)), strict=True
    )
    X = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)
    sizes, y = [len(table) for table in tables], np.concatenate(ys)
    domain = np.repeat([*range(len(sources)), *[-1] * len(targets)], sizes)
    in_source, kept, profiles = domain >= 0, [], []
    # Where labels are hidden for scoring, they must not shape the features.
    visible = y if options.labelled is None else np.where(in_source, y, np.nan)
    for column, signal in zip(
        columns, map(np.concatenate, zip(*signals, strict=True)), strict=True
    ):
        old, new = signal[in_source], signal[~in_source]
        fault = fault_in_target(column, new, visible[~in_source]) if targets else None
        kept.append(fault is None)
        if fault:
            unused[column.name] = fault
        else:
            note_faults(column, old, new, y[in_source], classes is not None)
            profiles.append(ColumnProfile.fit(column, [own for own in (old, new) if len(own)]))
    if not all(kept):
        X = X[:, np.repeat(kept, schema.widths)]
        schema = replace(schema, columns=[c for c, keep in zip(columns, kept, strict=True) if keep])
        require_features(schema.columns, unused, target)
    suggested = [_suggested(table) for table in tables]
    names, ids = [table.name for table in sources], schema.row_ids(target)[1]
    group, time = (name and target.headers[fold(name)] for name in (options.group, options.time))
    schema = replace(schema, group=group, time=time)
    context = read_context(sources, targets, schema, ~in_source & ~np.isnan(y))
    rows = X, y, domain, np.ones(len(y)), np.concatenate(suggested)
    return _balanced(Domains(*rows, schema, names, ids, profiles, context))


def matrix_domains(X: Matrix, y: Array, domain: Array, classes: list[str] | None) -> Domains:
    """From an array or a sparse matrix, whose rows may come in any order."""
    matrix = MatrixColumns.fit(X, domain >= 0)
    schema = Schema("y", classes, None, [], {}, matrix=matrix)
    ones, names = np.ones(len(y)), list(map(str, np.unique(domain[domain >= 0])))
    return Domains(matrix.encode(X), y, domain, ones, ones < 0, schema, names, [], [])


def _suggested(table: Table) -> Array:
    if SUGGESTED not in table:
        return np.zeros(len(table), bool)
    return np.asarray(read_categories(table, SUGGESTED).positions([*UNKNOWN, "0", "no"]) < 0)


def _balanced(domains: Domains) -> Domains:
    """Weigh the columns. Without that, a few noisy numbers would drown a text in the kernel."""
    schema = domains.schema
    whole = np.array([column.unit_length for column in schema.columns])
    if whole.all() or not whole.any():
        return domains
    problem = domains.ordered(seed=0).problem
    widths = schema.widths
    deviations = column_deviations(problem.X[:, ~np.repeat(whole, widths)])
    unit = 1 / max(float(np.linalg.norm(deviations)), 1.0)
    candidates = [np.repeat(np.where(whole, 1, unit * s), widths) for s in SHARES_BESIDE_TEXT]
    factors = best_scale(problem.X, problem.layout, candidates)
    pairs = zip(schema.columns, factors[np.cumsum(widths) - 1].tolist(), strict=True)
    columns = [replace(column, weight=column.weight * factor) for column, factor in pairs]
    return replace(
        domains, X=domains.X @ sparse.diags(factors), schema=replace(schema, columns=columns)
    )


def _by_domain(tables: list[Table], options: TableOptions) -> tuple[list[Table], Table]:
    """The sources and the target, where a column may tell several in one file apart."""
    header = options.domain
    if header is None:
        if len(tables) < 2:
            raise InputError(
                "Give a source and a target, or name the column that tells them apart with "
                f"{option('domain')}."
            )
        return tables[:-1], tables[-1]
    tables[0].column(header, f"Check {option('domain')}.")
    parts: list[tuple[str, Table]] = []
    for table in tables[:-1] or tables:
        if header not in table:
            parts.append(("", table))
            continue
        found = read_categories(table, header)
        if len(found.values) > MAX_SOURCES:
            raise InputError(
                f"{table.name} has {len(found.values):,} values in column {header!r}, beyond the "
                f"limit of {MAX_SOURCES} domains. Check {option('domain')}, or merge some."
            )
        for code in np.argsort(found.values):
            own = table.take(np.flatnonzero(found.codes == code))
            name = f"{table.name} ({found.spellings[code] or 'empty'})"
            parts.append((found.values[code], replace(own, name=name)))
    if len(tables) > 1:
        return [own for _, own in parts], tables[-1]
    if options.target_domain is None:
        marks = sorted(UNKNOWN)
        wanted = [
            v for v, t in parts if (read_categories(t, options.label).positions(marks) >= 0).any()
        ]
    else:
        wanted = [value for value, _ in parts if value == fold(options.target_domain)]
    if len(wanted) != 1 or len(parts) < 2:
        raise InputError(
            f"Column {header!r} needs a source and one target among its values "
            f"({', '.join(value for value, _ in parts[:8])}). Name the target with "
            f"{option('target_domain')}."
        )
    return [own for value, own in parts if value != wanted[0]], dict(parts)[wanted[0]]
