"""Step 1: w_S, and the source's fits under the baselines' other penalties."""

from kccadaml.members.kcca_daml.step1_source import SOURCE_WEIGHTS
from kccadaml.pipeline.artefacts import run_steps
from kccadaml.pipeline.entry import start


def source(task: str) -> None:
    run_steps(task, [SOURCE_WEIGHTS], local=True)


if __name__ == "__main__":
    start(source)
