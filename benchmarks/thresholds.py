"""Whether a recall or a share that was asked for holds on the hidden labels."""

import logging

import numpy as np

from benchmarks.common.real import HELD_OUT, TUNING, real_draw
from benchmarks.common.running import over_tasks, print_table

ASKED = (("recall", 0.5), ("recall", 0.8), ("recall", 0.95), ("share", 0.05), ("share", 0.3))


def achieved(name: str, seed: int) -> list[float]:
    """Empty unless the task has two classes."""
    logging.disable(logging.WARNING)
    task = real_draw(name, seed)
    if len(task.domains.schema.classes or ()) != 2:
        return []
    model, results = task.fit().model, []
    outputs, positive = model.outputs_for_features(task.X), model.positive_number
    for key, value in ASKED:
        asked = model.with_threshold(recall=value) if key == "recall" else None
        rule = (asked or model.with_threshold(share=value)).output_rule
        flagged = rule.point_predictions(outputs) == positive
        among = task.truth[task.hidden] == positive if key == "recall" else slice(None)
        results.append(100 * float(flagged[among].mean()))
    return results


def main() -> None:
    by_task = over_tasks(achieved, splits=9, held_out=HELD_OUT, tuning=TUNING)
    fits = np.array([fit for runs in by_task.values() for fit in runs if fit])
    rows = [
        [f"{key} {value:.0%}", len(found), f"{found.mean():.1f}%"]
        + [f"{end:.1f}%" for end in np.quantile(found, [0.1, 0.9])]
        for (key, value), found in zip(ASKED, fits.T, strict=True)
    ]
    print_table(["Asked for", "Fits", "Mean", "10th percentile", "90th percentile"], rows)


if __name__ == "__main__":
    main()
