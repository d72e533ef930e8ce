"""Infer what each column is, from the sources' and the target's tables."""

import difflib
import logging
from collections.abc import Sequence

from kccadaml.columns.category import CategoryColumn
from kccadaml.columns.column import ID_LIKE, IGNORED, Column, RawColumn
from kccadaml.columns.date import DateColumn
from kccadaml.columns.identifiers import best_id, is_row_names
from kccadaml.columns.number import NumberColumn, check_if_nearly_numbers
from kccadaml.columns.options import TableOptions
from kccadaml.columns.site import SiteColumn
from kccadaml.columns.tags import TagsColumn
from kccadaml.columns.text import TextColumn
from kccadaml.columns.vectors import ImageColumn, VectorColumn
from kccadaml.core.arrays import Array
from kccadaml.core.draws import SUGGESTED
from kccadaml.core.errors import InputError, option, option_with
from kccadaml.core.settings import as_list
from kccadaml.encoders.encoder import RECOMMENDED_TEXT
from kccadaml.encoders.libraries import INSTALL_ONNX
from kccadaml.io.image_folders import IMAGE_SUFFIXES
from kccadaml.io.table import Table, listed, normalise_text, shorten
from kccadaml.values.vectors import are_lists_of_codes

# A column gets the first kind that recognises it.
KINDS: tuple[type[Column], ...] = (
    SiteColumn,
    ImageColumn,
    VectorColumn,
    DateColumn,
    NumberColumn,
    TagsColumn,
    TextColumn,
    CategoryColumn,
)
NOT_FEATURES = ("label", "id", "domain", "group", "old_scores")
ONLY_IN_SOURCE = "only in the source"

log = logging.getLogger(__name__)


def infer_columns(
    sources: Sequence[Table], target: Table, options: TableOptions, is_labelled: Array | None = None
) -> tuple[list[Column], str | None, dict[str, str]]:
    """The features' columns, the id column, and why each other column is not used.

    `is_labelled` says which of the target's rows have a label.
    """
    tables = [*sources, target]
    stated = _stated_kinds(tables, options)
    headers = {key: name for table in reversed(tables) for key, name in table.headers.items()}
    columns, unused = [], {}
    # In order of name, so that the order of a file's columns cannot change the result.
    for key, header in sorted(headers.items()):
        kind = stated.get(key)
        if kind in NOT_FEATURES or _written_by_suggest(key, sources, target):
            continue
        raw = RawColumn(
            header,
            [table for table in tables if header in table],
            options,
            kind is not None,
            is_labelled,
        )
        found = _infer(raw, kind, target)
        if isinstance(found, Column):
            columns.append(found)
        else:
            unused[header] = found
    if options.old_scores and all(isinstance(column, SiteColumn) for column in columns):
        # The scores can still be recalibrated, and the learners need some feature to work on.
        scores = (RawColumn(name, [target], options, False) for name in options.old_scores)
        inferred = (_infer(raw, None, target) for raw in scores)
        columns += [column for column in inferred if isinstance(column, Column)]
    id_header = target.headers[normalise_text(options.id)] if options.id else None
    id_header = id_header or best_id(target, [n for n, why in unused.items() if why == ID_LIKE])
    require_features(columns, unused, target)
    unused.pop(id_header or "", None)
    if sources:
        _note_differences(sources, columns, unused)
    texts = [column.name for column in columns if isinstance(column, TextColumn)]
    if options.encoder and not texts:
        log.warning("No column is text, so the encoder is not used. Name one: %s.", option("text"))
    elif texts and not options.encoder and options.word_pairs:
        log.warning(
            "A pretrained encoder usually does better on text. For English, run `%s`, and add %s",
            *(INSTALL_ONNX, option_with("encoder", RECOMMENDED_TEXT)),
        )
    return columns, id_header, unused


def require_features(columns: Sequence[Column], unused: dict[str, str], target: Table) -> None:
    if all(isinstance(column, SiteColumn) for column in columns):
        reasons = listed([f"{name}: {why}" for name, why in unused.items()], 6, "; ")
        raise InputError(
            f"No column of {target.name} can be a feature ({reasons or 'it has only the label'}). "
            f"Add one, or state a column's kind with {option('text')}, {option('category')}, "
            f"{option('number')} or {option('image')}."
        )


