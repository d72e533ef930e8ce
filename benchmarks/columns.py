"""Domains whose columns differ: the source lacks every other column, or shares none."""

import logging

import numpy as np

from benchmarks.common.real import HELD_OUT, TUNING, RealDraw, real_draw, real_tables
from benchmarks.common.running import error_ratio, over_tasks, print_table


def losses(task: RealDraw) -> dict[str, float]:
    candidates = task.fit().conclusion.candidates
    return {name: task.loss(model.predictor.predict(task.X)) for name, model in candidates.items()}


def measure(name: str, seed: int) -> list[float]:
    """Ours and its reference, with half of the columns shared and then with none."""
    logging.disable()
    source, target = real_tables(name)
    label, *features = source.column_names
    half, renamed = (
        [label, *features[seed % 2 :: 2]],
        [label, *(f"old {column}" for column in features)],
    )
    differing, shared_only, disjoint = (
        losses(real_draw(name, seed + 1, tables))
        for tables in (
            (source.select(half), target),
            (source.select(half), target.select(half)),
            (source.rename_columns(renamed), target),
        )
    )
    alone = differing["target_only"]
    return [differing["adapted"], shared_only["adapted"], alone, disjoint["adapted"]]


def main() -> None:
    ours, shared, alone, none = np.mean(
        list(over_tasks(measure, 2, HELD_OUT, TUNING).values()), 1
    ).T
    print_table(
        ["The source has", "Reference", "Our loss ÷ its", f"Tasks of {len(ours)} that we win"],
        [
            [case, name, error_ratio(our_loss, theirs, floor=0), np.sum(our_loss < theirs)]
            for case, our_loss, name, theirs in (
                ("half of the columns", ours, "shared columns only", shared),
                ("half of the columns", ours, "target only", alone),
                (
                    "half of the columns",
                    ours,
                    "the better, in hindsight",
                    np.minimum(shared, alone),
                ),
                ("none of them", none, "target only", alone),
            )
        ],
    )


if __name__ == "__main__":
    main()
