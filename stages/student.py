"""The teachers' student and the pooled model, for each split and fold."""

from kccadaml.pipeline.cluster import dask_runner
from kccadaml.pipeline.params import Params
from kccadaml.pipeline.stage import produce, start


def student(params: Params, name: str) -> None:
    produce(params, name, "students", "pooled", "curve", runner=dask_runner)


if __name__ == "__main__":
    start(student)
