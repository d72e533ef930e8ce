"""The kernel, its Gram matrix or landmark factor, and the target's neighbour graph."""

from kccadaml.pipeline.cluster import dask_runner
from kccadaml.pipeline.params import Params
from kccadaml.pipeline.stage import produce, start


def gram(params: Params, name: str) -> None:
    produce(params, name, "geometry", runner=dask_runner)


if __name__ == "__main__":
    start(gram)
