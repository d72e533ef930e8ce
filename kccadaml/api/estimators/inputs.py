"""Turn what scikit-learn users pass into labels, domains and weights."""

import logging
import warnings
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.io.frames import from_frame, is_records
from kccadaml.io.table import Table, clean_text, shorten
from kccadaml.model.model import Model
from kccadaml.values import label_column
from kccadaml.values.categories import (
    MISSING_MARKERS,
    class_key,
    differ_in_case,
    read_categories,
    uses_case,
)
from kccadaml.values.fillers import find_fillers
from kccadaml.values.labels import (
    LabelValues,
    check_class_limit,
    check_for_ambiguous_label,
    check_for_unlabelled_marker,
    filler_note,
    find_classes,
    masked_numbers,
)
from kccadaml.values.numbers import find_unit, require_numbers
from kccadaml.values.one_unit import require_one_unit
from kccadaml.values.units import SECONDS

# -1 is scikit-learn's mark of an unlabelled row. See `values/labels.py`.
PLACEHOLDERS = frozenset((-1, -99, -999, -9999)).union(
    *(map(spell, label_column.PLACEHOLDERS) for spell in (str.lower, str.title, str.upper))
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stacked:
    """All domains' rows, but for source rows of weight zero."""

    count: int  # of the rows given
    rows: Array  # each one's index in X
    classes: Array | None
    y: Array  # class numbers or values, and NaN where unlabelled
    domain: Array
    weights: Array
    unit: str = ""  # that a number was written with

    @property
    def class_names(self) -> list[str] | None:
        return None if self.classes is None else list(map(str, self.classes.tolist()))


def is_frame(X: Any) -> bool:
    return (
        hasattr(X, "columns") or is_records(X) or (isinstance(X, dict) and not sparse.issparse(X))
    )


def label_name(y: Any) -> str | None:
    """That of a series, or of a frame's one column."""
    name = next(iter(getattr(y, "column_names", getattr(y, "columns", ()))), getattr(y, "name", ""))
    return clean_text(name) or None if isinstance(name, str) else None


def texts_as_frame(X: Any) -> Any:
    """A list or series of texts, as a vectoriser takes them, becomes a frame of one column."""
    is_series = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    has_texts = is_series and not sparse.issparse(X) and isinstance(next(iter(X), None), str)
    return {"text": list(X)} if has_texts else X


def stack(
    y: Any,
    sample_domain: Any,
    sample_weight: Any,
    as_classes: bool,
    has_old_model: bool = False,
    old_classes: Array | None = None,
    old_unit: str = "",
) -> Stacked:
    y, is_empty = read_y(y, () if old_classes is None else old_classes)
    weights, classes, unit = _weights(sample_weight, y), None, ""
    unusable, is_filler = is_empty | (weights == 0), np.zeros(len(y), bool)
    if not as_classes:
        numbers, unit = _read_numbers(y, unusable, old_unit)
        is_filler = np.isin(numbers, find_fillers(numbers))
    if sample_domain is None:
        domain = np.where(is_empty | is_filler | has_old_model, -1, 0)
    else:
        domain = read_sample_domain(sample_domain, len(y))
    in_source = domain >= 0
    if in_source.any() or not has_old_model:
        _check_source(is_empty, domain, weights)
    if has_old_model and in_source.all():
        raise InputError("There are no target rows. Give them a negative sample_domain.")
    if old_classes is not None:
        classes, numbers = _encode_with_old_classes(y, unusable, in_source, old_classes)
    elif as_classes:
        classes, numbers = encode_classes(y, unusable, in_source, PLACEHOLDERS)
    else:
        if in_source.any():  # text such as "NA" is a missing number too
            _check_source(np.isnan(numbers) & ~unusable, domain, weights)
        if (masked := _masked(numbers, in_source)).any():
            _warn(filler_note("y", numbers[masked]))
            numbers[masked] = np.nan
    check_for_unlabelled_marker(
        numbers[in_source], numbers[~in_source], "y", None if classes is None else classes.tolist()
    )

    minus_one_is_a_class = classes is not None and not {-1, "-1"}.isdisjoint(classes.tolist())
    if in_source.all():
        remark = ", and -1 is one of its classes" if minus_one_is_a_class else ""
        _warn(
            f"There are no target rows, so this is a source-only model{remark}. "
            "Pass sample_domain, negative on the target's rows."
        )
    elif minus_one_is_a_class and (
        (sample_domain is None and not has_old_model) or not is_empty.any()
    ):
        _warn(
            f"-1 is a class in the {'old model' if has_old_model else 'source'}, so rows marked -1 "
            "count as labelled. Mark unlabelled rows with None or NaN."
        )
    rows = np.flatnonzero((weights > 0) & ~is_filler | ~in_source)
    return Stacked(
        len(y), rows, classes, numbers[rows], np.maximum(domain, -1)[rows], weights[rows], unit
    )


def _read_numbers(y: Array, is_empty: Array, unit: str = "") -> tuple[Array, str]:
    """The values, and their unit. Text and durations are read as a frame's column is."""
    if y.dtype.kind in "OUT":
        is_empty = is_empty | [v in PLACEHOLDERS and v[0].isalpha() for v in map(str, y)]
    numbers, filled = np.full(len(y), np.nan), y[~is_empty]
    if y.dtype.kind in "OUTm" and len(filled):
        table = from_frame({"y": filled if y.dtype.kind == "m" else filled.tolist()})
        table = replace(table, name="y", row_numbers=np.flatnonzero(~is_empty))
        found = require_one_unit([table], "y", find_unit([table], "y"))
        unit = unit or (SECONDS if y.dtype.kind == "m" else found)
        numbers[~is_empty] = require_numbers(table, "y", unit=unit)
    else:
        numbers[~is_empty] = check_array(
            filled, ensure_2d=False, dtype=np.float64, ensure_min_samples=0, input_name="y"
        )
    return numbers, unit


def _masked(numbers: Array, in_source: Array) -> Array:
    masked = np.isin(numbers, find_fillers(numbers))
    masked[~in_source] |= masked_numbers(numbers[in_source], numbers[~in_source])
    return masked


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=5)


