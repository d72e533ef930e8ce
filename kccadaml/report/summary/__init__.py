"""The Markdown report of a pipeline run, and the data of its plots."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kccadaml.io.csv_writer import as_csv
from kccadaml.report.rendering import render
from kccadaml.report.summary.paper import PAPER
from kccadaml.report.wording import MODEL_NAMES, capitalised

# The models of a fit's page, by their keys in a task's `adapted_baselines` where they have one.
OURS = {key: capitalised(name) for key, name in MODEL_NAMES.items()}
# Under the same keys, a task's summary has the paper's baselines.
OTHERS = {
    "source_only": "The paper's baseline: source only",
    "target_only": "The paper's baseline: target only",
    "pooled": "The paper's baseline: pooled",
    "linear": "Linear logistic regression",
    "network": "Back-propagation network",
    "oracle": "Oracle: best cell in hindsight",
}


def headline_metrics(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The few that DVC shows. None may be named `error`, which DVC takes for a failure."""
    shipped, baselines = summary["shipped"], summary["adapted_baselines"]
    old = {"old_model": baselines["old_model"]} if "old_model" in baselines else {}
    found = {
        "use": shipped["use"] or "none",
        "combined": summary["adapted"],
        **(old or {"old_data": baselines["source_only"]}),
        **{key: summary[key] for key in ("kcca_daml", "a", "lambda")},
        "saved": shipped["value"],
        "saved_by": shipped["metric"],
        **{key: shipped[key] for key in ("width", "flagged") if key in shipped},
        **{key: summary[key]["value"] for key in ("test", "later") if key in summary},
    }
    names = {"adapted": "combined", "source_only": "old_data", "target_only": "new_labels"}
    return found | {"use": names.get(found["use"], found["use"])}


def render_summary(tasks: Mapping[str, Any]) -> str:
    return render(
        Path(__file__).with_name("summary.md.jinja"),
        tasks=tasks,
        escaped=partial(re.sub, r"[][\\`*_<>&~!]", r"\\\g<0>"),  # a headline may name a class
        ours=OURS,
        others=OTHERS,
        error_rows={name: _error_rows(task) for name, task in tasks.items()},
        paper=PAPER,
        by_a={name: _best_along(task, "a") for name, task in tasks.items()},
    )


def _error_rows(task: Mapping[str, Any]) -> list[tuple[str, str | None, float | None, float]]:
    """Each model's name, its key in the paper's tables, its mean error and that error's spread."""
    summary, rows = task["summary"], list[tuple[str, str | None, float | None, float]]()
    for key, name in OURS.items():
        if key in summary["adapted_baselines"]:
            errors = np.array([split["adapted_baselines"][key] for split in task["splits"]], float)
            spread = float(errors.std(ddof=len(errors) > 1))
            rows.append((name, None, summary["adapted_baselines"][key], spread))
        elif key in summary and key not in OTHERS:
            rows.append((name, key, summary[key], summary["spread"][key]))
    others = ((key, name) for key, name in OTHERS.items() if key in summary)
    return [*rows, *((name, key, summary[key], summary["spread"][key]) for key, name in others)]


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
