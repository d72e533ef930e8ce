"""Several tables as one labelled matrix: each source's rows, then the target's."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from kccadaml.columns.checks import reason_to_drop, warn_of_faults
from kccadaml.columns.column import ID_LIKE, Column
from kccadaml.columns.drift import ColumnProfile
from kccadaml.columns.identifiers import warn_if_informative
from kccadaml.columns.inference import infer_columns, require_features
from kccadaml.columns.matrix import MatrixColumns
from kccadaml.columns.number import NumberColumn
from kccadaml.columns.old_model import OldModel, check_coverage, labels_seen_before
from kccadaml.columns.options import TableOptions
from kccadaml.columns.schema import RowNames, Schema
from kccadaml.columns.score_columns import fit_score_columns, implied_classes
from kccadaml.columns.tuned import tune_columns
from kccadaml.core.arrays import Array, Matrix, append_columns
from kccadaml.core.draws import SUGGESTED, Draws
from kccadaml.core.errors import InputError, option
from kccadaml.core.problem import OldScores, Segment
from kccadaml.io.reader import as_table
from kccadaml.io.table import ReadOptions, Table, normalise_text
from kccadaml.kernels.kernel import best_scale, column_deviations
from kccadaml.task.further_labels import label_files, merge_labels, read_marks
from kccadaml.task.label_agreement import check_labels_fit_rows
from kccadaml.task.label_kind import label_is_quantity
from kccadaml.task.label_outliers import clip_labels
from kccadaml.task.ordering import OrderedRows, order_rows
from kccadaml.task.row_context import RowContext, read_context
from kccadaml.values.categories import MISSING_MARKERS, read_categories
from kccadaml.values.label_column import read_labels
from kccadaml.values.labels import check_for_unlabelled_marker

# Beside text or vectors, the other columns together get one of these weights in the kernel:
# the first, unless the source's labels clearly prefer another.
SHARES_BESIDE_TEXT = (0.5, 0.05, 0.2, 1.0, 3.0)
MAX_SOURCES = 100
MIN_PROFILE_ROWS = 100  # an update with fewer keeps the old model's profiles of its numbers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataDescription:
    """What a model needs to know of its rows, beside their features."""

    schema: Schema
    profiles: list[ColumnProfile]
    source_names: list[str]
    old_model: OldModel | None = None  # as the user gave it; the schema may keep only its `first`


@dataclass(frozen=True)
class GivenOldModel:
    model: OldModel
    features: Array  # from its `encode`, and zero on the source's rows
    is_update: bool  # whether the schema keeps an earlier model in its place


@dataclass(frozen=True)
class Domains:
    """The encoded rows of all domains, as the files give them. Arrays have one entry per row."""

    X: Matrix
    y: Array  # class numbers or values, and NaN where unlabelled
    domain: Array  # each source's number from 0, and -1 for the target
    weights: Array
    marks: Array  # from `suggest`, or ""; see `draws.py`
    schema: Schema
    source_names: list[str]
    ids: list[str]  # of the target file's rows, which come first among the target's
    profiles: list[ColumnProfile]
    context: RowContext = field(default_factory=RowContext)
    segments: list[Segment] = field(default_factory=list)
    old: GivenOldModel | None = None
    image_names: dict[str, list[str]] = field(default_factory=dict)  # of the same rows as `ids`
    # A mask of labelled rows that would flatter the fit, such as those that an old model has seen.
    never_held_out: Array | None = None

    @property
    def row_names(self) -> RowNames:
        return RowNames(self.schema.id_name, self.ids, self.image_names)

    @property
    def description(self) -> DataDescription:
        old_model = self.old.model if self.old else None
        return DataDescription(self.schema, self.profiles, self.source_names, old_model)

    @property
    def draws(self) -> Draws:
        return Draws.from_marks(self.marks)

    @property
    def training_only(self) -> Array:
        """A mask of the rows whose labels cannot judge a model fairly."""
        unknown_chance: Array = (self.marks != "") & ~self.draws.is_drawn
        excluded = self.never_held_out
        return unknown_chance if excluded is None else unknown_chance | excluded

    def not_judging_by(self, rows: Array) -> "Domains":
        """With the labels in this mask for training only."""
        earlier = self.never_held_out
        return replace(self, never_held_out=rows if earlier is None else earlier | rows)

    def with_labels(self, rows: Array) -> "Domains":
        """With only the labels in this mask."""
        return replace(self, y=np.where(rows, self.y, np.nan))

    def ordered(self, seed: int) -> OrderedRows:
        n_classes = len(self.schema.classes) if self.schema.classes else None
        rows = self.X, self.schema.roles, self.y, self.domain, self.weights
        context = self.context.groups, self.context.times
        ordered = order_rows(*rows, n_classes, seed, *context, self._old_scores())
        problem = replace(ordered.problem, segments=self.segments, tuned=self.schema.tuned_scores)
        return replace(ordered, problem=problem)

    def for_training(self) -> "Domains":
        """With a number's outliers clipped."""
        if self.schema.classes:
            return self
        old_values = old.predictions[0] if (old := self._old_scores()) else None
        y, segments = clip_labels(self.X, self.y, self.domain, self.schema.label, old_values)
        return replace(self, y=y, segments=segments)

    def _old_scores(self) -> OldScores | None:
        if not (self.old and self.schema.old_model):
            return None
        given, kept, classes = self.old.model, self.schema.old_model, self.schema.classes
        predictions = given.score_features(classes).predict(self.old.features)
        return OldScores(
            kept.score_features(classes),
            predictions,
            is_model_file=given.is_model_file,
            is_update=self.old.is_update,
            expected_rmse=given.expected_rmse,
        )


