"""Steps 4 and 5: every λ x a cell of eq. 13, and the choice of one on labelled target rows."""

from kccadaml.members.kcca_daml.step5_adapt import CLUSTERING, SEARCHES
from kccadaml.members.steps import FitOptions
from kccadaml.pipeline.artefacts import run_steps
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.params import read_params


def grid(task: str) -> None:
    run_steps(task, [SEARCHES, CLUSTERING], FitOptions(grid=read_params().grid))


if __name__ == "__main__":
    start(grid)
