"""Linear models, boosting and a forest, fitted to the source alone."""

from kccadaml.pipeline.cluster import dask_runner
from kccadaml.pipeline.params import Params
from kccadaml.pipeline.stage import produce, start


def teachers(params: Params, name: str) -> None:
    produce(params, name, "teachers", runner=dask_runner)


if __name__ == "__main__":
    start(teachers)
