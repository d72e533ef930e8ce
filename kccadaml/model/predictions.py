"""Predictions as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence

from kccadaml.arrays import Array

FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r\n]")
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


def predictions_csv(id_name: str, ids: Sequence[str], classes: Sequence[str], p: Array) -> str:
    """`p` is (classes, rows)."""
    text, names = io.StringIO(), [as_text(name) for name in classes]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([as_text(id_name), "prediction", *(f"p_{name}" for name in classes)])
    writer.writerows(
        [as_text(row_id), names[best], *(f"{value:.7g}" for value in row.tolist())]
        for row_id, best, row in zip(ids, p.argmax(axis=0), p.T, strict=True)
    )
    return text.getvalue()


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, unless a quote leads."""
    return f"'{cell}" if FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell
