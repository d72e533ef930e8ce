"""Step 1: w_S, and the source's fits under the baseline's other penalties."""

from kccadaml.pipeline.params import Params
from kccadaml.pipeline.stage import produce, start


def source(params: Params, name: str) -> None:
    produce(params, name, "source")


if __name__ == "__main__":
    start(source)
