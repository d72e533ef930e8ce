"""From the user's files and frames to `Domains`: find the sources and the target, and labels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from kccadaml.columns.old_model import OldModel
from kccadaml.columns.options import TableOptions
from kccadaml.columns.score_columns import fit_score_columns, implied_classes
from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.bloom import N_GRIDS
from kccadaml.core.draws import SUGGESTED
from kccadaml.core.errors import InputError, option
from kccadaml.io.reader import as_table
from kccadaml.io.table import ReadOptions, Table, concat_tables, listed, normalise_text
from kccadaml.task.domains import Domains
from kccadaml.task.encoding import build_domains
from kccadaml.task.further_labels import TargetLabels, label_files, merge_labels
from kccadaml.task.label_agreement import check_labels_fit_rows
from kccadaml.task.label_kind import label_is_quantity
from kccadaml.values.categories import MISSING_MARKERS, read_categories
from kccadaml.values.label_column import read_labels
from kccadaml.values.labels import check_for_unlabelled_marker

MAX_SOURCES, SAMPLE_ROWS = 100, 200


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
    if len(tables) < fewest_tables and not options.domain:
        return _old_rows_alone(tables[0], more, options, read_options)
    if old_model and old_model.is_model_file and not options.domain:
        tables, more = _with_new_rows_together(tables, more, options.label, old_model)
    sources, target = _split_by_domain(tables, options)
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


def _old_rows_alone(
    table: Table, labels: Sequence[Table], options: TableOptions, read_options: ReadOptions
) -> Domains:
    if labels or options.labelled is not None:
        raise InputError(
            f"Labels of new rows need both the old domain's file and the new one's, and only "
            f"{table.name} is given. Add the other, or {option('old_model')}."
        )
    if not options.label_kind and label_is_quantity([table], [], options):
        options = options.model_copy(update={"label_kind": "number"})
    return domains_from_tables([table], [], options, read_options)


def _with_new_rows_together(
    tables: list[Table], labels: list[Table], label: str, old_model: OldModel
) -> tuple[list[Table], list[Table]]:
    """In an update, labelled files beside unlabelled ones are the target's labels, in any order.

    A file that the old model has learned from, or cannot read, is still a source.
    """
    has_labels = [label in table and not _is_unlabelled(table, label).all() for table in tables]
    if all(has_labels) or len(tables) == 1:
        return tables, labels
    sources, further = list[Table](), list[Table]()
    for table in compress(tables, has_labels):
        is_old = table.lacking(old_model.headers) or _has_learned_from(old_model, table)
        (sources if is_old else further).append(table)
    target = concat_tables(
        [table for table, has in zip(tables, has_labels, strict=True) if not has]
    )
    return [*sources, target.with_empty([label])], [*further, *labels]


def _has_learned_from(old_model: OldModel, table: Table) -> bool:
    sample = table.take(evenly_spaced(len(table), SAMPLE_ROWS))
    return bool(np.mean(old_model.training_rows(sample) == N_GRIDS) > 0.5)


def _is_unlabelled(table: Table, label: str) -> Array:
    return read_categories(table, label).positions(sorted(MISSING_MARKERS)) >= 0


def domains_from_tables(
    sources: Sequence[Table],
    targets: Sequence[Table],
    options: TableOptions,
    read_options: ReadOptions,
    old_model: OldModel | None = None,
    rows_in_file: Array | None = None,
) -> Domains:
    """Read the label column, merge the targets' labels, and build the domains.

    Unlabelled source rows are dropped. With no target, some others stand in for one.
    `rows_in_file` is as in `merge_labels`.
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
    merged = TargetLabels([], [], [], {})
    if targets:
        merged = merge_labels(targets, ys[len(sources) :], options.label, options.id, rows_in_file)
    ys[len(sources) :] = merged.ys
    # Target labels that are to be hidden must decide nothing.
    if targets and options.labelled is None:
        source_y = np.concatenate([[], *ys[: len(sources)]])
        check_for_unlabelled_marker(
            source_y, merged.ys[0], f"{targets[0].name}, column {label!r},", found.classes
        )
    domains = build_domains(
        sources, merged.tables, ys, found.classes, options, old_model, holds_back=not targets
    )
    for name, rows in merged.unverified.items():
        old = domains.old_scores()
        check_labels_fit_rows(
            name, rows, domains.X, domains.y, domains.domain, bool(found.classes), old
        )
    marks = np.concatenate([np.full(sum(map(len, sources)), "", object), *merged.marks])
    schema = replace(
        domains.schema,
        label=label,
        read_options=read_options,
        label_decimal_mark=found.decimal_mark,
        label_unit=found.unit,
        label_fillers=found.fillers,
    )
    return replace(domains, schema=schema, marks=marks)


def _split_by_domain(tables: list[Table], options: TableOptions) -> tuple[list[Table], Table]:
    """The sources and the target. With the `domain` option, one file may hold several."""
    header = options.domain
    if header is None:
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
        wanted = [value for value, part in parts if _is_unlabelled(part, options.label).any()]
    else:
        wanted = [value for value, _ in parts if value == normalise_text(options.target_domain)]
    if len(wanted) != 1 or len(parts) < 2:
        raise InputError(
            f"Column {header!r} needs a source and one target among its values "
            f"({listed([value for value, _ in parts], 8)}). Name the target with "
            f"{option('target_domain')}."
        )
    return [part for value, part in parts if value != wanted[0]], dict(parts)[wanted[0]]
