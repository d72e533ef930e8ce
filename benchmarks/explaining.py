"""A row's reasons, against Shapley values with a path from each of 256 background rows."""

import logging
from dataclasses import replace

import numpy as np

from benchmarks.common.real import HELD_OUT, TUNING, real_draw
from benchmarks.common.running import fastest, means_by_task, over_tasks, print_table
from kccadaml.core.arrays import Array, Matrix, evenly_spaced
from kccadaml.explain.background import BACKGROUND_CHOICES
from kccadaml.explain.shapley import Explainer

ROWS = 40


def effects(explainer: Explainer, X: Matrix) -> Array:
    """On each row's likeliest class or its value, (rows, features)."""
    table = np.zeros(X.shape)
    for row, found in enumerate(explainer.attribute(X)):
        table[row, found.inputs] = found.effects[0, found.predictions[0].argmax()]
    return table


def agreement(name: str, seed: int) -> dict[str, float]:
    logging.disable(logging.WARNING)
    task = real_draw(name, seed)
    model, target = task.fit().model, task.X
    X, many = (target[evenly_spaced(target.shape[0], n)] for n in (ROWS, BACKGROUND_CHOICES))
    seconds, ours = fastest(lambda: effects(model.explainer, X), repeats=2)
    reference = effects(replace(model.explainer, background=many, paths=many.shape[0]), X)
    main_reason, top = np.abs(ours).argmax(axis=1), np.argsort(-np.abs(reference))
    per_prediction = fastest(lambda: model.outputs_for_features(target))[0] / target.shape[0]
    return {
        "Correlation of the effects": float(np.corrcoef(ours.ravel(), reference.ravel())[0, 1]),
        "The first reason is the same": float(np.mean(main_reason == top[:, 0])),
        "It is among the first three": float(np.mean((main_reason == top[:, :3].T).any(axis=0))),
        "A row's time ÷ a prediction's": seconds / ROWS / per_prediction,
    }


def main() -> None:
    means = means_by_task(over_tasks(agreement, splits=1, held_out=HELD_OUT, tuning=TUNING))
    rows = [[key, float(np.median(v)), float(v.min()), float(v.max())] for key, v in means.items()]
    print_table(["Over the tasks", "Median", "Lowest", "Highest"], rows)


if __name__ == "__main__":
    main()