def _written_by_suggest(key: str, sources: Sequence[Table], target: Table) -> bool:
    is_output_column = key in ("row", "prediction", "low", "high") or key.startswith("p_")
    is_in_source = any(key in source for source in sources[:1])
    return key == SUGGESTED or (SUGGESTED in target and is_output_column and not is_in_source)


def _stated_kinds(tables: Sequence[Table], options: TableOptions) -> dict[str, str]:
    stated = {normalise_text(options.label): "label"}
    names = ("id", "domain", "old_scores", "ignore", *(encoder.kind for encoder in KINDS))
    given = {name: as_list(getattr(options, name, None) or None) for name in names}
    if options.site:  # it is a category anyway
        site = normalise_text(options.site)
        given["category"] = [name for name in options.category if normalise_text(name) != site]
    for kind, headers in given.items():
        for header in headers:
            holder = next(
                (t for t in tables if header in t and kind not in ("id", "site")), tables[-1]
            )
            holder.column(header, f"Check {option(kind)}.")
            if (earlier := stated.setdefault(normalise_text(header), kind)) != kind:
                raise InputError(
                    f"Column {header!r} is given as {earlier} and as {kind}. Drop one."
                )
    for kind in ("group", "time"):
        if header := getattr(options, kind):
            tables[-1].column(header, f"Check {option(kind)}.")
            if (other := stated.get(normalise_text(header))) in ("label", "site"):
                raise InputError(f"Column {header!r} is given as {other} and as {kind}. Drop one.")
    if options.by:
        tables[-1].column(options.by, f"Check {option('by')}.")
        if stated.get(normalise_text(options.by)) == "label":
            raise InputError(
                f"{option('by')} names the label. The evidence has each class already."
            )
    if options.group and normalise_text(options.group) != normalise_text(options.time or ""):
        stated.setdefault(
            normalise_text(options.group), "group"
        )  # a feature only if its kind is stated
    return stated


def _infer(raw: RawColumn, kind: str | None, target: Table) -> Column | str:
    if kind == "ignore":
        return IGNORED
    if raw.header not in target:
        return ONLY_IN_SOURCE
    if kind:
        return next(encoder for encoder in KINDS if encoder.kind == kind).fit(raw)
    if normalise_text(raw.header).startswith("unnamed"):
        return "it has no header"
    if is_row_names(raw.header) or any(raw.header in table.index for table in raw.tables):
        return ID_LIKE
    if raw.has_cell_type("other"):
        kind = next(filter(None, (table.find(raw.header).type_name for table in raw.tables)))
        return f"of a type that cannot be read ({shorten(kind)})"
    if raw.has_cell_type("bytes") or names_images(target, raw.header):
        return f"images? To use them, give {option('image')}"
    if are_lists_of_codes(raw.tables, raw.header):
        return TagsColumn.fit(raw)
    encoder = next(encoder for encoder in KINDS if encoder.recognises(raw))
    if encoder in (TextColumn, CategoryColumn):
        check_if_nearly_numbers(raw)
    return encoder.fit(raw)


def names_images(table: Table, header: str) -> bool:
    """Whether most of its first cells that are filled do."""
    first = table.text(header)[:100].to_pylist() if table.cell_type(header) == "text" else []
    return 2 * sum(cell.lower().endswith(IMAGE_SUFFIXES) for cell in first) > sum(map(bool, first))


def _note_differences(
    sources: Sequence[Table], columns: Sequence[Column], unused: dict[str, str]
) -> None:
    old = [name for name, why in unused.items() if why == ONLY_IN_SOURCE]
    columns = [column for column in columns if not isinstance(column, SiteColumn)]
    new = [column.name for column in columns if not any(column.name in table for table in sources)]
    if old:
        log.warning("Only the source has %s: not used.", listed(list(map(repr, old))))
    if new:
        log.warning(
            "Only the target has %s: learned from the target's rows alone.",
            listed(list(map(repr, new))),
        )
    for name in new:
        for close in difflib.get_close_matches(name, old, n=1, cutoff=0.7):
            log.warning("Is %r the source's %r, misspelt? If so, name them alike.", name, close)
