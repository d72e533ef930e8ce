"""What each part of the method adds: the error without it, over the error with it."""

import numpy as np

from benchmarks.common.running import error_ratio, over_tasks, print_table
from benchmarks.common.steps import prepare
from benchmarks.common.tasks import problem
from kccadaml.numerics.kcca.pairing import Recipe

WITHOUT = {
    "the source, in the pairing and w_KCCA": Recipe(use_source=False),
    "the graph": Recipe(start_graph_share=0, graph_share=0),
    "the pairing's rounds (its start is kept)": Recipe(rounds=0),
    "the pairing (labelled rows only)": Recipe(use_unlabelled=False),
}


def measure(name: str, seed: int) -> dict[str, float]:
    fit = prepare(problem(name, seed))
    anchors = fit.anchors()
    return {
        "nothing": fit.error(fit.search(anchors).weights),
        **{part: fit.error(fit.search(fit.anchors(r)).weights) for part, r in WITHOUT.items()},
        "eq. 11, eq. 13 and the grid (w = w_KCCA)": fit.error(anchors.kcca_weights[-1]),
    }


def main() -> None:
    results = list(over_tasks(measure, splits=2).values())
    errors = {
        part: np.mean([[run[part] for run in task] for task in results], axis=1)
        for part in results[0][0]
    }
    full = errors.pop("nothing")
    print_table(
        ["Without", "Error ÷ the full method's", f"Tasks of {len(full)} that get worse"],
        [[part, error_ratio(own, full), np.sum(own > full)] for part, own in errors.items()],
    )


if __name__ == "__main__":
    main()