def _weights(sample_weight: Any, y: Array) -> Array:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), y.shape) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must hold one finite number for each row, 0 or more.")
    return np.broadcast_to(weights, y.shape)


def encode_classes(
    y: Array, is_empty: Array, in_source: Array, placeholders: Collection[Any] = ()
) -> tuple[Array, Array]:
    """The sorted classes, of y's type, and each row's class number, which is NaN if unlabelled."""
    labels = _label_values(y, is_empty)
    check_for_ambiguous_label(labels[~in_source], labels[in_source].present(), placeholders, "y")
    found = find_classes([labels[in_source]], [labels[~in_source]], placeholders)
    is_labelled = ~np.isnan(labels.class_numbers(list(found), placeholders))
    classes = np.unique(_checked_class_labels(y[is_labelled]))
    if len(classes) < 2:
        raise InputError("The labels hold one class only. Add labelled rows of another class.")
    check_class_limit(len(classes), "y", "Merge classes, or use AdaptiveRegressor for a number.")
    return classes, labels.class_numbers(classes.tolist(), placeholders)


def _encode_with_old_classes(
    y: Array, is_empty: Array, in_source: Array, old_classes: Array
) -> tuple[Array, Array]:
    """As `encode_classes`. The old model's classes count as further source rows."""
    labels, old = _label_values(y, is_empty).present() - PLACEHOLDERS, old_classes.tolist()
    if len(labels) > 1 and labels.isdisjoint(old):
        raise InputError(
            f"y and the old model share no class: one has {min(labels, key=str)!r}, and the other "
            f"{old[0]!r}. Name the classes alike."
        )
    if new := sorted(map(str, labels.difference(old))):
        log.warning("y has classes that the old model lacks: %s.", shorten(", ".join(new), 300))
    padding = (0, len(old))
    classes, numbers = encode_classes(
        np.array([*y.tolist(), *old], dtype=object),
        np.pad(is_empty, padding),
        np.pad(in_source, padding, constant_values=True),
        PLACEHOLDERS,
    )
    # NaN among whole numbers has made floats of them, which the old model's classes are not.
    if classes.dtype.kind == "f" and old_classes.dtype.kind in "iu":
        classes = classes.astype(old_classes.dtype)
    return classes, numbers[: len(y)]


def _checked_class_labels(y: Array) -> Array:
    if y.dtype == object:
        is_text = [isinstance(label, str) for label in y]
        if any(is_text) and not all(is_text):
            raise InputError("y mixes text and numbers as labels. Use one kind.")
        y = y if all(is_text) else np.array(y.tolist())
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise InputError("Input y contains infinity, which is not a class.")
    check_classification_targets(y)
    return y


def labelled_rows(y: Any, sample_domain: Any, estimator: Any = None) -> tuple[Array, Array]:
    """The labelled rows, of the target if there are any, and their labels."""
    if not len(rows := np.flatnonzero(has_label(y, sample_domain, estimator))):
        raise InputError("There is no labelled target row to score on. Use fewer folds.")
    y, is_empty = read_y(y, getattr(estimator, "classes_", ()))
    if _predicts_numbers(estimator):
        y, _ = _read_numbers(y, is_empty, _label_unit(estimator))
    return rows, np.array(y[rows].tolist())


def _predicts_numbers(estimator: Any) -> bool:
    return estimator is not None and not hasattr(estimator, "classes_")


def _label_unit(estimator: Any) -> str:
    fitted = getattr(estimator, "model_", None)
    return fitted.schema.label_unit if isinstance(fitted, Model) else ""


