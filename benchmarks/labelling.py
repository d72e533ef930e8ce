"""From no label, rounds of `suggest` against as many random labels; and how the advice holds.

Half of the target is on offer, and the other half measures the loss.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.common import real, tasks
from benchmarks.common.running import error_ratio, over_tasks, print_table
from kccadaml.core.arrays import Array
from kccadaml.datasets.real_tables import REAL_TABLES
from kccadaml.evidence.advice import STOP
from kccadaml.evidence.metrics import ScoredRows, error_of
from kccadaml.members.steps import FitOptions
from kccadaml.model.fit import Fitted, fit_model
from kccadaml.model.suggest import DrawOptions, draw_rows
from kccadaml.task.build import build_task
from kccadaml.task.domains import Domains
from kccadaml.task.encoding import matrix_domains

ROUNDS, BATCH = 3, 20
TEXTS = ("news 2", "news 2, skewed", "news 4", "reuters 8, by date", "tweets 2, by date")
TUNING_TEXTS = ("news 2 a", "news 3 a")


@dataclass(frozen=True)
class Campaign:
    """`domains` has the source and the rows on offer. `truth` gives a label when it is bought."""

    domains: Domains
    truth: Array
    test_X: Any
    test_y: Array

    def with_labels(self, rows: Array, marks: Array | str = "") -> "Campaign":
        y, all_marks = self.domains.y.copy(), self.domains.marks.copy()
        y[rows], all_marks[rows] = self.truth[rows], marks
        return replace(self, domains=replace(self.domains, y=y, marks=all_marks))

    def with_suggested(self, fitted: Fitted, count: int, seed: int) -> "Campaign":
        X, is_labelled = self.domains.X, ~np.isnan(self.domains.y)
        drawn = draw_rows(fitted.model, X, is_labelled, None, DrawOptions(n=count, seed=seed))
        return self.with_labels(drawn.rows, drawn.draws.marks())

    def fit(self) -> Fitted:
        return fit_model(build_task(self.domains), FitOptions())

    def judge(self, fitted: Fitted) -> dict[str, Any]:
        response, evidence = fitted.task.problem.layout.response, fitted.model.evidence
        y, expected = response.cast_labels(self.test_y), evidence["adapted"]
        ours, old = (
            fitted.conclusion.candidates[name].predictor.predict(self.test_X)
            for name in ("adapted", "source_only")
        )
        loss, old_loss = (response.squared_losses(each, y).mean() for each in (ours, old))
        decided = fitted.model.output_rule.point_predictions(ours)
        error, gain = (
            error_of(response, ScoredRows(ours, decided, y)),
            evidence["source_only"]["gain"],
        )
        labels = self.domains.y[self.domains.domain < 0]
        classes, counts = np.unique(self.test_y, return_counts=True)
        return {
            "is_number": not response.is_classification,
            "loss": loss,
            "error width": expected["high"] - expected["low"],
            "error held": expected["low"] <= error <= expected["high"],
            "gain width": gain["high"] - gain["low"],
            "gain held": gain["low"] <= 100 * (1 - loss / old_loss) <= gain["high"],
            "rarest": np.sum(labels == classes[counts.argmin()]),
            "advice": evidence["advice"],
        }


def start(name: str, rng: np.random.Generator) -> Campaign:
    if name in tasks.TASKS:
        task = tasks.problem(name, seed=0)
        classes = [""] * (task.truth.max() + 1)
        domain = np.maximum(task.domain, -1)
        whole = matrix_domains(task.X, task.truth.astype(float), domain, classes)
    else:
        whole = real.all_labelled(REAL_TABLES[name], *real.real_tables(name), {})
    target = rng.permutation(np.flatnonzero((whole.domain < 0) & ~np.isnan(whole.y)))
    offered, test = np.array_split(target, 2)
    rows = np.r_[np.flatnonzero(whole.domain >= 0), offered]
    domains = Domains(
        whole.X[rows],
        np.where(whole.domain >= 0, whole.y, np.nan)[rows],
        whole.domain[rows],
        whole.weights[rows],
        whole.marks[rows],
        whole.schema,
        whole.source_names,
        ids=[],
        profiles=whole.profiles,
    )
    return Campaign(domains, whole.y[rows], whole.X[test], whole.y[test])


def measure(name: str, seed: int) -> dict[str, Any]:
    logging.disable()
    rng = np.random.default_rng(seed)
    campaign = start(name, rng)
    unlabelled = rng.permutation(np.flatnonzero(np.isnan(campaign.domains.y)))
    at_random = campaign.with_labels(unlabelled[: ROUNDS * BATCH])
    fitted = campaign.fit()
    for _ in range(ROUNDS):
        campaign = campaign.with_suggested(fitted, BATCH, seed)
        fitted = campaign.fit()
    result: dict[str, Any] = {
        "random": at_random.judge(at_random.fit()),
        "suggested": campaign.judge(fitted),
    }
    # Buy the labels that the advice speaks of, even where it says to stop.
    further = campaign.with_suggested(fitted, fitted.model.evidence["advice"]["labels"], seed)
    return result | {"further": further.judge(further.fit()), "is_text": name in tasks.TASKS}


def against_random(name: str, runs: Sequence[dict[str, Any]]) -> list[Any]:
    def both(key: str) -> tuple[Array, Array]:
        ours, theirs = ([run[side][key] for run in runs] for side in ("suggested", "random"))
        return np.array(ours), np.array(theirs)

    widths = (float(np.median(np.divide(*both(key)))) for key in ("gain width", "error width"))
    held = ("{:.0%} ({:.0%})".format(*np.mean(both(key), 1)) for key in ("gain held", "error held"))
    rarest = "" if name == "numbers" else error_ratio(*both("rarest"), floor=0.5)
    return [name, len(runs), error_ratio(*both("loss"), floor=0), *widths, *held, rarest]


def against_outcome(name: str, runs: Sequence[dict[str, Any]]) -> list[Any]:
    advice = [run["suggested"]["advice"] for run in runs]
    gains = [100 * (1 - run["further"]["loss"] / run["suggested"]["loss"]) for run in runs]
    margins = [
        run["further"]["error width"] / 2 / said["forecast_margin"]
        for run, said in zip(runs, advice, strict=True)
    ]
    forecast = np.mean([said["gain"] for said in advice])
    spread = "{:.1f}% to {:.1f}%".format(*np.quantile(gains, [0.25, 0.75]))
    return [
        name,
        len(runs),
        f"{forecast:.1f}%",
        f"{np.mean(gains):.1f}%",
        spread,
        np.median(margins),
    ]


def main() -> None:
    by_task = over_tasks(measure, 5, (*real.HELD_OUT, *TEXTS), (*real.TUNING, *TUNING_TEXTS))
    kinds: dict[str, list[dict[str, Any]]] = {}
    advised: dict[str, list[dict[str, Any]]] = {}
    for run in (run for runs in by_task.values() for run in runs):
        kind = "text" if run["is_text"] else "numbers" if run["random"]["is_number"] else "tables"
        kinds.setdefault(kind, []).append(run)
        advice = run["suggested"]["advice"]
        size = "under 5%" if advice["gain"] < 5 else "5% or more"
        advised.setdefault("stop" if advice["action"] == STOP else f"label, {size}", []).append(run)
    print_table(
        [
            *("Tasks", "Runs", "Loss", "Gain's interval", "Error's interval"),
            *("Gain's held", "Error's held", "Labels of the rarest class"),
        ],
        [against_random(*kind) for kind in kinds.items()],
    )
    print_table(
        ["Advice", "Runs", "Forecast gain", "Real gain", "Its middle half", "Margin ÷ forecast"],
        [against_outcome(*group) for group in sorted(advised.items())],
    )


if __name__ == "__main__":
    main()
