"""Gather the tasks' scores: the summary, the plots' data, heat maps and a Markdown report."""

import json
from pathlib import Path

from kccadaml.pipeline.entry import start
from kccadaml.pipeline.raw_params import PARAMS, read_yaml
from kccadaml.report.heat_map import render_heat_map
from kccadaml.report.summary import (
    curve_csv,
    headline_metrics,
    later_csv,
    points_csv,
    render_summary,
)
from kccadaml.runtime.atomic import write_json, write_text

METRICS = Path("metrics")


def report() -> None:
    # A removed task leaves its file behind, so the parameters say which to read.
    names = read_yaml(PARAMS)["tasks"]
    tasks = {name: json.loads((METRICS / "tasks" / f"{name}.json").read_bytes()) for name in names}
    write_json(METRICS / "summary.json", {name: task["summary"] for name, task in tasks.items()})
    for name, task in tasks.items():
        write_json(METRICS / "headline" / f"{name}.json", headline_metrics(task["summary"]))
        for axis in ("a", "lambda"):
            write_text(METRICS / "plots" / axis / f"{name}.csv", curve_csv(task, axis))
        for plot, points in task["plots"].items():
            write_text(METRICS / "plots" / plot / f"{name}.csv", points_csv(points))
        write_text(METRICS / "plots/later" / f"{name}.csv", later_csv(task.get("later")))
        chosen = task["summary"]["a"], task["summary"]["lambda"]
        heat_map = render_heat_map(
            task["a"], task["lambda"], task["cell_error"], chosen, "Error", 1.0
        )
        write_text(METRICS / "heat_maps" / f"{name}.svg", heat_map)
    write_text(METRICS / "report.md", render_summary(tasks))


if __name__ == "__main__":
    start(report)
