"""The expected error, the intervals and the verdict, against hidden labels."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks.common.real import HELD_OUT, TUNING, RealDraw, real_draw
from benchmarks.common.running import over_tasks, print_table
from kccadaml.columns.domains import matrix_domains
from kccadaml.evidence.answers import Interval
from kccadaml.evidence.metrics import Judged, error_of
from kccadaml.evidence.verdict import HELPED
from kccadaml.model.fit import finish
from kccadaml.settings import Shipping

SIMULATIONS = 2  # for each real fit


def judge(task: RealDraw) -> dict[str, Any]:
    fitted, truth = finish(task.steps(), Shipping()), task.truth[task.hidden]
    evidence, answering = fitted.model.evidence, fitted.model.answering
    found = {k: own.predictor.predict(task.X) for k, own in fitted.conclusion.candidates.items()}
    ours, own = found["adapted"], evidence["adapted"]
    real = error_of(
        fitted.fit["problem"].layout.response, Judged(ours, answering.answers(ours), truth)
    )
    result = {
        "covered": own["low"] <= real <= own["high"],
        "ratio": own["error"] / real,
        "gain": 1 - task.loss(ours) / task.loss(found["source_only"]),
        "helped": evidence["source_only"]["verdict"] == HELPED,
    }
    if isinstance(answering, Interval):
        low, high = answering.bounds(ours)
        result["held"] = np.mean((low <= truth) & (truth <= high))
    return result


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
    return judge(real_draw(name, seed)), [
        judge(unshifted(rng))["helped"] for _ in range(SIMULATIONS)
    ]


def main() -> None:
    runs = [run for task in over_tasks(measure, 3, HELD_OUT, TUNING).values() for run in task]
    fits = [fit for fit, _ in runs]
    rows = []
    for kind, own in (("classes", False), ("numbers", True)):
        some = [fit for fit in fits if ("held" in fit) == own]
        covered, ratio = (np.mean([fit[key] for fit in some]) for key in ("covered", "ratio"))
        rows.append([kind, len(some), ratio, f"{covered:.0%}"])
    print_table(["Label", "Fits", "Expected ÷ real error", "95% interval held it"], rows)
    gain, helped = (np.array([fit[key] for fit in fits]) for key in ("gain", "helped"))
    groups = {
        "over 10%": helped[gain > 0.1],
        "up to 10%": helped[(gain > 0) & (gain <= 0.1)],
        "none": helped[gain <= 0],
        "none, simulated": np.concatenate([own for _, own in runs]),
    }
    print_table(
        ["Real gain over source only", "Fits", 'Said "helped"'],
        [[name, len(own), own.sum()] for name, own in groups.items()],
    )
    print(f"\nThe 90% intervals held {np.mean([f['held'] for f in fits if 'held' in f]):.1%}.")


if __name__ == "__main__":
    main()
