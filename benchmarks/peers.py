"""Error and fit time against scikit-learn's and skada's methods. Needs the `peers` extra."""

from functools import partial

import numpy as np
from sklearn.preprocessing import scale

from benchmarks.common.peers import PEERS, tuned
from benchmarks.common.running import error_ratio, over_tasks, print_table, timed
from benchmarks.common.tasks import TASKS, problem
from kccadaml import AdaptiveClassifier, KCCADAMLClassifier

OURS = {"AdaptiveClassifier": AdaptiveClassifier, "KCCADAMLClassifier": KCCADAMLClassifier}


def measure(name: str, seed: int) -> list[tuple[float, float]]:
    """Seconds and error, ours first."""
    task = problem(name, seed)
    X = scale(task.X.astype(float)) if TASKS[name].raw_table else task.X
    runs = [timed(partial(tuned, peer, X, task.y, task.domain > 0)) for peer in PEERS.values()]
    ours = [timed(partial(task.fit, kind)) for kind in OURS.values()]
    return [
        *((seconds, task.error_of(model)) for seconds, model in ours),
        *((seconds, task.error(predicted)) for seconds, predicted in runs),
    ]


def main() -> None:
    results, methods = over_tasks(measure, splits=2), [*OURS, *PEERS]
    seconds, errors = np.moveaxis(np.array(list(results.values())), -1, 0)
    mean = errors.mean(axis=1)
    best = len(OURS) + mean[:, len(OURS) :].argmin(axis=1)
    lowest = mean[:, len(OURS) :].min(axis=1)
    print_table(
        ["Task", "Labels a class", *OURS, "Best peer in hindsight", "Its error", ""],
        [
            [
                name,
                TASKS[name].labels_a_class,
                *(f"{error:.1f}" for error in mean[i, : len(OURS)]),
                methods[best[i]],
                f"{lowest[i]:.1f}",
                "**lost**" if lowest[i] < mean[i, 0] else "",
            ]
            for i, name in enumerate(results)
        ],
    )
    others = zip([*methods, "each task's best peer"], [*mean.T, lowest], strict=True)
    times = [*(f"{time:.1f}" for time in seconds.mean(axis=(0, 1))), ""]
    print_table(
        ["Method", *(f"{name}'s error ÷ its" for name in OURS), "Mean seconds, tuning included"],
        [
            [name, *(error_ratio(ours, theirs) for ours in mean.T[: len(OURS)]), time]
            for (name, theirs), time in zip(others, times, strict=True)
        ],
    )


if __name__ == "__main__":
    main()
