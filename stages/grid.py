"""Steps 4 and 5: every λ x a cell of eq. 13, and the choice of one on labelled target rows."""

from kccadaml.pipeline.cluster import dask_runner
from kccadaml.pipeline.params import Params
from kccadaml.pipeline.stage import produce, start


def grid(params: Params, name: str) -> None:
    produce(params, name, "grid", runner=dask_runner)


if __name__ == "__main__":
    start(grid)
