"""Error after labelling the suggested rows, over error after labelling as many at random."""

from dataclasses import replace

import numpy as np

from benchmarks.common.running import error_ratio, over_tasks, print_table
from benchmarks.common.tasks import problem
from kccadaml import KCCADAMLClassifier
from kccadaml.core.arrays import Array

ROUNDS, BATCH = 3, 20


def measure(name: str, seed: int) -> Array:
    """Errors, (policies, rounds). Half of the unlabelled rows can be picked, and half test."""
    start, rng = problem(name, seed), np.random.default_rng(seed)
    pool, test_rows = np.array_split(rng.permutation(start.unlabelled), 2)
    errors, first = np.zeros((2, ROUNDS)), start.fit()
    for policy, suggested in enumerate((True, False)):
        task, model = replace(start, y=start.y.copy()), first
        marks = np.full(len(task.y), None)
        for number in range(ROUNDS):
            rows = pool[task.y[pool] < 0]
            if suggested:
                picks, drawn_marks = model.suggest(task.X[rows], n=BATCH, seed=seed)
                rows = rows[picks]
                marks[rows] = drawn_marks
            task.y[rows[:BATCH]] = task.truth[rows[:BATCH]]
            model = KCCADAMLClassifier().fit(task.X, task.y, task.domain, suggested=marks)
            predicted = model.predict(task.X[test_rows])
            errors[policy, number] = 100 * np.mean(predicted != task.truth[test_rows])
    return errors


def main() -> None:
    errors = np.mean(list(over_tasks(measure, splits=4).values()), axis=1)
    print_table(
        ["New labels", "Error ÷ a random pick's", f"Tasks of {len(errors)} where it is lower"],
        [
            [BATCH * number, error_ratio(ours, theirs), np.sum(ours < theirs)]
            for number, (ours, theirs) in enumerate(errors.T, 1)
        ],
    )


if __name__ == "__main__":
    main()