def has_label(y: Any, sample_domain: Any, estimator: Any = None) -> Array:
    """A mask of the labelled rows, of the target if there are any.

    -1 is a class if the fitted `estimator` can predict it; without one, if the source has it.
    """
    y, is_empty = read_y(y, getattr(estimator, "classes_", ()))
    in_target = np.zeros(len(y), bool)
    if sample_domain is not None:
        in_target = read_sample_domain(sample_domain, len(y)) < 0
    if _predicts_numbers(estimator):
        numbers, _ = _read_numbers(y, is_empty, _label_unit(estimator))
        is_labelled = ~np.isnan(numbers) & ~_masked(numbers, ~in_target)
    else:
        labels = _label_values(y, is_empty)
        known = labels[~in_target].present() if estimator is None else estimator.classes_
        is_labelled = ~np.isnan(labels.class_numbers(list(known), PLACEHOLDERS))
    return np.asarray(is_labelled & in_target if in_target.any() else is_labelled)


def read_y(y: Any, classes: Any = ()) -> tuple[Array, Array]:
    """The labels as an array, and which are empty. Texts are spelt as any known `classes` are."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    # NumPy would turn the NaN in a list of strings into the label "nan".
    mixed = isinstance(y, list | tuple) and len({isinstance(label, str) for label in y}) > 1
    y = np.array(y, dtype=object) if mixed else np.asarray(y)
    y = y if y.ndim == 1 and y.dtype.kind != "c" else column_or_1d(y, warn=True)
    if y.dtype == object:
        # pandas' NA is neither equal nor unequal to itself.
        is_empty = np.array([label is None or str(label == label) != "True" for label in y], bool)
    else:
        is_empty = y != y
    if y.dtype.kind != "m":
        is_empty[~is_empty] = y[~is_empty] == ""
    rows = np.flatnonzero([isinstance(label, str) for label in y] if y.dtype.kind in "OUT" else [])
    if len(rows):
        y = y.astype(object)
        y[rows], is_empty[rows] = _as_in_a_file(y[rows], [c for c in classes if isinstance(c, str)])
    return y, is_empty


def _as_in_a_file(texts: Array, classes: list[str]) -> tuple[Array, Array]:
    """One spelling for each value, whatever its case and spaces; and which mean "unlabelled"."""
    table = from_frame({"y": texts.tolist()})
    is_cased = differ_in_case(classes) if classes else uses_case([table], "y")
    found, known = (
        read_categories(table, "y", is_cased),
        {class_key(c, is_cased): c for c in classes},
    )
    commonest = {
        code: text
        for (code, text), _ in sorted(
            Counter(zip(found.codes.tolist(), texts, strict=True)).items(),
            key=lambda pair: pair[::-1],
        )
    }
    spellings = {value: known.get(value, commonest[n]) for n, value in enumerate(found.values)}
    codes = {"na"} if label_column.na_is_a_code(spellings, 1) else set()
    markers = MISSING_MARKERS - known.keys() - codes
    is_empty = np.array([value in markers for value in spellings])
    return np.array(list(spellings.values()), object)[found.codes], is_empty[found.codes]


def _label_values(y: Array, is_empty: Array) -> LabelValues:
    code_of: dict[Any, int] = {None: 0}
    codes = np.zeros(len(y), int)
    try:
        codes[~is_empty] = [code_of.setdefault(v, len(code_of)) for v in y[~is_empty].tolist()]
    except TypeError:
        raise InputError("y holds lists or sets. Give each row one label.") from None
    return LabelValues(list(code_of), codes)


def read_sample_domain(sample_domain: Any, count: int) -> Array:
    domain = np.asarray(sample_domain)
    if (
        domain.shape not in ((), (count,))
        or domain.dtype.kind not in "iuf"
        or (domain != np.round(domain)).any()
    ):
        raise InputError(
            f"sample_domain must be one whole number, or one for each of the {count:,} rows: "
            "0 or more for a source domain, below 0 for the target."
        )
    return np.broadcast_to(domain, count).astype(np.int64)


def as_column(values: Any, name: str, count: int, header: str | None = None) -> Table:
    """One value for each row, read as a frame's column is."""
    if np.shape(values) != (count,):
        raise InputError(
            f"{name} must be one-dimensional, with one value for each of the {count:,} rows of X."
        )
    return from_frame({header or name: values})


def _check_source(is_empty: Array, domain: Array, weights: Array) -> None:
    if not (domain >= 0).any():
        raise InputError(
            "There are no source rows. Give labelled rows a sample_domain >= 0, or give old_model."
        )
    if len(missing := np.flatnonzero(is_empty & (domain >= 0))):
        raise InputError(
            f"{len(missing):,} source rows have no label, the first being row {missing[0]}. "
            "Label or drop them, or give them a negative sample_domain."
        )
    if not weights[domain >= 0].any():
        raise InputError("Every source row's sample weight is zero. Give some a weight.")