def read_domains(
    given: Sequence[Any],
    labels: Sequence[Any],
    options: TableOptions,
    old_model: OldModel | None = None,
    positive: str | None = None,
) -> Domains:
    """Read the files, infer and fit each column's encoder, and compute the features.

    `given` has the sources and then the target, and `labels` further labelled target rows. Each
    is a path or a frame.
    `old_model` is the opened `options.old_model`. `positive` may say what one old score is for.
    """
    read_options = ReadOptions(options.encoding, options.decimal, options.no_header)
    if old_model:
        read_options = old_model.read_options(read_options)
    n_sources = len(given) - 1
    names = ["old"] if n_sources == 1 else [f"old[{number}]" for number in range(n_sources)]
    tables: list[Table] = []
    named = [*options.named_columns, *(old_model.headers if old_model else ())]
    expected = [options.label]
    for data, name in zip(given, [*names, "new"], strict=True):
        table = as_table(data, expected, read_options, f"The table {name!r}")
        tables.append(table.spelt_as([*named, *(h for t in tables for h in t.headers.values())]))
        expected = [options.label, *tables[0].headers.values()]
    with_header = replace(read_options, no_header=False)
    spellings = [header for table in tables for header in table.headers.values()]
    more = [
        as_table(data, expected, with_header, "The table 'labels'").spelt_as(spellings)
        for data in label_files(labels)
    ]
    # A file from `kccadaml suggest` is recognised by its extra column, even among `given`.
    fewest_tables = 1 if old_model or options.old_scores else 2
    while len(tables) > fewest_tables and (
        marked := [table for table in tables if SUGGESTED in table]
    ):
        more.append(marked[-1])
        tables = [table for table in tables if table is not marked[-1]]
    sources, target = _split_by_domain(tables, options, fewest_tables)
    if not (options.label_kind or old_model) and label_is_quantity(
        sources, [target, *more], options
    ):
        options = options.model_copy(update={"label_kind": "number"})
    if options.old_scores:
        old_model = fit_score_columns(sources, [target, *more], options, positive)
    if not (options.domain and len(tables) == 1):
        return domains_from_tables(sources, [target, *more], options, read_options, old_model)
    # `suggest` reads this same file, so it must know which rows are the target's.
    value = read_categories(target, options.domain).values[0]
    rows = np.flatnonzero(read_categories(tables[0], options.domain).positions([value]) >= 0)
    domains = domains_from_tables(sources, [target, *more], options, read_options, old_model, rows)
    schema = replace(domains.schema, domain=options.domain, target_domain=value)
    return replace(domains, schema=schema)


