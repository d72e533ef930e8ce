"""The evidence where whole entities or earlier rows were labelled, with and without the flag."""

import logging
from typing import Any

from benchmarks.common.panels import BY_ENTITY, BY_TIME, PANELS, TUNING_ENTITIES, panel_draw
from benchmarks.common.running import error_ratio, over_tasks, print_table
from benchmarks.evidence import COVERAGE, coverage_row, judge


def measure(name: str, seed: int) -> dict[bool, dict[str, Any]]:
    logging.disable()
    return {stated: judge(panel_draw(name, seed, stated)) for stated in (False, True)}


def main() -> None:
    held_out = [name for name in PANELS if name not in TUNING_ENTITIES]
    results, rows = over_tasks(measure, 9, held_out, TUNING_ENTITIES), []
    for flag, tasks in (("`--group`", BY_ENTITY), ("`--time`", BY_TIME)):
        runs = [run for name in tasks for run in results.get(name, [])]
        for stated in (False, True) if runs else ():
            fits = [run[stated] for run in runs]
            no_gain = [fit["helped"] for fit in fits if fit["gain"] <= 0]
            losses, unstated = ([run[side]["loss"] for run in runs] for side in (stated, False))
            rows.append(
                [
                    *coverage_row(f"{'with' if stated else 'without'} {flag}", fits),
                    f"{sum(no_gain)} of {len(no_gain)}",
                    sum(fit["warned"] for fit in fits),
                    error_ratio(losses, unstated, floor=0),
                ]
            )
    more = ['No gain, but said "helped"', "Check found a difference", "Loss ÷ without"]
    print_table(["Fit", *COVERAGE, *more], rows)


if __name__ == "__main__":
    main()
