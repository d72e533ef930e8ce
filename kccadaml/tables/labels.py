"""The label column of a source and a target table."""

import logging
import re

import numpy as np

from kccadaml.tables.categories import UNKNOWN, positions, read_categories
from kccadaml.tables.table import Table, fold
from kccadaml.errors import InputError
from kccadaml.arrays import Array
from kccadaml.numerics.base.settings import MOST_CLASSES

NO_LABEL = UNKNOWN | {"-1", "-"}
log = logging.getLogger(__name__)


def read_labels(source: Table, target: Table, header: str) -> tuple[list[str], Array, Array]:
    """The classes, and each table's class numbers, with -1 for an unlabelled row.

    Marks such as NA, ? and -1 mean unlabelled in the target, unless the source has that class.
    """
    source.column(header, "Check --label.")
    target.column(header, "Add it, with empty cells for the unlabelled rows.")
    source_values, source_names = read_categories(source, header)
    target_values, target_names = read_categories(target, header)
    source_names.pop("", None)
    new = {k: v for k, v in target_names.items() if k not in NO_LABEL and k not in source_names}
    names = source_names | new
    if len(names) > MOST_CLASSES:
        raise InputError(
            f"Column {header!r} has {len(names):,} classes, beyond the limit of "
            f"{MOST_CLASSES:,}. Check --label, or merge classes."
        )
    if len(source_names) < 2:
        found = (
            f"only the class {next(iter(source_names.values()))!r}" if source_names else "no label"
        )
        raise InputError(
            f"{source.name} has {found} in column {header!r}. It needs two classes or more."
        )
    if len(source_names) > max(50, len(source) / 2):
        raise InputError(
            f"Most rows of {source.name} have a value of their own in column {header!r}, so it "
            "holds no classes. Check --label, or group its values."
        )
    if len(new) > 1 and not source_names.keys() & target_names.keys():
        raise InputError(
            f"The files share no class in column {header!r}: {source.name} has "
            f"{min(source_names.values())!r}, and {target.name} {min(new.values())!r}. "
            "Name the classes alike."
        )
    if new:
        log.warning("Only %s has these classes: %s.", target.name, ", ".join(sorted(new.values())))
    if marks := sorted(source_names[key] for key in NO_LABEL & source_names.keys() - {"-1"}):
        log.warning("%s counts as a class, since %s uses it.", ", ".join(marks), source.name)
    keys = sorted(names, key=_natural)
    source_y = positions(source_values, keys)
    if blank := np.count_nonzero(source_y < 0):
        log.warning("Left out %d rows of %s that have no label.", blank, source.name)
    return [names[key] for key in keys], source_y, positions(target_values, keys)


def unlabelled_rows(table: Table, header: str, classes: list[str]) -> Array:
    if header not in table:
        return np.arange(len(table))
    marks = sorted(NO_LABEL - set(map(fold, classes)))
    return np.flatnonzero(positions(read_categories(table, header)[0], marks) >= 0)


def _natural(key: str) -> tuple[float, str]:
    return (float(key) if re.fullmatch(r"[-+]?\d+(\.\d+)?", key) else np.inf), key