def domains_from_tables(
    sources: Sequence[Table],
    targets: Sequence[Table],
    options: TableOptions,
    read_options: ReadOptions,
    old_model: OldModel | None = None,
    rows_in_file: Array | None = None,
) -> Domains:
    """Read the label column, merge the targets' labels, and build the domains.

    Unlabelled source rows are dropped. `rows_in_file` is as in `merge_labels`.
    """
    kind, old_classes = options.label_kind, []
    if old_model:
        kind = "classes" if old_model.classes else "number"
        if options.label_kind not in (None, kind):
            raise InputError(
                f"The old model predicts {'classes' if old_model.classes else 'a number'}, but "
                f"{option('label_kind')} is {options.label_kind}. Leave that out."
            )
        old_classes = implied_classes(old_model, [*sources, *targets], options.label)
    old_unit = old_model.label_unit if old_model else ""
    found = read_labels(
        sources, targets, options.label, kind, old_classes=old_classes, old_unit=old_unit
    )
    ys = list(found.y)
    kept = [np.flatnonzero(~np.isnan(y)) for y in ys[: len(sources)]]
    ys[: len(sources)] = [y[rows] for y, rows in zip(ys, kept, strict=False) if len(rows)]
    sources = [table.take(rows) for table, rows in zip(sources, kept, strict=True) if len(rows)]
    label = [*sources, *targets][0].headers.get(normalise_text(options.label), options.label)
    merged = merge_labels(targets, ys[len(sources) :], options.label, options.id, rows_in_file)
    ys[len(sources) :] = merged.ys
    if options.labelled is None:  # or else the target's labels are to be hidden, and decide nothing
        source_y = np.concatenate([[], *ys[: len(sources)]])
        check_for_unlabelled_marker(
            source_y, merged.ys[0], f"{targets[0].name}, column {label!r},", found.classes
        )
    domains = build_domains(sources, merged.tables, ys, found.classes, options, old_model)
    for name, rows in merged.unverified.items():
        old = domains._old_scores()
        check_labels_fit_rows(
            name, rows, domains.X, domains.y, domains.domain, bool(found.classes), old
        )
    marks = np.concatenate([domains.marks[domains.domain >= 0], *merged.marks])
    schema = replace(
        domains.schema,
        label=label,
        read_options=read_options,
        label_decimal_mark=found.decimal_mark,
        label_unit=found.unit,
        label_fillers=found.fillers,
    )
    return replace(domains, schema=schema, marks=marks)


def build_domains(
    sources: Sequence[Table],
    targets: Sequence[Table],
    ys: Sequence[Array],
    classes: list[str] | None,
    options: TableOptions,
    old_model: OldModel | None = None,
) -> Domains:
    """Infer and encode the columns. `ys` has each table's labels, the sources' first."""
    tables = [*sources, *targets]
    target = tables[len(sources)] if targets else sources[-1]  # with none, a source stands in
    if old_model:
        options = old_model.table_options(options, target)
    is_labelled = ~np.isnan(ys[len(sources) if targets else -1])
    columns, id_header, unused = infer_columns(
        sources if targets else sources[:-1], target, options, is_labelled
    )
    schema = Schema(options.label, classes, id_header, _unscaled_if_plain(columns, sources), unused)
    encoded = [schema.encode_columns(table, allow_absent=True) for table in sources]
    encoded += [schema.encode_columns(table) for table in targets]
    blocks, summaries_by_table = zip(*encoded, strict=True)
    X = sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.vstack(blocks)
    summaries = [np.concatenate(parts) for parts in zip(*summaries_by_table, strict=True)]
    y = np.concatenate(ys)
    domain = np.repeat([*range(len(sources)), *(-1 for _ in targets)], list(map(len, tables)))

    # Where labels are hidden for scoring, they must not decide which columns are kept.
    visible_y = y if options.labelled is None else np.where(domain >= 0, y, np.nan)
    schema, X, profiles = _check_columns(schema, X, summaries, visible_y, in_source=domain >= 0)
    require_features(schema.columns, schema.unused, target)
    visible_ys = np.split(visible_y, np.cumsum(list(map(len, tables)))[:-1])
    ids = [name for name, why in unused.items() if why == ID_LIKE]
    for header in [*ids, id_header] if id_header and not options.id else ids:
        warn_if_informative(header, tables, visible_ys, classes is not None)

    group, time = (
        name and target.headers[normalise_text(name)] for name in (options.group, options.time)
    )
    schema = replace(schema, group=group, time=time)
    domains = Domains(
        X,
        y,
        domain,
        weights=np.ones(len(y)),
        marks=np.concatenate([read_marks(table) for table in tables]),
        schema=schema,
        source_names=[table.name for table in sources],
        ids=schema.row_ids(target)[1].to_pylist(),
        image_names=schema.image_names(target),
        profiles=profiles,
        context=read_context(sources, targets, schema, labelled=(domain < 0) & ~np.isnan(y)),
    )
    if options.fine_tune:
        domains = _with_tuned_encoders(domains, sources, targets)
    if old_model:
        domains = with_old_model(domains, old_model, targets, hides_all=options.labelled == 0)
        if old_model.is_model_file and len(y) < MIN_PROFILE_ROWS:
            domains = _with_old_profiles(domains, old_model)
    return _weight_table_against_text(domains)


