"""Infer what each column of a source and a target table is."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from kccadaml.data.features.schema import CATEGORY, NUMBER, TEXT, Column, Schema
from kccadaml.data.features.text import fit_terms, tokens
from kccadaml.data.options import TableOptions
from kccadaml.tables.categories import UNKNOWN, positions, read_categories
from kccadaml.tables.numbers import read_numbers, require_numbers
from kccadaml.tables.table import Table, fold
from kccadaml.errors import InputError
from kccadaml.arrays import Array, spread

ID_LIKE = "looks like an id; to use it, state its kind"
MOST_LEVELS = 1000
MOSTLY = 0.8
ID_NAME = re.compile(
    r"(^|[\W_])(id|uu?id|guid|key|index|no|nr|num|number|ref)($|[\W_])|^row$|编号|序号"
)
DATE = re.compile(
    r"(\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    r"|\d\d?[- ][a-z]{3,9}\.?[- ]\d{2,4}|[a-z]{3,9}\.? \d\d?, \d{4})([t ,]+\d\d?:\d\d.*)?"
)
log = logging.getLogger(__name__)


def infer_schema(source: Table, target: Table, classes: list[str], options: TableOptions) -> Schema:
    stated = _stated_kinds(source, target, options)
    columns, unused = [], {}
    # In order of name, so that the order of a file's columns cannot change the result.
    for key, header in sorted((target.headers | source.headers).items()):
        kind = stated.get(key)
        if kind in ("label", "id"):
            continue
        if kind == "ignore" or (kind is None and key not in source.headers):
            unused[header] = "ignored as asked" if kind else "only in the target"
            continue
        found = _infer(header, kind, source, target, options)
        if isinstance(found, Column):
            columns.append(found)
        else:
            unused[header] = found
    if not columns:
        reasons = "; ".join(f"{name}: {why}" for name, why in list(unused.items())[:6])
        raise InputError(
            f"No column of {source.name} can be a feature ({reasons or 'it has only the label'}). "
            "Add one, or state a column's kind with --text, --category or --number."
        )
    id_header = target.headers[fold(options.id)] if options.id else None
    if ids := [name for name, why in unused.items() if why == ID_LIKE and name in target]:
        id_header = id_header or max(ids, key=lambda name: "id" in fold(name))
        unused.pop(id_header, None)
    return Schema(source.headers[fold(options.label)], classes, id_header, columns, unused)


def _stated_kinds(source: Table, target: Table, options: TableOptions) -> dict[str, str]:
    stated: dict[str, str] = {}
    for kind, headers in (
        ("label", [options.label]),
        ("id", [options.id] if options.id else []),
        ("ignore", options.ignore),
        (TEXT, options.text),
        (CATEGORY, options.category),
        (NUMBER, options.number),
    ):
        for header in headers:
            in_target = kind == "id" or (kind == "ignore" and header in target)
            (target if in_target else source).column(header, f"Check --{kind}.")
            if (earlier := stated.setdefault(fold(header), kind)) != kind:
                raise InputError(
                    f"Column {header!r} is given as {earlier} and as {kind}. Drop one."
                )
    return stated


def _infer(
    header: str, kind: str | None, source: Table, target: Table, options: TableOptions
) -> Column | str:
    """The column's description, or why it is not used."""
    tables = [source, target] if kind or header in target else [source]
    found = _describe(header, kind, tables, options)
    if isinstance(found, Column):
        target.column(header, "Add it, or leave it out with --ignore.")
    return found


