"""The expected error, its interval, the verdict and the probabilities, against hidden labels."""

from typing import Any

import numpy as np

from benchmarks.common.running import over_tasks, print_table
from benchmarks.common.steps import prepare
from benchmarks.common.tasks import problem
from kccadaml.numerics.baselines import fit_baselines
from kccadaml.numerics.selection.calibration import calibration_error, class_probabilities, log_loss
from kccadaml.numerics.selection.evidence import (
    BASELINES,
    HELPED,
    HURT,
    OURS,
    UNCLEAR,
    weigh_evidence,
)

DRAWS = {"at random": True, "equally from each class": False}


def measure(name: str, seed: int) -> dict[str, dict[str, Any]]:
    results = {}
    for draw, uniform in DRAWS.items():
        fit = prepare(problem(name, seed, uniform))
        fitted = fit_baselines(fit.gram, fit.layout, fit.source_weights, fit.split)
        fitted[OURS] = fit.search(fit.anchors())
        evidence = weigh_evidence(fit.split, {key: own.choice for key, own in fitted.items()})
        for key, own in fitted.items():
            p = class_probabilities(fit.scores(own.weights))
            evidence[key]["real"] = fit.error(own.weights)
            evidence[key]["loss"] = log_loss(p, fit.truth)
            evidence[key]["calibration"] = calibration_error(p, fit.truth)
        results[draw] = evidence
    return results


def main() -> None:
    runs = [run for task in over_tasks(measure).values() for run in task]
    rows = []
    for draw in DRAWS:
        for method in (OURS, *BASELINES):
            error, low, high, real, loss, calibration = (
                np.array([run[draw][method][key] for run in runs])
                for key in ("error", "low", "high", "real", "loss", "calibration")
            )
            covered = f"{np.mean((low <= real) & (real <= high)):.0%}"
            means = error.mean(), real.mean(), covered, f"{np.mean(real > high):.0%}"
            rows.append([f"{draw}: {method}", *means, loss.mean(), calibration.mean()])
    header = ["Expected", "Real", "Covered", "Real above", "Log-loss", "Calibration error"]
    print_table([f"Labels drawn ({len(runs)} fits each)", *header], rows)
    fits = [fit for run in runs for fit in run.values()]
    verdicts = np.array([fit["verdict"] for fit in fits])
    best = np.array([all(f[OURS]["real"] < f[other]["real"] for other in BASELINES) for f in fits])
    print_table(
        ["Verdict", "Fits", "Of those, really better than every baseline"],
        [[v, np.sum(verdicts == v), np.sum(best[verdicts == v])] for v in (HELPED, UNCLEAR, HURT)],
    )


if __name__ == "__main__":
    main()
