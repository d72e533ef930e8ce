"""The kernel, its Gram matrix or landmark factor, and the target's neighbour graph."""

from kccadaml.members.kcca_daml.geometry import GEOMETRY
from kccadaml.members.steps import FitOptions
from kccadaml.pipeline.artefacts import run_steps
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.params import read_params


def gram(task: str) -> None:
    run_steps(task, [GEOMETRY], FitOptions(kernel=read_params().task(task).model))


if __name__ == "__main__":
    start(gram)
