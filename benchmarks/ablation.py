"""What each part of KCCA-DAML adds: the error without it, over the error with it."""

from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.common import data, shifts
from benchmarks.common.running import error_ratio, over_tasks, print_table
from benchmarks.common.steps import KernelSteps
from benchmarks.common.tasks import Draw, draw, problem
from kccadaml.core.problem import Split, Splits
from kccadaml.kernels import constants as kernel_constants
from kccadaml.members.kcca_daml import constants

WITHOUT: dict[str, dict[str, Any]] = {
    "the source": {"MIN_TRUST": 2},
    "the pairing's rounds (its start is kept)": {"ROUNDS": 0},
    "the graph": {"START_GRAPH_SHARE": 0, "GRAPH_SHARE": 0},
    "the hold on class shares": {"SINKHORN_DAMPING": 0},
}


def error(task: Draw, fit: KernelSteps, first_class: int = 0, **changes: Any) -> float:
    """At the default cell, so that the noise of choosing one hides nothing.

    Labels of classes below `first_class` are withheld. `changes` are to the method's constants.
    """
    labels = fit.splits[0].labels
    labels = labels[labels.y >= first_class]
    splits = Splits([Split.plain(labels, np.full(len(labels), -1))])
    with patch.dict(vars(constants), changes):
        return task.hidden_error(replace(fit, splits=splits).search.candidate.predictor)


def measure(name: str, seed: int) -> dict[str, tuple[float, float]]:
    """For each part, the error without it and with it."""
    task = problem(name, seed)
    fit = task.steps()
    full = error(task, fit)
    errors = {part: (error(task, fit, **changes), full) for part, changes in WITHOUT.items()}
    with patch.object(kernel_constants, "COMPONENTS", 0):
        errors["the principal-component view"] = error(task, task.steps()), full
    errors["stand-in rows, where one class has no label"] = (
        error(task, fit, first_class=1, PRESENCE_Z=np.inf),
        error(task, fit, first_class=1),
    )
    errors["eq. 11, eq. 13 and the grid (w = w_KCCA)"] = (
        task.hidden_error(fit.geometry.predictor(fit.kcca.kcca_weights[-1])),
        task.hidden_error(fit.search.candidate.predictor),
    )
    return errors


def large_source(task: Draw) -> None:
    fit = task.steps(n_landmarks=1000)
    without, full = error(task, fit, LARGE_SOURCE=np.inf), error(task, fit)
    print(f"\nA large source: {full:.2f}% error with the pooled fit, and {without:.2f}% without.")


def main() -> None:
    results = list(over_tasks(measure, splits=1).values())
    rows = []
    for part in results[0][0]:
        without, full = np.mean([[run[part] for run in task] for task in results], axis=1).T
        rows.append(
            [part, error_ratio(without, full), np.sum(without > full), np.sum(without < full)]
        )
    print_table(["Without", "Error ÷ that with it", "Tasks that get worse", "Better"], rows)
    large_source(draw(shifts.biased(shifts.sample(data.fashion(), 30_000)), 10, 0))


if __name__ == "__main__":
    main()
