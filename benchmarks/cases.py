"""Awkward cases: few labels, bad sources and untidy columns, each beside a reference model."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from benchmarks.common.running import error_ratio, over_tasks, print_table
from benchmarks.common.tasks import Draw, problem
from kccadaml.core.arrays import Array


def beside(task: Draw, baseline: str) -> tuple[float, float]:
    fit = task.steps()
    ours, theirs = fit.search.candidate, fit.baselines[baseline]
    return task.hidden_error(ours.predictor), task.hidden_error(theirs.predictor)


def keeping(task: Draw, rows: Array) -> Draw:
    """With labels on these target rows only."""
    keep = (task.domain > 0) | np.isin(np.arange(len(task.y)), rows)
    return replace(task, y=np.where(keep, task.y, -1))


def measure(name: str, seed: int) -> dict[str, tuple[float, float]]:
    task, rng = problem(name, seed), np.random.default_rng(seed)
    source, labelled = task.domain > 0, np.flatnonzero((task.domain < 0) & (task.y >= 0))
    firsts = labelled[np.unique(task.y[labelled], return_index=True)[1]]
    wrong = np.where(source, (task.y + 1) % (task.y.max() + 1), task.y)
    parts = np.where(source, rng.integers(1, 4, len(source)), -1)
    one_bad = replace(task, y=np.where(parts == 3, wrong, task.y), domain=parts)
    without_bad = Draw(*(part[parts != 3] for part in vars(one_bad).values()))
    twice = np.concatenate([np.arange(len(source)), np.flatnonzero(rng.random(len(source)) < 0.3)])
    X = task.X.astype(float) @ sparse.diags_array(10 ** rng.uniform(-3, 3, task.X.shape[1]))
    X = (sparse.hstack if sparse.issparse(X) else np.hstack)([X, np.full((len(source), 1), 7.0)])
    X = sparse.csr_matrix(X) if sparse.issparse(X) else X
    untidy = Draw(X[twice], task.y[twice], task.domain[twice], task.truth[twice])
    return {
        "One label a class | pooled": beside(keeping(task, firsts), "pooled"),
        "One class has no label | pooled": beside(
            keeping(task, labelled[task.y[labelled] > 0]), "pooled"
        ),
        "Every source label is wrong | target only": beside(replace(task, y=wrong), "target_only"),
        "One of three sources is wrong | the two good ones": (
            one_bad.error_of(one_bad.fit()),
            without_bad.error_of(without_bad.fit()),
        ),
        "Random units, a constant column, repeated rows | the tidy table": (
            untidy.error_of(untidy.fit()),
            task.error_of(task.fit()),
        ),
    }


def main() -> None:
    results = list(over_tasks(measure, splits=1).values())
    rows = []
    for case in results[0][0]:
        ours, theirs = np.mean([[run[case] for run in task] for task in results], axis=1).T
        worse = np.sum(ours > theirs + np.maximum(1, 0.05 * theirs))
        rows.append([*case.split(" | "), error_ratio(ours, theirs), f"{worse} of {len(ours)}"])
    print_table(["Case", "Reference", "Our error ÷ its", "Tasks clearly worse"], rows)


if __name__ == "__main__":
    main()