def _describe(
    header: str, kind: str | None, tables: Sequence[Table], options: TableOptions
) -> Column | str:
    if kind is None and fold(header).startswith("unnamed"):
        return "it has no header"
    if kind == NUMBER or (kind is None and _mostly_numbers(header, tables)):
        remedy = "Correct or empty it, or use --id, --category or --ignore for the column."
        return _number(header, [require_numbers(table, header, remedy) for table in tables], kind)
    parts = [read_categories(table, header)[0] for table in tables]
    if kind is None and any(UNKNOWN.issuperset(part) for part in parts):
        return "empty in one of the files"
    counts = Counter(value for part in parts for value in part)
    kind = kind or _kind_of_words(header, parts)
    if kind == TEXT:
        texts = [text for table in tables for text in table.text(header).to_pylist()]
        terms, idf = fit_terms(texts, options.min_count, options.max_terms)
        return Column(header, TEXT, levels=terms, idf=idf.tolist()) if terms else "no term recurs"
    if kind != CATEGORY:
        return kind
    if np.mean(positions(parts[-1], list(set(parts[0]))) < 0) > MOSTLY:
        log.warning("Column %r has other values in each file. Were they renamed?", header)
    commonest = sorted(counts, key=lambda value: (-counts[value], value))[:MOST_LEVELS]
    levels = sorted(value for value in commonest if counts[value] > 1)
    return Column(header, CATEGORY, levels=levels) if len(counts) > 1 and levels else "constant"


def _mostly_numbers(header: str, tables: Sequence[Table]) -> bool:
    numbers = [read_numbers(table, header) for table in tables]
    readable = sum(part.readable_count for part in numbers)
    return readable > MOSTLY * (readable + sum(int(part.unreadable.sum()) for part in numbers))


def _number(header: str, parts: Sequence[Array], kind: str | None) -> Column | str:
    parts = [part[~np.isnan(part)] for part in parts]
    values = np.sort(np.concatenate(parts))
    if not len(values) or (kind is None and not all(map(len, parts))):
        return "empty in one of the files"
    if kind is None and values[0] == values[-1]:
        return "constant"
    if kind is None and all(_counts_rows(header, part) for part in parts):
        return ID_LIKE
    deviation = float(values.std()) or 1.0
    return Column(header, NUMBER, 1 / deviation, float(np.median(values)), float(values.mean()))


def _counts_rows(header: str, values: Array) -> bool:
    """Whole numbers that do not repeat, and are named, dense or long as ids are."""
    if (values != np.round(values)).any() or len(np.unique(values)) < 0.95 * len(values):
        return False
    dense = np.ptp(values) < 2 * len(values) and len(values) >= 10
    long = values.min() >= 1e6 and len(str(int(values.min()))) == len(str(int(values.max())))
    return bool(dense or long or _named_id(header))


def _named_id(header: str) -> bool:
    return bool(ID_NAME.search(fold(header))) or header.endswith(("ID", "Id"))


def _mostly_dates(values: Sequence[str]) -> bool:
    return bool(
        np.mean([bool(DATE.fullmatch(values[i])) for i in spread(len(values), 500)]) > MOSTLY
    )


def _kind_of_words(header: str, parts: Sequence[Array]) -> str:
    """Text, category, or the reason why the column is neither."""
    filled = [[value for value in part if value not in UNKNOWN] for part in parts]
    values = sorted({value for part in filled for value in part})
    sample = [values[i] for i in spread(len(values), 500)]
    # Within each file, as two exports may well use the same ids.
    distinct = sum(len(set(part)) for part in filled) / sum(map(len, filled))
    # One file is enough: a spreadsheet may have turned the other's dates into day numbers.
    if any(_mostly_dates(part) for part in filled):
        return "dates"
    # Codes such as A-17-x split into several tokens too, but are unspaced ASCII.
    wordy = [len(tokens(value)) >= 3 and (" " in value or not value.isascii()) for value in sample]
    if distinct > 0.9 and len({value.split()[0] for value in sample}) > 1:
        wordy = [many or " " in value for many, value in zip(wordy, sample, strict=True)]
    if np.mean(wordy) > 0.5 and (len(values) > 50 or distinct > 0.3) and not _named_id(header):
        return TEXT
    return ID_LIKE if distinct > 0.9 or (distinct > 0.45 and _named_id(header)) else CATEGORY