def _with_tuned_encoders(
    domains: Domains, sources: Sequence[Table], targets: Sequence[Table]
) -> Domains:
    """Add their scores as features. The source's rows, which they have learned, get none."""
    schema, X, source_y = domains.schema, domains.X, domains.y[domains.domain >= 0]
    tuned = tune_columns(schema.columns, sources, source_y, schema.classes)
    for part in tuned:
        X = append_columns(X, np.vstack([part.unscored(len(source_y)), *map(part.encode, targets)]))
    return replace(domains, X=X, schema=replace(schema, tuned=tuned))


def _with_old_profiles(domains: Domains, old_model: OldModel) -> Domains:
    """A few rows do not show what is usual for a column, so the old model's view of it is kept."""
    log.warning(
        "An update learns the columns from its own rows, and has only %d. If you have more, "
        "even with no label, add a few hundred.",
        len(domains.y),
    )
    old_profiles = old_model.column_profiles()
    profiles = [
        old_profiles.get(column.name, profile) if isinstance(column, NumberColumn) else profile
        for column, profile in zip(domains.schema.columns, domains.profiles, strict=True)
    ]
    return replace(domains, profiles=profiles)


def with_old_model(
    domains: Domains, given: OldModel, targets: Sequence[Table | Matrix], hides_all: bool = False
) -> Domains:
    """Add its scores as features. `targets` have the target's rows, in the domains' order.

    `hides_all` says that the pipeline will hide every target label.
    """
    in_target = domains.domain < 0
    is_labelled = ~np.isnan(domains.y[in_target])

    def encode(model: OldModel) -> Array:
        features = np.zeros((len(in_target), model.n_features))
        features[in_target] = np.vstack([model.encode(table) for table in targets])
        return features

    # An update keeps only the first model of its series, or each file would hold all before it.
    # With no labels, the result is the given model itself.
    learns = is_labelled.any() and not hides_all
    kept, features = given.first() if learns else given, encode(given)
    check_coverage(features[in_target, -1] > 0, is_labelled)
    has_seen = np.zeros(len(in_target), bool)
    has_seen[in_target] = labels_seen_before(given, targets, is_labelled)
    stored = kept.having_seen(targets, is_labelled) if learns else kept
    summaries = stored.summaries(features[in_target])
    profiles = [ColumnProfile.fit([each], continuous=not stored.classes) for each in summaries]
    return replace(
        domains.not_judging_by(has_seen),
        profiles=[*domains.profiles, *profiles],
        X=append_columns(domains.X, features if kept is given else encode(kept)),
        schema=replace(domains.schema, old_model=stored),
        old=GivenOldModel(given, features, is_update=kept is not given),
    )


def _unscaled_if_plain(columns: list[Column], sources: Sequence[Table]) -> list[Column]:
    """Treat a table of complete numbers as an array: the kernel decides whether to scale it."""
    plain = [
        column
        for column in columns
        if isinstance(column, NumberColumn)
        and not column.flags_missing
        and all(column.name in table for table in sources)
    ]
    if len(plain) < len(columns):
        return columns
    return [replace(column, centre=0.0, deviation=1.0) for column in plain]


