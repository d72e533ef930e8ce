"""Files of further labels, such as those from `suggest`, and their merging into the target."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.draws import SUGGESTED
from kccadaml.io.cells import to_numpy
from kccadaml.io.folders import visible_files
from kccadaml.io.image_folders import IMAGE_SUFFIXES
from kccadaml.io.table import Table
from kccadaml.task.row_matching import find_rows, is_unverified
from kccadaml.values.categories import MISSING_MARKERS, read_categories

_NOT_A_MARK = MISSING_MARKERS | {"0", "no"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TargetLabels:
    """The target's table, then each further file's labelled rows that are not in the target."""

    tables: list[Table]
    ys: list[Array]
    marks: list[Array]  # see `draws.py`
    unverified: dict[str, Array]  # the target's rows that a file names by their numbers alone


def label_files(given: Iterable[Any]) -> list[Any]:
    """Paths and frames. A flat folder of tables stands for its files, so each round can add one."""
    found = []
    for item in given:
        if not isinstance(item, str | os.PathLike):
            found.append(item)
            continue
        path = Path(item)
        files = visible_files(path) if path.is_dir() else [path]
        if all(file.parent == path and file.suffix.lower() not in IMAGE_SUFFIXES for file in files):
            found += [file for file in files if not file.name.startswith("~$")]  # Excel's lock
        else:
            found.append(path)
    return found


def read_marks(table: Table) -> Array:
    """Each row's cell in the column from `suggest`, or "" if it was not suggested."""
    if SUGGESTED not in table:
        return np.full(len(table), "", object)
    found = read_categories(table, SUGGESTED)
    marks = ["" if value in _NOT_A_MARK else value for value in found.values]
    return np.asarray(np.array(marks, object)[found.codes])


def merge_labels(
    tables: Sequence[Table],
    ys: Sequence[Array],
    label: str,
    id_header: str | None,
    rows_in_file: Array | None = None,
) -> TargetLabels:
    """Move the further tables' labels to the rows of the first, the target. `ys` are theirs.

    If the target is a part of its file, `rows_in_file` has its rows' indices there.
    """
    target, y, marks = tables[0], ys[0].copy(), read_marks(tables[0])
    further = [
        _labelled_rows(table, each, label) for table, each in zip(tables[1:], ys[1:], strict=True)
    ]
    further = [(table, each) for table, each in further if len(table)]
    found = find_rows(
        [table for table, _ in further], target, np.isnan(y), label, id_header, rows_in_file
    )
    merged = TargetLabels([target], [y], [marks], {})
    for (table, further_y), rows in zip(further, found, strict=True):
        further_marks, changed = read_marks(table), []
        if is_unverified(table, target, label):
            merged.unverified[table.name] = rows[rows >= 0]
        if (lost := _have_lost_marks(table, target, further_marks)).any():
            further_marks[lost] = "no chance"
            log.warning(
                "%s has rows from suggest with nothing in a column %s, so they are used for "
                "training, not validation. Restore that column.",
                *(table.name, SUGGESTED),
            )
        for position in np.flatnonzero(rows >= 0).tolist():
            row = rows[position]
            if not np.isnan(y[row]) and y[row] != further_y[position]:
                changed.append(position)
            y[row], marks[row] = further_y[position], marks[row] or further_marks[position]
        if changed:
            log.warning(
                "%s: this row already had another label (rows like that: %d). The last is used.",
                *(table.cell_location(changed[0], label), len(changed)),
            )
        if len(others := np.flatnonzero(rows < 0)):
            merged.tables.append(table.take(others))
            merged.ys.append(further_y[others])
            merged.marks.append(further_marks[others])
    return merged


def _have_lost_marks(table: Table, target: Table, marks: Array) -> Array:
    """`suggest` writes predictions beside the target's columns, where `predict` has only its id."""
    n_shared = sum(key in target for key in table.headers)
    if (
        "prediction" in target
        or "prediction" not in table
        or (n_shared < 3 and SUGGESTED not in table)
    ):
        return np.zeros(len(table), bool)
    return np.asarray((marks == "") & (to_numpy(table.text("prediction")) != ""))


def _labelled_rows(table: Table, y: Array, label: str) -> tuple[Table, Array]:
    rows = np.flatnonzero(~np.isnan(y))
    if len(rows) < len(y):
        log.warning(
            "%s has no label in column %r on %d of its %d rows.",
            *(table.name, label, len(y) - len(rows), len(y)),
        )
    return table.take(rows), y[rows]
