"""Parts that add nothing on average, each on a generated table of the shape that it is kept for."""

import logging
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from scipy.special import expit

from benchmarks.common.real import domains_of, with_few_labels
from benchmarks.common.running import means_by_task, over_tasks, print_table
from benchmarks.learners import FULL, losses_without
from kccadaml.core.arrays import Array

ROWS, COLUMNS = 2000, 6  # of each domain
WORDS = np.array([f"{a}{b}{c}o" for a in "bdfgk" for b in "aeiu" for c in "lmnprs"])


def steps(X: Array) -> Array:
    return np.asarray(3.0 * (X[:, 0] * X[:, 1] > 0.3) + 2.0 * (np.abs(X[:, 2]) > 1) - 1.5)


# Each shape's part; whether it has classes; and its mean, or its log-odds.
SHAPES: dict[str, tuple[str, bool, Callable[[Array], Array]]] = {
    "thresholds": ("teacher: boosting", True, lambda X: 2 * steps(X)),
    "a line, far out": (
        "teacher: linear model on linear features",
        False,
        lambda X: np.exp(X).sum(1),
    ),
    "smooth curves": (
        "teacher: linear model on additive features",
        True,
        lambda X: 2 * np.abs(X).sum(1) - 9.5,
    ),
    "one teacher is far ahead": ("the teachers' weights", False, lambda X: 3 * steps(X)),
    "text and thresholds": ("teacher: text, then boosting", True, lambda X: 2 * steps(X)),
    "nothing has changed": ("member: unchanged", False, lambda X: X[:, 0] + np.abs(X[:, 1])),
}


def table(shape: str, is_target: bool, rng: np.random.Generator) -> pa.Table:
    _, has_classes, function = SHAPES[shape]
    X = rng.normal(0.3 * is_target, size=(ROWS, COLUMNS))
    columns, signal = {f"x{n}": np.exp(x) for n, x in enumerate(X.T)}, function(X)
    if "text" in shape:
        words = rng.integers(len(WORDS), size=(ROWS, 10))
        columns["text"] = np.array([" ".join(row) for row in WORDS[words]])
        signal += (words % 3 - 1).sum(axis=1)
    if has_classes:
        return pa.table({**columns, "y": np.where(rng.random(ROWS) < expit(signal), "yes", "no")})
    return pa.table({**columns, "y": signal + rng.normal(size=ROWS)})


def measure(shape: str, seed: int) -> dict[str, float]:
    logging.disable()
    (part, has_classes, _), rng = SHAPES[shape], np.random.default_rng(seed)
    tables = table(shape, False, rng), table(shape, True, rng)
    whole = domains_of(*tables, label="y", label_kind="classes" if has_classes else "number")
    losses = losses_without(with_few_labels(whole, seed))
    return {"with": losses[FULL], "without": losses[part]}


def main() -> None:
    means = means_by_task(over_tasks(measure, 6, SHAPES, SHAPES))
    ratios = zip(SHAPES.items(), means["without"] / means["with"], strict=True)
    rows = [[shape, part, f"{ratio:.3f}"] for (shape, (part, *_)), ratio in ratios]
    print_table(["Shape", "Without", "Loss ÷ that with it"], rows)


if __name__ == "__main__":
    main()