def _check_columns(
    schema: Schema, X: Matrix, summaries: Sequence[Array], y: Array, in_source: Array
) -> tuple[Schema, Matrix, list[ColumnProfile]]:
    """Drop the columns that cannot serve the target. Check and profile the others."""
    kept, unused, profiles = [], dict(schema.unused), []
    for_classes = schema.classes is not None
    for column, summary in zip(schema.columns, summaries, strict=True):
        source, target = summary[in_source], summary[~in_source]
        reason = reason_to_drop(column, summary, y, in_source, for_classes) if len(target) else None
        kept.append(reason is None)
        if reason:
            unused[column.name] = reason
        else:
            warn_of_faults(column, source, target, y[in_source], for_classes)
            profiles.append(ColumnProfile.fit([source, target], column.continuous))
    if not all(kept):
        X = X[:, np.repeat(kept, schema.widths)]
    return replace(schema, columns=list(compress(schema.columns, kept)), unused=unused), X, profiles


def matrix_domains(X: Matrix, y: Array, domain: Array, classes: list[str] | None) -> Domains:
    """From an array or a sparse matrix, whose rows may come in any order."""
    matrix = MatrixColumns.fit(X, domain >= 0)
    for number, summary in enumerate(matrix.summaries(X) if (domain < 0).any() else ()):
        column = NumberColumn(matrix.names[number], 1.0, fill=0.0, centre=0.0)
        if reason_to_drop(column, summary, y, domain >= 0, classes is not None):
            matrix = matrix.without_column(number)
    schema = Schema("y", classes, None, [], {}, matrix=matrix)
    weights, marks = np.ones(len(y)), np.full(len(y), "", object)
    names = list(map(str, np.unique(domain[domain >= 0])))
    sides = ([summary[domain >= 0], summary[domain < 0]] for summary in matrix.summaries(X))
    profiles = [ColumnProfile.fit(summaries, continuous=True) for summaries in sides]
    return Domains(matrix.encode(X), y, domain, weights, marks, schema, names, [], profiles)


def _weight_table_against_text(domains: Domains) -> Domains:
    """Scale the other columns beside a text, or a few noisy numbers would dominate the kernel."""
    schema = domains.schema
    is_text = np.array([column.is_unit_vector for column in schema.columns])
    if is_text.all() or not is_text.any():
        return domains
    problem, widths = domains.ordered(seed=0).problem, schema.widths
    X = problem.X[:, : sum(widths)]  # without any model's scores
    deviations = column_deviations(X[:, ~np.repeat(is_text, widths)])
    unit = 1 / max(float(np.linalg.norm(deviations)), 1.0)
    candidates = [np.repeat(np.where(is_text, 1, unit * s), widths) for s in SHARES_BESIDE_TEXT]
    factors = best_scale(X, problem.layout, candidates)
    pairs = zip(schema.columns, factors[np.cumsum(widths) - 1].tolist(), strict=True)
    columns = [replace(column, weight=column.weight * factor) for column, factor in pairs]
    factors = np.pad(factors, (0, domains.X.shape[1] - len(factors)), constant_values=1)
    return replace(
        domains, X=domains.X @ sparse.diags(factors), schema=replace(schema, columns=columns)
    )


def _split_by_domain(
    tables: list[Table], options: TableOptions, fewest_tables: int
) -> tuple[list[Table], Table]:
    """The sources and the target. With the `domain` option, one file may hold several."""
    header = options.domain
    if header is None:
        if len(tables) < fewest_tables:
            raise InputError(
                "Give a source and a target, or name the column that tells them apart with "
                f"{option('domain')}. To start from a model that you have, add "
                f"{option('old_scores')} or {option('old_model')}."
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
            part = table.take(np.flatnonzero(found.codes == code))
            name = f"{table.name} ({found.spellings[code] or 'empty'})"
            parts.append((found.values[code], replace(part, name=name)))
    if len(tables) > 1:
        return [part for _, part in parts], tables[-1]
    if options.target_domain is None:
        marks = sorted(MISSING_MARKERS)
        wanted = [
            v for v, t in parts if (read_categories(t, options.label).positions(marks) >= 0).any()
        ]
    else:
        wanted = [value for value, _ in parts if value == normalise_text(options.target_domain)]
    if len(wanted) != 1 or len(parts) < 2:
        raise InputError(
            f"Column {header!r} needs a source and one target among its values "
            f"({', '.join(value for value, _ in parts[:8])}). Name the target with "
            f"{option('target_domain')}."
        )
    return [part for value, part in parts if value != wanted[0]], dict(parts)[wanted[0]]
