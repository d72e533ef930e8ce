"""Turn what scikit-learn users pass into class numbers and domains."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from kccadaml.errors import InputError
from kccadaml.arrays import Array
from kccadaml.numerics.base.settings import MOST_CLASSES


def encode_labels(y: Any, sample_domain: Any) -> tuple[Array, Array, Array]:
    """The classes, each row's class number (-1 if unlabelled), and each row's domain."""
    y, blank, minus_one = _read(y)
    domain = np.where(blank, -1, 0) if sample_domain is None else _domains(sample_domain, y)
    _check_source(blank, domain)
    if not minus_one[domain >= 0].any():
        blank |= minus_one
    elif not blank.any() and (domain < 0).any():
        warnings.warn(
            "-1 is a class in the source, so target rows marked -1 count as labelled and no "
            "row is unlabelled. Mark unlabelled rows with None or NaN.",
            UserWarning,
            stacklevel=3,
        )
    classes, known = encode_classes(y[~blank])
    numbers = np.full(len(y), -1)
    numbers[~blank] = known
    return classes, numbers, domain


def encode_classes(y: Array) -> tuple[Array, Array]:
    if y.dtype == object:
        texts = [isinstance(label, str) for label in y]
        if any(texts) and not all(texts):
            raise InputError("y mixes text and numbers as labels. Use one kind.")
        y = y if all(texts) else np.array(y.tolist())
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise InputError("Input y contains infinity, which is not a class.")
    check_classification_targets(y)
    classes, numbers = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError("The labels hold one class only. Add labelled rows of another class.")
    if len(classes) > MOST_CLASSES:
        raise InputError(f"y has {len(classes):,} classes; the limit is {MOST_CLASSES:,}.")
    return classes, numbers


def labelled_rows(y: Any, classes: Array, sample_domain: Any) -> tuple[Array, Array]:
    """The rows to score on, and their labels."""
    y, blank, minus_one = _read(y)
    rows = ~blank if _read(classes)[2].any() else ~(blank | minus_one)
    if sample_domain is not None and (target := _domains(sample_domain, y) < 0).any():
        rows &= target
    if not rows.any():
        raise InputError("There is no labelled target row to score on. Use fewer folds.")
    return rows, np.array(y[rows].tolist())


def _read(y: Any) -> tuple[Array, Array, Array]:
    """The labels, which of them are None, NaN or empty text, and which are -1."""
    if y is None:
        raise InputError("This classifier requires y to be passed, but the target y is None.")
    # NumPy would turn the NaN in a list of strings into the label "nan".
    mixed = isinstance(y, list | tuple) and len({isinstance(label, str) for label in y}) > 1
    y = np.array(y, dtype=object) if mixed else np.asarray(y)
    y = y if y.ndim == 1 and y.dtype.kind != "c" else column_or_1d(y, warn=True)
    if y.dtype == object:
        # pandas' NA is neither equal nor unequal to itself.
        blank = np.array([label is None or str(label == label) != "True" for label in y], bool)
    else:
        blank = y != y
    blank[~blank] = y[~blank] == ""
    minus_one = np.zeros(len(y), bool)
    minus_one[~blank] = (y[~blank] == -1) | (y[~blank] == "-1")
    return y, blank, minus_one


def _domains(sample_domain: Any, y: Array) -> Array:
    domain = np.asarray(sample_domain)
    if domain.ndim != 1 or domain.dtype.kind not in "iuf" or (domain != np.round(domain)).any():
        raise InputError(
            "sample_domain must hold one whole number a row: 0 or more for a source domain, "
            "below 0 for the target."
        )
    check_consistent_length(domain, y)
    return domain.astype(np.int64)


def _check_source(blank: Array, domain: Array) -> None:
    if not (domain >= 0).any():
        raise InputError("There are no source rows. Give labelled rows a sample_domain >= 0.")
    if len(missing := np.flatnonzero(blank & (domain >= 0))):
        raise InputError(
            f"{len(missing):,} source rows have no label, the first being row {missing[0]}. "
            "Label or drop them, or give them a negative sample_domain."
        )
