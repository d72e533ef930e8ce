"""Decide which labels are classes and which mean "unlabelled", and number the classes.

Files (`label_column.py`) and Python's `y` (`api/estimators/inputs.py`) are both interpreted here.
Each first turns its cells into values that are equal exactly where the class is the same.

A placeholder is a value such as -1, which users write for "unlabelled" but also use as a class.
It is a class if the source has it, since every source row is labelled.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError

MAX_CLASSES = 1000
# Placeholders for a class or a number, in lower case. Classes have a few more, such as a dash.
UNLABELLED_WORDS = (
    *("unknown", "unlabelled", "unlabeled", "not labelled", "not labeled"),
    *("tbd", "tbc", "todo", "to do", "-99", "-999", "-9999"),
)
# These may as well be a class that is new in the target.
_AMBIGUOUS_LABELS = ("none", "-1", "pending", "99", "999", "9999")
_DOUBTFUL_CLASSES = ("-1", "-1.0", "none", *UNLABELLED_WORDS)
MIN_ZEROS, MIN_AMBIGUOUS = 3, 5  # rows
MIN_RISE = 5  # of a number's share of the rows, from the source to the target, to be doubtful
MIN_MASKED, RARE_IN_SOURCE = 10, 0.05  # rows, and a share of them


@dataclass(frozen=True)
class LabelValues:
    """A dictionary-encoded column: row i has values[codes[i]], which is None if it is empty."""

    values: Sequence[Any]
    codes: Array

    def __getitem__(self, rows: Array) -> "LabelValues":
        return LabelValues(self.values, self.codes[rows])

    def present(self) -> set[Any]:
        return {self.values[code] for code in np.unique(self.codes).tolist()} - {None}

    def class_numbers(self, classes: Sequence[Hashable], placeholders: Collection[Any]) -> Array:
        """Each row's index in `classes`: NaN if unlabelled, and len(classes) for another class."""
        numbers: dict[Any, float] = dict.fromkeys([None, *placeholders], np.nan)
        numbers |= {value: number for number, value in enumerate(classes)}
        by_code = np.array([numbers.get(value, len(classes)) for value in self.values], np.float64)
        return np.asarray(by_code[self.codes])


def find_classes(
    sources: Iterable[LabelValues], targets: Iterable[LabelValues], placeholders: Collection[Any]
) -> set[Any]:
    in_source = {value for labels in sources for value in labels.present()}
    in_target = {value for labels in targets for value in labels.present()}
    return in_source | in_target.difference(placeholders)


def check_for_ambiguous_label(
    target: LabelValues, known: Collection[Any], placeholders: Collection[Any], subject: str
) -> None:
    """Refuse a label that is no `known` class, and may mean "unlabelled" or be a new class.

    A placeholder that outnumbers the empty labels is how this target marks unlabelled rows.
    """
    counts = np.bincount(target.codes, minlength=len(target.values))
    n_empty = counts[[value is None for value in target.values]].sum()
    for value, count in zip(target.values, counts.tolist(), strict=True):
        name = str(value).lower().removesuffix(".0")
        if value is None or value in known or name not in _AMBIGUOUS_LABELS:
            continue
        if count >= MIN_AMBIGUOUS and (value not in placeholders or count < n_empty):
            raise InputError(
                f"{subject} has the label {name!r} on {count:,} of the target's rows, and no such "
                "class is known. If that means unlabelled, empty those labels. If it is a new "
                "class, rename it."
            )


def masked_numbers(source_y: Array, target_y: Array) -> Array:
    """Which of the target's labels are a -1 that stands for "unlabelled", and not for a number.

    skada writes that for whole numbers. A true -1 is told from it by being common in the source
    too, or by being on a minority of the target's rows.
    """
    is_minus_one = target_y == -1
    is_enough = is_minus_one.sum() >= MIN_MASKED or (len(source_y) > 0 and is_minus_one.all())
    is_most = is_minus_one.sum() > len(target_y) / 2
    is_rare = np.sum(source_y == -1) <= RARE_IN_SOURCE * len(source_y)
    is_only_label = is_minus_one.all() and np.sum(source_y == -1) < len(source_y) / 2
    return np.asarray(is_minus_one & (is_enough and is_most and (is_rare or is_only_label)))


def filler_note(name: str, fillers: Array) -> str:
    """`fillers` has the value of each row that has one."""
    return (
        f"{name} has the label {fillers[0]:g} on {len(fillers):,} rows, which are taken as "
        "unlabelled. To mark unlabelled rows of a number, leave them empty, or use NaN."
    )


def check_for_unlabelled_marker(
    source_y: Array, target_y: Array, subject: str, classes: Sequence[object] | None
) -> None:
    """Refuse a target that has no unlabelled row, and mostly a label that the source hardly has.

    That may be a word or a 0 for "unlabelled", or else the truth. Labels are numbered `classes`.
    """
    if classes is None and len(source_y):
        _check_zeros(source_y, target_y, subject)
    if not len(source_y) or len(target_y) < 2 * MIN_MASKED or np.isnan(target_y).any():
        return
    values, counts = np.unique(target_y, return_counts=True)
    value, share = values[counts.argmax()], counts.max() / len(target_y)
    in_source = np.mean(source_y == value)
    if classes is None:
        is_doubtful = MIN_RISE * in_source < share
    else:  # a placeholder that the source has as a class may be meant either way
        is_doubtful = not in_source or str(classes[int(value)]).lower() in _DOUBTFUL_CLASSES
    if is_doubtful and share > (1 + in_source) / 2:
        shown = f"{value:g}" if classes is None else repr(classes[int(value)])
        raise InputError(
            f"{subject} has no empty label, and has {shown} on {counts.max():,} of the target's "
            f"{len(target_y):,} rows, unlike the source. If that means unlabelled, empty those "
            "labels. If it is the true label, add a row to predict, with its label empty."
        )


def _check_zeros(source_y: Array, target_y: Array, subject: str) -> None:
    """Several, far below all other labels, are doubtful beside empty cells too."""
    n_zeros, others = np.count_nonzero(target_y == 0), np.r_[source_y, target_y[target_y != 0]]
    low, high = np.nanmin(others), np.nanmax(others)
    if n_zeros >= MIN_ZEROS and low > (high - low) / 2:
        raise InputError(
            f"{subject} has 0 on {n_zeros:,} of the target's rows, where all other labels are from "
            f"{low:g} to {high:g}. If that means unlabelled, empty those labels. If it is true, "
            "write it as a tiny number, such as 0.001."
        )


def check_class_limit(count: int, subject: str, remedy: str) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"{subject} has {count:,} classes, beyond the limit of {MAX_CLASSES:,}. {remedy}"
        )
