"""Run a measurement over tasks, time things, and print Markdown tables."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from benchmarks.common.tasks import HELD_OUT, TUNING
from kccadaml.core.arrays import Array

Result = TypeVar("Result")
FLOOR = 0.05  # percent; keeps a perfect score from ruling a mean of ratios


def over_tasks(
    measure: Callable[[str, int], Result],
    splits: int = 3,
    held_out: Iterable[str] = HELD_OUT,
    tuning: Iterable[str] = TUNING,
) -> dict[str, list[Result]]:
    """`measure(task, seed)` for every task and split, one single-threaded process a core."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--tuning", action="store_true", help="use the tuning tasks")
    parser.add_argument("--splits", type=int, default=splits)
    parser.add_argument("--only", default="", help="only tasks whose name holds this")
    given = parser.parse_args()
    names = [name for name in (tuning if given.tuning else held_out) if given.only in name]
    jobs = [delayed(measure)(name, seed) for name in names for seed in range(given.splits)]
    results = iter(tqdm(Parallel(n_jobs=-1, return_as="generator")(jobs), total=len(jobs)))
    return {name: [next(results) for _ in range(given.splits)] for name in names}


def means_by_task(results: dict[str, list[dict[str, float]]]) -> dict[str, Array]:
    """For each figure that `over_tasks` measured, every task's mean over its splits."""
    first_run = next(iter(results.values()))[0]
    return {
        key: np.mean([[run[key] for run in runs] for runs in results.values()], axis=1)
        for key in first_run
    }


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def fastest(work: Callable[[], Result], repeats: int = 5) -> tuple[float, Result]:
    return min((timed(work) for _ in range(repeats)), key=lambda run: run[0])


def error_ratio(ours: Iterable[Any], theirs: Iterable[Any], floor: float = FLOOR) -> float:
    """The geometric mean over tasks."""
    ratios = np.maximum(list(ours), floor) / np.maximum(list(theirs), floor)
    return float(np.exp(np.log(ratios).mean()))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(f'{c:.2f}' if isinstance(c, float) else str(c) for c in row)} |")
