"""What the evidence measures against: S-KLLM, T-KLLM, ST-KLLM and the source's residuals.

Also the textbook models, where hidden labels will judge them.
"""

from kccadaml.pipeline.params import Params
from kccadaml.pipeline.stage import produce, start


def baselines(params: Params, name: str) -> None:
    produce(params, name, "baselines", "textbook", "noise")


if __name__ == "__main__":
    start(baselines)
