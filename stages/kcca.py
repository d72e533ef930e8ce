"""Steps 2 and 3: ŵ_T, the learned pairing and w_KCCA, for each split and fold."""

from kccadaml.pipeline.cluster import dask_runner
from kccadaml.pipeline.params import Params
from kccadaml.pipeline.stage import produce, start


def kcca(params: Params, name: str) -> None:
    produce(params, name, "kcca", runner=dask_runner)


if __name__ == "__main__":
    start(kcca)
