"""From tables with their labels, or from a matrix, to `Domains`: infer and encode the columns."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import sparse

from kccadaml.columns.checks import reason_to_drop, warn_of_faults
from kccadaml.columns.column import ID_LIKE, Column
from kccadaml.columns.drift import ColumnProfile
from kccadaml.columns.identifiers import warn_if_informative
from kccadaml.columns.inference import infer_columns, require_features
from kccadaml.columns.matrix import MatrixColumns
from kccadaml.columns.number import NumberColumn
from kccadaml.columns.old_model import OldModel
from kccadaml.columns.options import TableOptions
from kccadaml.columns.schema import Schema
from kccadaml.columns.site import SiteColumn
from kccadaml.columns.tuned import tune_columns
from kccadaml.core.arrays import Array, Matrix, append_columns, stack_rows
from kccadaml.io.table import Table, concat_tables, normalise_text
from kccadaml.kernels.kernel import best_scale, column_deviations
from kccadaml.task.domains import Domains
from kccadaml.task.further_labels import read_marks
from kccadaml.task.holding_back import rows_to_hold_back
from kccadaml.task.old_scores import MIN_PROFILE_ROWS, with_old_model, with_old_profiles
from kccadaml.task.row_context import read_context
from kccadaml.task.segmenting import Segments

# Beside text or vectors, the other columns together get one of these weights in the kernel:
# the first, unless the source's labels clearly prefer another.
SHARES_BESIDE_TEXT = (0.5, 0.05, 0.2, 1.0, 3.0)


def build_domains(
    sources: Sequence[Table],
    targets: Sequence[Table],
    ys: Sequence[Array],
    classes: list[str] | None,
    options: TableOptions,
    old_model: OldModel | None = None,
    holds_back: bool = False,
) -> Domains:
    """Infer and encode the columns. `ys` has each table's labels, the sources' first.

    If it `holds_back`, there is one source and no target, and a part of the source becomes one.
    """
    tables = [*sources, *targets]
    target = tables[len(sources)] if targets else sources[-1]  # with none, a source stands in
    if old_model:
        options = old_model.table_options(options, target)
    shown, is_labelled = target, ~np.isnan(ys[len(sources) if targets else -1])
    if not sources and targets[1:]:  # then the further labelled rows may be most that there are
        shown = concat_tables([table.with_headers(target.headers) for table in targets])
        is_labelled = ~np.isnan(np.concatenate(ys))
    columns, id_header, unused = infer_columns(
        sources if targets else sources[:-1], shown, options, is_labelled
    )
    schema = Schema(options.label, classes, id_header, _unscaled_if_plain(columns, sources), unused)
    encoded = [schema.encode_columns(table, allow_absent=True) for table in sources]
    encoded += [schema.encode_columns(table) for table in targets]
    blocks, summaries_by_table = zip(*encoded, strict=True)
    X = stack_rows(blocks)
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

    group, time, by = (
        name and target.headers[normalise_text(name)]
        for name in (options.group, options.time, options.by or options.site)
    )
    schema = replace(schema, group=group, time=time, by=by)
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
    if holds_back:
        is_held = rows_to_hold_back(X, y, domains.context, target.name)
        sources, targets = ([target.take(np.flatnonzero(rows))] for rows in (~is_held, is_held))
        context = replace(domains.context, is_held_back=True)
        domains = replace(domains, domain=-1 * is_held, ids=[], image_names={}, context=context)
    if by:
        domains = _with_segments(domains, targets, by)
    if options.fine_tune:
        domains = _with_tuned_encoders(domains, sources, targets)
    if old_model:
        domains = with_old_model(domains, old_model, targets, hides_all=options.labelled == 0)
        if old_model.is_model_file and len(y) < MIN_PROFILE_ROWS:
            domains = with_old_profiles(domains, old_model)
    return _weight_table_against_text(domains)


def _with_segments(domains: Domains, targets: Sequence[Table], header: str) -> Domains:
    found = Segments.by(header, domains.schema.columns)
    numbers = np.concatenate([found.of_rows(table.with_empty([header])) for table in targets])
    segments, order = np.zeros(len(domains.y), int), found.order
    segments[domains.domain < 0] = np.argsort(order)[numbers]
    names = [found.names[number] for number in order]
    return replace(
        domains, context=replace(domains.context, segments=segments, segment_names=names)
    )


def _with_tuned_encoders(
    domains: Domains, sources: Sequence[Table], targets: Sequence[Table]
) -> Domains:
    """Add their scores as features. The source's rows, which they have learned, get none."""
    schema, X, source_y = domains.schema, domains.X, domains.y[domains.domain >= 0]
    tuned = tune_columns(schema.columns, sources, source_y, schema.classes)
    for part in tuned:
        scores = part.unscored(len(domains.y))
        if targets:
            scores[domains.domain < 0] = np.vstack(list(map(part.encode, targets)))
        X = append_columns(X, scores)
    return replace(domains, X=X, schema=replace(schema, tuned=tuned))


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
        # Each domain has sites of its own, and some sites have no label.
        is_checked = not isinstance(column, SiteColumn)
        reason = None
        if is_checked and len(target):
            reason = reason_to_drop(column, summary, y, in_source, for_classes)
        kept.append(reason is None)
        if reason:
            unused[column.name] = reason
        else:
            if is_checked:
                warn_of_faults(column, source, target, y[in_source], for_classes)
            n_levels = len(getattr(column, "levels", ()))
            profiles.append(ColumnProfile.fit([source, target], column.continuous, n_levels))
    pairs = list(compress(zip(schema.columns, summaries, strict=True), kept))
    for sites in (
        np.nan_to_num(s, nan=-1) for column, s in pairs if isinstance(column, SiteColumn)
    ):
        profiles = [each.by_site(s, sites) for each, (_, s) in zip(profiles, pairs, strict=True)]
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
