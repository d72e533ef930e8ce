"""Whole fits on text: ONNX weights and fine-tuning, each against the frozen encoder under torch.

Needs the `onnx` and `encoders` extras.
"""

import logging

import numpy as np

from benchmarks.common.real import LABELS
from benchmarks.common.running import error_ratio, means_by_task, over_tasks, print_table
from benchmarks.common.texts import text_draw, text_shifts
from benchmarks.encoders import FASTEST
from kccadaml.encoders.encoder import RECOMMENDED_TEXT

FROZEN = "Frozen"
WAYS = {FROZEN: (FASTEST, False), "ONNX": (RECOMMENDED_TEXT, False), "Fine-tuned": (FASTEST, True)}
DRAWS = 3 * len(LABELS)


def measure(name: str, _: int) -> dict[str, float]:
    """All draws of a task run in one process, which so tunes the encoder once."""
    logging.disable()
    losses = {}
    for way, (encoder, fine_tune) in WAYS.items():
        draws = (text_draw(name, seed, encoder, fine_tune) for seed in range(DRAWS))
        found = [draw.loss(draw.fit().model.predictor.predict(draw.X)) for draw in draws]
        losses[way] = float(np.mean(found))
    return losses


def main() -> None:
    results = over_tasks(measure, 1, text_shifts(), text_shifts())
    losses = means_by_task(results)
    frozen = losses.pop(FROZEN)
    rows = [[way, *(own / frozen), error_ratio(own, frozen, 0)] for way, own in losses.items()]
    brier = ["Its Brier score", *(f"{loss:.3f}" for loss in frozen), ""]
    print_table(["Loss ÷ the frozen encoder's", *results, "Mean"], [*rows, brier])


if __name__ == "__main__":
    main()
