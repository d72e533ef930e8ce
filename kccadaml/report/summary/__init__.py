"""The Markdown report of a pipeline run, and the data of its plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kccadaml.io.csv_writer import as_csv
from kccadaml.report.rendering import render
from kccadaml.report.summary.paper import PAPER

METHODS = {
    "adapted": "Combined",
    "kcca_daml": "KCCA-DAML",
    "old_model": "Old model",
    "source_only": "Source only",
    "target_only": "Target only",
    "pooled": "Pooled",
    "linear": "Linear logistic regression",
    "network": "Back-propagation network",
    "oracle": "Oracle: best cell in hindsight",
}


def render_summary(tasks: Mapping[str, Any]) -> str:
    return render(
        Path(__file__).with_name("summary.md.jinja"),
        tasks=tasks,
        methods=METHODS,
        paper=PAPER,
        by_a={name: _best_along(task, "a") for name, task in tasks.items()},
    )


def curve_csv(task: Mapping[str, Any], axis: str) -> str:
    """For each value of one parameter, the lowest error over the other."""
    rows = (f"{value:g},{error:g}\n" for value, error, _ in _best_along(task, axis))
    return f"{axis},error\n{''.join(rows)}"


def points_csv(columns: Mapping[str, Sequence[float | None]]) -> str:
    """With no points it still has a header, since `dvc plots` complains of a missing file."""
    cells = [["" if value is None else f"{value:g}" for value in row] for row in columns.values()]
    return "".join(f"{','.join(row)}\n" for row in [columns, *zip(*cells, strict=True)])


def later_csv(evaluation: Mapping[str, Any] | None) -> str:
    """The error of each segment of the later rows, and what the fit expected."""
    named = {}
    if evaluation:
        segments = evaluation.get("segments") or {"all rows": evaluation}
        named = {name + " (a guess)" * rows["is_guess"]: rows for name, rows in segments.items()}
        named["expected by the fit"] = evaluation["expected"]
    ends = {key: [rows[key] for rows in named.values()] for key in ("error", "low", "high")}
    schema = pa.schema({"segment": pa.string(), **dict.fromkeys(ends, pa.float64())})
    return as_csv(pa.table({"segment": list(named), **ends}, schema=schema)).decode()


def _best_along(task: Mapping[str, Any], axis: str) -> list[tuple[float, float, float]]:
    """Each value, its lowest error, and the other parameter's value there."""
    errors = np.array(task["cell_error"], float)
    lines, others = (errors.T, task["lambda"]) if axis == "a" else (errors, task["a"])
    return sorted(
        (value, line.min(), others[line.argmin()])
        for value, line in zip(task[axis], lines, strict=True)
        if not np.isnan(line).any()
    )
