"""Error after labelling the suggested rows, over error after labelling as many at random."""

from dataclasses import replace

import numpy as np

from benchmarks.common.running import error_ratio, over_tasks, print_table
from benchmarks.common.tasks import Problem, problem
from kccadaml.arrays import Array
from kccadaml.numerics.base.cells import make_grid
from kccadaml.numerics.base.settings import FOLDS, Settings
from kccadaml.numerics.method import adapt
from kccadaml.numerics.predictor import Predictor
from kccadaml.runner import serial
from kccadaml.numerics.suggest import suggest_rows

ROUNDS, BATCH = 3, 20


def fit(task: Problem) -> Predictor:
    method = make_grid(None, None), Settings(), FOLDS, 0, serial
    return adapt(task.X, task.y, task.domain, int(task.truth.max()) + 1, *method).predictor


def measure(name: str, seed: int) -> Array:
    """(policies, rounds). Half of the unlabelled rows can be picked, and the other half judge."""
    start, rng = problem(name, seed), np.random.default_rng(seed)
    pool, judges = np.array_split(rng.permutation(start.unlabelled), 2)
    errors, first = np.zeros((2, ROUNDS)), fit(start)
    for policy, suggested in enumerate((True, False)):
        task, model = replace(start, y=start.y.copy()), first
        for number in range(ROUNDS):
            rows = pool[task.y[pool] < 0]
            if suggested:
                X = task.X[rows]
                rows = rows[suggest_rows(model.kernel, X, model.probabilities(X), BATCH)]
            task.y[rows[:BATCH]] = task.truth[rows[:BATCH]]
            model = fit(task)
            predicted = model.probabilities(task.X[judges]).argmax(axis=0)
            errors[policy, number] = 100 * np.mean(predicted != task.truth[judges])
    return errors


def main() -> None:
    errors = np.mean(list(over_tasks(measure, splits=2).values()), axis=1)
    print_table(
        ["New labels", "Error ÷ a random pick's", f"Tasks of {len(errors)} where it is lower"],
        [
            [BATCH * number, error_ratio(ours, theirs), np.sum(ours < theirs)]
            for number, (ours, theirs) in enumerate(errors.T, 1)
        ],
    )


if __name__ == "__main__":
    main()
