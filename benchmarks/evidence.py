"""The expected error, the intervals and the verdict, against hidden labels."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit

from benchmarks.common.real import HELD_OUT, TUNING, RealDraw, real_draw, real_tables
from benchmarks.common.running import over_tasks, print_table
from kccadaml.evidence.checks import WORSE
from kccadaml.evidence.evidence import HELPED, HURT, UNCLEAR
from kccadaml.evidence.metrics import ScoredRows, error_of
from kccadaml.outputs.intervals import PredictionInterval
from kccadaml.task.encoding import matrix_domains

SIMULATIONS = 1  # for each real fit
LEVELS = (0.5, 0.8, 0.9, 0.99)
COVERAGE = ["Fits", "Expected ÷ real error", "95% interval held it", "Its top ÷ real error"]


def judge(task: RealDraw, target: pa.Table | None = None) -> dict[str, Any]:
    fitted, truth = task.fit(), task.truth[task.hidden]
    evidence, output_rule = fitted.model.evidence, fitted.model.output_rule
    outputs, expected = fitted.model.outputs_for_features(task.X), evidence["adapted"]
    ours, old = (
        fitted.conclusion.candidates[name].predictor.predict(task.X)
        for name in ("adapted", "source_only")
    )
    response = fitted.task.problem.layout.response
    real = error_of(response, ScoredRows(ours, output_rule.point_predictions(ours), truth))
    error, low, high = np.array([expected[key] for key in ("error", "low", "high")], float)
    result = {
        "covered": low <= real <= high,
        "ratio": error / real,
        "top": high / real,
        "withheld": expected["error"] is None,
        "loss": task.loss(ours),
        "gain": 1 - task.loss(ours) / task.loss(old),
        "helped": evidence["source_only"]["verdict"] == HELPED,
        "against": evidence["source_only"]["verdict"],
        "is_behind": (evidence["source_only"].get("gain") or {"value": 0})["value"] < 0,
        "warned": bool(evidence["sampling"]["differences"]),
    }
    if isinstance(output_rule, PredictionInterval):
        for level in LEVELS:
            low, high = output_rule.at(level).bounds(outputs)
            result[f"held {level}"] = np.mean((low <= truth) & (truth <= high))
            # Against the narrowest interval of one width that holds as many, in hindsight.
            needed = np.quantile(np.abs(output_rule.point_predictions(outputs) - truth), level)
            result[f"width {level}"] = np.mean(high - low) / (2 * needed)
    if target is not None:
        later = target.take(task.hidden - (len(task.truth) - len(target)))
        labels = later[0].take(np.random.default_rng(0).permutation(len(later)))
        shuffled = later.set_column(0, later.column_names[0], labels)
        for key, rows in (("worse", later), ("worse if shuffled", shuffled)):
            result[key] = fitted.model.evaluate(rows)["verdict"] == WORSE
    return result


def coverage_row(name: str, fits: Sequence[dict[str, Any]]) -> list[Any]:
    """Of the fits that gave a figure."""
    fits = [fit for fit in fits if not fit["withheld"]]
    ratio, covered = (np.mean([fit[key] for fit in fits]) for key in ("ratio", "covered"))
    return [name, len(fits), ratio, f"{covered:.0%}", np.median([fit["top"] for fit in fits])]


def ties(fits: Sequence[dict[str, Any]]) -> list[list[Any]]:
    """Where the combined model is not shown to help: how often it has the lower loss even so."""
    cases = {
        "a tie, and ahead": (UNCLEAR, False),
        "a tie, and behind": (UNCLEAR, True),
        "beaten": (HURT, True),
    }
    gains = {
        name: [fit["gain"] for fit in fits if (fit["against"], fit["is_behind"]) == case]
        for name, case in cases.items()
    }
    return [[name, len(each), sum(gain > 0 for gain in each)] for name, each in gains.items()]


def unshifted(rng: np.random.Generator) -> RealDraw:
    """Both domains come from one logistic model, so a few more labels can gain nothing."""
    X, domain = rng.normal(size=(900, 5)), np.repeat([0, -1], [600, 300])
    truth = (rng.random(900) < expit(X @ rng.normal(size=5) - rng.uniform(0, 3))).astype(float)
    task = matrix_domains(X, truth, domain, ["no", "yes"])
    hidden = np.arange(900) >= 600 + rng.choice([25, 50, 100])
    return RealDraw(replace(task, y=np.where(hidden, np.nan, truth)), truth)


def measure(name: str, seed: int) -> tuple[dict[str, Any], list[bool]]:
    logging.disable()
    rng = np.random.default_rng([seed, *name.encode()])
    return judge(real_draw(name, seed), real_tables(name)[1]), [
        judge(unshifted(rng))["helped"] for _ in range(SIMULATIONS)
    ]


def main() -> None:
    runs = [run for task in over_tasks(measure, 12, HELD_OUT, TUNING).values() for run in task]
    fits = [fit for fit, _ in runs]
    numbers = [fit for fit in fits if "held 0.9" in fit]
    classes = [fit for fit in fits if "held 0.9" not in fit]
    print_table(
        ["Label", *COVERAGE], [coverage_row("classes", classes), coverage_row("numbers", numbers)]
    )
    gain, helped = (np.array([fit[key] for fit in fits]) for key in ("gain", "helped"))
    groups = {
        "over 10%": helped[gain > 0.1],
        "up to 10%": helped[(gain > 0) & (gain <= 0.1)],
        "none": helped[gain <= 0],
        "none, simulated": np.concatenate([simulated for _, simulated in runs]),
    }
    print_table(
        ["Real gain over source only", "Fits", 'Said "helped"'],
        [[name, len(worse), worse.sum()] for name, worse in groups.items()],
    )
    print_table(["Against the old-data model", "Fits", "Really better"], ties(fits))
    print_table(
        ["Level", "Hidden values held", "Width ÷ the best single width, in hindsight"],
        [
            [
                f"{level:.0%}",
                f"{np.mean([fit[f'held {level}'] for fit in numbers]):.1%}",
                np.median([fit[f"width {level}"] for fit in numbers]),
            ]
            for level in LEVELS
        ],
    )
    events = {
        "The sampling check found a difference": "warned",
        "`evaluate` called the hidden rows worse than expected": "worse",
        "The same with their labels shuffled": "worse if shuffled",
    }
    print_table(
        ["Event", f"Fits of {len(fits)}"],
        [[text, sum(fit[key] for fit in fits)] for text, key in events.items()],
    )


if __name__ == "__main__":
    main()
