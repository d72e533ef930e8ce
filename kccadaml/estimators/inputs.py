"""Turn what scikit-learn users pass into labels, domains and weights."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from kccadaml.arrays import Array
from kccadaml.errors import InputError
from kccadaml.responses import MOST_CLASSES
from kccadaml.tables.reader import from_frame
from kccadaml.tables.table import Table


@dataclass(frozen=True)
class Stacked:
    """The rows that count, and what is known of each."""

    count: int  # of the rows given
    rows: Array
    classes: Array | None
    y: Array  # class numbers or values, and NaN where unlabelled
    domain: Array
    weights: Array

    @property
    def class_names(self) -> list[str] | None:
        return None if self.classes is None else [str(own) for own in self.classes.tolist()]


def stack(y: Any, sample_domain: Any, sample_weight: Any, as_classes: bool) -> Stacked:
    y, blank, minus_one = _read(y)
    domain = (
        np.where(blank, -1, 0) if sample_domain is None else read_domains(sample_domain, len(y))
    )
    weights = _weights(sample_weight, y)
    minus_one &= as_classes
    if not minus_one[domain >= 0].any():
        blank |= minus_one
    _check_source(blank, domain)
    if (domain >= 0).all():
        _warn(
            "There are no target rows, so this is a source-only model"
            + ", and -1 is one of its classes" * bool(minus_one.any())
            + ". Pass sample_domain, negative on the target's rows."
        )
    elif minus_one[domain >= 0].any() and (sample_domain is None or not blank.any()):
        _warn(
            "-1 is a class in the source, so rows marked -1 count as labelled. "
            "Mark unlabelled rows with None or NaN."
        )
    if not weights[domain >= 0].any():
        raise InputError("Every source row's sample weight is zero. Give some a weight.")
    rows = np.flatnonzero((weights > 0) | (domain < 0))
    known, numbers, classes = ~blank & (weights > 0), np.full(len(y), np.nan), None
    if as_classes:
        classes, numbers[known] = encode_classes(y[known])
    else:
        numbers[known] = check_array(y[known], ensure_2d=False, dtype=np.float64, input_name="y")
    return Stacked(
        len(y), rows, classes, numbers[rows], np.maximum(domain, -1)[rows], weights[rows]
    )


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=5)


def _weights(sample_weight: Any, y: Array) -> Array:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), y.shape) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must hold one finite number a row, 0 or more.")
    return np.broadcast_to(weights, y.shape)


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


def labelled_rows(
    y: Any, sample_domain: Any, minus_one_is_a_label: bool | None
) -> tuple[Array, Array]:
    """The labelled rows, of the target if there are any, and their labels.

    With None, -1 is a label if the source has it.
    """
    y, blank, minus_one = _read(y)
    in_target = np.zeros(len(y), bool)
    if sample_domain is not None:
        in_target = read_domains(sample_domain, len(y)) < 0
    if minus_one_is_a_label is None:
        minus_one_is_a_label = bool(minus_one[~in_target].any())
    rows = ~blank & (minus_one_is_a_label | ~minus_one) & (in_target | ~in_target.any())
    if not rows.any():
        raise InputError("There is no labelled target row to score on. Use fewer folds.")
    return np.flatnonzero(rows), np.array(y[rows].tolist())


def has_minus_one(estimator: Any) -> bool:
    """Whether -1 is one of the things that it predicts."""
    return not hasattr(estimator, "classes_") or bool(_read(estimator.classes_)[2].any())


def _read(y: Any) -> tuple[Array, Array, Array]:
    """The labels, which of them are None, NaN or empty text, and which are -1."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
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


def read_domains(sample_domain: Any, count: int) -> Array:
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


def as_column(values: Any, name: str, count: int) -> Table:
    """One value a row, read as a frame's column is."""
    if np.shape(values) != (count,):
        raise InputError(
            f"{name} must be one-dimensional, with one value for each of the {count:,} rows of X."
        )
    return from_frame({name: values})


def _check_source(blank: Array, domain: Array) -> None:
    if not (domain >= 0).any():
        raise InputError("There are no source rows. Give labelled rows a sample_domain >= 0.")
    if len(missing := np.flatnonzero(blank & (domain >= 0))):
        raise InputError(
            f"{len(missing):,} source rows have no label, the first being row {missing[0]}. "
            "Label or drop them, or give them a negative sample_domain."
        )
