"""Error and fit time against scikit-learn's and skada's methods. Needs the `peers` extra."""

from functools import partial

import numpy as np
from sklearn.preprocessing import scale

from benchmarks.common.peers import PEERS, tuned
from benchmarks.common.running import error_ratio, over_tasks, print_table, timed
from benchmarks.common.tasks import TASKS, problem

OURS = "kccadaml"


def measure(name: str, seed: int) -> list[tuple[float, float]]:
    """Seconds and error, ours first."""
    task = problem(name, seed)
    X = scale(task.X.astype(float)) if TASKS[name].raw_table else task.X
    runs = [timed(partial(tuned, peer, X, task.y, task.domain > 0)) for peer in PEERS.values()]
    ours = timed(lambda: task.error_of(task.fit()))
    return [ours, *((seconds, task.error(predicted)) for seconds, predicted in runs)]


def main() -> None:
    results, methods = over_tasks(measure), [OURS, *PEERS]
    seconds, errors = np.moveaxis(np.array(list(results.values())), -1, 0)
    mean, spread = errors.mean(axis=1), errors.std(axis=1, ddof=errors.shape[1] > 1)
    ratios = [error_ratio(mean[:, 0], theirs) for theirs in mean.T]
    single, best = 1 + int(np.argmax(ratios[1:])), 1 + mean[:, 1:].argmin(axis=1)
    print_table(
        [
            "Task",
            "Labels a class",
            OURS,
            methods[single],
            "Best peer in hindsight",
            "Its error",
            "",
        ],
        [
            [
                name,
                TASKS[name].labels_a_class,
                *(f"{mean[i, j]:.1f} ± {spread[i, j]:.1f}" for j in (0, single)),
                methods[best[i]],
                f"{mean[i, best[i]]:.1f} ± {spread[i, best[i]]:.1f}",
                "**lost**" * bool(mean[i, best[i]] < mean[i, 0]),
            ]
            for i, name in enumerate(results)
        ],
    )
    lost = (mean < mean[:, :1]).sum(axis=0)
    print_table(
        ["Method", "Our error ÷ its", "Tasks where it beats us", "Mean seconds, tuning included"],
        zip(methods, ratios, lost, seconds.mean(axis=(0, 1)), strict=True),
    )
    print(f"\nTo each task's best peer: {error_ratio(mean[:, 0], mean[:, 1:].min(axis=1)):.2f}")


if __name__ == "__main__":
    main()
