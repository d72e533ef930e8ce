"""An old model's scores in the user's columns: probabilities, predicted classes or a number."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from kccadaml.columns.old_model import OldModel
from kccadaml.columns.options import TableOptions
from kccadaml.columns.outliers import bulk_range, require_within_limit
from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.errors import InputError, option, option_with
from kccadaml.io.table import Table, listed, normalise_text, shorten
from kccadaml.values.categories import MISSING_MARKERS, class_key, find_class, read_categories
from kccadaml.values.fillers import find_fillers, without
from kccadaml.values.label_column import PLACEHOLDERS, read_known_labels
from kccadaml.values.labels import MAX_CLASSES
from kccadaml.values.measurements import are_measurements
from kccadaml.values.numbers import find_unit, read_numbers, require_numbers

PREFIX = "p_"
DECORATION = " .!*`\"'"  # around a language model's answer, as in **Yes.**
MAX_RATING = 10  # scores that never exceed this may be ratings, and not percentages
ROUNDING = 0.03  # by which saved probabilities may miss a sum of one
MIN_ROWS_FOR_A_UNIT = 20
NEGATIONS = {"no", "non", "not"}  # in a header, as in p_no_churn
# Pairs of classes of which the second is the positive one by convention, as comparison keys.
CONVENTIONAL_PAIRS = (("0", "1"), ("-1", "1"), ("no", "yes"), ("negative", "positive"))

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoreColumns(OldModel):
    names: list[str]
    form: Literal["probabilities", "classes", "number"]
    in_percent: bool = False
    # Otherwise, what the probabilities lack of one belongs to the classes that have no column.
    sums_to_one: bool = False
    decimal_mark: str | None = None  # for a later file that does not show one
    unit: str = ""  # that a predicted number is written with
    fillers: list[float] = field(default_factory=list)  # numbers that stand for no prediction

    @property
    def label_unit(self) -> str:
        return self.unit

    @property
    def headers(self) -> list[str]:
        return self.names

    @property
    def score_headers(self) -> list[str]:
        return self.names

    @property
    def description(self) -> str:
        if self.form != "probabilities":
            return f"the old model's predicted {'class' if self.classes else 'number'}"
        unit = ", in percent" if self.in_percent else ""
        if len(self.names) == 1 and self.classes:
            return f"the old model's probability of {self.classes[0]}{unit}"
        return f"the old model's probabilities{unit}"

    def scores(self, data: Table | Matrix) -> Array:
        if not isinstance(table := data, Table):
            raise InputError(
                "The model needs the old model's scores. Pass a table with the array's columns as "
                f"x0, x1 and so on, and the scores as {listed(self.names)}."
            )
        for name in self.names:
            table.column(name, "The model needs the old model's scores: add them to this file.")
        if self.form == "classes":
            return self._predicted_classes(table)
        remedy = "Correct it, or empty it if the old model gave no score."
        columns = [
            require_numbers(table, name, remedy, self.decimal_mark, self.unit or None)
            for name in self.names
        ]
        if self.form == "number":
            require_within_limit(columns[0], lambda row: table.cell_location(row, self.names[0]))
            return without(columns[0], self.fillers)[:, None]
        return self._probabilities(table, np.stack(columns, axis=1))

    def _predicted_classes(self, table: Table) -> Array:
        assert self.classes
        numbers = read_known_labels(table, self.names[0], self.classes)
        if (unknown := numbers == len(self.classes)).any():  # try these without their decoration
            found = read_categories(table, self.names[0])
            plain = [find_class(name.strip(DECORATION), self.classes) for name in found.spellings]
            matched = np.array([len(self.classes) if n is None else n for n in plain])
            numbers = np.where(unknown, matched[found.codes], numbers)
        if (unknown := numbers == len(self.classes)).any():
            log.warning(
                "%s, column %r has %r, which is none of the old model's classes. "
                "Such rows count as having no score.",
                *(table.name, self.names[0], _cell(table, self.names[0], unknown)),
            )
        one_hot = numbers[:, None] == np.arange(len(self.classes))
        return np.where(one_hot.any(axis=1, keepdims=True), one_hot, np.nan)

    def _probabilities(self, table: Table, values: Array) -> Array:
        # A sum of one shows each row's unit, so a later file may use the other.
        highest = 100 if self.in_percent or self.sums_to_one else 1
        for name, column in zip(self.names, values.T, strict=True):
            if (outside := (column < -1e-6) | (column > highest * (1 + 1e-6))).any():
                raise InputError(
                    f"{table.cell_location(int(outside.argmax()), name)}: "
                    f"{_cell(table, name, outside)!r} is no probability from 0 to {highest}. "
                    "Convert the scores to probabilities, and empty those that are unknown."
                )
        values, is_empty = np.maximum(values, 0), np.isnan(values)
        if self.in_percent and not _has_percent_signs(table, self.names[0]):
            self._require_percent(table, values[~is_empty])
            values /= 100
        # Empty cells share what the row's other cells leave.
        left_over = np.maximum(1 - np.nansum(values, axis=1, keepdims=True), 0)
        n_empty = np.maximum(is_empty.sum(axis=1, keepdims=True), 1)
        values = np.where(is_empty, left_over / n_empty, values)
        totals = values.sum(axis=1, keepdims=True)
        divisors = totals if self.sums_to_one else np.maximum(totals, 1)
        has_scores = (divisors > 0) & ~is_empty.all(axis=1, keepdims=True)
        return np.asarray(values / np.where(has_scores, divisors, np.nan))

    def _require_percent(self, table: Table, values: Array) -> None:
        if not self.sums_to_one and len(values) >= MIN_ROWS_FOR_A_UNIT and values.max() <= 1:
            raise InputError(
                f"{table.name}, column {self.names[0]!r} was in percent at the fit, but now has no "
                "value above 1. Multiply shares by 100, or write percentages with their % sign."
            )


def _cell(table: Table, header: str, mask: Array) -> str:
    return shorten(table.text(header)[int(mask.argmax())].as_py())


def _has_percent_signs(table: Table, header: str) -> bool:
    """Such cells have been read as shares already."""
    is_text = table.cell_type(header) == "text"
    return is_text and bool(pc.any(pc.ends_with(table.text(header), "%")).as_py())


def fit_score_columns(
    sources: Sequence[Table], targets: Sequence[Table], options: TableOptions, positive: str | None
) -> ScoreColumns:
    """Work out what the columns `options.old_scores` hold, from their names, values and labels."""
    target = targets[0]
    for name in options.old_scores:
        target.column(name, f"Check {option('old_scores')}.")
    names = sorted({target.headers[normalise_text(name)] for name in options.old_scores})
    labelled = [table for table in (*sources, *targets) if options.label in table]
    labels = _distinct_values(labelled, options.label)
    if options.label_kind == "number" and len(names) > 1:
        raise InputError(f"For a number, {option('old_scores')} takes the one predicted column.")
    is_number = options.label_kind == "number" or are_measurements([target], names[0], quietly=True)
    unit = find_unit([target], names[0]) if is_number else ""
    numbers = read_numbers(target, names[0], unit=unit or None)
    if not (numbers.readable_count or numbers.unreadable.any() or len(names) > 1):
        raise InputError(f"{target.name}, column {names[0]!r} is empty. Add the old scores.")
    is_numeric = numbers.readable_count > 4 * numbers.unreadable.sum()
    values = numbers.values[~np.isnan(numbers.values)]

    if len(names) > 1:
        classes = [_class_in_name(name, labels) for name in names]
    elif not is_numeric and options.label_kind != "number":
        return _fit_predicted_classes(target, names[0], labels)
    elif _predicts_a_number(labelled, target, names[0], labels, options, positive):
        fillers = find_fillers(numbers.values)
        _note_outliers(target, names[0], without(numbers.values, fillers))
        return ScoreColumns(
            None, names, "number", decimal_mark=numbers.decimal_mark, unit=unit, fillers=fillers
        )
    elif _are_class_numbers(target, names[0], values, labels):
        return _fit_predicted_classes(target, names[0], labels)
    else:
        classes = [_class_of_one_probability(target, names[0], values, labels, positive)]
    if len({class_key(name) for name in classes}) < len(classes):
        raise InputError(f"Two of {listed(names)} are for the same class. Leave one out.")
    return _fit_units(ScoreColumns(classes, names, "probabilities"), target)


def _fit_units(columns: ScoreColumns, target: Table) -> ScoreColumns:
    numbers = [read_numbers(target, name) for name in columns.names]
    values = np.stack([column.values for column in numbers], axis=1)
    filled = values[~np.isnan(values).all(axis=1)]
    if not len(filled):
        raise InputError(f"{target.name} has no value in {listed(columns.names)}. Add the scores.")
    # A stray value above 1 is a fault, and must not change the unit of all the others.
    in_percent = bool(np.mean(np.nanmax(filled, axis=1) > 1 + ROUNDING) > 0.02)
    if in_percent and np.nanmin(filled) >= 0 and np.nanmax(filled) <= MAX_RATING:
        raise InputError(
            f"{listed(list(map(repr, columns.names)))} has values above 1 but none above "
            f"{MAX_RATING}, so it may hold points or percentages. Convert them to probabilities, "
            "or write percentages with their % sign."
        )
    total = np.median(np.nansum(filled, axis=1)) / (100 if in_percent else 1)
    return replace(
        columns,
        in_percent=in_percent,
        sums_to_one=len(numbers) > 1 and bool(total > 1 - ROUNDING),
        decimal_mark=numbers[0].decimal_mark,
    )


def _distinct_values(tables: Sequence[Table], header: str) -> list[str]:
    """The commonest spelling of each value that is not missing."""
    spellings: dict[str, str] = {}
    for table in tables:
        found = read_categories(table, header)
        spellings = dict(zip(found.values, found.spellings, strict=True)) | spellings
    return [spellings[value] for value in sorted(spellings.keys() - MISSING_MARKERS)]


def _without_placeholders(labels: Sequence[str]) -> list[str]:
    return [label for label in labels if class_key(label) not in PLACEHOLDERS]


def _has_prefix(header: str) -> bool:
    return header.lower().startswith(PREFIX) and len(header) > len(PREFIX)


def _as_labels_spell_it(name: str, labels: Sequence[str]) -> str:
    """A header cannot always hold a space, so very_good stands for "very good" too."""
    spellings = (name, name.replace("_", " "), name.strip(DECORATION))
    found = (find_class(spelling, labels) for spelling in spellings)
    return next((labels[number] for number in found if number is not None), name)


def _class_in_name(header: str, labels: Sequence[str]) -> str:
    if _has_prefix(header):
        return _as_labels_spell_it(header[len(PREFIX) :], labels)
    # Other programs write the class alone, or after a prefix of their own, as in prob_yes.
    for ending in (header, header.partition("_")[2]):
        if (name := _as_labels_spell_it(ending, labels)) in labels:
            return name
    raise InputError(
        f"Column {header!r} does not say which class it is for. Name each column of "
        f"{option('old_scores')} {PREFIX}CLASS, such as {PREFIX}{next(iter(labels), 'yes')}."
    )


def _predicts_a_number(
    labelled: Sequence[Table],
    target: Table,
    header: str,
    labels: Sequence[str],
    options: TableOptions,
    positive: str | None,
) -> bool:
    """Whether one column of numbers holds predicted values, and not classes or probabilities."""
    if options.label_kind:
        return options.label_kind == "number"
    if positive is not None:
        return False
    labels = _without_placeholders(labels)
    if labels and are_measurements(labelled, options.label, quietly=True):
        return True
    unit = find_unit(labelled, options.label) if len(labels) > 2 else None  # <50K, >50K are classes
    if any(read_numbers(table, options.label, ".", unit).unreadable.any() for table in labelled):
        return False
    if not are_measurements([target], header, quietly=True):
        return False
    # Scores with many values are predictions of a count or a rating, or else probabilities.
    if len(labels) > 2 or find_unit([target], header):
        return True
    highest = np.nanmax(read_numbers(target, header).values)
    is_binary = labels and {class_key(label) for label in labels} <= {"0", "1"}
    return not (highest <= 1 or is_binary or _has_prefix(header))


def _are_class_numbers(target: Table, header: str, values: Array, labels: Sequence[str]) -> bool:
    """Whether the values name classes, as 0 and 1 do unless the classes have other names."""
    if (values != np.round(values)).any() or _has_prefix(header):
        return False
    predicted = _distinct_values([target], header)
    labels = _without_placeholders(labels)
    if not labels:
        return not are_measurements([target], header, quietly=True) and len(predicted) <= 10
    is_known = [find_class(name, predicted) is not None for name in labels]
    return 2 * sum(is_known) >= len(labels) and len(predicted) <= 3 * len(labels) + 7


def _fit_predicted_classes(target: Table, header: str, labels: Sequence[str]) -> ScoreColumns:
    answers = _distinct_values([target], header)
    if len(answers) > min(MAX_CLASSES, max(50, len(target) / 2)):
        raise InputError(
            f"{target.name}, column {header!r} has {len(answers):,} different values, so it holds "
            f"no predicted classes. Check {option('old_scores')}, or reduce each cell to its class."
        )
    spelt = (_as_labels_spell_it(name, labels) for name in answers)
    plain = (name if name in labels else name.strip(DECORATION) or name for name in spelt)
    classes = list({class_key(name): name for name in plain}.values())
    shared = [name for name in classes if name in labels]
    if len(shared) == 2 and _conventional_pair(_without_placeholders(labels)):
        classes = shared  # a question of yes or no has no third class, so the rest is no answer
    elif shared and (unseen := [name for name in classes if name not in shared]):
        log.warning(
            "The old model predicts classes that no label has: %s. If one means that it gave no "
            "answer, empty those cells.",
            listed([repr(shorten(name)) for name in unseen], 8),
        )
    return ScoreColumns(classes, [header], "classes")


def _conventional_pair(labels: Sequence[str]) -> tuple[str, str] | None:
    keys = {class_key(label) for label in labels}
    return next((pair for pair in CONVENTIONAL_PAIRS if keys and keys <= set(pair)), None)


def _class_of_one_probability(
    target: Table, header: str, values: Array, labels: Sequence[str], positive: str | None
) -> str:
    known = _without_placeholders(labels)
    in_name = _class_in_name(header, labels) if _has_prefix(header) else None
    if in_name and find_class(in_name, labels) is not None:
        return in_name
    is_negated = not NEGATIONS.isdisjoint(re.split(r"[\W_]+", header.lower()))
    pair = _conventional_pair(known)
    name = positive or (pair[0 if is_negated else 1] if pair else in_name)
    if name is None or (len(known) > 1 and find_class(name, labels) is None):
        has = f"the labels have {listed(known, 8)}" if known else "there is no label to tell by"
        raise InputError(
            f"{target.name}, column {header!r} has values from {values.min():g} to "
            f"{values.max():g}, and {has}. If it is one class's probability, name that class "
            f"with {option('positive')}. If it predicts a number, add "
            f"{option_with('label_kind', 'number')}."
        )
    return _as_labels_spell_it(name, labels)


def implied_classes(old_model: OldModel, labelled: Sequence[Table], label: str) -> list[str]:
    """The old model's classes. With one class's probability, also the class of the rest."""
    classes = list(old_model.classes or ())
    if len(classes) != 1:
        return classes
    labels = _distinct_values([table for table in labelled if label in table], label)
    others = [name for name in labels if find_class(name, classes) is None]
    # A placeholder such as -1 is the other class only if the labels offer none.
    if others := _without_placeholders(others) or others[:1]:
        return classes + others
    opposites = {
        one: other for pair in CONVENTIONAL_PAIRS[::-1] for one, other in (pair, pair[::-1])
    }
    if classes[0].lower() in ("true", "false"):
        return [*classes, str(classes[0].lower() == "false")]
    return [*classes, opposites.get(class_key(classes[0]), f"not {classes[0]}")]


def _note_outliers(target: Table, header: str, values: Array) -> None:
    """They are kept, since the evidence must be about the old model as it is."""
    low, high = bulk_range(values) or (-np.inf, np.inf)
    if (outside := (values < low) | (values > high)).any():
        row = int(outside.argmax())
        log.warning(
            "%s: %.10g is far outside the usual %.6g to %.6g. If it means unknown, empty it.",
            *(target.cell_location(row, header), values[row], low, high),
        )
