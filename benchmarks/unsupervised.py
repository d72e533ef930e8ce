"""No labelled target rows, beside source-only and skada's adapters. Needs the `peers` extra."""

from dataclasses import replace

import numpy as np
from sklearn.preprocessing import scale

from benchmarks.common.peers import PEERS, tuned
from benchmarks.common.running import error_ratio, over_tasks, print_table
from benchmarks.common.tasks import TASKS, problem
from kccadaml import AdaptiveClassifier

OTHERS = {
    "source-only SVC": "pooled SVC",
    "CORAL": "CORAL",
    "subspace alignment": "subspace alignment",
}


def measure(name: str, seed: int) -> list[float]:
    task = problem(name, seed)
    task = replace(task, y=np.where(task.domain > 0, task.y, -1))
    X = scale(task.X.astype(float)) if TASKS[name].raw_table else task.X
    theirs = [
        task.error(tuned(PEERS[peer], X, task.y, task.domain > 0)) for peer in OTHERS.values()
    ]
    return [task.error_of(task.fit(AdaptiveClassifier)), *theirs]


def main() -> None:
    results = over_tasks(measure, splits=1)
    errors = np.mean(list(results.values()), axis=1)
    print_table(
        ["Peer", "Our error ÷ its", f"Tasks of {len(errors)} where it wins"],
        [
            [name, error_ratio(errors[:, 0], theirs), np.sum(theirs < errors[:, 0])]
            for name, theirs in zip(OTHERS, errors.T[1:], strict=True)
        ],
    )


if __name__ == "__main__":
    main()
