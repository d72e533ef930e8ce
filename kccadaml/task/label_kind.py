"""Decide whether a label of whole numbers is a quantity, such as marks, or names classes.

Rows with neighbouring values of a quantity are alike. Rows with neighbouring codes are not.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from scipy.special import betainc

from kccadaml.columns.identifiers import is_code_name
from kccadaml.columns.inference import infer_columns
from kccadaml.columns.options import COLUMN_OPTIONS, TableOptions
from kccadaml.columns.schema import Schema
from kccadaml.core.arrays import Array, Matrix, as_dense, evenly_spaced
from kccadaml.core.errors import InputError
from kccadaml.core.groups import group_sums
from kccadaml.io.table import Table, normalise_text
from kccadaml.kernels.kernel import column_deviations
from kccadaml.values.categories import MISSING_MARKERS, read_categories
from kccadaml.values.measurements import FEW_VALUES, doubtful_numbers, look_like_counts

# How far neighbouring values' rows may lie apart, as a share of how far any two values' do.
MAX_ROUGHNESS = 0.6
SIGNIFICANCE = 1e-4  # over all features, for one to rise or fall from value to value
MIN_SMOOTHNESS = 0.6  # the correlation between the counts of neighbouring values
MIN_Z = 3.5  # for a feature to tell the values apart
MAX_ROWS, MAX_FEATURES = 4000, 300  # these bound the time
_CLASS_NAME = re.compile(r"(^|[\W_])(class|category|cluster|type)($|[\W_])")


def label_is_quantity(
    sources: Sequence[Table], targets: Sequence[Table], options: TableOptions
) -> bool:
    """With no source, the old model's predictions show it, unless they are a percentage."""
    if sources or len(options.old_scores) != 1:
        return _is_whole_quantity(sources, options.label, options)
    labels = [read_categories(t, options.label).values for t in targets if options.label in t]
    distinct = {value for values in labels for value in values} - MISSING_MARKERS
    are_numbers = len(distinct) > 2 and all(value.lstrip("-").isdecimal() for value in distinct)
    return are_numbers and _is_whole_quantity(targets[:1], options.old_scores[0], options)


def _is_whole_quantity(tables: Sequence[Table], header: str, options: TableOptions) -> bool:
    """False too where the column's values alone settle its kind: see `are_measurements`."""
    if not tables or any(header not in table for table in tables):
        return False
    values = doubtful_numbers(tables, header)
    if values is None or is_code_name(header) or _CLASS_NAME.search(normalise_text(header)):
        return False
    table, y = max(zip(tables, values, strict=True), key=lambda pair: len(pair[0]))
    rows = np.flatnonzero(~np.isnan(y))
    rows = rows[np.argsort(y[rows], kind="stable")][evenly_spaced(len(rows), MAX_ROWS)]
    distinct, counts = np.unique(y[rows], return_counts=True)
    are_counts, has_gaps = look_like_counts(y[rows]), (np.diff(distinct) != 1).any()
    # Classes that are numbered by their size peter out too, but skip no number.
    if _is_bell_shaped(counts) or (are_counts and has_gaps):
        return True
    are_numbered, are_few = not has_gaps and distinct[0] <= 1, len(distinct) <= FEW_VALUES
    if are_few and not (has_gaps or are_counts):  # a few classes can lie in a row by chance
        return False
    if are_counts:  # the step from none to some is often the largest
        rows = rows[y[rows] > 1]
    X, roughness = _features(table.take(rows), options), MAX_ROUGHNESS / (2 if are_few else 1)
    is_ordered = None if X is None else _is_ordered(X, y[rows], roughness)
    # With no sign either way: classes are usually numbered from 0 or 1, with no gap.
    return bool(are_counts or not (are_numbered or are_few)) if is_ordered is None else is_ordered


def _is_bell_shaped(counts: Array) -> bool:
    """Whether they rise and fall smoothly, as those of codes do in no order that people use."""
    sizes = np.sqrt(counts) - np.sqrt(counts).mean()
    needed = max(MIN_SMOOTHNESS, 2.5 / np.sqrt(len(sizes))) * (sizes @ sizes)
    has_one_peak = len(counts) > 6 and (np.diff(np.sign(np.diff(counts))) <= 0).all()
    is_smooth = has_one_peak or sizes[1:] @ sizes[:-1] > needed
    return bool(is_smooth and max(counts[0], counts[-1]) < counts.max() / 4)


def _features(table: Table, options: TableOptions) -> Matrix | None:
    """None if they cannot be read. The fit itself will say why."""
    lists = {kind: getattr(options, kind) for kind in (*COLUMN_OPTIONS, "old_scores")}
    present = {kind: [name for name in names if name in table] for kind, names in lists.items()}
    roles = {
        r: None for r in ("id", "domain", "group", "time") if str(getattr(options, r)) not in table
    }
    try:
        with _no_notes():
            columns, _, _ = infer_columns([], table, options.model_copy(update=present | roles))
            return Schema(options.label, None, None, columns, {}).encode_columns(table)[0]
    except InputError:
        return None


@contextmanager
def _no_notes() -> Iterator[None]:
    log = logging.getLogger("kccadaml")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def _is_ordered(X: Matrix, y: Array, max_roughness: float) -> bool | None:
    """Whether the values' mean features change smoothly; None if no feature tells values apart.

    Von Neumann's ratio, less what noise adds to it, is about 1 for codes and 0 for a quantity.
    Where some values stand out, as round prices do, a trend across the values shows it instead.
    """
    from scipy.stats import rankdata  # slow to import

    varied = np.argsort(-column_deviations(X), kind="stable")[:MAX_FEATURES]
    Z = as_dense(X[:, varied]).T.astype(np.float64)
    Z = np.clip((Z - Z.mean(axis=1, keepdims=True)) / (Z.std(axis=1, keepdims=True) + 1e-30), -4, 4)
    Z -= Z.mean(axis=1, keepdims=True)
    sizes = group_sums(np.ones(len(y)), y)
    if not 2 < len(sizes) < len(y):
        return None
    means, n_steps = group_sums(Z, y) / sizes, len(sizes) - 1
    between = means**2 @ sizes
    within = ((Z**2).sum(axis=1) - between) / (len(y) - len(sizes))
    signal = between - n_steps * within
    is_telling = signal > MIN_Z * np.sqrt(2 * n_steps) * within + 1e-9
    # Each value is one observation, which varies by its own noise and by how much values differ.
    weights = 1 / (np.maximum(signal, 0)[:, None] / len(y) + within[:, None] / sizes + 1e-9)
    ranks, centred = (
        np.sqrt(weights) * (v - np.average(v, 1, weights, keepdims=True))
        for v in (np.indices(means.shape)[1], rankdata(means, axis=1))
    )
    r2 = np.vecdot(ranks, centred) ** 2 / (
        np.vecdot(ranks, ranks) * np.vecdot(centred, centred) + 1e-30
    )
    # A flag or a term would only follow how common each value is.
    r2 = r2[[np.unique(feature, return_counts=True)[1].max() < len(y) / 2 for feature in Z]]
    if len(r2) and betainc((n_steps - 1) / 2, 0.5, max(0, 1 - r2.max())) < SIGNIFICANCE / len(r2):
        return True
    if not is_telling.any():
        return None
    precisions = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
    steps = (np.diff(means) ** 2 @ precisions - n_steps * within) / precisions.sum()
    return bool(steps[is_telling].sum() < max_roughness * 2 * signal[is_telling].sum() / len(y))
